"""How many pods of a shape each node will have room for by some time, kept from one plan to the next."""

from typing import TYPE_CHECKING

from podmuster.policy.model import Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.room import Layer, Room, load

if TYPE_CHECKING:
    from podmuster.policy.snapshot import Stay

_MOST_QUESTIONS = 32


class Outlook:
    """Every plan asks whether a reservation could move, and the answer differs on few nodes."""

    def __init__(self, free: Layer, stays: dict[str, dict["Stay", int]]) -> None:
        self._free, self._stays = free, stays
        self._slots: dict[tuple[Shape, float], dict[str, int]] = {}  # by node

    def forget(self, node: str) -> None:
        for known in self._slots.values():
            known.pop(node, None)

    def slots(self, shape: Shape, before: float, nodes: Pool) -> int:
        if (shape, before) not in self._slots and len(self._slots) >= _MOST_QUESTIONS:
            del self._slots[next(iter(self._slots))]
        known = self._slots.setdefault((shape, before), {})
        for node in nodes.difference(known):
            known[node] = self._room_before(node, before).slots(load(shape))
        return sum(map(known.__getitem__, nodes))

    def _room_before(self, node: str, time: float) -> Room:
        room = Room(self._free.rooms[node])
        for stay, count in self._stays.get(node, {}).items():
            if stay.ends < time:
                room.add(load(stay.shape), count)
        return room
