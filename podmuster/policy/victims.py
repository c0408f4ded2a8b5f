"""Choosing the fewest pods to evict so that a demand fits: extra pods first, then whole gangs."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from podmuster.policy.draft import Draft
from podmuster.policy.model import Cause, JobKey, Pod, PodState, Run
from podmuster.policy.packing import Placement, RoomOf, Sheet
from podmuster.policy.progress import Demand, Progress, TenantKey, count_shapes, total_of
from podmuster.policy.room import accumulate, load
from podmuster.policy.snapshot import LEAVING
from podmuster.quantity import Resources


class Victim(NamedTuple):
    job: Progress
    pods: tuple[Pod, ...]
    whole: bool


class Rules(NamedTuple):
    wanted: Callable[[Progress, Pod], bool]  # may this pod be evicted for the room on its own node?
    allowed: Callable[[Progress, Pod], bool]  # may it go with the rest of its gang?
    affordable: Callable[[TenantKey, Resources], bool]  # may a tenant that is to lose this much lose more?


def soon_free(draft: Draft) -> Sheet:
    """The free room once the pods that are terminating have gone."""
    sheet = Sheet(draft.free.room)
    for stay, count in sorted(draft.snapshot.endings.get(LEAVING, {}).items(), key=lambda item: item[0].node):
        if stay.node in draft.snapshot.nodes.by_name:
            sheet.add(stay.node, load(stay.shape), count)
    for node, amounts in draft.evicted.items():
        sheet.add(node, amounts)
    return sheet


def choose(
    draft: Draft, demand: Demand, room: RoomOf, roomy: list[str], targets: list[str], rules: Rules
) -> tuple[list[Victim], Placement] | None:
    """Who must leave the target nodes so that the demand fits, there and on the roomy ones. None if nobody would do."""
    if placement := draft.pack_on(demand, room, roomy):
        return [], placement
    # Extra pods can use up what their tenant may lose and not be enough, where a gang would be.
    for stages in ((False, True), (True,)):
        search = _Search(draft, demand, room, roomy, rules)
        for whole in stages:
            for node in targets:
                while search.gain_on(node, whole):
                    if search.fit():
                        return search.spare_the_needless()
        if not search.victims:
            break
    return None


def evict(draft: Draft, victim: Victim, cause: Cause, message: str) -> None:
    job = draft.edit(victim.job.key)
    draft.evict(job, victim.pods, cause, message)
    for pod in victim.pods:
        if pod.node in draft.snapshot.nodes.by_name:
            accumulate(draft.evicted.setdefault(pod.node, {}), load(pod.shape))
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
    def __init__(self, draft: Draft, demand: Demand, room: RoomOf, roomy: list[str], rules: Rules) -> None:
        self.draft, self.demand, self.rules = draft, demand, rules
        self.sheet = Sheet(room)
        self.roomy, self.cleared = roomy, dict[str, None]()
        self.victims: list[Victim] = []
        self._uids: set[str] = set()
        self._taken: dict[JobKey, int] = {}
        self._lost: dict[TenantKey, Resources] = {}

    def fit(self) -> Placement | None:
        nodes = [*self.cleared, *(node for node in self.roomy if node not in self.cleared)]
        return self.draft.pack_on(self.demand, self.sheet.room, nodes)

    def gain_on(self, node: str, whole: bool) -> bool:
        """Take victims until the node is of more use to the demand, or else take none."""
        before, mark = self._use_of(node), len(self.victims)
        for victim in self._candidates(node, whole):
            self._count(victim, 1)
            self.victims.append(victim)
            if self._use_of(node) > before:
                known = self.draft.snapshot.nodes.by_name
                pods = (pod for each in self.victims[mark:] for pod in each.pods)
                self.cleared.update({pod.node: None for pod in pods if pod.node in known})
                return True
        while len(self.victims) > mark:
            self._count(self.victims.pop(), -1)
        return False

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

    def _use_of(self, node: str) -> int:
        room, pool = self.sheet.room(node), self.draft.snapshot.nodes.pool
        slots = (min(room.slots(load(shape)), count) for shape, count in self.demand.parts if node in pool(shape))
        return sum(slots) + sum(min(max(room[name], 0), amount) for name, amount in self.demand.extra)

    def _candidates(self, node: str, whole: bool) -> Iterator[Victim]:
        """The lowest priority first, then the latest to start: it has the least to lose."""
        listed = self.draft.snapshot.evictable.get(node, {})
        jobs = ((self.draft.current(key), pods) for key, pods in listed.items())
        here = [(job, pod) for job, pods in jobs for pod in pods if self.rules.wanted(job, pod)]
        here.sort(key=lambda each: (each[0].job.priority, -(each[1].since or 0), each[1].uid))
        for job, pod in here:
            extras = job.bound - self._taken.get(job.key, 0) - max(job.job.min_member - job.job.succeeded, 1)
            if extras > 0 and not pod.driver and self._may_take(job, pod):
                yield Victim(job, (pod,), whole=False)
        for job, pod in here if whole else ():
            if self._may_take(job, pod) and (gang := self._gang(job)):
                yield Victim(job, gang, whole=True)

    def _may_take(self, job: Progress, pod: Pod) -> bool:
        return self._stays(pod) and self.rules.affordable(job.tenant, self._lost.get(job.tenant, {}))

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
            if pod.node in self.draft.snapshot.nodes.by_name:
                self.sheet.add(pod.node, load(pod.shape), sign)

    def _mark(self, uids: Iterable[str], sign: int) -> None:
        (self._uids.update if sign > 0 else self._uids.difference_update)(uids)
