"""Taking room back from the preemptible work of tenants over their share, for tenants under theirs."""

from math import inf

from podmuster.policy import grants, victims
from podmuster.policy.draft import Draft
from podmuster.policy.model import Cause, Pod
from podmuster.policy.packing import Placement
from podmuster.policy.progress import Ask, Progress, TenantKey
from podmuster.policy.room import accumulate, beyond
from podmuster.quantity import Resources, total

_ROUNDING = 1e-9


def is_under_share(draft: Draft, tenant: TenantKey) -> bool:
    return draft.share(tenant) < draft.fair_shares[tenant] - _ROUNDING


def lenders(draft: Draft) -> list[TenantKey]:
    """The tenants that room can be reclaimed from, the furthest over its share first."""
    tenants = draft.snapshot.tenants
    over = [key for key, tenant in tenants.items() if tenant.preemptible and is_over_share(draft, key, {})]
    return sorted(over, key=lambda key: (-draft.share(key) / tenants[key].weight, key))


def hand_over_reclaimed_room(draft: Draft, jobs: list[Progress]) -> None:
    """Room that was cleared for a job goes to that job, and not back to those who were evicted."""
    for job in jobs:
        if job.run.reclaimed_at is None:
            continue
        if not draft.expired(job.run.reclaimed_at + job.job.schedule_timeout):
            others = (each.run.reservation for each in jobs if each.key != job.key)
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
    while (ask := ahead.ask) and not grants.limit_on(draft, ahead, ask):
        found = _clear_room(draft, ahead, ask)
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
        waiter = draft.edit(job.key)
        if found[0]:
            waiter.remember(reclaimed_on=tuple(sorted({*waiter.run.reclaimed_on, *loads})))
        if waiter.run.reclaimed_at is None:
            waiter.remember(reclaimed_at=draft.now)
            draft.expired(draft.now + job.job.schedule_timeout)
        if not ask.pods or ask.demand.extra or not is_under_share(draft, job.tenant):
            break
        ahead.advance(ask)
        ahead.refresh()
    return job.key in draft.reclaiming


def is_over_share(draft: Draft, tenant: TenantKey, lost: Resources) -> bool:
    return draft.dominant(beyond(draft.used(tenant), lost)) > draft.fair_shares[tenant] + _ROUNDING


def _clear_room(draft: Draft, job: Progress, ask: Ask) -> tuple[list[victims.Victim], Placement] | None:
    tenants = draft.snapshot.tenants
    over = lenders(draft) if is_under_share(draft, job.tenant) else []
    after = draft.dominant(total([draft.used(job.tenant), ask.total])) / draft.tenant(job).weight

    def preemptible(other: Progress, pod: Pod) -> bool:
        return pod.preemptible and other.tenant in over

    def affordable(tenant: TenantKey, lost: Resources) -> bool:
        # Preemptible work must leave the shares more even, or two tenants would evict each other for ever.
        before = draft.dominant(beyond(draft.used(tenant), lost)) / tenants[tenant].weight
        evener = after < before - _ROUNDING or not any(pod.preemptible for pod in ask.pods)
        return evener and is_over_share(draft, tenant, lost)

    def is_open(node: str) -> bool:
        booking = draft.booked.get(node)
        if not booking:
            return node not in draft.closed
        # The reservation of a tenant over its share shields only room that it needs at a known time.
        harmless = all(booking.spare[node][name] >= ask.total.get(name, 0) for name in booking.needs[node])
        return booking.job.key == job.key or (booking.job.tenant in over and (harmless or booking.start == inf))

    pool, soon = draft.pool(ask.demand), victims.soon_free(draft)
    roomy = dict.fromkeys([*sorted(soon.changed), *draft.roomy_nodes(ask.demand)])
    targets = dict.fromkeys(node for key in over for node in sorted(tenants[key].preemptible.keys() & pool))
    return victims.choose(
        draft,
        ask.demand,
        soon.room,
        list(filter(is_open, roomy)),
        list(filter(is_open, targets)),
        victims.Rules(preemptible, preemptible, affordable),
    )
