"""Taking room back from the preemptible work of tenants over their share, for tenants under theirs."""

from collections import deque

from podmuster.policy import grants, victims
from podmuster.policy.draft import Draft
from podmuster.policy.lenders import Loans, is_under_share, lenders
from podmuster.policy.model import Cause
from podmuster.policy.packing import Placement
from podmuster.policy.progress import Ask, Progress, TenantKey
from podmuster.policy.room import accumulate

# Every plan sets room aside anew for each pod that waits for evictions, so a large debt is paid in waves.
WAVE = 256  # pods
LEAST_PART_OF_WAVE = 8  # for each tenant, however many the others have


def may_evict_for(draft: Draft, tenant: TenantKey) -> bool:
    return _is_due_more(draft, tenant) and draft.expired(draft.reclaim_after)


def _is_due_more(draft: Draft, tenant: TenantKey) -> bool:
    has_part = draft.reclaimed_for[tenant] < LEAST_PART_OF_WAVE or draft.reclaimed_for.total() < WAVE
    return has_part and is_under_share(draft, tenant)


def hand_over_reclaimed_room(draft: Draft, jobs: list[Progress]) -> None:
    """Room that was cleared for a job goes to that job, and not back to those who were evicted."""
    holders = [job for job in jobs if job.run.reservation]
    for job in jobs:
        if job.run.reclaimed_at is None:
            continue
        if not draft.expired(job.run.reclaimed_at + job.job.schedule_timeout):
            others = (each.run.reservation for each in holders if each.key != job.key)
            draft.closed = {node for each in others if each for node in each.nodes} - set(job.run.reclaimed_on)
            first = True
            while (first or is_under_share(draft, job.tenant)) and grants.start(draft, job):
                first = False
            if first or is_under_share(draft, job.tenant):
                reclaim(draft, job)
        if job.key not in draft.reclaiming:
            job.remember(reclaimed_at=None, reclaimed_on=())
    draft.closed = set()


def reclaim(draft: Draft, job: Progress) -> bool:
    """Evict for as many of a job's pods as its tenant's share is good for, and set their room aside."""
    ahead = job.copy()  # the job as it will be when it has the room
    own = deque(node for node in job.run.reclaimed_on if node in draft.snapshot.nodes.by_name)
    while (ask := ahead.ask) and not grants.limit_on(draft, ahead, ask):
        found = _clear_room(draft, ahead, ask, own)
        if not found or not (found[0] or draft.current(job.key).run.reclaimed_at is not None):
            break
        for victim in found[0]:
            message = f"its tenant is over its fair share, and tenant {job.tenant.name} waits under its own"
            victims.evict(draft, victim, Cause.RECLAIMED, message)
        loads = found[1].loads()
        grants.take(draft, ask, loads)
        for node, amounts in loads.items():
            accumulate(draft.promised.setdefault(node, {}), amounts)
        draft.charge(job.tenant, ask.total)
        draft.reclaiming.add(job.key)
        draft.reclaimed_for[job.tenant] += ask.count
        waiter = draft.edit(job.key)
        if found[0]:
            waiter.remember(reclaimed_on=tuple(sorted({*waiter.run.reclaimed_on, *loads})))
        if waiter.run.reclaimed_at is None:
            waiter.remember(reclaimed_at=draft.now)
            draft.expired(draft.now + job.job.schedule_timeout)
        if not ask.pods or ask.demand.extra or not _is_due_more(draft, job.tenant):
            break
        ahead.advance(ask)
        ahead.refresh()
    return job.key in draft.reclaiming


def _clear_room(
    draft: Draft, job: Progress, ask: Ask, own: deque[str]
) -> tuple[list[victims.Victim], Placement] | None:
    """own are the nodes that earlier plans cleared for the job. It drops those that are used up."""
    while own and not victims.use_of(draft, ask.demand, own[0], draft.soon_free(own[0])):
        own.popleft()
    if placement := draft.pack_on(ask.demand, draft.soon_free, own):
        return [], placement
    loans = Loans(draft, job, ask, lenders(draft) if may_evict_for(draft, job.tenant) else [])
    if not loans.lenders and job.key not in draft.reclaiming and job.run.reclaimed_at is None:
        return None
    roomy = dict.fromkeys([*sorted(draft.vacated), *draft.roomy_nodes(ask.demand)])
    return victims.choose(draft, ask.demand, list(roomy), loans)
