"""A job's pods, counted: by state, and for each role against its minimum."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from podmuster.policy.demand import Ask, Parts, count_shapes, total_of
from podmuster.policy.model import Job, Pod, PodState
from podmuster.policy.room import accumulate


class Headcount(Struct, frozen=True, gc=False):
    """The members of one role. Drivers are in none."""

    role: str
    needed: int  # its minimum, less those that have succeeded
    live: int  # released or bound
    running: int  # bound, and not failing to start

    @property
    def missing(self) -> int:
        return max(self.needed - self.live, 0)


class Members:
    __slots__ = (
        "drivers", "gated", "headcounts", "job", "leaving", "missing", "next", "troubled", "unbound", "used", "workers",
    )  # fmt: skip

    def __init__(self, job: Job) -> None:
        self.job = job
        gated, live, leaving, troubled = [], [], [], []
        for pod in job.pods:
            if pod.state is PodState.GATED:
                if not pod.terminating:
                    gated.append(pod)
            elif not pod.terminating:
                live.append(pod)
            elif pod.state is PodState.BOUND:
                leaving.append(pod)
            if pod.trouble:
                troubled.append(pod)
        self.gated = tuple(sorted(gated, key=lambda pod: not pod.driver))
        self.next = 0  # the first of them that this plan has not released
        self.unbound = tuple([pod for pod in live if pod.state is PodState.RELEASED])
        self.troubled = tuple(troubled)
        self.used = total_of(count_shapes(live))
        self.leaving = total_of(count_shapes(leaving))
        self.drivers = self.workers = self.missing = 0
        self.headcounts = (
            Headcount("", job.min_member - job.succeeded, 0, 0),
            *[Headcount(role.name, role.minimum - role.succeeded, 0, 0) for role in job.roles],
        )
        self._count(live, 1)

    @property
    def started(self) -> bool:
        return bool(self.workers or self.drivers)

    @property
    def minimum(self) -> int:
        return self.job.min_member + sum(role.minimum for role in self.job.roles)

    @property
    def foreseen(self) -> Parts:
        return tuple(part for role in self.job.roles for part in role.foreseen)

    @property
    def whole(self) -> bool:
        """Whether every role has its minimum running."""
        return all(each.running >= each.needed for each in self.headcounts)

    @property
    def ailing(self) -> list[Pod]:
        """The members that cannot start their containers."""
        return [pod for pod in self.troubled if not pod.terminating]

    @property
    def elastic(self) -> bool:
        """Whether it has a pod to spare."""
        counts = self.headcounts
        return any(each.running > max(each.needed, 0) for each in counts) and sum(each.running for each in counts) > 1

    @property
    def has_choice(self) -> bool:
        """Whether it matters which of its gated pods come first."""
        return len(self.gated) > max(self.missing, 1) and len(count_shapes(self.gated)) > 1

    def live_pods(self) -> list[Pod]:
        """Those that were released or bound when the plan began."""
        return [pod for pod in self.job.pods if pod.state is not PodState.GATED and not pod.terminating]

    def role_of(self, pod: Pod) -> str:
        return self.headcounts[self._place_of(pod)].role

    def can_spare(self, pod: Pod, lost: Counter[str]) -> bool:
        """Whether it could lose this bound pod, after so many of each role, and keep its minimum and a worker."""
        own = self.headcounts[self._place_of(pod)]
        others = sum(each.running for each in self.headcounts) - lost.total() - 1
        return not pod.driver and own.running - lost[own.role] > max(own.needed, 0) and others > 0

    def started_since(self, time: float) -> bool:
        """Whether any of its pods was released by this plan, or has been released or started since then."""
        return bool(self.next) or any(pod.since is not None and pod.since >= time for pod in self.live_pods())

    def advance(self, ask: Ask) -> None:
        """Count the pods of an ask as released."""
        if not ask.pods:
            return
        if ask.pods[0] is not self.gated[self.next]:  # it passes others of its own job
            others = list(self.gated[self.next :])
            others.remove(ask.pods[0])
            self.gated = (*self.gated[: self.next], *ask.pods, *others)
        self.next += len(ask.pods)
        self._count(ask.pods, 1)
        accumulate(self.used, total_of(count_shapes(ask.pods) if self.job.roles else ask.demand.parts))

    def lose(self, pods: Sequence[Pod]) -> None:
        """Count bound pods as evicted."""
        self._count(pods, -1)
        accumulate(self.used, total_of(count_shapes(pods)), -1)

    def _place_of(self, pod: Pod) -> int:
        return next((at for at, each in enumerate(self.headcounts) if each.role == pod.role), 0) if pod.role else 0

    def _count(self, pods: Iterable[Pod], sign: int) -> None:
        live, running = [each.live for each in self.headcounts], [each.running for each in self.headcounts]
        for pod in pods:
            if pod.driver:
                self.drivers += sign
                continue
            place = self._place_of(pod) if pod.role else 0
            live[place] += sign
            if pod.state is PodState.BOUND and not pod.trouble:
                running[place] += sign
        counts = [Headcount(each.role, each.needed, live[at], running[at]) for at, each in enumerate(self.headcounts)]
        self.headcounts, self.workers, self.missing = tuple(counts), sum(live), sum([each.missing for each in counts])

    def _bring_minimum_forward(self) -> int:
        """Put first the gated pods that the minimum lacks, and say how many of them there are."""
        if len(self.headcounts) == 1:
            return min(len(self.gated) - self.next, self.missing)
        lacking, needed, others = [each.missing for each in self.headcounts], list[Pod](), list[Pod]()
        for pod in self.gated[self.next :]:
            lacking[self._place_of(pod)] -= 1
            (needed if lacking[self._place_of(pod)] >= 0 else others).append(pod)
        self.gated = (*self.gated[: self.next], *needed, *others)
        return len(needed)
