"""Laying a demand on nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from podmuster.policy.model import Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.progress import Demand
from podmuster.policy.room import Layer, Room, accumulate, charge, load
from podmuster.quantity import Resources

# Packing mixed shapes is NP-hard. This many steps settle small gangs exactly; larger ones get the greedy answer.
_SEARCH_STEPS = 2000
_SEARCH_PODS = 64

RoomOf = Callable[[str], Room]


class Spot(NamedTuple):
    shape: Shape
    node: str
    pods: int


class Placement(NamedTuple):
    spots: list[Spot]
    held: dict[str, Resources]

    def loads(self) -> dict[str, Resources]:
        loads: dict[str, Resources] = {}
        for shape, node, count in self.spots:
            accumulate(loads.setdefault(node, {}), load(shape), count)
        for node, amounts in self.held.items():
            accumulate(loads.setdefault(node, {}), amounts)
        return loads


class Sheet:
    """Changes to the room on nodes, over a base that stays as it is."""

    def __init__(self, base: RoomOf) -> None:
        self.changed: dict[str, Room] = {}
        self._base = base

    def room(self, node: str) -> Room:
        room = self.changed.get(node)
        return self._base(node) if room is None else room

    def add(self, node: str, amounts: Mapping[str, int], count: int = 1) -> None:
        if node not in self.changed:
            self.changed[node] = Room(self._base(node))
        self.changed[node].add(amounts, count)


class Ledger(Sheet):
    """A plan's use of a layer. It never has more room than the layer."""

    def __init__(self, layer: Layer, pool: Callable[[Shape], Pool]) -> None:
        super().__init__(layer.rooms.__getitem__)
        self.layer = layer
        self._pool = pool
        self._candidates: dict[Shape, deque[str]] = {}

    def give_back(self, node: str, amounts: Mapping[str, int]) -> None:
        self.add(node, amounts)
        self._candidates.clear()

    def nodes_for(self, shape: Shape) -> Iterable[str]:
        """Every node where the pod fits, and some where it no longer does."""
        nodes = self._candidates.get(shape)
        if nodes is None:
            if len(self._candidates) > 1000:  # bounds a plan's memory
                self._candidates.clear()
            nodes = self._candidates[shape] = deque(self.layer.nodes_with(shape.requests, self._pool(shape)))
        while nodes and not self.room(nodes[0]).slots(load(shape)):
            nodes.popleft()
        return nodes


def pack(
    demand: Demand,
    room: RoomOf,
    nodes_for: Callable[[Shape], Iterable[str]],
    nodes_with: Callable[[str], Iterable[str]],
) -> Placement | None:
    """Fill nodes in the order given. The callbacks list them for a shape, and for a resource to be held."""
    if len(demand.parts) == 1:
        shape, count = demand.parts[0]
        spots = fill(shape, count, room, nodes_for(shape))
        if sum(spot.pods for spot in spots) < count:
            return None
    elif not (spots := _pack_mixed(demand.parts, room, nodes_for)):
        return None
    if not demand.extra:
        return Placement(spots, {})
    rest = Sheet(room)
    for shape, node, count in spots:
        rest.add(node, load(shape), -count)
    held, lacking = spread(dict(demand.extra), demand.unit, rest.room, nodes_with)
    return None if lacking else Placement(spots, held)


def fill(shape: Shape, count: int, room: RoomOf, nodes: Iterable[str]) -> list[Spot]:
    """Place as many as fit, up to the count."""
    spots, taken = [], load(shape)
    for node in nodes:
        if slots := min(room(node).slots(taken), count):
            spots.append(Spot(shape, node, slots))
            count -= slots
            if not count:
                break
    return spots


def spread(
    wanted: Resources, unit: Shape | None, room: RoomOf, nodes_with: Callable[[str], Iterable[str]]
) -> tuple[dict[str, Resources], Resources]:
    """Find room to hold, in the most useful pieces there are. Returns it by node, and what could not be found."""
    sheet, lacking = Sheet(room), dict(wanted)
    held: dict[str, Resources] = {}
    each = {name: amount for name, amount in charge(unit).items() if name in wanted} if unit else {}

    def whole_pods(free: Room) -> Resources:
        count = min(free.slots(each), Room(lacking).slots(each))
        return {name: amount * count for name, amount in each.items()}

    def in_proportion(free: Room) -> Resources:
        scarce = min(lacking, key=lambda name: (free[name] / lacking[name], name))
        part = max(min(free[scarce], lacking[scarce]), 0)
        return {name: min(amount * part // lacking[scarce], free[name]) for name, amount in lacking.items()}

    def scraps(free: Room) -> Resources:
        return {name: min(amount, free[name]) for name, amount in lacking.items()}

    for cut in (whole_pods, in_proportion, scraps):
        for resource in sorted(lacking) if cut is scraps else sorted(lacking)[:1]:
            for node in nodes_with(resource):
                if resource not in lacking or (cut is whole_pods and not (each and Room(lacking).slots(each))):
                    break
                if piece := {name: amount for name, amount in cut(sheet.room(node)).items() if amount > 0}:
                    sheet.add(node, piece, -1)
                    accumulate(held.setdefault(node, {}), piece)
                    accumulate(lacking, piece, -1)
    return held, lacking


def _pack_mixed(
    parts: tuple[tuple[Shape, int], ...], room: RoomOf, nodes_for: Callable[[Shape], Iterable[str]]
) -> list[Spot]:
    everyone = sum(count for _, count in parts)
    # A shape with a slot for every pod of the gang, several times over, has no need of more nodes.
    options = {shape: fill(shape, 8 * everyone + 64, room, nodes_for(shape)) for shape, _ in parts}
    slots = {shape: sum(spot.pods for spot in spots) for shape, spots in options.items()}
    if any(slots[shape] < count for shape, count in parts):
        return []
    largest = {name: max(dict(shape.requests).get(name, 0) for shape in slots) for s in slots for name, _ in s.requests}

    def hardest_first(part: tuple[Shape, int]) -> tuple[int, float]:
        return slots[part[0]], -sum(amount / largest[name] for name, amount in part[0].requests)

    ordered = sorted(parts, key=hardest_first)
    sheet, spots = Sheet(room), []
    for shape, count in ordered:
        for spot in fill(shape, count, sheet.room, nodes_for(shape)):
            sheet.add(spot.node, load(shape), -spot.pods)
            spots.append(spot)
    if sum(spot.pods for spot in spots) == everyone:
        return spots
    if everyone > _SEARCH_PODS:
        return []
    pods = [shape for shape, count in ordered for _ in range(count)]
    nodes = {shape: [spot.node for spot in spots] for shape, spots in options.items()}
    return _search(pods, nodes, Sheet(room), iter(range(_SEARCH_STEPS)), 0) or []


def _search(
    pods: list[Shape], nodes: dict[Shape, list[str]], sheet: Sheet, steps: Iterator[int], first: int
) -> list[Spot] | None:
    if not pods:
        return []
    shape, rest = pods[0], pods[1:]
    for (index, node), _ in zip(enumerate(nodes[shape][first:], first), steps, strict=False):
        if sheet.room(node).slots(load(shape)):
            sheet.add(node, load(shape), -1)
            # Like pods take nodes in rising order, so that no layout is tried twice.
            spots = _search(rest, nodes, sheet, steps, index if rest and rest[0] == shape else 0)
            if spots is not None:
                return [Spot(shape, node, 1), *spots]
            sheet.add(node, load(shape))
    return None
