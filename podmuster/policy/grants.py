"""Granting one ask: the limits on it, the room that it may use, and the books."""

from collections.abc import Iterator
from itertools import chain, repeat
from math import inf

from podmuster.policy import holds
from podmuster.policy.draft import Draft, Unbound
from podmuster.policy.model import JobKey, Shape
from podmuster.policy.packing import Placement, RoomOf, fill
from podmuster.policy.progress import Ask, Progress
from podmuster.policy.room import PODS, Room, accumulate, beyond, load
from podmuster.policy.snapshot import stay_of
from podmuster.policy.wording import amounts
from podmuster.quantity import Resources, total
from podmuster.reasons import Reason, Wait


def limit_on(draft: Draft, job: Progress, ask: Ask) -> Wait | None:
    """What forbids the ask, whatever the room."""
    tenant = draft.tenant(job)
    if tenant.limit:
        wanted = total([draft.used(tenant.key), tenant.leaving, beyond(ask.total, job.held if ask.pods else {})])
        accumulate(wanted, draft.evicted_from.get(tenant.key, {}))
        for kept, note in (({}, ""), (_kept_for_reservations(draft, job), ", counting its job with a reservation")):
            limits = (each for each in tenant.limit.items() if each[0] in ask.total)
            if any(wanted.get(name, 0) + kept.get(name, 0) > most for name, most in limits):
                needs = amounts({name: amount for name, amount in ask.total.items() if name in tenant.limit})
                effect = f"would take Queue {tenant.key.name} past {amounts(tenant.limit)}"
                return Wait(Reason.QUEUE_LIMIT, f"needs {needs}, which {effect}{note}")
    if ask.pods and ask.pods[0].driver and not job.job.min_resources:
        return _driver_limit(draft, job, ask)
    return None


def competes(draft: Draft, job: Progress) -> bool:
    """Whether it waits for nothing but free room."""
    return job.ask is not None and not (draft.too_large(job.ask.demand) or limit_on(draft, job, job.ask))


def _kept_for_reservations(draft: Draft, job: Progress) -> Resources:
    """The part of its tenant's limit that a job must leave. Only seniors count, or two could wait for each other."""
    if job.unstoppable:
        return {}
    kin = [booking.job for booking in draft.bookings.values() if booking.job.tenant == job.tenant]
    if job.key in draft.bookings:
        kin = [other for other in kin if _seniority(other) < _seniority(job)]
    return total(other.ask.total for other in kin if other.ask)


def _seniority(job: Progress) -> tuple[bool, float, tuple[int, float, JobKey]]:
    return not job.owed, job.run.reservation.since if job.run.reservation else inf, job.rank


