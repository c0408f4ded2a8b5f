"""When and where a blocked job could start, going by the run times that pods declare."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby
from math import inf
from operator import itemgetter

from podmuster.policy.draft import Booking, Draft
from podmuster.policy.model import Pod, PodState, Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.packing import Ledger, Placement, Sheet
from podmuster.policy.progress import Ask, Demand, Progress
from podmuster.policy.room import Room, load
from podmuster.policy.snapshot import LEAVING, Stay, stay_of

Ending = tuple[float, str, Shape, int]  # when, where, and how many pods of which shape
_when = itemgetter(0)


class Forecast:
    def __init__(self, draft: Draft, job: Progress, demand: Demand, guests: Iterable[Stay] = ()) -> None:
        """Guests are pods that can be evicted for the job at any time."""
        self.draft, self.job, self.demand = draft, job, demand
        self.guests = list(guests)

    def book(self, nodes: tuple[str, ...]) -> Booking | None:
        """The earliest start on these nodes. None if they will never do."""
        pool = self.draft.pool(self.demand)
        usable = [node for node in nodes if node in pool]
        stays = self.draft.snapshot.stays
        endings = [
            (stay.ends, node, stay.shape, count)
            for node in usable
            for stay, count in stays.get(node, {}).items()
            if stay.ends < inf
        ]
        endings.sort(key=_when)
        for start, sheet in self._chances(endings, Pool(usable), usable):
            if placement := self.draft.pack_on(self.demand, sheet.room, usable):
                return self._booking(nodes, start, placement, sheet)
        placement = self.draft.pack_on(self.demand, self._lasting().room, usable)
        return self._booking(nodes, inf, placement, self._present()) if placement else None

    def soonest(self, pool: Pool, before: float) -> Booking | None:
        """The earliest start on any of these nodes, if it is known and comes before the given time."""
        draft, snapshot = self.draft, self.draft.snapshot
        if not self.guests:
            if before < inf and any(snapshot.outlook.slots(shape, before, pool) < n for shape, n in self.demand.parts):
                return None
            eventual = Ledger(snapshot.eventual, snapshot.nodes.pool)
            if not (snapshot.end_times or draft.stays) or not draft.pack(self.demand, eventual, eventual.room):
                return None
        endings = (
            (ends, stay.node, stay.shape, count)
            for ends in snapshot.end_times
            for stay, count in snapshot.endings[ends].items()
        )
        roomy = [node for node in draft.roomy_nodes(self.demand) if node in pool]
        for _, sheet in self._chances(endings, pool, roomy, before):
            # Room that is free now is the last to be reserved: it is what other jobs can use meanwhile.
            nodes = sorted(
                (node for node in pool.intersection([*roomy, *sheet.changed]) if self._use(sheet.room(node)) > 0),
                key=lambda node: (self._use(draft.free.room(node)), -self._use(sheet.room(node)), node),
            )
            if placement := draft.pack_on(self.demand, sheet.room, nodes):
                booking = self.book(tuple(placement.loads()))
                return booking if booking and booking.start < before else None
        return None

    def drain(self, pool: Pool) -> Booking | None:
        """With no run times to go by: the fewest nodes that will do, and of those the emptiest."""
        if not self.could_ever_fit(pool):
            return None
        draft, lasting = self.draft, self._lasting()
        nodes = sorted(pool, key=lambda node: (-self._use(lasting.room(node)), self._to_drain(node), node))
        placement = draft.pack_on(self.demand, lasting.room, nodes)
        return self.book(tuple(placement.loads())) if placement else None

    def could_ever_fit(self, pool: Pool) -> bool:
        draft, room = self.draft, self._lasting().room
        return bool(draft.pack(self.demand, draft.lasting, room, lambda nodes: filter(pool.__contains__, nodes)))

    def _use(self, room: Room) -> float:
        """How much of the demand this room could serve."""
        pods = sum(min(room.slots(load(shape)), count) for shape, count in self.demand.parts)
        return pods + min((min(room[name] / amount, 1) for name, amount in self.demand.extra), default=0)

    def _to_drain(self, node: str) -> float:
        free, parts = self.draft.free.room(node), self.demand.parts
        return -min((free[name] / amount for shape, _ in parts for name, amount in shape.requests), default=0)

    def _present(self) -> Sheet:
        sheet = Sheet(self.draft.free.room)
        for node, held in self.job.run.hold.nodes.items() if self.job.run.hold else ():
            sheet.add(node, held)
        return sheet

    def _lasting(self) -> Sheet:
        """The room that can ever be had: a job's own pods will not end while it waits for the rest."""
        sheet = Sheet(self.draft.lasting.room)
        for pod in self.job.job.pods if self.job.started else ():
            if _will_wait(pod) and pod.node in self.draft.snapshot.nodes.by_name:
                sheet.add(pod.node, load(pod.shape), -1)
        for stay in self.guests:
            if stay.endless:
                sheet.add(stay.node, load(stay.shape))
        return sheet

    def _chances(
        self, endings: Iterable[Ending], pool: Pool, roomy: list[str], before: float = inf
    ) -> Iterator[tuple[float, Sheet]]:
        """The times at which enough pods have ended that the demand may fit, each with the room then."""
        draft, sheet = self.draft, self._present()
        planned = [(stay.ends, stay.node, stay.shape, count) for stay, count in draft.stays.items()]
        for stay in self.guests:
            planned += [(LEAVING, stay.node, stay.shape, 1), (stay.ends, stay.node, stay.shape, -1)]
        parts = [(load(shape), draft.snapshot.nodes.pool(shape)) for shape, _ in self.demand.parts]
        lacking = [
            count - sum(sheet.room(node).slots(taken) for node in roomy if node in nodes)
            for (_, count), (taken, nodes) in zip(self.demand.parts, parts, strict=True)
        ]
        to_hold = {name: amount - draft.snapshot.free.total(name) for name, amount in self.demand.extra}
        if max(lacking) <= 0:
            yield draft.now, sheet
        timeline = merge(endings, sorted(planned, key=_when), key=_when) if planned else endings
        for ends, ending in groupby(timeline, key=lambda each: max(each[0], draft.now)):
            if ends >= before:
                return
            for _, node, shape, count in ending:
                if node in pool:
                    had = [sheet.room(node).slots(taken) for taken, _ in parts]
                    sheet.add(node, load(shape), count)
                    for index, (taken, nodes) in enumerate(parts):
                        if node in nodes:
                            lacking[index] -= sheet.room(node).slots(taken) - had[index]
                    for name in to_hold:
                        to_hold[name] -= load(shape).get(name, 0) * count
            if max(lacking) <= 0 and max(to_hold.values(), default=0) <= 0:
                yield ends, sheet

    def _booking(self, nodes: tuple[str, ...], start: float, placement: Placement, then: Sheet) -> Booking:
        needs = placement.loads()
        for node, taken in needs.items():
            then.add(node, taken, -1)
        return Booking(self.job, nodes, start, needs, {node: then.room(node) for node in needs})


def is_too_large(draft: Draft, job: Progress, ask: Ask) -> bool:
    if draft.too_large(ask.demand):
        return True
    return job.started and ask.minimum and not Forecast(draft, job, ask.demand).could_ever_fit(draft.pool(ask.demand))


def _will_wait(pod: Pod) -> bool:
    if pod.state is not PodState.BOUND or pod.terminating:
        return False
    return not stay_of(pod, "", pod.since).endless  # if it is, its room is not lasting room anyway
