"""Taking room back from the preemptible work of tenants over their share, for tenants under theirs."""

from collections import deque

from podmuster.policy import grants, victims
from podmuster.policy.draft import Draft
from podmuster.policy.lenders import Loans, is_under_share, lenders
from podmuster.policy.model import Cause
from podmuster.policy.packing import Placement
from podmuster.policy.progress import Ask, Progress, TenantKey
from podmuster.policy.room import accumulate
from podmuster.quantity import Resources

# Every plan sets room aside anew for each pod that waits for evictions, so a large debt is paid in waves.
WAVE = 256  # pods
LEAST_PART_OF_WAVE = 8  # for each tenant, however many the others have


def may_evict_for(draft: Draft, tenant: TenantKey) -> bool:
    return _is_due_more(draft, tenant) and draft.expired(draft.reclaim_after)


def reclaim(draft: Draft, job: Progress) -> bool:
    """Evict for as many of a job's pods as its tenant's share is good for, and set their room aside."""
    _Waiter(draft, job).grow()
    return job.key in draft.reclaiming


def hand_over_reclaimed_room(draft: Draft, jobs: list[Progress]) -> None:
    """Room that was cleared for a job goes to that job: not back to those who were evicted, nor to another waiter."""
    waiting = [job for job in jobs if job.run.reclaimed_at is not None]
    holders = [job for job in jobs if job.run.reservation]
    waiters = []
    for job in waiting:
        if job.run.reclaimed_at is not None and not draft.expired(job.run.reclaimed_at + job.job.schedule_timeout):
            draft.closed = _reserved_for_others(job, holders)
            waiters.append((job, _hand_over(draft, job)))
    # Only now may any of them want more.
    for job, waiter in waiters:
        if job.run.reclaimed_at is not None and job.ask:  # it may itself have been evicted by now
            draft.closed = _reserved_for_others(job, holders)
            if job.key in draft.reclaiming:
                waiter.grow()
                continue
            while is_under_share(draft, job.tenant) and grants.start(draft, job):
                pass
    draft.closed = set()
    for job in waiting:
        if job.key not in draft.reclaiming:
            job.remember(reclaimed_at=None, reclaimed_on=(), reclaimed_pods=0)


def _is_due_more(draft: Draft, tenant: TenantKey) -> bool:
    has_part = draft.reclaimed_for[tenant] < LEAST_PART_OF_WAVE or draft.reclaimed_for.total() < WAVE
    return has_part and is_under_share(draft, tenant)


def _reserved_for_others(job: Progress, holders: list[Progress]) -> set[str]:
    others = (each.run.reservation for each in holders if each.key != job.key)
    return {node for each in others if each for node in each.nodes} - set(job.run.reclaimed_on)


def _hand_over(draft: Draft, job: Progress) -> "_Waiter":
    """Start the pods that room was cleared for, and set it aside for those that must still wait."""
    owed = cleared = max(job.run.reclaimed_pods, 1)

    def is_owed(pods: int) -> bool:
        return pods == cleared or (pods > 0 and is_under_share(draft, job.tenant))

    while is_owed(owed) and (ask := job.ask) and grants.start(draft, job):
        owed -= ask.count
    waiter = _Waiter(draft, job)
    # Room that was lost meanwhile is cleared anew at once, or the evictions so far would have been for nothing.
    while is_owed(owed - waiter.pods) and waiter.set_aside(may_evict=is_under_share(draft, job.tenant)):
        pass
    return waiter


class _Waiter:
    """Sets room aside for a job, one ask after another."""

    def __init__(self, draft: Draft, job: Progress) -> None:
        self.pods = 0
        self._draft, self._key, self._tenant = draft, job.key, job.tenant
        self._ahead = job.copy()  # the job as it will be when it has the room
        self._own = deque(node for node in job.run.reclaimed_on if node in draft.snapshot.nodes.by_name)
        self._nodes: set[str] = set()

    def grow(self) -> None:
        draft, evicted = self._draft, len(self._draft.evictions)
        while self._ahead.ask and _is_due_more(draft, self._tenant):
            if not self.set_aside(may_evict_for(draft, self._tenant)):
                break
        if len(draft.evictions) > evicted:
            job = draft.edit(self._key)
            job.remember(reclaimed_at=draft.now, reclaimed_on=tuple(sorted(self._nodes)))
            draft.expired(draft.now + job.job.schedule_timeout)

    def set_aside(self, may_evict: bool) -> bool:
        draft, ahead = self._draft, self._ahead
        if not (ask := ahead.ask) or grants.limit_on(draft, ahead, ask):
            return False
        waits = self.pods > 0 or ahead.run.reclaimed_at is not None
        found = self._clear_room(ask, may_evict, waits)
        if not found or not (found[0] or waits):
            return False
        for victim in found[0]:
            message = f"its tenant is over its fair share, and tenant {self._tenant.name} waits under its own"
            victims.evict(draft, victim, Cause.RECLAIMED, message)
        self._promise(ask, found[1].loads())
        if ask.pods and not ask.demand.extra:
            ahead.advance(ask)
            ahead.refresh()
        else:
            ahead.ask = None  # what follows depends on the hold that it will have
        return True

    def _clear_room(self, ask: Ask, may_evict: bool, waits: bool) -> tuple[list[victims.Victim], Placement] | None:
        draft, own = self._draft, self._own
        while own and not victims.use_of(draft, ask.demand, own[0], draft.soon_free(own[0])):
            own.popleft()
        if placement := draft.pack_on(ask.demand, draft.soon_free, own):
            return [], placement
        loans = Loans(draft, self._ahead, ask, lenders(draft) if may_evict else [])
        if not (loans.lenders or waits):
            return None
        roomy = dict.fromkeys([*sorted(draft.vacated), *draft.roomy_nodes(ask.demand)])
        return victims.choose(draft, ask.demand, list(roomy), loans)

    def _promise(self, ask: Ask, loads: dict[str, Resources]) -> None:
        draft = self._draft
        grants.take(draft, ask, loads)
        for node, amounts in loads.items():
            accumulate(draft.promised.setdefault(node, {}), amounts)
        draft.charge(self._tenant, ask.total)
        draft.reclaiming.add(self._key)
        draft.reclaimed_for[self._tenant] += ask.count
        self.pods += ask.count
        self._nodes.update(loads)
        job = draft.edit(self._key)
        # The next plan looks there first, and so need not search.
        job.remember(reclaimed_pods=self.pods, reclaimed_on=tuple(sorted({*job.run.reclaimed_on, *loads})))
