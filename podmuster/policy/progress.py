"""How far a job has got, and what it asks for next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import inf
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from podmuster.policy.model import Claim, Job, Pod, PodState, Shape
from podmuster.policy.room import PODS, accumulate, beyond, charge
from podmuster.policy.wording import amounts
from podmuster.quantity import Resources, maximum, times
from podmuster.reasons import Reason, Wait

_STRIDE_PART = 32  # in one turn, a claim grows by one replica or by this part of what it has


class Demand(Struct, frozen=True, cache_hash=True):
    """Room that is wanted all at once."""

    parts: tuple[tuple[Shape, int], ...]
    extra: tuple[tuple[str, int], ...] = ()  # to hold for pods that don't exist yet, on any nodes
    unit: Shape | None = None  # what those pods are likely to be
    anywhere: bool = False  # they may go where the parts cannot: executors are not like their driver


class AskKind(Struct, frozen=True, cache_hash=True):
    """Asks of one kind differ only in how many pods they have, and for how long."""

    what: Shape | Demand
    preemptible: bool
    minimum: bool


# Equal kinds are one object, so that they compare at once.
_kind = lru_cache(maxsize=4096)(AskKind)


class Ask(Struct, frozen=True):
    """The next step of a job, to be granted whole or not at all."""

    pods: tuple[Pod, ...]  # none, if it is for replicas of a claim
    demand: Demand
    total: Resources
    count: int
    runtime: float  # infinite if unknown
    preemptible: bool
    minimum: bool  # the job cannot go on without it
    kind: AskKind | None  # None if the job has room of its own that bears on the answer


class Progress:
    """A job, summed up. The snapshot's are never changed: a plan works on copies."""

    __slots__ = (
        "ask", "bound", "bound_drivers", "drivers", "gated", "job", "key", "lacks", "leaving", "next", "preemptible",
        "queue_wait", "rank", "run", "tenant", "unbound", "used", "workers",
    )  # fmt: skip

    def __init__(self, job: Job, tenant: "TenantKey", queue_wait: Wait | None) -> None:
        self.job, self.key, self.run = job, job.key, job.run
        self.tenant, self.queue_wait = tenant, queue_wait
        self.rank = (-job.priority, job.arrival, job.key)
        gated, live, leaving = [], [], []
        for pod in job.pods:
            if pod.state is PodState.GATED:
                if not pod.terminating:
                    gated.append(pod)
            elif not pod.terminating:
                live.append(pod)
            elif pod.state is PodState.BOUND:
                leaving.append(pod)
        self.gated = tuple(sorted(gated, key=lambda pod: not pod.driver))
        self.next = 0  # the first of them that this plan has not released
        self.unbound = tuple(pod for pod in live if pod.state is PodState.RELEASED)
        self.bound_drivers = tuple(pod for pod in live if pod.driver and pod.state is PodState.BOUND)
        self.drivers = sum(pod.driver for pod in live)
        self.workers = len(live) - self.drivers
        self.bound = self.workers - sum(not pod.driver for pod in self.unbound)
        self.used = total_of(count_shapes(live))
        self.leaving = total_of(count_shapes(leaving))
        self.preemptible = all(pod.preemptible for pod in job.pods)
        self.ask: Ask | None = None
        self.lacks: Wait | None = None  # why it has no ask
        self.refresh()

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        for field in self.__slots__:
            setattr(twin, field, getattr(self, field))
        twin.used, twin.leaving = dict(self.used), dict(self.leaving)
        return twin

    def remember(self, **changes: Any) -> None:
        self.run = replace(self.run, **changes)

    @property
    def started(self) -> bool:
        return bool(self.workers or self.drivers)

    @property
    def admitted(self) -> bool:
        return self.run.admitted_at is not None

    @property
    def missing(self) -> int:
        """The members that it is short of its minimum."""
        return max(self.job.min_member - self.job.succeeded - self.workers, 0)

    @property
    def extras(self) -> int:
        """The bound pods that it could lose and keep its minimum."""
        return max(self.bound - max(self.job.min_member - self.job.succeeded, 1), 0)

    @property
    def held(self) -> Resources:
        if not self.run.hold:
            return {}
        unused = beyond(self.run.hold.total, self.used)
        only_slots_remain = unused.keys() == {PODS} != self.run.hold.total.keys()
        return {} if only_slots_remain else unused

    @property
    def owed(self) -> bool:
        """Whether its ask goes before all others: it has room that is of no use until the ask is granted."""
        if not self.ask or not self.ask.pods:
            return False
        if self.run.hold and not beyond(self._requests(self.ask.pods), self.held):
            return True
        return self.ask.minimum and (self.started or self.run.hold is not None)

    @property
    def unstoppable(self) -> bool:
        """Whether no reservation may block its ask."""
        return self.owed or bool(self.ask and self.ask.minimum and self.admitted)

    @property
    def has_choice(self) -> bool:
        """Whether it matters which of its gated pods come first."""
        return len(self.gated) > max(self.missing, 1) and len(count_shapes(self.gated)) > 1

    def is_guest_of(self, other: "Progress") -> bool:
        """Whether it was let past the other job's reservation because it can be evicted."""
        reservation, passed = other.run.reservation, self.run.guest_of
        return self.preemptible and reservation is not None and passed is not None and passed >= reservation.since

    def advance(self, ask: Ask) -> None:
        """Count the pods of its ask as released."""
        self.next += len(ask.pods)
        drivers = sum(pod.driver for pod in ask.pods)
        self.drivers += drivers
        self.workers += len(ask.pods) - drivers
        if ask.pods:
            accumulate(self.used, total_of(ask.demand.parts))

    def refresh(self) -> None:
        step = self._next_step()
        self.ask, self.lacks = (step, None) if isinstance(step, Ask) else (None, step)

    def strides(self, ask: Ask) -> Iterator[Ask]:
        """The ask, after larger ones that may stand in for it: a claim for millions cannot take a turn for each."""
        if (claim := self.job.claim) and not ask.pods and not ask.minimum:
            won = max(self.run.won, self.workers)
            count = min(won // _STRIDE_PART, claim.replicas - won)
            while count > 1:
                yield self._ask_for_claim(claim, count)
                count //= 2
        yield ask

    def _next_step(self) -> Ask | Wait | None:
        job, run = self.job, self.run
        if job.obstacle:
            return job.obstacle
        if run.not_before is not None:
            return Wait(
                Reason.REQUEUED,
                f"its gang was not bound within {job.schedule_timeout} s; attempt {run.requeues + 1} follows a pause",
            )
        claim = None if run.lapsed else job.claim
        if claim and claim.replicas and not self.admitted and not self.started:
            return self.queue_wait or self._ask_for_claim(claim, max(claim.min_replicas, 1))
        step = self._ask_for_pods()
        if claim and not isinstance(step, Ask) and max(run.won, self.workers) < claim.replicas:
            step = self._ask_for_claim(claim, 1)
        return self.queue_wait if step and self.queue_wait else step

    def _ask_for_pods(self) -> Ask | Wait | None:
        job, waiting = self.job, len(self.gated) - self.next
        if not waiting and (self.started or self.admitted):
            return None
        if not waiting and job.claim and not job.claim.replicas:
            return Wait(Reason.MEMBERS_MISSING, "its JobQuota asks for 0 replicas")
        if not waiting and self.run.lapsed:
            return Wait(Reason.MEMBERS_MISSING, f"its room lay unused for {job.schedule_timeout} s and was given back")
        if waiting and self.gated[self.next].driver:
            count, minimum = 1, True
        else:
            count, minimum = max(self.missing, 1), bool(self.missing or not self.workers)
            replacing = self.workers or (self.drivers and self.run.member)
            if waiting < count and not replacing:
                needed = count + job.succeeded if self.missing else count
                existing = waiting + job.succeeded if self.missing else waiting
                return Wait(Reason.MEMBERS_MISSING, f"{existing} of {needed} members exist")
        pods = self.gated[self.next : self.next + count]
        if job.claim:
            quota = times(dict(job.claim.shape.requests), job.claim.replicas)
            wanted = self._requests(pods)
            accumulate(wanted, self.used)
            if over := {name: most for name, most in quota.items() if wanted.get(name, 0) > most}:
                return Wait(Reason.QUEUE_LIMIT, f"its pods would pass the {amounts(over)} of its JobQuota")
        return self._ask(pods, count_shapes(pods), minimum)

    def _ask_for_claim(self, claim: Claim, count: int) -> Ask:
        return self._ask((), ((claim.shape, count),), minimum=not self.admitted)

    def _ask(self, pods: tuple[Pod, ...], parts: tuple[tuple[Shape, int], ...], minimum: bool) -> Ask:
        total, first = total_of(parts), not self.admitted and not self.started
        demand = Demand(parts)
        if first and (extra := beyond(self.job.min_resources, total)):
            unit = None if pods and pods[0].driver else parts[-1][0]
            demand = Demand(parts, tuple(sorted(extra.items())), unit or self.executor(extra), anywhere=not unit)
            total = maximum([total, self.job.min_resources])
        # Nobody knows when pods that don't exist yet will end, or whether they may be evicted.
        known = bool(pods) and not demand.extra
        runtime = max(inf if pod.max_runtime is None else pod.max_runtime for pod in pods) if known else inf
        preemptible = known and self.preemptible
        kind = _kind(parts[0][0] if len(parts) == 1 and not demand.extra else demand, preemptible, minimum)
        plain = not self.run.hold and (first or not minimum)
        count = sum(count for _, count in parts)
        return Ask(pods, demand, total, count, runtime, preemptible, minimum, kind if plain else None)

    def executor(self, held: Resources) -> Shape | None:
        """A guess at the executors of a driver that has none yet."""
        if self.missing <= 1:
            return None
        return Shape(tuple(sorted((name, -(-amount // self.missing)) for name, amount in held.items())))

    @staticmethod
    def _requests(pods: Iterable[Pod]) -> Resources:
        requests: Resources = {}
        for pod in pods:
            accumulate(requests, dict(pod.shape.requests))
        return requests


class TenantKey(Struct, frozen=True, order=True, cache_hash=True):
    name: str
    is_queue: bool


def count_shapes(pods: Iterable[Pod]) -> tuple[tuple[Shape, int], ...]:
    shapes = [pod.shape for pod in pods]
    if not shapes:
        return ()
    return ((shapes[0], len(shapes)),) if shapes.count(shapes[0]) == len(shapes) else tuple(Counter(shapes).items())


@lru_cache(maxsize=4096)
def total_of(parts: tuple[tuple[Shape, int], ...]) -> Resources:
    """Like jobs share the result, so it must be copied before it is changed."""
    total: Resources = {}
    for shape, count in parts:
        accumulate(total, charge(shape), count)
    return total
