"""The arithmetic of room: what a pod takes, what a node has left, and which nodes have enough."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache

from podmuster.policy.model import Node, Shape
from podmuster.quantity import UNIT, Resources

PODS = "pods"
PLENTY = 2**62
# Host ports count as resources that every node has. No resource name has a space.
_PORT = "port "


class Room(dict[str, int]):
    """What is left on a node. An amount is negative where the node is overcommitted."""

    __slots__ = ()

    def __missing__(self, resource: str) -> int:
        return PLENTY if resource == PODS or resource.startswith(_PORT) else 0

    def add(self, load: Mapping[str, int], count: int = 1) -> None:
        for resource, amount in load.items():
            self[resource] += amount * count

    def slots(self, load: Mapping[str, int]) -> int:
        """How many times the load fits."""
        most = PLENTY
        for resource, amount in load.items():
            fitting = self[resource] // amount
            if fitting < most:
                if fitting <= 0:
                    return 0
                most = fitting
        return most


@lru_cache(maxsize=32768)
def charge(shape: Shape) -> Mapping[str, int]:
    """What a pod costs its tenant."""
    return {**dict(shape.requests), PODS: UNIT}


@lru_cache(maxsize=32768)
def load(shape: Shape) -> Mapping[str, int]:
    """What a pod takes from its node."""
    taken = dict(charge(shape))
    for protocol, address, port in shape.host_ports:
        # Pods on different addresses share a port; a pod on every address shares it with none.
        name = f"{_PORT}{port}/{protocol}"
        if address:
            taken.setdefault(name, 1)
            taken[f"{name} on {address}"] = PLENTY
        else:
            taken[name] = PLENTY
    return taken


def accumulate(into: Resources, amounts: Mapping[str, int], count: int = 1) -> None:
    for resource, amount in amounts.items():
        if result := into.get(resource, 0) + amount * count:
            into[resource] = result
        else:
            into.pop(resource, None)


def beyond(wanted: Mapping[str, int], had: Mapping[str, int]) -> Resources:
    """The part of what is wanted that is not had."""
    return {name: amount - had.get(name, 0) for name, amount in wanted.items() if amount > had.get(name, 0)}


def requests_only(amounts: Mapping[str, int]) -> Resources:
    return {name: amount for name, amount in sorted(amounts.items()) if name != PODS and not name.startswith(_PORT)}


class Layer:
    """The room on every node after one kind of pod is taken off, ranked by resource on demand."""

    def __init__(self) -> None:
        self.rooms: dict[str, Room] = {}
        self._taken: dict[str, Resources] = {}  # outlives a node, as its pods may
        self._rankings: dict[str, _Ranking] = {}

    def put_node(self, node: Node) -> None:
        room = self.rooms[node.name] = Room(node.allocatable)
        room.add(self._taken.get(node.name, {}), -1)
        self._touch(node.name)

    def drop_node(self, name: str) -> None:
        del self.rooms[name]
        self._touch(name)

    def take(self, name: str, amounts: Mapping[str, int], count: int) -> None:
        taken = self._taken.setdefault(name, {})
        accumulate(taken, amounts, count)
        if not taken:
            del self._taken[name]
        if name in self.rooms:
            self.rooms[name].add(amounts, -count)
            self._touch(name)

    def nodes_with(self, requests: tuple[tuple[str, int], ...], pool: frozenset[str]) -> list[str]:
        """The nodes of the pool that may have this much, fullest first."""
        if len(pool) <= 1:
            return list(pool)
        ranked = [(self._ranking(resource), amount) for resource, amount in requests or ((PODS, UNIT),)]
        if not all(ranking.amounts and ranking.amounts[-1] >= amount for ranking, amount in ranked):
            return []
        scarce = (ranking.at_least(amount) for ranking, amount in ranked[1:] if ranking.amounts[0] < amount)
        first, least = ranked[0]
        names = first.at_least(least)
        wanted = pool.intersection(*sorted((names, *scarce), key=len))
        return list(filter(wanted.__contains__, names)) if wanted else []

    def emptiest(self, resource: str, pool: frozenset[str]) -> Iterator[str]:
        return filter(pool.__contains__, reversed(self._ranking(resource).at_least(1)))

    def total(self, resource: str) -> int:
        amounts = self._ranking(resource).amounts
        return sum(amounts[bisect_left(amounts, 1) :])

    def _touch(self, name: str) -> None:
        for ranking in self._rankings.values():
            ranking.stale.add(name)

    def _ranking(self, resource: str) -> "_Ranking":
        if resource not in self._rankings:
            if len(self._rankings) > 64:  # users can name any resource
                self._rankings.clear()
            self._rankings[resource] = _Ranking(set(self.rooms))
        ranking = self._rankings[resource]
        if ranking.stale:
            ranking.refresh(resource, self.rooms)
        return ranking


class _Ranking:
    """Node names in order of their room in one resource, then of name."""

    def __init__(self, stale: set[str]) -> None:
        self.stale = stale
        self.amounts: list[int] = []
        self.names: list[str] = []
        self._listed: dict[str, int] = {}

    def at_least(self, amount: int) -> list[str]:
        return self.names[bisect_left(self.amounts, amount) :]

    def refresh(self, resource: str, rooms: dict[str, Room]) -> None:
        for name in self.stale:
            if name in self._listed:
                at = self._position(self._listed.pop(name), name)
                del self.amounts[at], self.names[at]
            if name in rooms:
                amount = self._listed[name] = rooms[name][resource]
                at = self._position(amount, name)
                self.amounts.insert(at, amount)
                self.names.insert(at, name)
        self.stale.clear()

    def _position(self, amount: int, name: str) -> int:
        return bisect_left(self.names, name, bisect_left(self.amounts, amount), bisect_left(self.amounts, amount + 1))
