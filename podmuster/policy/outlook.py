"""How many pods of a shape each node will have room for by some time, kept from one plan to the next."""

from bisect import bisect_left
from typing import TYPE_CHECKING

from podmuster.policy.model import Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.room import Room, load

if TYPE_CHECKING:
    from podmuster.policy.snapshot import Snapshot

_MOST_QUESTIONS = 32


class Outlook:
    """Every plan asks whether a reservation could move, and the answer differs on few nodes."""

    def __init__(self, snapshot: "Snapshot") -> None:
        # Its parts, and not itself: a cycle would keep a former leader's snapshot until the next full collection.
        self._free, self._stays = snapshot.free, snapshot.stays
        self._endings, self._end_times = snapshot.endings, snapshot.end_times
        self._slots: dict[tuple[Shape, float], dict[str, int]] = {}  # by node

    def forget(self, node: str) -> None:
        for known in self._slots.values():
            known.pop(node, None)

    def slots(self, shape: Shape, before: float, nodes: Pool) -> int:
        if (shape, before) not in self._slots:
            if len(self._slots) >= _MOST_QUESTIONS:
                del self._slots[next(iter(self._slots))]
            self._slots[shape, before] = dict.fromkeys(self._staying_full(shape, before, nodes), 0)
        known = self._slots[shape, before]
        for node in nodes.difference(known):
            known[node] = self._room_before(node, before).slots(load(shape))
        return sum(map(known.__getitem__, nodes))

    def _staying_full(self, shape: Shape, before: float, nodes: Pool) -> Pool:
        """The nodes with no room now, and on which no pod ends in time. In a full cluster that is nearly all."""
        in_time = self._end_times[: bisect_left(self._end_times, before)]
        ending = (stay.node for ends in in_time for stay in self._endings[ends])
        return nodes.difference(self._free.nodes_with(shape.requests, nodes), ending)

    def _room_before(self, node: str, time: float) -> Room:
        room = Room(self._free.rooms[node])
        for stay, count in self._stays.get(node, {}).items():
            if stay.ends < time:
                room.add(load(stay.shape), count)
        return room
