"""Set-aside: which room is kept, for whom, from when, and who may borrow it.

| Kept room   | For                             | From      | Others may use it                                  |
|-------------|---------------------------------|-----------|----------------------------------------------------|
| held        | pods that don't exist yet       | now       | never                                              |
| cleared     | a job that waits for evictions  | now       | never                                              |
| reserved    | a blocked job                   | its start | if they will be gone by then, or can be evicted    |

A guess that a job will be gone counts only against a start that is itself a guess.
Room that is kept from now is simply taken off the free room.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple

from podmuster.policy.demand import Ask, Terms
from podmuster.policy.model import HOSTNAME, JobKey, Shape, TenantKey
from podmuster.policy.progress import Progress
from podmuster.policy.room import MARK, PODS, Room, accumulate
from podmuster.policy.space import Layer, NodeSet, Opening, Space, View
from podmuster.quantity import Resources

START_SLACK = 1  # a pod's start time is in whole seconds


class Booking(NamedTuple):
    """A reservation, as one plan works it out."""

    job: Progress
    nodes: NodeSet
    start: float  # the firm one; infinite if there is none
    needs: dict[str, Resources]  # by node
    likely: float = inf  # only where there is no firm start, and for as long as guesses may pass
    held_back: bool = False  # by others' guarantees, so it may start later than its nodes would let it

    def lends_to(self, now: float, terms: Terms) -> bool:
        """Whether a job may use the reserved room itself."""
        ends_in_time = now + terms.runtime <= self.start < inf or now + terms.expected <= self.likely < inf
        return ends_in_time or (terms.preemptible and (now < self.start or self.held_back))


class Kept(NamedTuple):
    """Held or reserved room on one node."""

    node: str
    owner: JobKey
    needs: Mapping[str, int]
    slack: Room  # what others can take beside it
    reserved: bool


class SetAside:
    def __init__(self, space: Space, now: float, jobs: Iterable[Progress] = ()) -> None:
        """Among the jobs are all that come with a reservation."""
        self._holders = [(job, space.nodes.named(each.nodes)) for job in jobs if (each := job.run.reservation)]
        self.bookings: dict[JobKey, Booking] = {}
        self.cleared: dict[str, Resources] = {}  # by node
        self.cleared_for: set[JobKey] = set()
        self.pods_cleared_for: Counter[TenantKey] = Counter()
        self.spoken_for = self._reserved = space.nodes.named(())  # the first has nodes with held room too
        self.disturbed = False  # a reservation may now be better laid out otherwise
        self.newest_passed = -inf  # the `since` of the newest reservation that this plan has let a job past
        self.newest = max((each.since for job, _ in self._holders if (each := job.run.reservation)), default=0.0)
        self._space, self._now = space, now
        self._booking_on: dict[str, Booking] = {}
        self._spare = space.nodes.empty.fork()  # on reserved nodes: what others may keep past the start
        self._lending: dict[Terms, NodeSet] = {}

    # Keeping room

    def mark(self, nodes: Iterable[str]) -> None:
        """Pods that share a node with kept room need steering, so these nodes are to be filled last."""
        self.spoken_for |= self._space.nodes.named(nodes)

    def hold(self, pieces: Mapping[str, Resources]) -> None:
        self._space.take(pieces)
        self.mark(pieces)

    def clear_for(self, job: Progress, ask: Ask, loads: Mapping[str, Resources]) -> None:
        self.use(ask, loads)
        for node, amounts in loads.items():
            accumulate(self.cleared.setdefault(node, {}), amounts)
        self.cleared_for.add(job.key)
        self.pods_cleared_for[job.tenant] += ask.count

    def withdraw_cleared(self) -> None:
        self._space.take(self.cleared, -1)
        self.cleared, self.cleared_for, self.pods_cleared_for = {}, set(), Counter()

    def book(self, job: Progress, opening: Opening, guessed: bool = False, held_back: bool = False) -> None:
        self.unbook(job.key)
        firm, likely = (inf, opening.start) if guessed else (opening.start, inf)
        booking = Booking(job, self._space.nodes.named(opening.nodes), firm, opening.needs, likely, held_back)
        self.bookings[job.key] = booking
        self._reserved |= booking.nodes
        self.mark(booking.needs)
        for node, spare in opening.spare.items():
            self._booking_on[node] = booking
            self._limit(node, spare)
        self._lending.clear()

    def unbook(self, key: JobKey) -> None:
        if booking := self.bookings.pop(key, None):
            self._reserved -= booking.nodes
            for node in booking.needs:
                del self._booking_on[node]
                self._spare.reset(node)
            self._lending.clear()

    def keep_all_for(self, key: JobKey, loads: dict[str, Resources]) -> None:
        """A reserved job is about to start, as laid out before or as in `loads`. Nothing is spare on those nodes."""
        booking = self.bookings[key]
        needs = loads | booking.needs
        nothing = {node: Room(dict.fromkeys(amounts, 0)) for node, amounts in needs.items()}
        self.book(booking.job, Opening(tuple(booking.nodes), booking.start, needs, nothing))

    def use(self, ask: Ask, loads: Mapping[str, Resources]) -> None:
        """Take room for an ask. If it will still be there when a reservation starts, that much less is spare."""
        self._space.take(loads)
        if any(pod.endless for pod in ask.pods):  # a reservation that awaits nodes may now never get any
            self.disturbed |= not all(booking.nodes for booking in self.bookings.values())
        for node, taken in loads.items():
            booking = self._booking_on.get(node)
            if booking and not booking.lends_to(self._now, ask.terms):
                self._spare.add(node, taken, -1)
            # Like pods keep their layout for as long as others stay within what is spare.
            if booking and booking.job.ask:
                self.disturbed |= (
                    not booking.job.ask.demand.uniform or min(self._spare.room(node).values(), default=0) < 0
                )

    def let_past(self, job: Progress) -> None:
        """A preemptible job becomes a guest of every reservation that there is."""
        if passed := self._seniorities(job):
            job.remember(guest_of=max(passed))
            self.newest_passed = max(self.newest_passed, *passed)

    # Who may use what

    def takes_as_guest(self, job: Progress) -> bool:
        """Not one that started just as a reservation was made: its earlier pods would be taken for guests too."""
        new = [since for since in self._seniorities(job) if job.run.guest_of is None or since > job.run.guest_of]
        return not (new and job.started_since(min(new) - START_SLACK))

    def booking_on(self, node: str) -> Booking | None:
        return self._booking_on.get(node)

    def spare(self, node: str) -> Room:
        return self._spare.room(node)

    def reserved_for_others(self, key: JobKey) -> NodeSet:
        """Also before the reservations are worked out."""
        nodes = self._reserved - self.bookings[key].nodes if key in self.bookings else self._reserved
        for job, stored in self._holders:
            if job.key != key and job.run.reservation and job.key not in self.bookings:
                nodes |= stored
        return nodes

    @property
    def lost_a_reservation(self) -> bool:
        return not all(job.run.reservation for job, _ in self._holders)

    def reservable(self, key: JobKey, pool: NodeSet) -> NodeSet:
        """Two reservations never share a node."""
        own = self.bookings.get(key)
        return pool - (self._reserved - own.nodes if own else self._reserved)

    def open_to(self, key: JobKey | None, terms: Terms, closed: NodeSet | None = None) -> View:
        """The free room that a job may use without delaying a reservation, leaving out the closed nodes."""
        if not (self._booking_on or closed):
            return self._space.free
        return _OpenRoom(self, self._space.free, self.bookings.get(key) if key else None, terms, closed)

    @property
    def reserves_room(self) -> bool:
        return bool(self._booking_on)

    def kept(self, jobs: Iterable[Progress]) -> Iterator[Kept]:
        """The room held for these jobs, and all that is reserved."""
        for job in jobs:
            for node, held in job.run.hold.nodes.items() if job.run.hold else ():
                yield Kept(node, job.key, held, self._space.free.room(node), reserved=False)
        for node, booking in self._booking_on.items():
            yield Kept(node, booking.job.key, booking.needs[node], self._spare.room(node), reserved=True)

    @property
    def changes(self) -> int:
        """It grows whenever the room open to anyone changes."""
        return self._spare.changes + self._space.free.changes

    @property
    def gains(self) -> int:
        """It grows whenever the room open to anyone may have grown."""
        return self._spare.gains + self._space.free.gains

    def _seniorities(self, job: Progress) -> list[float]:
        """A reserved job does not pass one that has no nodes yet, which would take its own and evict it."""
        counted = (each for each in self.bookings.values() if each.nodes or not job.run.reservation)
        others = (each.job.run.reservation for each in counted if each.job.key != job.key)
        return [each.since for each in others if each]

    def _limit(self, node: str, spare: Room) -> None:
        """Resources that the reserved job does not ask for are nobody's concern."""
        needs = self._booking_on[node].needs[node]
        self._spare.put(node, Room(self._space.nodes.empty.room(node), **{name: spare[name] for name in needs}))

    def _shunned(self, shape: Shape, terms: Terms, own: Booking | None) -> NodeSet:
        """The racks, say, from which this pod would keep a reserved job. No guest is evicted there."""
        nodes, terms = self._space.nodes, terms._replace(preemptible=False)
        shunned = nodes.named(())
        for mark, key in shape.ties.shuns if shape.ties else ():
            for node, booking in self._booking_on.items() if key != HOSTNAME else ():
                if MARK + mark in booking.needs[node] and booking is not own and not booking.lends_to(self._now, terms):
                    value = nodes.value(node, key)
                    shunned |= nodes.named(()) if value is None else nodes.domain(key, value)
        return shunned

    def _lent_to(self, terms: Terms) -> NodeSet:
        if terms not in self._lending:
            nodes = self._space.nodes.named(())
            for booking in self.bookings.values():
                if booking.lends_to(self._now, terms):
                    nodes |= booking.nodes
            self._lending[terms] = nodes
        return self._lending[terms]


