"""Keeps PodGroups, JobQuotas and Queues in step with the plan: late enough to coalesce, and behind releases."""

import logging
import time
from collections import Counter
from functools import partial

from podmuster import keys, kinds
from podmuster.controller import metrics, writes
from podmuster.controller.groups import members_of, next_group_write
from podmuster.controller.jobs import JobView
from podmuster.controller.planner import Planner
from podmuster.controller.quotas import has_quota, next_quota_write
from podmuster.controller.records import Record
from podmuster.controller.settings import ControllerSettings
from podmuster.controller.standings import explained, handed_off
from podmuster.controller.store import Changes, Store
from podmuster.controller.workqueue import WorkQueue, backoff, earliest
from podmuster.controller.writer import Writer
from podmuster.controller.writes import Write
from podmuster.errors import ApiError
from podmuster.kinds import Kind
from podmuster.kube import MERGE_PATCH
from podmuster.membership import Holder
from podmuster.policy import Plan
from podmuster.policy.model import JobKey, Share, Standing
from podmuster.quantity import format_resources

log = logging.getLogger(__name__)

Target = tuple[Kind, JobKey]

MOST_IN_FLIGHT = 4
_COALESCE = 0.5
_SURVEY_INTERVAL = 0.5
_SLICE = 0.01  # the longest that one call may keep the loop from releasing pods
_ECHO_TIMEOUT = 30
# A PodGroup is made before its first pod, which other webhooks may delay. A JobQuota is left to its owners first.
_GRACE = {kinds.POD_GROUPS: 30, kinds.VOLCANO_POD_GROUPS: 30, kinds.JOB_QUOTAS: 10}


