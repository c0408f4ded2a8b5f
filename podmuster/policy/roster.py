"""The jobs as a plan has changed them, with the pods that it releases and evicts. The snapshot stays as it is."""

from bisect import insort
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from heapq import merge
from typing import NamedTuple

from msgspec.structs import replace

from podmuster.policy.demand import count_shapes, total_of
from podmuster.policy.model import Cause, Eviction, JobKey, Pod, Run, TenantKey, Turn
from podmuster.policy.progress import Progress
from podmuster.policy.shares import Shares, interruptible
from podmuster.policy.snapshot import Snapshot, Stuck, by_rank
from podmuster.policy.space import Stay
from podmuster.quantity import Resources, total


class Unbound(NamedTuple):
    """A pod on its way to a node."""

    job: Progress
    pod: Pod
    node: str | None
    new: bool = False  # released by this plan
    backfilled: bool = False


class Roster:
    def __init__(self, snapshot: Snapshot, shares: Shares) -> None:
        self.edited: dict[JobKey, Progress] = {}
        self.unbound: list[Unbound] = []
        self.evictions: dict[str, Eviction] = {}  # by uid
        self.unbound_on: dict[str | None, list[Unbound]] = {}  # the same, by node
        # Those that have started with no min-resources, and their nodes.
        self.bare_drivers = [
            (job, pod, pod.node)
            for job in map(snapshot.jobs.__getitem__, sorted(snapshot.bare_drivers))
            for pod in snapshot.bare_drivers[job.key]
        ]
        self.deadlocked: dict[JobKey, list[Stay]] = {}  # with the pods that they will never give up
        self.deferred: set[JobKey] = set()
        self.first_blocked: Progress | None = None
        self._snapshot, self._shares = snapshot, shares
        self._charged: dict[JobKey, tuple[Resources, Resources]] = {}  # in all, and what could be evicted
        self._firm: set[JobKey] = set()  # jobs with no preemptible pod
        self._unguarded: set[JobKey] = set()  # jobs that are preemptible, and under no disruption budget
        self._disrupted: Counter[str] = Counter()  # by budget
        self._runs_before: dict[JobKey, tuple[Run, float]] = {}  # a job's first release, and the newest `since` then
        self.unsettled = [self.edit(job.key) for job in sorted(map(self.before, snapshot.unsettled), key=by_rank)]

    def current(self, key: JobKey) -> Progress:
        return self.edited.get(key) or self._snapshot.jobs[key]

    def before(self, key: JobKey) -> Progress:
        """As the plan found it."""
        return self._snapshot.jobs[key]

    def edit(self, key: JobKey) -> Progress:
        if key not in self.edited:
            self.edited[key] = self._snapshot.jobs[key].copy()
        return self.edited[key]

    def commit(self, job: Progress) -> None:
        """Bring a job's ask and its tenant's use up to date after an edit."""
        job.refresh()
        before = self._snapshot.jobs[job.key]
        charged = total([job.used, job.held]), self._interruptible(job, self.evictions)
        had = self._charged.get(job.key) or (before.used, self._interruptible(before, ()))
        if charged != had:
            self._shares.charge(job.tenant, had[0], -1, had[1])
            self._shares.charge(job.tenant, charged[0], 1, charged[1])
            self._charged[job.key] = charged

    def _interruptible(self, job: Progress, evicted: Container[str]) -> Resources:
        """Only guarantees need to know."""
        if not self._shares.forest.guaranteed or job.key in self._firm:
            return {}
        if job.key in self._unguarded or (job.preemptible and not any(pod.budget for pod in job.job.pods)):
            self._unguarded.add(job.key)
            return dict(job.used)
        if not any(pod.preemptible for pod in job.job.pods):
            self._firm.add(job.key)
        staying = [pod for pod in job.live_pods() if pod.uid not in evicted]
        return interruptible(job.job, [*staying, *job.gated[: job.next]])

    def evict(self, job: Progress, pods: Iterable[Pod], cause: Cause, message: str) -> None:
        for pod in pods:
            if pod.budget and pod.uid not in self.evictions:
                self._disrupted[pod.budget] += 1
            self.evictions[pod.uid] = Eviction(job.key, pod.uid, cause, message)

    def budget_against(self, pods: Iterable[Pod], earlier: Counter[str] | None = None) -> str | None:
        """A disruption budget that would refuse one of these evictions, after so many earlier ones."""
        for name, count in Counter(pod.budget for pod in pods if pod.budget).items():
            if count + self._disrupted[name] + (earlier[name] if earlier else 0) > self._snapshot.budgets.get(name, 0):
                return name
        return None

    @cached_property
    def stuck(self) -> list[Stuck]:
        return [each for _, each in sorted(self._snapshot.stuck.items())]

    def evict_bound(self, job: Progress, pods: Sequence[Pod], cause: Cause, message: str) -> None:
        """They leave their job and their tenant's share at once."""
        self.evict(job, pods, cause, message)
        job.lose(pods)
        self._shares.charge_to_limit(job.tenant, total_of(count_shapes(pods)))

    def expect(self, unbound: Unbound) -> None:
        self.unbound.append(unbound)
        self.unbound_on.setdefault(unbound.node, []).append(unbound)
        if unbound.pod.driver and not unbound.job.job.min_resources:
            self.bare_drivers.append((unbound.job, unbound.pod, unbound.node))

    def note_release(self, job: Progress, newest_reservation: float) -> None:
        self._runs_before.setdefault(job.key, (job.run, newest_reservation))

    def postponed(self, key: JobKey) -> Run:
        job, (run, newest_reservation) = self.edited[key], self._runs_before[key]
        nodes = {each.node for each in self.unbound if each.job.key == key and each.node}
        nodes.update(job.run.hold.nodes if job.run.hold else ())
        after = run.turn.after if run.turn else newest_reservation
        return replace(run, turn=Turn(after, tuple(sorted(nodes)), job.next, job.run.backfilled))

    def defer(self, keys: set[JobKey]) -> None:
        """Take back these jobs' releases. They keep their turn, so reservations made as if they had started go."""
        self.deferred = keys
        for key in keys:
            job = self.edited[key] = self._snapshot.jobs[key].copy()
            job.run, _ = self._runs_before[key]
            self.commit(job)
        for job in self.edited.values() if keys else ():
            if job.run.reservation and not job.job.run.reservation:
                job.remember(reservation=None)

    def lines(self, autoscaled: bool) -> dict[TenantKey, list[Progress]]:
        """By tenant and rank, the jobs that had an ask. Use `current` for what has become of each."""
        lines = dict(self._snapshot.lines)
        for job in self.unsettled:
            if job.ask:
                if lines.get(job.tenant) is self._snapshot.lines.get(job.tenant):
                    lines[job.tenant] = list(lines.get(job.tenant, ()))
                insort(lines[job.tenant], job, key=by_rank)
        return {key: lines[key] for key in sorted(lines) if self._shares.tenants[key].autoscaled == autoscaled}

    def line(self, tenant: TenantKey) -> Iterator[Progress]:
        """By rank, as they are now."""
        others = [job for job in self.unsettled if job.tenant == tenant]
        return (self.current(job.key) for job in merge(self.settled_line(tenant), others, key=by_rank))

    def settled_line(self, tenant: TenantKey) -> list[Progress]:
        return self._snapshot.lines.get(tenant, [])

    def evictable_on(self, node: str) -> dict[JobKey, list[Pod]]:
        """The pods there that are preemptible or have a max-runtime."""
        return self._snapshot.evictable.get(node, {})
