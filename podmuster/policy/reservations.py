"""Reservations: keeping, starting, moving and making them, and clearing their room."""

from math import inf

from podmuster.policy import grants, victims
from podmuster.policy.draft import Booking, Draft
from podmuster.policy.forecast import Forecast, is_too_large
from podmuster.policy.model import Cause, Pod, Reservation
from podmuster.policy.nodes import Pool
from podmuster.policy.progress import Ask, Progress, TenantKey
from podmuster.policy.room import Room
from podmuster.policy.snapshot import Stay, stay_of
from podmuster.quantity import Resources


def honour_reservations(draft: Draft, jobs: list[Progress]) -> None:
    """Lay out every reservation before any job starts, so that none is delayed by another."""
    holders = []
    for job in jobs:
        ask = job.ask if job.run.reservation or job.owed else None
        if ask and _deserves_one(draft, job, ask) and (job.run.reservation or has_waited(draft, job)):
            holders.append((job, ask))
        elif job.run.reservation:
            grants.drop_booking(draft, job)
    # Others may be waiting for a started job to end, so it chooses first.
    holders.sort(key=lambda each: (not each[0].owed, _since(draft, each[0]), each[0].rank))
    changed = bool(holders)
    for _ in range(2 * len(holders)):  # each start or move can let another job start or move
        if not changed:
            break
        for job, _ in holders:
            draft.unbook(job.key)
        for job, ask in holders:
            _keep(draft, job, ask)
        waiting = [(job, ask) for job, ask in holders if not grants.start(draft, job)]
        changed = len(waiting) < len(holders) or any([_move(draft, job, ask) for job, ask in waiting])  # noqa: C419
        holders = waiting
    for job, ask in holders:
        draft.first_blocked = draft.first_blocked or job
        _clear_room(draft, job, ask)


def has_waited(draft: Draft, job: Progress) -> bool:
    return draft.expired(job.job.arrival + draft.settings.reserve_after)


def reserve(draft: Draft, job: Progress, ask: Ask) -> bool:
    """Give a blocked job a reservation, on nodes that no other has."""
    booking = _choose(Forecast(draft, job, ask.demand), _open_nodes(draft, job, ask))
    if booking:
        booking.job = job = draft.edit(job.key)
        _record(draft, booking)
        _clear_room(draft, job, ask)
    return booking is not None


def _deserves_one(draft: Draft, job: Progress, ask: Ask) -> bool:
    if not ask.minimum or draft.tenant(job).autoscaled or grants.limit_on(draft, job, ask):
        return False
    # Its guests may be endless, and make it look too large.
    return not is_too_large(draft, job, ask) or any(stay.endless for stay in _guests(draft, job))


def _since(draft: Draft, job: Progress) -> float:
    return job.run.reservation.since if job.run.reservation else draft.now


def _open_nodes(draft: Draft, job: Progress, ask: Ask) -> Pool:
    others = [each.nodes for key, each in draft.bookings.items() if key != job.key]
    return draft.pool(ask.demand).difference(*others) if others else draft.pool(ask.demand)


def _choose(forecast: Forecast, pool: Pool) -> Booking | None:
    return forecast.soonest(pool, inf) or forecast.drain(pool)


def _keep(draft: Draft, job: Progress, ask: Ask) -> None:
    """Lay a reservation on its own nodes, or on others if those are lost or taken."""
    forecast, nodes = Forecast(draft, job, ask.demand, _guests(draft, job)), _open_nodes(draft, job, ask)
    own = tuple(node for node in job.run.reservation.nodes if node in nodes) if job.run.reservation else ()
    booking = forecast.book(own) if own else None
    if not booking:
        juniors = [each.run.reservation for each in draft.jobs.values() if each.key != job.key]
        unwanted = nodes.difference(*(each.nodes for each in juniors if each))
        booking = _choose(forecast, unwanted) or (_choose(forecast, nodes) if unwanted != nodes else None)
    # With no nodes for now, it still keeps its seniority.
    _record(draft, booking or Booking(job, (), inf, {}, {}))


