"""The line: tenants take turns in DRF order, and jobs that fit pass those that are blocked."""

from bisect import insort
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import chain, islice
from math import inf
from operator import le
from typing import NamedTuple

from podmuster.policy import grants, reclaim, reservations
from podmuster.policy.draft import Draft
from podmuster.policy.forecast import is_too_large
from podmuster.policy.lenders import is_over_share, lenders
from podmuster.policy.model import Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.packing import RoomOf, fill
from podmuster.policy.progress import Ask, AskKind, Progress, TenantKey
from podmuster.policy.room import beyond
from podmuster.policy.snapshot import by_rank
from podmuster.quantity import Resources


class Refusal(NamedTuple):
    """Asks of one kind that are refused unseen, as they could neither start nor reserve."""

    pods: int  # with at least this many pods and this runtime, they cannot start
    runtime: float
    arrival: float  # they cannot reserve if they came this late,
    outranked: int = 0  # or have no more than this many pods

    def includes(self, other: "Refusal") -> bool:
        return all(map(le, self[:3], other[:3])) and (self.outranked >= other.outranked or self.arrival == -inf)


Refusals = dict[AskKind | None, list[Refusal]]
_EVERY_ASK = Refusal(1, 0, -inf)


def serve_started_jobs(draft: Draft, jobs: list[Progress]) -> None:
    """A started job's minimum, and pods that have room held for them, go before everything else."""
    for job in jobs:
        draft.spoken_for.update(job.run.reservation.nodes if job.run.reservation else ())
    for job in jobs:
        _serve(draft, job)


def take_turns(draft: Draft, unsettled: list[Progress]) -> None:
    for _, line in _lines(draft, unsettled, autoscaled=True):
        for key in (job.key for job in line):
            while grants.start(draft, draft.current(key)):
                pass
    if draft.first_blocked and not draft.settings.backfill:
        for job in unsettled:
            if job.unstoppable:
                grants.start(draft, job, passing=True)
        _reclaim_for_heads(draft, unsettled)
        return
    while _Round(draft).run(unsettled):
        pass


def _reclaim_for_heads(draft: Draft, unsettled: list[Progress]) -> None:
    """Taking back a fair share is not passing, so it goes on behind a reservation even without backfill."""
    for tenant, line in _lines(draft, unsettled, autoscaled=False) if lenders(draft) else ():
        if reclaim.may_evict_for(draft, tenant):
            jobs = (draft.current(job.key) for job in line)
            head = next((job for job in jobs if grants.competes(draft, job)), None)
            if head and head.key not in draft.reclaiming:
                reclaim.reclaim(draft, head)


def _serve(draft: Draft, job: Progress) -> None:
    while job.owed and grants.start(draft, job):
        pass


def _lines(draft: Draft, unsettled: list[Progress], autoscaled: bool) -> Iterator[tuple[TenantKey, list[Progress]]]:
    others: dict[TenantKey, list[Progress]] = {}
    for job in unsettled:
        if job.ask:
            others.setdefault(job.tenant, []).append(job)
    for key in sorted(key for key, tenant in draft.snapshot.tenants.items() if tenant.autoscaled == autoscaled):
        line = draft.snapshot.tenants[key].line
        if key in others:
            line = line.copy()
            for job in others[key]:
                insort(line, job, key=by_rank)
        if line:
            yield key, line


class _Line:
    """What is left of one tenant's line."""

    def __init__(self, jobs: Iterable[Progress]) -> None:
        self.head: list[Progress] = []  # the job that had the last turn, or is to have the first
        self.rest = iter(jobs)
        self.refusals: Refusals = {}


