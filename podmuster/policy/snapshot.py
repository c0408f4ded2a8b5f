"""The cluster as the policy sees it, with the sums that spare a plan from visiting every pod."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from heapq import heappop, heappush
from math import inf
from operator import attrgetter
from typing import NamedTuple

from podmuster.policy.maintenance import Maintenance
from podmuster.policy.model import (
    Budget,
    Job,
    JobKey,
    Node,
    Occupant,
    Pod,
    PodState,
    Queue,
    Settings,
    TenantKey,
    Toleration,
)
from podmuster.policy.progress import Progress
from podmuster.policy.room import accumulate, charge, tally
from podmuster.policy.shares import Shares, Tenants
from podmuster.policy.skips import Bundles, Outlook
from podmuster.policy.space import Occupancy, Stay, stay_of, stay_of_occupant

by_rank = attrgetter("rank")


class Stuck(NamedTuple):
    """A terminating pod that does not go."""

    stay: Stay
    tenant: TenantKey | None
    message: str


class Snapshot:
    """An indexed container that its owner keeps up to date. A put replaces; dropping an unknown key does nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.occupancy = Occupancy(settings.packing)
        self.tenants = Tenants(settings)
        self.maintenance = Maintenance()
        self.bundles, self.outlook = Bundles(), Outlook(self.occupancy)
        self.jobs: dict[JobKey, Progress] = {}
        self.lines: dict[TenantKey, list[Progress]] = {}  # the settled jobs that have an ask, by rank
        self.unsettled: set[JobKey] = set()  # jobs that every plan must look at; they are in no line
        self.evictable: dict[str, dict[JobKey, list[Pod]]] = {}  # by node: preemptible, or with a max-runtime
        self.bare_drivers: dict[JobKey, list[Pod]] = {}  # bound, of jobs with no min-resources
        self.arriving: dict[str, Occupant] = {}
        self.tolerations: dict[tuple[Toleration, ...], int] = {}  # of managed pods
        self.stuck: dict[str, Stuck] = {}  # by uid
        self.budgets: dict[str, int] = {}  # the evictions that each allows
        self.longest_run: int | None = None  # of those that ended lately; with None, guesses pass no reservation
        self.occupants: dict[str, Occupant] = {}
        self._now = -inf
        self._guessed_at: dict[JobKey, tuple[float, float]] = {}  # as of when, and the first of the ends
        self._guessed_ends: list[tuple[float, JobKey]] = []  # a heap, with some that no longer hold

    @property
    def has_asks(self) -> bool:
        return bool(self.lines) or any(self.jobs[key].ask for key in self.unsettled)

    def age(self, now: float) -> None:
        """Expect more of the pods that have outlasted their guess. Call it before a plan."""
        self._now = max(now, self._now)
        for key in filter(self.jobs.__contains__, self.maintenance.outdated(self._now)):
            self.put_job(self.jobs[key].job)
        while self._guessed_ends and self._guessed_ends[0][0] <= self._now:
            end, key = heappop(self._guessed_ends)
            if key in self._guessed_at and self._guessed_at[key][1] == end:
                self.put_job(self.jobs[key].job)

    def new_shares(self) -> Shares:
        """As the pods stand. Held room and what a plan decides are yet to be charged."""
        capacity, any_node = self.occupancy.capacity, [(Toleration(operator="Exists"),)]
        return Shares(self.tenants, partial(capacity, self.tolerations), partial(capacity, any_node))

    def put_node(self, node: Node) -> None:
        self.occupancy.put_node(node)
        self._note_maintenance(node.name, node.unavailable_from)

    def drop_node(self, name: str) -> None:
        self.occupancy.drop_node(name)
        self._note_maintenance(name, None)

    def put_queue(self, queue: Queue) -> None:
        with self._changing_tenants(*self.tenants.upset_by(queue.name, queue)):
            self.tenants.put_queue(queue)

    def drop_queue(self, name: str) -> None:
        if name in self.tenants.queues:
            with self._changing_tenants(*self.tenants.upset_by(name, None)):
                self.tenants.drop_queue(name)

    def put_budget(self, budget: Budget) -> None:
        self.budgets[budget.name] = budget.allowed

    def drop_budget(self, name: str) -> None:
        self.budgets.pop(name, None)

    def put_job(self, job: Job) -> None:
        job = self.maintenance.marked(job, self._now)
        if job.expected_runtime:
            self.occupancy.start_guessing()
        self._replace_job(job.key, Progress(job, *self.tenants.of_job(job), self.settings.order == "short-first"))

    def drop_job(self, key: JobKey) -> None:
        self._replace_job(key, None)

    def put_occupant(self, occupant: Occupant) -> None:
        self.drop_occupant(occupant.uid)
        self.occupants[occupant.uid] = occupant
        if occupant.node is None and not (occupant.terminating or occupant.shape.yields):
            self.arriving[occupant.uid] = occupant
        self._place_occupant(occupant, 1)
        self._count_occupant(occupant, 1)

    def drop_occupant(self, uid: str) -> None:
        if occupant := self.occupants.pop(uid, None):
            self.arriving.pop(uid, None)
            self._place_occupant(occupant, -1)
            self._count_occupant(occupant, -1)

    def _note_maintenance(self, node: str, unavailable_from: float | None) -> None:
        if self.maintenance.note(node, unavailable_from):
            for job in [each.job for each in self.jobs.values() if each.gated or each.job.claim]:
                self.put_job(job)

    def _replace_job(self, key: JobKey, new: Progress | None) -> None:
        """Only the nodes on which the job has changed are touched: a large gang changes a pod at a time."""
        stays: dict[Stay, int] = {}
        then, first = self._guessed_at.pop(key, (-inf, inf))
        guessed = inf
        for progress, now, sign in ((self.jobs.pop(key, None), then, -1), (new, self._now, 1)):
            if progress:
                self._index_pods(progress, sign)
                self._count_job(progress, sign)
                for node, pod in _bound(progress):
                    tally(stays, stay := stay_of(pod, node, pod.since, progress.job.expected_runtime, now), sign)
                    guessed = min(guessed, stay.guessed) if sign > 0 else inf
        for stay, count in stays.items():
            self.occupancy.count(stay, count)
        if new:
            self.jobs[key] = new
        if new and new.job.expected_runtime:
            self._guessed_at[key] = self._now, guessed
            if guessed < inf and guessed != first:
                heappush(self._guessed_ends, (guessed, key))

    @contextmanager
    def _changing_tenants(self, queues: set[str], namespaces: set[str]) -> Iterator[None]:
        """Take out whatever a change to a Queue could move to another tenant, and count it in again afterwards."""
        jobs = [
            each
            for key, each in (self.jobs.items() if queues else ())
            if key.namespace in namespaces
            or not queues.isdisjoint((each.tenant.name, each.job.queue, each.job.fallback_queue))
        ]
        occupants = [each for each in self.occupants.values() if each.namespace in namespaces] if namespaces else []
        for progress in jobs:
            self._count_job(progress, -1)
        for occupant in occupants:
            self._count_occupant(occupant, -1)
        yield
        for progress in jobs:
            progress.tenant, wait = self.tenants.of_job(progress.job)
            if wait != progress.queue_wait:
                progress.queue_wait, progress.bundle = wait, None
                progress.refresh()
            self._count_job(progress, 1)
        for occupant in occupants:
            self._count_occupant(occupant, 1)

    def _count_job(self, progress: Progress, sign: int) -> None:
        tenant = self.tenants.open(progress.tenant)
        tenant.jobs += sign
        tenant.admitted += sign * progress.admitted
        accumulate(tenant.used, progress.used, sign)
        accumulate(tenant.leaving, progress.leaving, sign)
        bound = _bound(progress)
        for node, pod in bound:
            if pod.endless or pod.trouble:
                self._count_lasting(pod, stay_of(pod, node, pod.since), progress.tenant, sign)
        if progress.started:
            tenant.count_preemptible(progress.job, progress.elastic, sign)
        if _is_unsettled(progress):
            (self.unsettled.add if sign > 0 else self.unsettled.remove)(progress.key)
        elif progress.ask:
            tenant.asking += sign
            progress.bundle = self.bundles.count(progress.ask, progress.job.arrival, sign)
            line = self.lines.setdefault(progress.tenant, [])
            if sign > 0:
                insort(line, progress, key=by_rank)
            else:
                del line[bisect_left(line, progress.rank, key=by_rank)]
            if not line:
                del self.lines[progress.tenant]
        self.tenants.close_if_idle(progress.tenant)

    def _count_occupant(self, occupant: Occupant, sign: int) -> None:
        if occupant.node is None or occupant.shape.yields:
            return
        if occupant.namespace is None:
            if occupant.trouble:
                self._count_lasting(occupant, stay_of_occupant(occupant, occupant.node), None, sign)
        else:
            key = self.tenants.of_namespace(occupant.namespace)
            tenant = self.tenants.open(key)
            tenant.occupants += sign
            accumulate(tenant.leaving if occupant.terminating else tenant.used, charge(occupant.shape), sign)
            self._count_lasting(occupant, stay_of_occupant(occupant, occupant.node), key, sign)
            self.tenants.close_if_idle(key)

    def _count_lasting(self, pod: Pod | Occupant, stay: Stay, tenant: TenantKey | None, sign: int) -> None:
        if stay.endless and tenant:
            accumulate(self.tenants[tenant].lasting, charge(pod.shape), sign)
        if pod.terminating and pod.trouble and sign > 0:
            self.stuck[pod.uid] = Stuck(stay, tenant, pod.trouble.message)
        elif pod.trouble:
            self.stuck.pop(pod.uid, None)

    def _index_pods(self, progress: Progress, sign: int) -> None:
        job = progress.job
        shapes = {pod.shape for pod in job.pods} | ({job.claim.shape} if job.claim else set())
        for shape in shapes:
            tally(self.tolerations, shape.tolerations, sign)
        self.bare_drivers.pop(job.key, None)
        if sign > 0 and progress.drivers and not job.min_resources:
            self.bare_drivers[job.key] = [pod for _, pod in _bound(progress) if pod.driver and not pod.terminating]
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
        if occupant.namespace is not None and not occupant.shape.yields:
            tally(self.tolerations, occupant.shape.tolerations, sign)
        if occupant.node is not None:
            self.occupancy.count(stay_of_occupant(occupant, occupant.node), sign)


def _bound(progress: Progress) -> list[tuple[str, Pod]]:
    if len(progress.gated) == len(progress.job.pods):
        return []
    return [(pod.node, pod) for pod in progress.job.pods if pod.state is PodState.BOUND and pod.node is not None]


def _is_unsettled(progress: Progress) -> bool:
    """Whether the job has a timer, room that no bound pod accounts for, or a Run or ask that may be out of date."""
    run = progress.run
    if (
        progress.unbound
        or run.hold
        or run.reservation
        or run.turn
        or progress.owed
        or progress.has_choice
        or progress.pause_is_news
    ):
        return True
    if progress.troubled or progress.awaits_recovery or run.under_since is not None or run.blocked_by or run.unsteered:
        return True
    if run.not_before is not None or run.reclaimed_at is not None or run.failing_since is not None:
        return True
    if not progress.admitted:
        return progress.started
    return not progress.started or bool(progress.missing and progress.vacancies) != (run.short_since is not None)
