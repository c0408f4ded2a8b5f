"""Which nodes a pod may use, decided once for each class of like nodes."""

from collections.abc import Hashable, Iterable, Mapping

from podmuster.policy.model import Node, NodeTerm, Requirement, Shape, Taint, Toleration
from podmuster.policy.room import Room, accumulate, load
from podmuster.quantity import Resources

Pool = frozenset[str]

NODE_NAME = "metadata.name"
_HOSTNAME = "kubernetes.io/hostname"
_TOLERANT = Shape((), tolerations=(Toleration(operator="Exists"),))
_MOST_POOLS = 256
_MOST_SHAPES = 32768


def tolerates(tolerations: Iterable[Toleration], taints: Iterable[Taint]) -> bool:
    return all(
        taint.effect == "PreferNoSchedule" or any(_covers(toleration, taint) for toleration in tolerations)
        for taint in taints
    )


def _covers(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        return _meets(Requirement(operator=toleration.operator, values=(toleration.value,)), taint.value)
    return toleration.operator == "Exists" or toleration.value == taint.value


def _meets(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt":
            try:
                (bound,) = requirement.values
                difference = int(value or "") - int(bound)
            except ValueError:
                return False
            return difference > 0 if requirement.operator == "Gt" else difference < 0
    return False


class Nodes:
    """The nodes, in classes that differ only by name."""

    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        self._classes: dict[Hashable, tuple[Node, set[str]]] = {}
        self._allowed: dict[Hashable, Pool] = {}
        self._pools: dict[Shape, Pool] = {}
        self._interned: dict[Pool, Pool] = {}
        self._allocatable: dict[Pool, Resources] = {}

    def put(self, node: Node) -> None:
        self.drop(node.name)
        self.by_name[node.name] = node
        if node.schedulable:
            self._classes.setdefault(_class_of(node), (node, set()))[1].add(node.name)
        self._forget()

    def drop(self, name: str) -> None:
        node = self.by_name.pop(name, None)
        if node and node.schedulable:
            key = _class_of(node)
            self._classes[key][1].remove(name)
            if not self._classes[key][1]:
                del self._classes[key]
            self._forget()

    def capacity(self, tolerations: Iterable[tuple[Toleration, ...]]) -> Resources:
        """The room of the nodes that one of these lists tolerates."""
        capacity: Resources = {}
        for sample, names in self._classes.values():
            if any(tolerates(listed, sample.taints) for listed in tolerations):
                accumulate(capacity, sample.allocatable, len(names))
        return capacity

    def allocatable(self, pool: Pool) -> Resources:
        if pool not in self._allocatable:
            total = self._allocatable[pool] = {}
            for sample, names in self._classes.values():
                accumulate(total, sample.allocatable, len(names & pool))
        return self._allocatable[pool]

    def schedulable(self) -> Pool:
        return self.allowed(_TOLERANT)

    def allowed(self, shape: Shape) -> Pool:
        """The schedulable nodes that a pod's selector, affinity and tolerations allow."""
        key = (shape.node_selector, shape.node_terms, shape.tolerations)
        if key not in self._allowed:
            tolerated = [each for each in self._classes.values() if tolerates(shape.tolerations, each[0].taints)]
            selector = tuple(Requirement(label, "In", (value,)) for label, value in shape.node_selector)
            if shape.node_terms is None:
                terms = [NodeTerm()]
            else:  # an empty term matches no node
                terms = [term for term in shape.node_terms if term.match_expressions or term.match_fields]
            matches = (self._match(tolerated, selector + term.match_expressions, term.match_fields) for term in terms)
            self._allowed[key] = self._intern(Pool().union(*matches))
        return self._allowed[key]

    def pool(self, shape: Shape) -> Pool:
        """The allowed nodes that could take the pod if they were empty."""
        pool = self._pools.get(shape)
        if pool is None:
            pool = self.allowed(shape)
            small = [names for node, names in self._classes.values() if not Room(node.allocatable).slots(load(shape))]
            if small:
                key = (pool, *map(id, small))
                if key not in self._allowed:
                    self._allowed[key] = self._intern(pool.difference(*small))
                pool = self._allowed[key]
            if len(self._pools) >= _MOST_SHAPES:
                self._forget()
            self._pools[shape] = pool
        return pool

    def union(self, pools: Iterable[Pool]) -> Pool:
        distinct = set(pools)
        return distinct.pop() if len(distinct) == 1 else self._intern(Pool().union(*distinct))

    def _match(
        self, classes: list[tuple[Node, set[str]]], labels: tuple[Requirement, ...], fields: tuple[Requirement, ...]
    ) -> set[str]:
        shared = [each for each in labels if each.key != _HOSTNAME]
        own = [each for each in labels if each.key == _HOSTNAME]
        matching = [names for sample, names in classes if _meet_all(shared, sample.labels)]
        if named := next((each.values for each in fields if each.operator == "In"), None):
            found = {name for name in named if any(name in names for names in matching)}
        else:
            found = set().union(*matching)
        for field in fields:
            if field.key == NODE_NAME and field.operator == "NotIn":
                found.difference_update(field.values)
            else:
                found = {name for name in found if _meet_all([field], {NODE_NAME: name})}
        return {name for name in found if _meet_all(own, self.by_name[name].labels)} if own else found

    def _intern(self, pool: Pool) -> Pool:
        """Equal pools are one object, so that they compare at once."""
        if len(pool) <= 1:  # pinned pods would crowd out the pools that are dear to work out
            return pool
        if len(self._interned) >= _MOST_POOLS:
            self._forget()
        return self._interned.setdefault(pool, pool)

    def _forget(self) -> None:
        self._allowed.clear()
        self._pools.clear()
        self._interned.clear()
        self._allocatable.clear()


def _meet_all(requirements: list[Requirement], labels: Mapping[str, str]) -> bool:
    return all(_meets(each, labels.get(each.key)) for each in requirements)


def _class_of(node: Node) -> Hashable:
    labels = frozenset(item for item in node.labels.items() if item[0] != _HOSTNAME)
    return labels, node.taints, frozenset(node.allocatable.items())