class _OpenRoom:
    def __init__(
        self,
        aside: SetAside,
        free: View,
        own: Booking | None,
        terms: Terms,
        closed: NodeSet | None,
    ) -> None:
        self._aside, self._free, self._own, self._closed = aside, free, own, closed
        self._terms = terms

    @property
    def layer(self) -> Layer:
        return self._free.layer

    def room(self, node: str) -> Room:
        if self._closed and node in self._closed:
            return Room({PODS: 0})
        free, booking = self._free.room(node), self._aside.booking_on(node)
        if not booking or booking is self._own or booking.lends_to(self._aside._now, self._terms):
            return free
        spare = self._aside.spare(node)
        return Room(free, **{name: min(free[name], spare[name]) for name in booking.needs[node]})

    def fitting(self, shape: Shape, among: NodeSet) -> NodeSet:
        nodes = self._free.fitting(shape, among - self._closed if self._closed else among)
        if shape.ties:
            nodes -= self._aside._shunned(shape, self._terms, self._own)
        reserved = nodes & self._aside._reserved
        if reserved and self._own:
            reserved -= self._own.nodes
        if reserved:
            reserved -= self._aside._lent_to(self._terms)
        return nodes - (reserved - self._aside._spare.fitting(shape, reserved)) if reserved else nodes
