"""The cluster as the policy sees it, with the sums that spare a plan from visiting every pod."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from math import inf
from operator import attrgetter
from typing import NamedTuple, TypeVar

from podmuster.policy.model import (
    Job,
    JobKey,
    Node,
    Occupant,
    Pod,
    PodState,
    Queue,
    Settings,
    Shape,
    Toleration,
    default_queues,
)
from podmuster.policy.nodes import Nodes
from podmuster.policy.outlook import Outlook
from podmuster.policy.progress import AskKind, Progress, TenantKey
from podmuster.policy.room import Layer, accumulate, charge, load
from podmuster.quantity import Resources
from podmuster.reasons import Reason, Wait

LEAVING = -inf
by_rank = attrgetter("rank")
_Heading = TypeVar("_Heading", bound=Hashable)
_Key = TypeVar("_Key", bound=Hashable)


class Stay(NamedTuple):
    """A pod's time on a node."""

    node: str
    shape: Shape
    ends: float  # infinite if unknown, LEAVING if they are terminating
    endless: bool


def stay_of(pod: Pod, node: str, since: float | None) -> Stay:
    if pod.terminating:
        return Stay(node, pod.shape, LEAVING, False)
    if pod.max_runtime is None or since is None:
        return Stay(node, pod.shape, inf, pod.endless)
    return Stay(node, pod.shape, since + pod.max_runtime, False)


class Tenant:
    def __init__(self, key: TenantKey, queue: Queue | None, settings: Settings) -> None:
        self.key = key
        self.configure(queue, settings)
        self.used: Resources = {}
        self.leaving: Resources = {}  # counts toward its limit, but not its share
        self.line: list[Progress] = []  # its settled jobs that have an ask, by rank
        self.preemptible: dict[str, int] = {}  # pods by node
        self.elastic: dict[str, int] = {}  # those of them whose job has extra pods
        self.jobs = self.admitted = self.occupants = 0

    def configure(self, queue: Queue | None, settings: Settings) -> None:
        self.weight = queue.weight if queue else 1
        self.limit = queue.limit if queue else {}
        self.autoscaled = settings.autoscaled or bool(queue and queue.autoscaled)


