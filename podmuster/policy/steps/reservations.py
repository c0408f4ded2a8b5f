"""Reservations: keeping, starting, moving and making them."""

from itertools import groupby
from math import inf

from msgspec.structs import replace

from podmuster.policy.clock import Clock
from podmuster.policy.demand import Ask
from podmuster.policy.model import JobKey, PodState, Reservation
from podmuster.policy.progress import Progress
from podmuster.policy.roster import Roster
from podmuster.policy.set_aside import SetAside
from podmuster.policy.shares import Shares
from podmuster.policy.skips import NoSkips
from podmuster.policy.space import Forecast, NodeSet, Opening, Space, Stay, stay_of
from podmuster.policy.steps.collecting import on_freer_nodes
from podmuster.policy.steps.grants import Grants
from podmuster.policy.steps.trespassers import evict_trespassers, guests_of

# Guesses may pass a reservation for this many times the cluster's longest recent run, and no longer.
PATIENCE = 2
_INSTANT = 0.001
_NOWHERE = Opening((), inf, {}, {})


def waiting_stays(job: Progress, roster: Roster, now: float = -inf) -> list[Stay]:
    """A job's own pods will not end while it waits for the rest of its minimum. Some are written off already."""
    bound = (pod for pod in job.live_pods() if pod.state is PodState.BOUND) if job.started else ()
    stays = (stay_of(pod, pod.node, pod.since, job.job.expected_runtime, now) for pod in bound if pod.node)
    return [stay for stay in stays if stay.ends < inf or job.key not in roster.deadlocked]


def forecast_for(job: Progress, ask: Ask, roster: Roster, space: Space, now: float) -> Forecast:
    guests = guests_of(job, roster, space, now)
    return Forecast(
        space, now, ask.demand, job.room_for(ask), waiting_stays(job, roster, now) if ask.minimum else [], guests
    )


def is_too_large(job: Progress, ask: Ask, roster: Roster, space: Space) -> bool:
    if space.too_large(ask.demand):
        return True
    waiting = waiting_stays(job, roster) if ask.minimum else []
    return bool(waiting) and not space.pack(ask.demand, space.lasting_beside(waiting))