class _Round:
    """One pass over every tenant's line."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.stopped = False
        self.refusals: Refusals = {}
        self.unrefused = list(draft.snapshot.asks)
        self.unreclaimable: set[tuple[AskKind | None, int]] = set()
        self.young: dict[Pool, list[Resources]] = {}  # what blocked jobs ask for that may not reserve yet
        self.elastic: dict[tuple[Pool, frozenset[str]], Progress] = {}  # the first with a blocked extra pod
        self.outranked = False
        self.lending = bool(lenders(draft))
        # One reservation stands for all jobs that need the same nodes.
        self.reserved = {draft.pool(each.job.ask.demand) for each in draft.bookings.values() if each.job.ask}
        # A job whose nodes others have reserved is next in line for them.
        self.awaited = {
            draft.pool(each.job.ask.demand) for each in draft.bookings.values() if each.job.ask and not each.nodes
        }

    def run(self, unsettled: list[Progress]) -> bool:
        """Says whether to go round again, as the shares have changed under decisions that depend on them."""
        draft, granted = self.draft, False
        waiting = dict(_lines(draft, unsettled, autoscaled=False))
        lines = {key: _Line(jobs) for key, jobs in waiting.items()}
        heap = [self._place(key, jobs[0]) for key, jobs in waiting.items()]
        heapify(heap)
        while heap and not self.stopped:
            *_, tenant = heappop(heap)
            line = lines[tenant]
            if self._turn(tenant, line):
                granted = True
                line.head = [job for job in line.head if job.ask] or list(islice(line.rest, 1))
                if line.head:
                    heappush(heap, self._place(tenant, line.head[0]))
        return granted and len(lines) > 1 and bool(self.awaited or self.outranked or lenders(draft))

    def _place(self, tenant: TenantKey, head: Progress) -> tuple[float, float, TenantKey]:
        return self.draft.share(tenant) / self.draft.snapshot.tenants[tenant].weight, head.job.arrival, tenant

    def _turn(self, tenant: TenantKey, line: _Line) -> bool:
        """Grant the tenant's first ask that can be granted."""
        draft = self.draft
        may_reclaim = self.lending and reclaim.may_evict_for(draft, tenant)
        if not may_reclaim and self._all_are_refused(tenant):
            return False
        refusals = line.refusals if may_reclaim else self.refusals
        while job := next(_worth_trying(draft, chain(line.head, line.rest), refusals), None):
            line.head = []
            ask = job.ask
            if not ask or job.key in draft.reclaiming or grants.limit_on(draft, job, ask):
                continue
            reserved = job.key in draft.bookings
            if not reserved and grants.start(draft, job, passing=self._is_passing(job)):
                job = draft.current(job.key)
                _serve(draft, job)
                line.head = [job]
                return True
            if may_reclaim and self._reclaim(job, ask):
                return True
            if not reserved and self._size_matters(ask) and is_too_large(draft, job, ask):
                _note(refusals, ask, Refusal(ask.count, 0, -inf))
                continue
            draft.first_blocked = draft.first_blocked or job
            if not reserved:
                arrival, outranked = self._reserve(job, ask)
                for count, runtime in [(ask.count, ask.runtime)] if may_reclaim else _least_refused(draft, job, ask):
                    _note(refusals, ask, Refusal(count, runtime, arrival, outranked))
            if not draft.settings.backfill:
                self.stopped = True
                break
        return False

    def _all_are_refused(self, tenant: TenantKey) -> bool:
        """In a full cluster the first few lines answer every ask there is, and the others need not be read."""
        while self.unrefused and self._kind_is_refused(self.unrefused[-1]):
            self.unrefused.pop()
        return not self.unrefused and not any(job.ask and job.tenant == tenant for job in self.draft.jobs.values())

    def _kind_is_refused(self, kind: AskKind | None) -> bool:
        if any(each.includes(_EVERY_ASK) for each in self.refusals.get(kind, ())):
            return True
        return all(_is_refused(self.refusals, kind, *size, -inf) for size in self.draft.snapshot.asks[kind])

    def _is_passing(self, job: Progress) -> bool:
        return self.draft.first_blocked is not None and self.draft.first_blocked.key != job.key

    def _reclaim(self, job: Progress, ask: Ask) -> bool:
        known = (ask.kind, ask.count)
        if known in self.unreclaimable:
            return False
        if reclaim.reclaim(self.draft, job):
            return True
        if ask.kind:
            self.unreclaimable.add(known)
        return False

    def _size_matters(self, ask: Ask) -> bool:
        """A job that is too large differs from a blocked one only if it would block others or reserve room."""
        return not self.draft.first_blocked or (ask.minimum and self._is_open(self.draft.pool(ask.demand)))

    def _reserve(self, job: Progress, ask: Ask) -> tuple[float, int]:
        """Reserve room if the job has waited long enough. Returns a Refusal's account of the like jobs that cannot."""
        pool = self.draft.pool(ask.demand)
        if not ask.minimum:
            if not self.draft.too_large(ask.demand):
                self.elastic.setdefault((pool, frozenset(ask.total)), job)
        elif self._is_open(pool):
            if not reservations.has_waited(self.draft, job):
                self.young.setdefault(pool, []).append(ask.total)
                return job.job.arrival, 0
            # Reserved jobs start first, so an old backlog could take every turn from those who cannot reserve.
            if self._yields_to_extra_pods(job, ask, pool):
                self.outranked = True
            elif any(not beyond(ask.total, ahead) for ahead in self.young.get(pool, ())):
                self.outranked = True  # but a larger job needs its reservation: that one's room would not do for it
                return inf, ask.count
            else:
                (self.reserved if reservations.reserve(self.draft, job, ask) else self.awaited).add(pool)
        return -inf, 0

    def _yields_to_extra_pods(self, job: Progress, ask: Ask, pool: Pool) -> bool:
        """Whether its tenant is over its share, and one with a lower share wants the same kind of room."""
        rivals = {
            other.tenant
            for (nodes, resources), other in self.elastic.items()
            if other.tenant != job.tenant and resources <= ask.total.keys() and pool <= nodes
        }
        if not rivals or not is_over_share(self.draft, job.tenant):
            return False
        # If smaller jobs get that room anyway, yielding would only starve both.
        return not any(
            pod.backfilled and pod.node in pool and pod.job.tenant not in rivals for pod in self.draft.unbound
        )

    def _is_open(self, pool: Pool) -> bool:
        if pool in self.reserved or pool in self.awaited:
            return False
        return all(pool.isdisjoint(other) for other in self.awaited)


