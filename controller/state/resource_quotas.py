"""Gated pods count against a ResourceQuota, so two gangs can each take part of one, and neither be complete."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from math import inf
from typing import NamedTuple

from podmuster.controller.objects.records import ResourceQuotaRecord
from podmuster.controller.state.jobs import JobView, request_unit
from podmuster.controller.state.store import Changes, Store
from podmuster.membership import Holder
from podmuster.policy import JobKey
from podmuster.quantity import UNIT, Resources, format_quantity
from podmuster.reasons import Reason, Wait, waits_in_vain

_PAUSE = 0.25
PAUSE_PER_JOB = 0.00002
_STALLED_AFTER = 90  # the Job controller tries to make a pod at least once a minute
_FIRST_RETRY = 4 * _STALLED_AFTER
# These are given before the policy asks whether any node would do.
_MASKING = (Reason.RESOURCE_QUOTA, Reason.QUEUE_LIMIT, Reason.ROOM_GUARANTEED)
_BEHIND = "is parked until its namespace's ResourceQuota has room for its pods, after those of earlier jobs"


class _Limit(NamedTuple):
    quota: ResourceQuotaRecord
    name: str  # as in requests.cpu

    @property
    def hard(self) -> int:
        return self.quota.hard[self.name]

    @property
    def left(self) -> int:
        return self.hard - self.quota.used.get(self.name, 0)

    def charge(self, requests: Resources, limits: Resources) -> int:
        if self.name in ("pods", "count/pods"):
            return UNIT
        resource = self.name.removeprefix("requests.").removeprefix("limits.")
        # A pod's limit is at least its request.
        return max(requests.get(resource, 0), limits.get(resource, 0) if self.name.startswith("limits.") else 0)


class _Chance(NamedTuple):
    """A time in which a job that gains no pod keeps its claim on the quota."""

    start: float
    end: float

    def next_change(self, now: float) -> float:
        return self.start if now < self.start else self.end


def _chance(since: float, now: float) -> _Chance:
    """The present one or the next. They come ever more seldom: what refused its pods may have been mended."""
    after = 0
    while since + after + _STALLED_AFTER <= now:
        after = 2 * after or _FIRST_RETRY
    return _Chance(since + after, since + after + _STALLED_AFTER)


class QuotaTurns:
    """In the line's order, jobs get what is left of a quota. The first gang that does not fit keeps the rest out."""

    def __init__(self, store: Store, views: Mapping[JobKey, JobView]) -> None:
        self.behind: set[JobKey] = set()  # these are to have no pods yet
        self._store, self._views = store, views
        self._sharers: dict[str, list[JobKey]] = {}  # by namespace: the first incomplete gangs that have pods
        self._could_grow: dict[JobKey, tuple[int, float]] = {}  # the pods that it lacks, and since when they fit
        self._in_vain: set[JobKey] = set()  # with all their pods, these would still not start
        self._stale, self._not_before, self._next_stall = False, 0.0, inf

    def notice(self, changes: Changes) -> None:
        limited = self._store.resource_quotas
        self._stale |= changes.causes or (bool(limited) and any(key.namespace in limited for key in changes.jobs))

    def review(self, now: float) -> float | None:
        """Returns when to be called again."""
        if not (self._store.resource_quotas or self.behind or self._in_vain):
            return None
        if not self._stale and now < self._next_stall:
            return None if self._next_stall == inf else self._next_stall
        if now < self._not_before:
            return self._not_before
        self._stale, self._not_before = False, now + _PAUSE + PAUSE_PER_JOB * len(self._views)
        lines: defaultdict[str, list[JobView]] = defaultdict(list)
        for key, view in self._views.items():
            if key.namespace in self._store.resource_quotas and _waits(view):
                lines[key.namespace].append(view)
        before, self.behind, self._sharers = self.behind, set(), {}
        self._could_grow = {
            view.key: noted
            for line in lines.values()
            for view in line
            if (noted := self._could_grow.get(view.key)) and noted[0] == _lacking(view)
        }
        self._in_vain &= {view.key for line in lines.values() for view in line}
        for namespace, line in lines.items():
            line.sort(key=lambda view: (-view.terms.priority, view.memory.since, view.key))
            self.behind.update(view.key for view in self._behind(namespace, line, now))
            self._sharers[namespace] = [view.key for view in line if view.ready and _lacking(view)][:2]
        self._store.changes.jobs |= before ^ self.behind
        self._next_stall = min(
            (_chance(since, now).next_change(now) for _, since in self._could_grow.values()), default=inf
        )
        return None if self._next_stall == inf else self._next_stall

    def note_wait(self, key: JobKey, wait: Wait | None) -> bool:
        """Takes in why the policy has a job wait. Returns whether it has ceased to wait in vain."""
        limited = key.namespace in self._store.resource_quotas and key in self._views and _waits(self._views[key])
        if not limited:
            return False
        in_vain = wait is not None and waits_in_vain(wait.reason, wait.message)
        if in_vain == (key in self._in_vain) or (wait and wait.reason in _MASKING and not in_vain):
            return False
        self._in_vain ^= {key}
        self._store.changes.jobs.add(key)
        return not in_vain

    def wait_of(self, key: JobKey, believed: bool) -> Wait | None:
        """One that waits in vain is planned from its template, if that is `believed`, to tell when that ends."""
        planned = key not in self.behind or (believed and key in self._in_vain) or self._is_paused(self._views[key])
        return None if planned else Wait(Reason.RESOURCE_QUOTA, _BEHIND)

    def cause(self, view: JobView) -> Wait | None:
        """Why its next pod cannot be created."""
        for limit in self._limits(view.key.namespace):
            if (need := _charge(limit, view)) and need > limit.left:
                cause = (
                    f"ResourceQuota {limit.quota.name} allows {format_quantity(limit.name, limit.hard)} {limit.name}"
                )
                other = next((key for key in self._sharers.get(view.key.namespace, ()) if key != view.key), None)
                shared = f"; the incomplete gang {other.name} has part of it too" if other else ""
                return Wait(Reason.RESOURCE_QUOTA, f"{cause}, which leaves no room for another pod{shared}")
        return None

    def _limits(self, namespace: str) -> list[_Limit]:
        quotas = sorted(self._store.resource_quotas.get(namespace, {}).values(), key=lambda quota: quota.name)
        return [_Limit(quota, name) for quota in quotas for name in sorted(quota.hard)]

    def _behind(self, namespace: str, line: list[JobView], now: float) -> Iterator[JobView]:
        limits = self._limits(namespace)
        left = [limit.left for limit in limits]
        lasting = cache(lambda: self._beside_endless_pods(namespace, limits))
        awaited: set[int] = set()  # the limits that earlier jobs need more of
        short: set[int] = set()  # those that a gang, or a job of higher priority, waits for
        promised: set[int] = set()  # those that have room for such a job, which has yet to take it
        lacked: set[int] = set()  # those that other jobs wait for
        bystanders = []  # nobody waits for these, and they give way like the last in line
        for view in line:
            charges = {number: charge for number, limit in enumerate(limits) if (charge := _charge(limit, view))}
            lacking, least = _lacking(view), view.terms.min_member
            lacks = {number for number, charge in charges.items() if lacking and lacking * charge > left[number]}
            hopeless = lacks and any(least * charge > lasting()[number] for number, charge in charges.items())
            goes_first = least > 1 or view.terms.priority > line[-1].terms.priority
            most = sum(job.remaining_replicas for job in view.jobs) if _is_parked(view) else 0
            if short & charges.keys() or any(most * charges[each] > left[each] for each in promised & charges.keys()):
                yield view
            elif hopeless or view.key in self._in_vain or self._is_paused(view) or self._has_stalled(view, now):
                bystanders.append((view, charges))
            elif lacks and goes_first:
                short |= lacks
                if view.key in self._could_grow and now < self._could_grow[view.key][1] + _STALLED_AFTER:
                    del self._could_grow[view.key]
                # It may keep the pods that it has, unless an earlier job needs their quota.
                if awaited & charges.keys() or _is_parked(view):
                    yield view
            elif lacking:
                for number, charge in charges.items():
                    left[number] -= lacking * charge
                awaited |= charges.keys()
                promised.update(charges if goes_first else ())
                lacked |= lacks
                if not (lacks or _is_parked(view) or any(job.in_backlog for job in view.jobs)):
                    self._could_grow.setdefault(view.key, (lacking, now))
        for view, charges in bystanders:
            needs = {number: _lacking(view) * charge for number, charge in charges.items()}
            # With only some of its pods, it would no longer be seen to wait in vain.
            cut = view.key in self._in_vain and any(need > left[number] for number, need in needs.items())
            if charges.keys() & (short | lacked) or (_is_parked(view) and (cut or charges.keys() & awaited)):
                yield view
            elif view.key in self._in_vain:
                for number, need in needs.items():
                    left[number] -= need

    def _is_paused(self, view: JobView) -> bool:
        quota = self._store.quotas.get(view.key)
        return bool((quota and quota.paused) or self._store.tree.paused_by(view.tenant))

    def _has_stalled(self, view: JobView, now: float) -> bool:
        """Something other than the quota keeps its pods from being made."""
        return view.key in self._could_grow and now < _chance(self._could_grow[view.key][1], now).start

    def _beside_endless_pods(self, namespace: str, limits: list[_Limit]) -> list[int]:
        endless = [pod for pod in self._store.pods.values() if pod.namespace == namespace and pod.endless and pod.alive]
        return [limit.hard - sum(limit.charge(dict(pod.shape.requests), {}) for pod in endless) for limit in limits]


def _waits(view: JobView) -> bool:
    started = view.memory.ended or view.memory.admission.admitted_at is not None
    return view.managed and view.holder == Holder.PODMUSTER and not started


def _is_parked(view: JobView) -> bool:
    return any(job.parked for job in view.jobs)


def _lacking(view: JobView) -> int:
    """The pods of its minimum that are still to be created."""
    wanted = view.terms.min_member - view.done
    if view.jobs:
        loose = sum(not (pod.job_uid or pod.finished) for pod in view.run_pods)
        wanted = min(wanted, loose + sum(job.replicas for job in view.jobs if not (job.suspended or job.finished)))
    return max(wanted - sum(not pod.finished for pod in view.run_pods), 0)


def _charge(limit: _Limit, view: JobView) -> int:
    return limit.charge(request_unit(view), dict(view.jobs[0].limits) if view.jobs else {})