class Reservations:
    def __init__(
        self,
        roster: Roster,
        space: Space,
        aside: SetAside,
        skips: NoSkips,
        clock: Clock,
        reserve_after: float,
        longest_run: int | None,
    ) -> None:
        self.reserve_after, self._longest_run = reserve_after, longest_run
        self._shifted = False  # the last layout put one on other nodes, where it may find guests
        self._held_back: set[JobKey] = set()  # by others' guarantees
        self._roster, self._space, self._aside, self._skips, self._clock = roster, space, aside, skips, clock

    def repeat_postponed_turns(self, shares: Shares, grants: Grants) -> None:
        """Among the reservations that there were at the time: later ones were made as if these jobs had started."""
        turns = [(job.run.turn, job) for job in self._roster.unsettled if job.run.turn]
        turns.sort(key=lambda each: (each[0].after, not each[1].run.reservation))
        for after, alike in groupby(turns, key=lambda each: each[0].after):
            self._lay_out(shares, grants, newest=after)
            for turn, job in alike:
                elsewhere = self._space.nodes.every() - self._space.nodes.named(turn.nodes)
                while job.next < turn.pods and grants.start(job, turn.backfilled, elsewhere):
                    pass
                job.remember(turn=None)

    def honour(self, shares: Shares, grants: Grants) -> None:
        """Lay out every reservation before any job starts, so that none is delayed by another."""
        holders = self._lay_out(shares, grants)
        for _ in range(2 * len(holders)):  # each start or move can let another job start or move
            started = [grants.start(job) for job, _ in holders]
            if not (any(started) or any([self._shifted, *(self._move(job, ask) for job, ask in holders)])):
                break
            holders = self._lay_out(shares, grants)
        self._aside.disturbed = False
        for job, ask in holders:
            self._roster.first_blocked = self._roster.first_blocked or job
            self._clear(job, ask)

    def has_waited(self, job: Progress) -> bool:
        return self._clock.expired(job.job.arrival + self.reserve_after)

    def make(self, job: Progress, ask: Ask, held_back: bool) -> bool:
        """Give a blocked job a reservation, on nodes that no other has."""
        self._held_back.update([job.key] if held_back else ())
        forecast = self._forecast(job, ask)
        opening = self._choose(job, forecast, self._open_nodes(job, ask))
        if opening:
            job = self._roster.edit(job.key)
            self._record(job, forecast, opening)
            self._clear(job, ask)
        return opening is not None

    def _lay_out(self, shares: Shares, grants: Grants, newest: float = inf) -> list[tuple[Progress, Ask]]:
        for key in list(self._aside.bookings):
            self._aside.unbook(key)
        holders = []
        for job in self._roster.edited.values():
            ask = job.ask if job.run.reservation or job.owed else None
            if ask and self._may_have_one(job, ask, shares, grants) and (job.run.reservation or self.has_waited(job)):
                if self._since(job) <= newest:
                    holders.append((job, ask))
            elif job.run.reservation:
                job.remember(reservation=None)
        # Others may be waiting for a started job to end, so it chooses first.
        first = {job.key for job, _ in holders if grants.limits.is_guaranteed(job)}
        holders.sort(key=lambda each: (not each[0].owed, each[0].key not in first, self._since(each[0]), each[0].rank))
        self._shifted, self._held_back = False, set()
        for job, ask in holders:
            if shares.forest.guaranteed and grants.limits.forbid(job, ask):
                self._held_back.add(job.key)
            self._shifted |= self._keep(job, ask, job.key in first)
        return holders

    def _clear(self, job: Progress, ask: Ask) -> None:
        """Evict its trespassers. If a disruption budget keeps them, it moves to other nodes where there are any."""
        if job.key in self._held_back:
            return
        while (
            kept := evict_trespassers(job, ask, self._roster, self._space, self._aside, self._clock)
        ) and job.run.reservation:
            forecast = self._forecast(job, ask)
            opening = self._choose(job, forecast, self._open_nodes(job, ask) - self._space.nodes.named(kept))
            if not opening:
                return
            job.remember(
                blocked_by=None, reservation=replace(job.run.reservation, shuns=(*job.run.reservation.shuns, *kept))
            )
            self._record(job, forecast, opening)

    def _may_have_one(self, job: Progress, ask: Ask, shares: Shares, grants: Grants) -> bool:
        if not ask.minimum or shares.tenants[job.tenant].autoscaled or grants.limits.bar(job, ask):
            return False
        # Its guests may be endless, and make it look too large.
        too_large = is_too_large(job, ask, self._roster, self._space)
        return not too_large or any(stay.endless for stay in self._forecast(job, ask).guests)

    def _since(self, job: Progress) -> float:
        if job.run.reservation:
            return job.run.reservation.since
        # Jobs that this plan has already let past other reservations are no guests of this one.
        return max(self._clock.now, self._aside.newest_passed + _INSTANT)

    def _open_nodes(self, job: Progress, ask: Ask) -> NodeSet:
        nodes = self._aside.reservable(job.key, self._space.nodes.pool_of(ask.demand))
        return nodes - self._space.nodes.named(job.run.reservation.shuns) if job.run.reservation else nodes

    def _forecast(self, job: Progress, ask: Ask) -> Forecast:
        return forecast_for(job, ask, self._roster, self._space, self._clock.now)

    def _keep(self, job: Progress, ask: Ask, guaranteed: bool) -> bool:
        """Lay a reservation on its own nodes, or on others if those are lost or taken. Says whether they changed."""
        before = job.run.reservation
        forecast, nodes = self._forecast(job, ask), self._open_nodes(job, ask)
        own = tuple(node for node in job.run.reservation.nodes if node in nodes) if job.run.reservation else ()
        opening = forecast.on(own) if own else None
        if not opening:
            others = () if guaranteed else self._roster.edited.values()
            juniors = [each.run.reservation for each in others if each.key != job.key]
            unwanted = nodes - self._space.nodes.named(node for each in juniors if each for node in each.nodes)
            opening = self._choose(job, forecast, unwanted) or (
                self._choose(job, forecast, nodes) if unwanted != nodes else None
            )
        # With no nodes for now, it still keeps its seniority.
        self._record(job, forecast, opening := opening or _NOWHERE)
        return before is not None and opening.nodes != before.nodes

    def _move(self, job: Progress, ask: Ask) -> bool:
        booking, nodes = self._aside.bookings[job.key], self._open_nodes(job, ask)
        if booking.start <= self._clock.now or len(nodes) <= len(booking.nodes):
            return False
        forecast = self._forecast(job, ask)
        sooner = self._sooner(forecast, nodes, booking.start)
        if not sooner and booking.start == inf and self._takes_guesses(job):
            guessed = self._sooner(forecast.guessing(), nodes, booking.likely)
            sooner = guessed and forecast.on(guessed.nodes)
        if not sooner and job.job.asks_for_nodes:
            sooner = on_freer_nodes(booking, forecast, nodes, self._space)
        if sooner:
            self._record(job, forecast, sooner)
        return sooner is not None

    def _sooner(self, forecast: Forecast, nodes: NodeSet, before: float) -> Opening | None:
        return None if self._skips.cannot_fit_before(forecast, before, nodes) else forecast.soonest(nodes, before)

    def _choose(self, job: Progress, forecast: Forecast, pool: NodeSet) -> Opening | None:
        """A firm start is better than a likely one, which is better than none."""
        if firm := forecast.soonest(pool):
            return firm
        guessed = forecast.guessing().soonest(pool) if self._takes_guesses(job) else None
        return (guessed and forecast.on(guessed.nodes)) or forecast.drain(pool)

    def _guesses_until(self, job: Progress) -> float | None:
        """It is set once, so that no later history can stretch it."""
        stored = job.run.reservation.guesses_until if job.run.reservation else None
        return self._since(job) + PATIENCE * self._longest_run if stored is None and self._longest_run else stored

    def _takes_guesses(self, job: Progress) -> bool:
        until = self._guesses_until(job)
        return until is not None and self._space.occupancy.guesses and until > self._clock.now

    def _record(self, job: Progress, forecast: Forecast, opening: Opening) -> None:
        start = None if opening.start == inf else opening.start
        stored = job.job.run.reservation.start if job.job.run.reservation else None
        if start is not None and self._clock.expired(start) and stored is not None and stored <= start:
            start = stored  # an overdue start must not follow the clock: each change is a write
        held_back = job.key in self._held_back
        guessing = start is None and opening.nodes and self._takes_guesses(job)
        if guessing and (likely := forecast.guessing().on(opening.nodes)) and likely.start < inf:
            self._aside.book(job, likely, guessed=True, held_back=held_back)
            self._clock.wake(min(likely.start, self._guesses_until(job) or inf))
        else:
            self._aside.book(job, opening, held_back=held_back)
        start = None if held_back else start
        shuns = job.run.reservation.shuns if job.run.reservation and opening.nodes else ()
        job.remember(reservation=Reservation(opening.nodes, self._since(job), start, self._guesses_until(job), shuns))
        self._aside.newest = max(self._aside.newest, self._since(job))