class Publisher:
    def __init__(self, store: Store, planner: Planner, writer: Writer, settings: ControllerSettings) -> None:
        self._store = store
        self._planner = planner
        self._writer = writer
        self._settings = settings
        self._queue: WorkQueue[Target] = WorkQueue()
        self._paused: dict[Target, tuple[float, bool]] = {}  # until when, and whether the watch's echo ends it
        self._failures: Counter[Target] = Counter()
        self._memberless: dict[Target, tuple[str, float]] = {}  # the object's uid, and since when
        self._standings: dict[JobKey, Standing] = {}
        self._shares: dict[str, Share] = {}
        self._unsurveyed: list[JobKey] = []
        self._survey_wanted = True
        self._next_survey = 0.0

    def notice(self, changes: Changes, now: float) -> None:
        self._survey_wanted |= changes.causes
        for key in changes.jobs:
            if self._store.manages(key.namespace):
                view = self._planner.views.get(key)
                for kind in (*self._store.groups, kinds.JOB_QUOTAS):
                    if self._stored((kind, key)) or (view and (kind == kinds.JOB_QUOTAS or members_of(view, kind))):
                        self._queue.add((kind, key), now + _COALESCE)
                if view and any(not pod.role.has_group_keys for pod in view.run_pods):
                    self._queue.add((kinds.PODS, key), now + _COALESCE)
            if key not in self._planner.views:
                self._standings.pop(key, None)
        for target in changes.objects:
            # Our own write has come back, and the next one may be a step that waited for it.
            echoed = target in self._paused and self._paused[target][1]
            if echoed:
                del self._paused[target]
            self._queue.add(target, now if echoed and not self._has_status(target) else now + _COALESCE)

    def notice_plan(self) -> None:
        self._survey_wanted = True

    def next_due(self, busy: bool) -> float | None:
        survey = 0 if self._unsurveyed else self._next_survey if self._survey_wanted else None
        return earliest(survey, self._queue.next_due() if self._has_room(busy) else None)

    def work(self, plan: Plan, now: float, busy: bool) -> None:
        """plan must be of the snapshot as it is. busy means that releases are in flight."""
        stop = time.monotonic() + _SLICE
        self._survey(plan, now, stop - _SLICE / 2)
        while self._has_room(busy) and time.monotonic() < stop and (target := self._queue.pop(now)):
            until, _ = self._paused.get(target, (0, False))
            if until > now:
                self._queue.add(target, until)
                continue
            self._paused.pop(target, None)
            try:
                write = self._next_write(target, plan, now)
            except Exception:
                metrics.RECONCILE_ERRORS.inc()
                log.exception("cannot describe a job", extra={"kind": target[0].name, "job": "/".join(target[1])})
                continue
            if write is None:
                self._failures.pop(target, None)
                continue
            self._paused[target] = (now + _ECHO_TIMEOUT, True)
            self._queue.add(target, now + _ECHO_TIMEOUT)
            self._writer.submit(target[0], "/".join(target[1]), write.send, partial(self._written, target))

    def _has_room(self, busy: bool) -> bool:
        return self._writer.in_flight < (1 if busy else MOST_IN_FLIGHT)

    def _written(self, target: Target, error: ApiError | None) -> None:
        if error:
            self._failures[target] += 1
            pause = max(backoff(self._failures[target] + 1), error.retry_after)
        else:
            self._failures.pop(target, None)
            if target[0] != kinds.PODS:
                return
            pause = 0.05
        self._paused[target] = (time.time() + pause, False)
        self._queue.add(target, time.time() + pause)

    def _survey(self, plan: Plan, now: float, stop: float) -> None:
        """Any change may alter why any job waits, so look at each in turn, a slice at a time."""
        if not self._unsurveyed:
            if not self._survey_wanted or now < self._next_survey:
                return
            self._survey_wanted = False
            self._unsurveyed = [
                key for key, view in self._planner.views.items() if view.managed and not view.memory.ended
            ]
        while self._unsurveyed and time.monotonic() < stop:
            view = self._planner.views.get(self._unsurveyed.pop())
            if view and self._standings.get(view.key) != self._standing(view, plan):
                self._queue.add((kinds.JOB_QUOTAS, view.key), now + _COALESCE)
        if self._unsurveyed:
            return
        # About 20 microseconds a job, so that surveys take a small part of the time at any size.
        self._next_survey = now + max(_SURVEY_INTERVAL, len(self._planner.planned) / 5000)
        shares = plan.shares()
        for share in shares:
            if share.is_queue and self._shares.get(share.name) != share:
                self._queue.add((kinds.QUEUES, JobKey("", share.name)), now + _COALESCE)
        self._shares = {share.name: share for share in shares if share.is_queue}
        metrics.describe(shares, ((self._planner.views[key], each) for key, each in self._standings.items()))

    def _standing(self, view: JobView, plan: Plan) -> Standing:
        standing = plan.standing(view.key) if view.key in self._planner.planned else handed_off(view)
        self._standings[view.key] = explained(standing, view, self._store, self._planner.setbacks)
        return self._standings[view.key]

    def _stored(self, target: Target) -> Record | None:
        kind, key = target
        if kind == kinds.QUEUES:
            return self._store.queues.get(key.name)
        return self._store.quotas.get(key) if kind == kinds.JOB_QUOTAS else self._store.groups.get(kind, {}).get(key)

    def _has_status(self, target: Target) -> bool:
        return bool(getattr(self._stored(target), "status", True))

    def _next_write(self, target: Target, plan: Plan, now: float) -> Write | None:
        kind, key = target
        if kind == kinds.QUEUES:
            return self._queue_write(key.name)
        stored, view = self._stored(target), self._planner.views.get(key)
        memberless = self._memberless.pop(target, None)
        if not self._store.manages(key.namespace) or self._store.namespaces[key.namespace].deadline is not None:
            return None
        if stored and stored.deadline is not None:
            return None
        if kind == kinds.PODS:
            return _adoption(view) if view else None
        if view and kind == kinds.JOB_QUOTAS and has_quota(view):
            return next_quota_write(view, self._standing(view, plan), self._store, now)
        if view and kind != kinds.JOB_QUOTAS and (members := members_of(view, kind)):
            return next_group_write(view, kind, members, self._store.groups[kind].get(key), self._settings)
        if stored is None or not getattr(stored, "ours", False):
            return None
        since = memberless[1] if memberless and memberless[0] == stored.uid else now
        self._memberless[target] = (stored.uid, since)
        if now < since + _GRACE[kind]:
            self._queue.add(target, since + _GRACE[kind])
            return None
        return writes.delete(kind, stored)

    def _queue_write(self, name: str) -> Write | None:
        queue, share = self._store.queues.get(name), self._shares.get(name)
        if queue is None or share is None:
            return None
        status = {
            "share": round(share.share, 3),
            "fairShare": round(share.fair_share, 3),
            "used": format_resources({resource: amount for resource, amount in share.used.items() if amount}),
            "waiting": share.waiting,
            "admitted": share.admitted,
        }
        return None if status == queue.status else writes.set_status(kinds.QUEUES, queue, status)


def _adoption(view: JobView) -> Write | None:
    """Give the group's keys to a member that was created while the webhook was away."""
    for pod in view.run_pods:
        place = pod.role.membership
        if place.makes_group and not (pod.role.has_group_keys or pod.gated or pod.expected or pod.finished):
            metadata = {"resourceVersion": str(pod.version), "annotations": {keys.GROUP: place.group}, "labels": {}}
            if place.holder == Holder.VOLCANO:
                metadata["annotations"] = {keys.GROUP: place.group, keys.VOLCANO_GROUP: place.group}
            else:
                metadata["labels"] = {keys.COSCHEDULING_GROUP: place.group}
            return Write("PATCH", kinds.PODS.path(pod.namespace, pod.name), {"metadata": metadata}, MERGE_PATCH)
    return None