def _driver_limit(draft: Draft, job: Progress, ask: Ask) -> Wait | None:
    tenant, pool = draft.tenant(job), draft.snapshot.nodes.allowed(ask.pods[0].shape)
    bounds = []
    if not tenant.autoscaled and not draft.too_large(ask.demand):
        if pool not in draft.room_for_drivers:
            lasting = total(draft.lasting.room(node) for node in pool)
            taken = total(load(shape) for _, shape, node in _bare_drivers(draft) if node in pool)
            draft.room_for_drivers[pool] = (lasting, taken)
        bounds.append(draft.room_for_drivers[pool])
    if tenant.limit:
        own = (load(shape) for other, shape, _ in _bare_drivers(draft) if other.tenant == job.tenant)
        bounds.append((tenant.limit, total(own)))
    for room, taken in bounds:
        halves = {name: room[name] // 2 for name in ask.total if name in room}
        if over := {name: half for name, half in halves.items() if taken.get(name, 0) + ask.total[name] > half}:
            message = f"drivers that declare no min-resources may take {amounts(over)} together, half of the room"
            return Wait(Reason.DRIVER_LIMIT, message)
    return None


def _bare_drivers(draft: Draft) -> Iterator[tuple[Progress, Shape, str | None]]:
    for job in map(draft.current, draft.snapshot.bare_drivers):
        yield from ((job, pod.shape, pod.node) for pod in job.bound_drivers)
    for job, pod, node, *_ in draft.unbound:
        if pod.driver and not job.job.min_resources:
            yield job, pod.shape, node


def open_room(draft: Draft, job: Progress, ask: Ask, preemptible: bool, base: RoomOf) -> RoomOf:
    """The room that an ask may use without delaying a reservation."""

    def room(node: str) -> Room:
        if node in draft.closed:
            return Room({PODS: 0})
        free, booking = base(node), draft.booked.get(node)
        if not booking or booking.job.key == job.key or booking.admits(draft.now, ask.runtime, preemptible):
            return free
        spare = booking.spare[node]
        return Room(free, **{name: min(free[name], spare[name]) for name in booking.needs[node]})

    return room if draft.booked or draft.closed else base


def find_room(draft: Draft, job: Progress, ask: Ask) -> Placement | None:
    """Where the ask would go now. It borrows reserved room only if it must."""
    free = draft.free.room
    if job.run.hold and ask.pods and (placement := draft.pack_on(ask.demand, free, job.run.hold.nodes)):
        return placement
    views = [open_room(draft, job, ask, False, free)]
    if draft.booked and job.unstoppable:
        views.append(free)
    elif draft.booked and ask.preemptible:
        views.append(open_room(draft, job, ask, True, free))
    for view in views:
        if placement := draft.pack(ask.demand, draft.free, view, draft.unclaimed_first):
            return placement
    return None


def start(draft: Draft, job: Progress, passing: bool = False) -> bool:
    """Grant a job's ask if its limits and the room allow. `passing` says that it goes ahead of a blocked job."""
    return job.ask is not None and any(_try(draft, job, ask, passing) for ask in job.strides(job.ask))


def _try(draft: Draft, job: Progress, ask: Ask, passing: bool) -> bool:
    if limit_on(draft, job, ask):
        return False
    if draft.tenant(job).autoscaled:
        _grant(draft, draft.edit(job.key), ask, None, passing=False)
        return True
    lent = job.run.hold.nodes if job.run.hold and ask.pods else {}
    for node, room in lent.items():
        draft.free.give_back(node, room)
    placement = find_room(draft, job, ask)
    if placement:
        _grant(draft, draft.edit(job.key), ask, placement, passing)
    else:
        for node, room in lent.items():
            draft.free.add(node, room, -1)
    return placement is not None


def _grant(draft: Draft, job: Progress, ask: Ask, placement: Placement | None, passing: bool) -> None:
    if ask.pods:
        draft.runs_before.setdefault(job.key, job.run)
    if placement:
        take(draft, ask, placement.loads())
        spots = placement.spots
    else:  # the pods will take whatever room there is, so nobody else is planned into it
        spots = []
        for shape, count in ask.demand.parts if ask.pods else ():
            for spot in fill(shape, count, draft.free.room, draft.free.nodes_for(shape)):
                draft.free.add(spot.node, load(shape), -spot.pods)
    marked = passing or (job.run.backfilled and job.owed and ask.minimum)
    nodes = {
        shape: chain(*(repeat(spot.node, spot.pods) for spot in spots if spot.shape == shape))
        for shape, _ in ask.demand.parts
    }
    for pod in ask.pods:
        expect(draft, Unbound(job, pod, next(nodes[pod.shape], None), new=True, backfilled=marked))
    job.advance(ask)
    if marked and not job.run.backfilled:
        job.remember(backfilled=True)
    others = (booking.job.run.reservation for key, booking in draft.bookings.items() if key != job.key)
    if ask.preemptible and (passed := [each.since for each in others if each]):
        job.remember(guest_of=max(passed))
    if ask.minimum:
        drop_booking(draft, job)
        job.remember(admitted_at=job.run.admitted_at if job.admitted else draft.now)
        if ask.pods and not ask.pods[-1].driver:
            job.remember(member=job.run.member or ask.pods[-1].shape)
        if not job.missing:
            job.remember(short_since=None)
    holds.after_grant(draft, job, ask, placement)
    draft.commit(job)


def take(draft: Draft, ask: Ask, loads: dict[str, Resources]) -> None:
    for node, taken in loads.items():
        draft.free.add(node, taken, -1)
        booking = draft.booked.get(node)
        if booking and not booking.admits(draft.now, ask.runtime, ask.preemptible):
            booking.spare[node].add(taken, -1)


def expect(draft: Draft, unbound: Unbound) -> None:
    """Note a pod whose room has been taken off the free room."""
    draft.unbound.append(unbound)
    pod = unbound.pod
    if pod.driver:
        draft.room_for_drivers.clear()
    if unbound.node is not None:
        stay = stay_of(pod, unbound.node, draft.now if unbound.new else pod.since)
        if stay.ends < inf:
            draft.stays[stay] = draft.stays.get(stay, 0) + 1
        elif stay.endless:
            draft.lasting.add(stay.node, load(pod.shape), -1)
            draft.too_large_known.clear()


def drop_booking(draft: Draft, job: Progress) -> None:
    draft.unbook(job.key)
    if job.run.reservation:
        job.remember(reservation=None)