def _move(draft: Draft, job: Progress, ask: Ask) -> bool:
    booking, nodes = draft.bookings[job.key], _open_nodes(draft, job, ask)
    if booking.start <= draft.now or len(nodes) <= len(booking.nodes):
        return False
    sooner = Forecast(draft, job, ask.demand, _guests(draft, job)).soonest(nodes, booking.start)
    if sooner:
        _record(draft, sooner)
    return sooner is not None


def _record(draft: Draft, booking: Booking) -> None:
    job, start = booking.job, None if booking.start == inf else booking.start
    stored = job.job.run.reservation
    if start is not None and draft.expired(start) and stored and stored.start is not None and stored.start <= start:
        start = stored.start  # an overdue start must not follow the clock: each change is a write
    draft.book(booking)
    job.remember(reservation=Reservation(booking.nodes, _since(draft, job), start))


def _is_guest(host: Progress, job: Progress, since: float | None) -> bool:
    reservation = host.run.reservation
    # A pod's start time is in whole seconds.
    return job.is_guest_of(host) and reservation is not None and since is not None and since >= reservation.since - 1


def _guests(draft: Draft, job: Progress) -> list[Stay]:
    """The preemptible pods that were let into a reservation's room."""
    reservation = job.run.reservation
    if not reservation:
        return []
    guests = [
        stay_of(pod, node, pod.since)
        for node in reservation.nodes
        if node in draft.snapshot.nodes.by_name
        for key, pods in draft.snapshot.evictable.get(node, {}).items()
        if key != job.key and draft.snapshot.jobs[key].preemptible
        for pod in pods
        if _is_guest(job, draft.snapshot.jobs[key], pod.since)
    ]
    nodes = set(reservation.nodes)
    for other, pod, node, new, _ in draft.unbound:
        since = draft.now if new else pod.since
        if node in nodes and other.key != job.key and _is_guest(job, other, since):
            guests.append(stay_of(pod, node, since))
    return guests


def _clear_room(draft: Draft, job: Progress, ask: Ask) -> None:
    """Evict guests and overrunners, if they alone keep the job from starting."""
    booking = draft.bookings[job.key]
    if booking.start > draft.now or job.key in draft.reclaiming:
        return

    rules = _Trespassers(draft, booking)
    found = victims.choose(draft, ask.demand, booking.nodes, rules)
    if not found:
        return
    # The spare room counted on every guest leaving: whoever took it now would cause more evictions.
    booking.spare = {node: Room(dict.fromkeys(needs, 0)) for node, needs in booking.needs.items()}
    for victim in found[0]:
        if any(map(rules.overran, victim.pods)):
            victims.evict(draft, victim, Cause.OVERRAN, "it ran past its max-runtime in room reserved for another job")
        else:
            victims.evict(
                draft, victim, Cause.RESERVED_ROOM, "it is preemptible, and ran in room reserved for another job"
            )


class _Trespassers:
    """The rules for taking guests and overrunners off a reservation's nodes."""

    def __init__(self, draft: Draft, booking: Booking) -> None:
        self._draft, self._booking = draft, booking

    def targets(self, whole: bool, can_lose: victims.CanLose) -> tuple[str, ...]:
        return self._booking.nodes

    def usable(self, node: str) -> bool:
        return self._draft.booked.get(node, self._booking) is self._booking

    def wanted(self, job: Progress, pod: Pod) -> bool:
        host = self._booking.job
        return job.key != host.key and (self.overran(pod) or _is_guest(host, job, pod.since))

    def allowed(self, job: Progress, pod: Pod) -> bool:
        return pod.preemptible or self.overran(pod)

    def affordable(self, tenant: TenantKey, lost: Resources) -> bool:
        return True

    def overran(self, pod: Pod) -> bool:
        # A gang can go only once its last pod has overrun, which may be after the reservation's start.
        return pod.started and self._draft.expired(stay_of(pod, "", pod.since).ends)