def _least_refused(draft: Draft, job: Progress, ask: Ask) -> list[tuple[int, float]]:
    """The fewest pods, each with the shortest runtime, with which a refused ask is sure to be refused still."""
    # A shorter job fares better only if it ends before a reservation that this one would outlast.
    outlasted = (each.start - draft.now for each in draft.bookings.values() if each.start < draft.now + ask.runtime)
    runtime = min(max((int(seconds) + 1 for seconds in outlasted if seconds >= 0), default=0), ask.runtime)
    if not (ask.kind and isinstance(shape := ask.kind.what, Shape)):
        return [(ask.count, runtime)]

    def slots(room: RoomOf) -> int:
        return sum(spot.pods for spot in fill(shape, ask.count, room, draft.free.nodes_for(shape)))

    free = slots(draft.free.room)
    unreserved = slots(grants.open_room(draft, job, ask, ask.preemptible, draft.free.room)) if free else 0
    least = (min(unreserved + 1, ask.count), runtime)
    return [least, (free + 1, 0)] if free < ask.count else [least]


def _note(refusals: Refusals, ask: Ask, entry: Refusal) -> None:
    if ask.kind:
        others = refusals.get(ask.kind, [])
        refusals[ask.kind] = [entry, *(each for each in others if not entry.includes(each))]


def _is_refused(refusals: Refusals, kind: AskKind | None, count: int, runtime: float, arrival: float) -> bool:
    for least_count, least_runtime, least_arrival, outranked in refusals.get(kind, ()):
        if count >= least_count and runtime >= least_runtime and (arrival >= least_arrival or count <= outranked):
            return True
    return False


def _worth_trying(draft: Draft, jobs: Iterable[Progress], refusals: Refusals) -> Iterator[Progress]:
    """The only loop that may visit every waiting job."""
    changed = draft.jobs
    for listed in jobs:
        job = changed.get(listed.key, listed)
        if (ask := job.ask) and not _is_refused(refusals, ask.kind, ask.count, ask.runtime, job.job.arrival):
            yield job
