"""The policy itself, run forward on a copy of the cluster."""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import inf

from msgspec.structs import replace

from podmuster.policy.foresight.ends import foreseen_end
from podmuster.policy.model import Budget, Estimate, Job, JobKey, Pod, PodState, Role
from podmuster.policy.planning import Plan, plan
from podmuster.policy.snapshot import Snapshot

_OCCUPANT = JobKey("", "")


class Rehearsal:
    def __init__(self, original: Snapshot, now: float) -> None:
        self.snapshot, self.now, self.over = Snapshot(original.settings), now, False
        self.snapshot.longest_run = original.longest_run
        self.snapshot.tenants.recent = original.tenants.recent.copied()
        self._nodes = list(original.occupancy.nodes.by_name.values())
        self._queues, self._occupants = list(original.tenants.queues.values()), list(original.occupants.values())
        self._budgets = [Budget(*each) for each in original.budgets.items()]
        self._jobs = {key: each.job for key, each in original.jobs.items()}
        self._waiting = {key for key, each in original.jobs.items() if each.ask}
        self._ends: list[tuple[float, JobKey, str, bool]] = []  # a heap: when, whose, which pod, and if declared
        # Those that have started, and will not end before they have the rest of their minimum.
        self._stalled = {key for key in self._waiting if original.jobs[key].started and original.jobs[key].missing}
        # No guess has come into it so far. Held room is for pods of which nothing is known.
        self._firm = not any(original.jobs[key].run.hold for key in original.unsettled)

    def run(self, plans: int) -> Iterator[Estimate | None]:
        yield from self._copy()
        for _ in range(plans):
            self.snapshot.age(self.now)
            made = plan(self.snapshot, self.now)
            yield from self._carry_out(made)
            upcoming = min(self._ends[0][0] if self._ends else inf, inf if made.wake_at is None else made.wake_at)
            if not self._waiting or upcoming == inf:
                self.over = True
                return
            self.now = upcoming
            self.snapshot.tenants.pass_time(upcoming)
            yield from self._end_pods()

    def _copy(self) -> Iterator[None]:
        snapshot = self.snapshot
        snapshot.age(self.now)
        for node in self._nodes:
            snapshot.put_node(node)
            yield None
        for queue in self._queues:
            snapshot.put_queue(queue)
        for budget in self._budgets:
            snapshot.put_budget(budget)
        for occupant in self._occupants:
            snapshot.put_occupant(occupant)
            ends = None if occupant.trouble else self.now if occupant.terminating else occupant.ends
            if ends is not None:
                heappush(self._ends, (max(ends, self.now), _OCCUPANT, occupant.uid, True))
            yield None
        for job in list(self._jobs.values()):
            self._put(self._with_ends(_told_apart(job)))
            yield None

    def _with_ends(self, job: Job) -> Job:
        pods = (self._bound(job, pod, pod.node) if pod.state is not PodState.GATED else pod for pod in job.pods)
        return replace(job, pods=tuple(pods))

    def _carry_out(self, made: Plan) -> Iterator[Estimate | None]:
        nodes = {release.uid: release.node for release in made.releases}
        evicted = {eviction.uid for eviction in made.evictions}
        released = dict.fromkeys(release.job for release in made.releases)
        self._firm &= not (made.guessed and made.releases)
        for key in {**released, **made.runs, **dict.fromkeys(eviction.job for eviction in made.evictions)}:
            job, pods = self._jobs[key], []
            run = made.runs.get(key, job.run)
            if key in released and key in self._stalled:
                self._stalled.remove(key)
                job = self._with_ends(job)
            for pod in job.pods:
                if pod.uid in evicted:
                    heappush(self._ends, (self.now, key, pod.uid, True))
                    again = replace(pod, uid=f"{pod.uid}+", state=PodState.GATED, node=None, since=None, trouble=None)
                    pods += [replace(pod, terminating=True, trouble=None), *([again] if pod.replaceable else [])]
                else:
                    pods.append(self._bound(job, pod, nodes[pod.uid]) if pod.uid in nodes else pod)
            self._put(replace(job, pods=tuple(pods), run=run))
            if key in self._waiting and (key in released or run.won > job.run.won):
                self._waiting.remove(key)
                yield Estimate(key, self.now, self._firm)
        yield None

    def _bound(self, job: Job, pod: Pod, node: str | None) -> Pod:
        since = self.now if pod.since is None or pod.state is PodState.GATED else pod.since
        pod = replace(pod, state=PodState.BOUND, node=node, since=since)
        ends, declared = foreseen_end(pod, job, self.now)
        if ends < inf and (pod.terminating or job.key not in self._stalled):
            heappush(self._ends, (ends, job.key, pod.uid, declared))
        return pod

    def _end_pods(self) -> Iterator[None]:
        ended: dict[JobKey, set[str]] = {}
        while self._ends and self._ends[0][0] <= self.now:
            _, key, uid, declared = heappop(self._ends)
            ended.setdefault(key, set()).add(uid)
            self._firm &= declared
        for uid in ended.pop(_OCCUPANT, ()):
            self.snapshot.drop_occupant(uid)
        for key, uids in ended.items():
            if job := self._jobs.get(key):
                self._put(_without(job, uids))
            yield None

    def _put(self, job: Job) -> None:
        if job.pods or (job.claim and not job.succeeded):
            self._jobs[job.key] = job
            self.snapshot.put_job(job)
        else:
            del self._jobs[job.key]
            self.snapshot.drop_job(job.key)
            self._waiting.discard(job.key)


def _told_apart(job: Job) -> Job:
    """Pods that share a record while they wait will each have a node and an end."""
    if len({pod.uid for pod in job.pods}) == len(job.pods):
        return job
    return replace(job, pods=tuple(replace(pod, uid=f"{pod.uid}/{at}") for at, pod in enumerate(job.pods)))


def _without(job: Job, uids: set[str]) -> Job:
    done = [pod.role for pod in job.pods if pod.uid in uids and not (pod.terminating or pod.driver)]
    roles = tuple(Role(role.name, role.minimum, role.succeeded + done.count(role.name)) for role in job.roles)
    unnamed = len(done) - sum(done.count(role.name) for role in job.roles)
    pods = tuple(pod for pod in job.pods if pod.uid not in uids)
    return replace(job, pods=pods, succeeded=job.succeeded + unnamed, roles=roles)
