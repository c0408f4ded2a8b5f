"""Choosing the fewest pods to evict so that a demand fits: extra pods first, then whole gangs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from podmuster.policy.draft import Draft
from podmuster.policy.model import Cause, JobKey, Pod, PodState, Run
from podmuster.policy.packing import Placement, Sheet
from podmuster.policy.progress import Demand, Progress, TenantKey, count_shapes, total_of
from podmuster.policy.room import Room, accumulate, load
from podmuster.quantity import Resources


class Victim(NamedTuple):
    job: Progress
    pods: tuple[Pod, ...]
    whole: bool


CanLose = Callable[[TenantKey], bool]


class Rules(Protocol):
    def targets(self, whole: bool, can_lose: CanLose) -> Iterable[str]:
        """The nodes on which to look, in order: for extra pods, or for whole gangs too."""

    def usable(self, node: str) -> bool:
        """May the demand go on this node?"""

    def wanted(self, job: Progress, pod: Pod) -> bool:
        """May this pod be evicted for the room on its own node?"""

    def allowed(self, job: Progress, pod: Pod) -> bool:
        """May it go with the rest of its gang?"""

    def affordable(self, tenant: TenantKey, lost: Resources) -> bool:
        """May a tenant that is to lose this much lose more?"""


def choose(draft: Draft, demand: Demand, roomy: Sequence[str], rules: Rules) -> tuple[list[Victim], Placement] | None:
    """Who must leave the target nodes so that the demand fits, there and on the roomy ones. None if nobody would do."""
    usable = list(filter(rules.usable, roomy))
    if placement := draft.pack_on(demand, draft.soon_free, usable):
        return [], placement
    uses = {node: use for node in usable if (use := use_of(draft, demand, node, draft.soon_free(node)))}
    search = _Search(draft, demand, uses, rules)
    if search.run(whole=False):
        return search.spare_the_needless()
    took_extras = bool(search.victims)
    if search.run(whole=True):
        return search.spare_the_needless()
    # Extra pods can use up what their tenant may lose and not be enough, where a gang would be.
    search = _Search(draft, demand, uses, rules)
    return search.spare_the_needless() if took_extras and search.run(whole=True) else None


def use_of(draft: Draft, demand: Demand, node: str, room: Room) -> int:
    """How much of the demand a node with this room could take: pods, and amounts to hold."""
    use = 0
    for shape, count in demand.parts:
        if (slots := room.slots(load(shape))) and node in draft.snapshot.nodes.pool(shape):
            use += min(slots, count)
    for name, amount in demand.extra:
        use += min(max(room[name], 0), amount)
    return use


def evict(draft: Draft, victim: Victim, cause: Cause, message: str) -> None:
    job = draft.edit(victim.job.key)
    draft.evict(job, victim.pods, cause, message)
    for pod in victim.pods:
        if pod.node in draft.snapshot.nodes.by_name:
            accumulate(draft.vacated.setdefault(pod.node, {}), load(pod.shape))
    drivers = sum(pod.driver for pod in victim.pods)
    job.drivers -= drivers
    job.workers -= len(victim.pods) - drivers
    job.bound -= len(victim.pods) - drivers
    lost = total_of(count_shapes(victim.pods))
    accumulate(job.used, lost, -1)
    accumulate(draft.evicted_from.setdefault(job.tenant, {}), lost)
    if victim.whole:
        job.run = Run(lapsed=job.run.lapsed)
    draft.commit(job)


class _Search:
    def __init__(self, draft: Draft, demand: Demand, roomy: dict[str, int], rules: Rules) -> None:
        """roomy has the use of each node that is of any."""
        self.draft, self.demand, self.rules = draft, demand, rules
        self.sheet = Sheet(draft.soon_free)
        self.roomy, self.cleared = roomy, dict[str, None]()
        self.victims: list[Victim] = []
        self._uses = dict(roomy)
        self._lacking = sum(count for _, count in (*demand.parts, *demand.extra)) - sum(roomy.values())
        self._uids: set[str] = set()
        self._taken: dict[JobKey, int] = {}
        self._lost: dict[TenantKey, Resources] = {}

    def run(self, whole: bool) -> bool:
        """Take victims until the demand fits. Says whether it does."""
        for node in filter(self.rules.usable, self.rules.targets(whole, self._can_lose)):
            while self._gain_on(node, whole):
                if self.fit():
                    return True
        return False

    def fit(self) -> Placement | None:
        if self._lacking > 0:
            return None
        nodes = [*self.cleared, *(node for node in self.roomy if node not in self.cleared)]
        return self.draft.pack_on(self.demand, self.sheet.room, nodes)

    def spare_the_needless(self) -> tuple[list[Victim], Placement] | None:
        needed: list[Victim] = []
        for victim in reversed(self.victims):
            if not any(each.whole and each.job.key == victim.job.key for each in needed):
                self._count(victim, -1)
                if self.fit():
                    continue
                self._count(victim, 1)
            needed.append(victim)
        placement = self.fit()
        return (needed[::-1], placement) if placement else None

    def _gain_on(self, node: str, whole: bool) -> bool:
        """Take victims until the node is of more use to the demand, or else take none."""
        before, mark = self._use_of(node), len(self.victims)
        for victim in self._candidates(node, whole):
            self._count(victim, 1)
            self.victims.append(victim)
            if self._use_of(node) > before:
                nodes = (pod.node for each in self.victims[mark:] for pod in each.pods)
                self.cleared.update({each: None for each in nodes if each in self._uses})
                return True
        while len(self.victims) > mark:
            self._count(self.victims.pop(), -1)
        return False

    def _use_of(self, node: str) -> int:
        return use_of(self.draft, self.demand, node, self.sheet.room(node))

    def _candidates(self, node: str, whole: bool) -> Iterator[Victim]:
        """The lowest priority first, then the latest to start: it has the least to lose."""
        listed = self.draft.snapshot.evictable.get(node, {})
        jobs = ((self.draft.current(key), pods) for key, pods in listed.items())
        here = [(job, pod) for job, pods in jobs for pod in pods if self.rules.wanted(job, pod)]
        here.sort(key=lambda each: (each[0].job.priority, -(each[1].since or 0), each[1].uid))
        for job, pod in here:
            if job.extras > self._taken.get(job.key, 0) and not pod.driver and self._may_take(job, pod):
                yield Victim(job, (pod,), whole=False)
        for job, pod in here if whole else ():
            if self._may_take(job, pod) and (gang := self._gang(job)):
                yield Victim(job, gang, whole=True)

    def _may_take(self, job: Progress, pod: Pod) -> bool:
        return self._stays(pod) and self._can_lose(job.tenant)

    def _can_lose(self, tenant: TenantKey) -> bool:
        return self.rules.affordable(tenant, self._lost.get(tenant, {}))

    def _stays(self, pod: Pod) -> bool:
        return not (pod.terminating or pod.uid in self._uids or pod.uid in self.draft.evictions)

    def _gang(self, job: Progress) -> tuple[Pod, ...]:
        if job.unbound or job.next or job.run.reservation:
            return ()
        pods = tuple(pod for pod in job.job.pods if pod.state is PodState.BOUND and self._stays(pod))
        return pods if all(self.rules.allowed(job, pod) for pod in pods) else ()

    def _count(self, victim: Victim, sign: int) -> None:
        job = victim.job
        self._taken[job.key] = self._taken.get(job.key, 0) + sign * len(victim.pods)
        accumulate(self._lost.setdefault(job.tenant, {}), total_of(count_shapes(victim.pods)), sign)
        self._mark((pod.uid for pod in victim.pods), sign)
        for pod in victim.pods:
            if pod.node in self.draft.snapshot.nodes.by_name and self.rules.usable(pod.node):
                self.sheet.add(pod.node, load(pod.shape), sign)
                use = self._use_of(pod.node)
                self._lacking -= use - self._uses.get(pod.node, 0)
                self._uses[pod.node] = use

    def _mark(self, uids: Iterable[str], sign: int) -> None:
        (self._uids.update if sign > 0 else self._uids.difference_update)(uids)
