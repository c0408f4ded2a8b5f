"""Builders, and a small cluster that carries out plans as the controller would."""

from itertools import count

import msgspec
from msgspec.structs import replace

from podmuster.policy import (
    Budget,
    Job,
    JobKey,
    Node,
    NodeTerm,
    Occupant,
    Pod,
    PodState,
    Queue,
    Requirement,
    Run,
    Settings,
    Shape,
    Snapshot,
    plan,
)
from podmuster.quantity import GPU, parse_resources


def resources(gpu=0, **amounts):
    return {name: amount for name, amount in parse_resources({GPU: gpu, **amounts}).items() if amount}


def shape(cpu=1, memory=0, gpu=0, **fields):
    return Shape(tuple(sorted(resources(cpu=cpu, memory=memory, gpu=gpu).items())), **fields)


def steered(original, release):
    def named(operator, names):
        return tuple(Requirement("metadata.name", operator, (name,)) for name in names)

    fields = named("In", release.only_nodes) + named("NotIn", release.avoid_nodes)
    if not fields:
        return original
    terms = original.node_terms or (NodeTerm(),)
    return replace(original, node_terms=tuple(replace(t, match_fields=t.match_fields + fields) for t in terms))


class World:
    def __init__(self, *cpus, **settings):
        self.snapshot = Snapshot(Settings(**settings))
        self.nodes, self.jobs, self.queues, self.occupants, self.budgets = {}, {}, {}, {}, {}
        self.now = 1000
        self.last = None
        self.explains = True
        self._serial = count()
        for cpu in cpus:
            self.node(cpu)

    def node(self, cpu, labels=None, taints=(), schedulable=True, name=None, **amounts):
        name = name or f"n{len(self.nodes)}"
        self.nodes[name] = Node(name, resources(cpu=cpu, **amounts), labels or {}, taints, schedulable)
        self.snapshot.put_node(self.nodes[name])

    def lose_node(self, name):
        """Its pods stay, as they do until someone deletes them."""
        self.snapshot.drop_node(self.nodes.pop(name).name)

    def change_node(self, name, **fields):
        self.nodes[name] = replace(self.nodes[name], **fields)
        self.snapshot.put_node(self.nodes[name])

    def queue(self, name, **fields):
        self.queues[name] = Queue(name, **fields)
        self.snapshot.put_queue(self.queues[name])

    def budget(self, name, allowed):
        self.budgets[name] = Budget(name, allowed)
        self.snapshot.put_budget(self.budgets[name])

    def occupy(self, node, cpu, yields=False, **fields):
        occupant = Occupant(f"occupant-{next(self._serial)}", shape(cpu, yields=yields), node, **fields)
        self.occupants[occupant.uid] = occupant
        self.snapshot.put_occupant(occupant)
        return occupant.uid

    def vacate(self, uid):
        self.snapshot.drop_occupant(self.occupants.pop(uid).uid)

    def put(self, job):
        self.jobs[job.key.name] = job
        self.snapshot.put_job(job)

    def change(self, name, **fields):
        self.put(replace(self.jobs[name], **fields))

    def submit(self, name, pods=1, cpu=1, tenant="a", like=None, pod=None, **fields):
        """A gang of all its pods, unless min_member says otherwise."""
        arrival = self.now - 1e-3 + next(self._serial) * 1e-7
        self.put(Job(JobKey(tenant, name), arrival, **{"min_member": max(pods, 1), **fields}))
        self.add_pods(name, pods, like or shape(cpu), **(pod or {}))

    def add_pods(self, name, pods, like, **fields):
        new = [Pod(f"{name}-{next(self._serial)}", like, PodState.GATED, self.now, **fields) for _ in range(pods)]
        self.change(name, pods=(*self.jobs[name].pods, *new))

    def change_pods(self, name, uids, **fields):
        self.change(name, pods=tuple(replace(p, **fields) if p.uid in uids else p for p in self.jobs[name].pods))

    def remove_pods(self, name, uids, succeeded=False):
        job = self.jobs[name]
        pods = tuple(pod for pod in job.pods if pod.uid not in uids)
        self.change(name, pods=pods, succeeded=job.succeeded + succeeded * len(uids))

    def finish(self, name):
        self.snapshot.drop_job(self.jobs.pop(name).key)

    def pods(self, name, state):
        return [pod for pod in self.jobs[name].pods if pod.state is state and not pod.terminating]

    def uids(self, name):
        return [pod.uid for pod in self.jobs[name].pods]

    def running(self):
        return {name: len(pods) for name in self.jobs if (pods := self.pods(name, PodState.BOUND))}

    def step(self, after=0, bind=True, search=True, postponing=()):
        """Let time pass, plan, and apply the plan. Pods are bound where it put them."""
        self.now += after
        self.snapshot.age(self.now)
        result = self.last = plan(self.snapshot, self.now, self.now + (0 if search else 3))
        postponed = {each.job for each in result.releases if each.job.name in postponing}
        result.runs = result.runs_postponing(postponed)
        result.releases = [each for each in result.releases if each.job not in postponed]
        if self.explains:
            self.standings = {name: result.standing(job.key) for name, job in self.jobs.items()}
        self.shares = {share.name: share for share in result.shares()}
        for key in {release.job for release in result.releases}:
            releases = {release.uid: release for release in result.releases if release.job == key}
            pods = (
                self._release(p, releases[p.uid], bind) if p.uid in releases else p for p in self.jobs[key.name].pods
            )
            self.change(key.name, pods=tuple(pods))
        for eviction in result.evictions:
            self.change_pods(eviction.job.name, {eviction.uid}, terminating=True, trouble=None)
        for key, run in result.runs.items():
            self.change(key.name, run=msgspec.json.decode(msgspec.json.encode(run), type=Run))
        return result

    def reap(self):
        """Terminating pods go, but for those that are stuck."""
        for name, job in list(self.jobs.items()):
            self.remove_pods(name, {pod.uid for pod in job.pods if pod.terminating and not pod.trouble})

    def reason(self, name):
        wait = self.standings[name].wait
        return wait and wait.reason

    def message(self, name):
        return self.standings[name].wait.message

    def _release(self, pod, release, bind):
        state = PodState.BOUND if bind and release.node else PodState.RELEASED
        narrowed, pinned = steered(pod.shape, release), bool(release.only_nodes)
        return replace(pod, state=state, node=release.node, since=self.now, shape=narrowed, pinned=pinned)
