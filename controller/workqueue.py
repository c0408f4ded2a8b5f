"""Keys that fall due at a time. A key is queued once, however often it is added."""

import heapq
import itertools
import random
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(0.05 * 2.0 ** min(failures, 10), 20) * random.uniform(0.8, 1.2)


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._due: dict[K, float] = {}
        self._heap: list[tuple[float, int, K]] = []
        self._order = itertools.count()

    def add(self, key: K, due: float) -> None:
        """The earlier time wins."""
        if key not in self._due or due < self._due[key]:
            self._due[key] = due
            heapq.heappush(self._heap, (due, next(self._order), key))

    def next_due(self) -> float | None:
        while self._heap and self._due.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop(self, now: float) -> K | None:
        """The key that has been due longest, if any is."""
        due = self.next_due()
        if due is None or due > now:
            return None
        key = heapq.heappop(self._heap)[2]
        del self._due[key]
        return key


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
