"""Indexes for the pods whose ledger Kubernetes cannot keep."""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from podmuster.controller.records import JobRecord, Member

# How long past its grace period a pod that will not go, as on a dead node, keeps its replacement waiting.
_PATIENCE = 60

LOOSE = "pods"  # in place of a Job's uid, for the indexes of pods that have no Job
# After a Job's uid: successes of pods that were being deleted. The Job may have counted each as a failure, and shows
# that only at the end, by asking for one more pod.
UNSURE = "/unsure"


class IndexSet:
    """Whole numbers as sorted ranges, written as Kubernetes writes completed indexes: 0-3,7."""

    def __init__(self, text: str = "") -> None:
        self._ranges: list[tuple[int, int]] = []
        for first, last in re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", text):
            self._add_range(int(first), max(int(first), int(last or first)))

    def __str__(self) -> str:
        return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in self._ranges)

    def __contains__(self, index: int) -> bool:
        return any(first <= index <= last for first, last in self._ranges)

    def count(self) -> int:
        return sum(last - first + 1 for first, last in self._ranges)

    def add(self, index: int) -> None:
        self._add_range(index, index)

    def absent_from(self, start: int) -> Iterator[int]:
        """Every number that is not in the set, in order and without end."""
        for first, last in self._ranges:
            yield from range(start, first)
            start = max(start, last + 1)
        yield from itertools.count(start)

    def _add_range(self, first: int, last: int) -> None:
        low = bisect.bisect_left(self._ranges, first - 1, key=lambda each: each[1])
        high = bisect.bisect_right(self._ranges, last + 1, key=lambda each: each[0])
        if low < high:
            first, last = min(first, self._ranges[low][0]), max(last, self._ranges[high - 1][1])
        self._ranges[low:high] = [(first, last)]


class Offer(Struct):
    """The indexes that gated pods of one Job, or the loose ones of a group, can have."""

    free: list[int]  # lowest first, one for each pod that need not wait
    awaited: list[Member]  # terminating pods, each of which keeps one gated pod waiting for its index
    until: float | None  # when we stop waiting for the first of them


def offer_for(
    wanting: Sequence[Member],
    members: Sequence[Member],
    job: JobRecord | None,
    succeeded: Mapping[str, IndexSet],
    default_base: int,
    now: float,
) -> Offer:
    """wanting are gated pods of one Job, or loose ones."""
    first = wanting[0]
    live = [pod for pod in members if not pod.finished and pod.needs_index and pod.job_uid == first.job_uid]
    base = default_base if first.role.terms.index_base is None else first.role.terms.index_base
    sure, unsure = (succeeded.get((first.job_uid or LOOSE) + suffix, IndexSet()) for suffix in ("", UNSURE))
    return _offer(live, len(wanting), sure, unsure, base, job.completions if job else None, now)


def _offer(
    live: Sequence[Member], wanted: int, succeeded: IndexSet, unsure: IndexSet, base: int, total: int | None, now: float
) -> Offer:
    """live are the unfinished pods that share the indexes."""
    leaving = {pod.index: pod for pod in live if pod.index is not None and pod.deadline is not None}
    held = {pod.index for pod in live if pod.deadline is None}
    result = Offer([], [], None)
    overdue: list[Member] = []
    disowned: list[int] = []
    for index in succeeded.absent_from(base):
        # Past the total, what is left are the indexes of pods that will not go, and successes that the Job disowned.
        # With neither, an index too many is better than a Job that never ends.
        if total is not None and index >= base + total:
            result.awaited += overdue[: wanted - len(result.free) - len(result.awaited)]
            result.free += disowned[: wanted - len(result.free) - len(result.awaited)]
            overdue, disowned = [], []
        if len(result.free) + len(result.awaited) >= wanted:
            break
        if index in held:
            continue
        pod = leaving.get(index)
        if pod is None:
            (disowned if index in unsure else result.free).append(index)
        elif (until := (pod.deadline or 0) + _PATIENCE) > now:
            result.awaited.append(pod)
            result.until = min(until, result.until or until)
        else:
            overdue.append(pod)
    return result
