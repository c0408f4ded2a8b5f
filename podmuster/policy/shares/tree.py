"""The Queues as a tree: which tenant a job is in, and what each Queue takes from those above it."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TypeVar

from msgspec.structs import astuple

from podmuster.policy.model import Defaults, Flaw, Queue, TenantKey, default_queues
from podmuster.quantity import format_quantity
from podmuster.reasons import Reason, Wait

MOST_LEVELS = 16
_NO_DEFAULTS = Defaults()
T = TypeVar("T")

_shared_key = lru_cache(maxsize=4096)(TenantKey)


class Tree:
    def __init__(self, queues: Iterable[Queue] = ()) -> None:
        self.queues = {queue.name: queue for queue in queues}
        self._lineages: dict[str, tuple[Queue, ...]] = {}

    def put(self, queue: Queue) -> None:
        self.queues[queue.name] = queue
        self._forget()

    def drop(self, name: str) -> None:
        self.queues.pop(name, None)
        self._forget()

    # Who is in which

    def tenant_of(self, namespace: str, queue: str | None, fallback: str | None) -> tuple[TenantKey, Wait | None]:
        """Also says why a job cannot have the Queue that it names. The fallback counts only if it exists."""
        name = queue or (fallback if fallback in self.queues else None)
        if name is None:
            return self.of_namespace(namespace), None
        if name not in self.queues:
            return self.of_namespace(namespace), Wait(Reason.QUEUE_MISSING, f"Queue {name} does not exist")
        allowed = self.queues[name].namespaces
        if allowed and namespace not in allowed:
            wait = Wait(Reason.QUEUE_FORBIDDEN, f"Queue {name} does not list the namespace {namespace}")
            return self.of_namespace(namespace), wait
        return _shared_key(name, True), None

    def of_namespace(self, namespace: str) -> TenantKey:
        return _shared_key(self._homes.get(namespace, namespace), namespace in self._homes)

    # Who is above whom

    def lineage(self, name: str) -> tuple[Queue, ...]:
        """A Queue, its parent, and so on. One whose parent will not do counts as top-level."""
        if name not in self._lineages:
            line = self._declared(name)
            if len(line) > MOST_LEVELS:
                line = line[:1]
            elif (back_to := line[-1].parent) in self.queues:  # a cycle, in which every Queue is top-level
                line = line[: line.index(self.queues[back_to]) + 1]
            self._lineages[name] = tuple(line)
        return self._lineages[name]

    def parent_of(self, name: str) -> str | None:
        return self.queues[name].parent if len(self.lineage(name)) > 1 else None

    def below(self, name: str) -> set[str]:
        """The name, and all Queues that lead up to it, whether or not it exists."""
        found, new = set[str](), {name}
        while new:
            found |= new
            new = {each.name for each in self.queues.values() if each.parent in new} - found
        return found

    # What is handed down

    def defaults(self, tenant: TenantKey) -> Defaults:
        """Each is that of the nearest Queue that sets it."""
        given = [each.defaults for each in self._above(tenant) if each.defaults != _NO_DEFAULTS]
        if len(given) < 2:
            return given[0] if given else _NO_DEFAULTS
        return Defaults(*map(_first, zip(*map(astuple, given), strict=True)))

    def min_runtime(self, tenant: TenantKey) -> int:
        return next((each.min_runtime for each in self._above(tenant) if each.min_runtime is not None), 0)

    def paused_by(self, tenant: TenantKey) -> str | None:
        return next((each.name for each in self._above(tenant) if each.paused), None)

    # What is wrong

    def flaws(self, name: str) -> Iterator[Flaw]:
        queue, lineage = self.queues[name], self.lineage(name)
        yield from (Flaw("InvalidValue", problem) for problem in queue.problems)
        if queue.parent and len(lineage) == 1:
            reason, cause = self._why_top_level(queue)
            yield Flaw(reason, f"{cause}, so it counts as top-level")
        for resource, amount in sorted(queue.guarantee.items()):
            stated = f"its guarantee of {resource}={format_quantity(resource, amount)} is above"
            if limited := next((each for each in lineage if each.limit.get(resource, amount) < amount), None):
                most = format_quantity(resource, limited.limit[resource])
                yield Flaw("GuaranteeAboveLimit", f"{stated} Queue {limited.name}'s limit of {most}")
            if giver := next((each for each in lineage[1:] if each.guarantee.get(resource, amount) < amount), None):
                most = format_quantity(resource, giver.guarantee[resource])
                yield Flaw("GuaranteeAboveParent", f"{stated} Queue {giver.name}'s guarantee of {most}")

    def _why_top_level(self, queue: Queue) -> tuple[str, str]:
        line = self._declared(queue.name)
        if queue.parent not in self.queues:
            return "ParentMissing", f"its parent {queue.parent} does not exist"
        if len(line) > MOST_LEVELS:
            return "TooDeep", f"its parents go on for more than {MOST_LEVELS} levels"
        return "Cycle", f"its parents form a cycle ({' > '.join(each.name for each in (*line, queue))})"

    def _declared(self, name: str) -> list[Queue]:
        """Up to the top, or until it meets itself or is too long."""
        line = {name: self.queues[name]}
        parent = line[name].parent
        while parent in self.queues and parent not in line and len(line) <= MOST_LEVELS:
            line[parent] = self.queues[parent]
            parent = self.queues[parent].parent
        return list(line.values())

    def _above(self, tenant: TenantKey) -> tuple[Queue, ...]:
        return self.lineage(tenant.name) if tenant.is_queue else ()

    @cached_property
    def _homes(self) -> dict[str, str]:
        return default_queues(self.queues.values())

    def _forget(self) -> None:
        self._lineages.clear()
        vars(self).pop("_homes", None)


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