class Snapshot:
    """An indexed container that its owner keeps up to date. A put replaces; dropping an unknown key does nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.nodes = Nodes()
        self.queues: dict[str, Queue] = {}
        self.jobs: dict[JobKey, Progress] = {}
        self.tenants: dict[TenantKey, Tenant] = {}
        self.free = Layer()  # the room that bound pods leave
        self.eventual = Layer()  # once those with a known end have ended
        self.lasting = Layer()  # once all have ended that ever will
        self.stays: dict[str, dict[Stay, int]] = {}  # by node
        self.endings: dict[float, dict[Stay, int]] = {}
        self.end_times: list[float] = []
        self.outlook = Outlook(self)
        self.evictable: dict[str, dict[JobKey, list[Pod]]] = {}  # by node: preemptible, or with a max-runtime
        self.unsettled: set[JobKey] = set()  # jobs that every plan must look at; they are in no line
        self.asks: dict[AskKind | None, dict[tuple[int, float], int]] = {}  # in all lines: kind, count and runtime
        self.bare_drivers: set[JobKey] = set()  # started jobs with a driver and no min-resources
        self.arriving: dict[str, Occupant] = {}
        self.tolerations: dict[tuple[Toleration, ...], int] = {}
        self._occupants: dict[str, Occupant] = {}
        self._defaults: dict[str, str] = {}

    def put_node(self, node: Node) -> None:
        if self.nodes.by_name.get(node.name) != node:
            self.nodes.put(node)
            self.outlook.forget(node.name)
            for layer in (self.free, self.eventual, self.lasting):
                layer.put_node(node)

    def drop_node(self, name: str) -> None:
        if name in self.nodes.by_name:
            self.nodes.drop(name)
            self.outlook.forget(name)
            for layer in (self.free, self.eventual, self.lasting):
                layer.drop_node(name)

    def put_queue(self, queue: Queue) -> None:
        if queue.name in self.queues and self.queues[queue.name].namespaces == queue.namespaces:
            self.queues[queue.name] = queue
            self.tenants[TenantKey(queue.name, is_queue=True)].configure(queue, self.settings)
        else:
            self._change_queue(queue.name, queue)

    def drop_queue(self, name: str) -> None:
        if name in self.queues:
            self._change_queue(name, None)

    def put_job(self, job: Job) -> None:
        self._replace_job(job.key, Progress(job, *self._tenant_of(job)))

    def drop_job(self, key: JobKey) -> None:
        self._replace_job(key, None)

    def put_occupant(self, occupant: Occupant) -> None:
        self.drop_occupant(occupant.uid)
        self._occupants[occupant.uid] = occupant
        if occupant.node is None and not occupant.terminating:
            self.arriving[occupant.uid] = occupant
        self._place_occupant(occupant, 1)
        self._count_occupant(occupant, 1)

    def drop_occupant(self, uid: str) -> None:
        if occupant := self._occupants.pop(uid, None):
            self.arriving.pop(uid, None)
            self._place_occupant(occupant, -1)
            self._count_occupant(occupant, -1)

    def _replace_job(self, key: JobKey, new: Progress | None) -> None:
        """Only the nodes on which the job has changed are touched: a large gang changes a pod at a time."""
        stays: dict[Stay, int] = {}
        for progress, sign in ((self.jobs.pop(key, None), -1), (new, 1)):
            if progress:
                self._index_pods(progress, sign)
                self._count_job(progress, sign)
                for node, pod in _bound(progress):
                    _tally(stays, stay_of(pod, node, pod.since), sign)
        for stay, count in stays.items():
            self._count_stay(stay, count)
        if new:
            self.jobs[key] = new

    def _tenant_of(self, job: Job) -> tuple[TenantKey, Wait | None]:
        namespace = job.key.namespace
        name = job.queue or (job.fallback_queue if job.fallback_queue in self.queues else None)
        if name is None:
            return self._default_tenant(namespace), None
        if name not in self.queues:
            return self._default_tenant(namespace), Wait(Reason.QUEUE_MISSING, f"Queue {name} does not exist")
        allowed = self.queues[name].namespaces
        if allowed and namespace not in allowed:
            wait = Wait(Reason.QUEUE_FORBIDDEN, f"Queue {name} does not list the namespace {namespace}")
            return self._default_tenant(namespace), wait
        return TenantKey(name, is_queue=True), None

    def _default_tenant(self, namespace: str) -> TenantKey:
        return TenantKey(self._defaults.get(namespace, namespace), is_queue=namespace in self._defaults)

    def _change_queue(self, name: str, queue: Queue | None) -> None:
        """Take out whatever the change could move to another tenant, and count it in again afterwards."""
        namespaces = {namespace for each in (self.queues.get(name), queue) if each for namespace in each.namespaces}
        jobs = [
            each
            for key, each in self.jobs.items()
            if key.namespace in namespaces or name in (each.job.queue, each.job.fallback_queue)
        ]
        occupants = [each for each in self._occupants.values() if each.namespace in namespaces]
        for progress in jobs:
            self._count_job(progress, -1)
        for occupant in occupants:
            self._count_occupant(occupant, -1)
        self._store_queue(name, queue)
        for progress in jobs:
            progress.tenant, wait = self._tenant_of(progress.job)
            if wait != progress.queue_wait:
                progress.queue_wait = wait
                progress.refresh()
            self._count_job(progress, 1)
        for occupant in occupants:
            self._count_occupant(occupant, 1)

    def _store_queue(self, name: str, queue: Queue | None) -> None:
        self.queues.pop(name, None)
        self.tenants.pop(TenantKey(name, is_queue=True), None)
        if queue:
            self.queues[name] = queue
            self._tenant(TenantKey(name, is_queue=True))
        self._defaults = default_queues(self.queues.values())

    def _tenant(self, key: TenantKey) -> Tenant:
        if key not in self.tenants:
            self.tenants[key] = Tenant(key, self.queues[key.name] if key.is_queue else None, self.settings)
        return self.tenants[key]

    def _sweep(self, tenant: Tenant) -> None:
        if not (tenant.jobs or tenant.occupants or tenant.key.is_queue):
            del self.tenants[tenant.key]

    def _count_job(self, progress: Progress, sign: int) -> None:
        tenant = self._tenant(progress.tenant)
        tenant.jobs += sign
        tenant.admitted += sign * progress.admitted
        accumulate(tenant.used, progress.used, sign)
        accumulate(tenant.leaving, progress.leaving, sign)
        for node, pod in _bound(progress):
            if pod.preemptible and not pod.terminating:
                _tally(tenant.preemptible, node, sign)
                if progress.extras:
                    _tally(tenant.elastic, node, sign)
        if _is_unsettled(progress):
            (self.unsettled.add if sign > 0 else self.unsettled.remove)(progress.key)
        elif ask := progress.ask:
            _tally_under(self.asks, ask.kind, (ask.count, ask.runtime), sign)
            if sign > 0:
                insort(tenant.line, progress, key=by_rank)
            else:
                del tenant.line[bisect_left(tenant.line, progress.rank, key=by_rank)]
        self._sweep(tenant)

    def _count_occupant(self, occupant: Occupant, sign: int) -> None:
        if occupant.namespace is not None and occupant.node is not None:
            tenant = self._tenant(self._default_tenant(occupant.namespace))
            tenant.occupants += sign
            accumulate(tenant.leaving if occupant.terminating else tenant.used, charge(occupant.shape), sign)
            self._sweep(tenant)

    def _index_pods(self, progress: Progress, sign: int) -> None:
        job = progress.job
        shapes = {pod.shape for pod in job.pods} | ({job.claim.shape} if job.claim else set())
        for shape in shapes:
            _tally(self.tolerations, shape.tolerations, sign)
        if progress.drivers and not job.min_resources:
            (self.bare_drivers.add if sign > 0 else self.bare_drivers.remove)(job.key)
        evictable: dict[str, list[Pod]] = {}
        for node, pod in _bound(progress):
            if not pod.terminating and (pod.preemptible or pod.max_runtime is not None):
                evictable.setdefault(node, []).append(pod)
        for node, pods in evictable.items():
            if sign > 0:
                self.evictable.setdefault(node, {})[job.key] = pods
            elif self.evictable[node].pop(job.key) and not self.evictable[node]:
                del self.evictable[node]

    def _place_occupant(self, occupant: Occupant, sign: int) -> None:
        if occupant.namespace is not None:
            _tally(self.tolerations, occupant.shape.tolerations, sign)
        if occupant.node is not None:
            ends = LEAVING if occupant.terminating else inf if occupant.ends is None else occupant.ends
            self._count_stay(Stay(occupant.node, occupant.shape, ends, occupant.endless and ends == inf), sign)

    def _count_stay(self, stay: Stay, count: int) -> None:
        self.outlook.forget(stay.node)
        taken = load(stay.shape)
        self.free.take(stay.node, taken, count)
        _tally_under(self.stays, stay.node, stay, count)
        if stay.ends == inf:
            self.eventual.take(stay.node, taken, count)
            if stay.endless:
                self.lasting.take(stay.node, taken, count)
            return
        if stay.ends not in self.endings:
            self.endings[stay.ends] = {}
            insort(self.end_times, stay.ends)
        _tally(self.endings[stay.ends], stay, count)
        if not self.endings[stay.ends]:
            del self.endings[stay.ends], self.end_times[bisect_left(self.end_times, stay.ends)]


def _bound(progress: Progress) -> Iterator[tuple[str, Pod]]:
    return ((pod.node, pod) for pod in progress.job.pods if pod.state is PodState.BOUND and pod.node is not None)


def _is_unsettled(progress: Progress) -> bool:
    """Whether the job has a timer, room that no bound pod accounts for, or a Run or ask that may be out of date."""
    run = progress.run
    if progress.unbound or run.hold or run.reservation or progress.owed or progress.has_choice:
        return True
    if run.not_before is not None or run.reclaimed_at is not None or run.failing_since is not None:
        return True
    if not progress.admitted:
        return progress.started
    return not progress.started or bool(progress.missing and run.member) != (run.short_since is not None)


def _tally(counts: dict[_Key, int], key: _Key, count: int) -> None:
    if result := counts.get(key, 0) + count:
        counts[key] = result
    else:
        del counts[key]


def _tally_under(table: dict[_Heading, dict[_Key, int]], heading: _Heading, key: _Key, count: int) -> None:
    _tally(table.setdefault(heading, {}), key, count)
    if not table[heading]:
        del table[heading]
