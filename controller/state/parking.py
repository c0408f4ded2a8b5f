"""Which Jobs are parked, so that a long line has few pods. No I/O.

A parked Job is planned from its template like any other, through stand-ins for its pods. A plan that releases one is
not carried out for that job: the Job is resumed, and each plan gives it the room again until its real pods are there.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from podmuster.controller.objects.records import JobRecord
from podmuster.controller.objects.shapes import shared
from podmuster.controller.state.jobs import JobView, StandIns
from podmuster.controller.state.likenesses import Likenesses, outline
from podmuster.controller.state.resource_quotas import PAUSE_PER_JOB, QuotaTurns
from podmuster.controller.state.store import Changes, Store
from podmuster.controller.workqueue import earliest
from podmuster.membership import Holder
from podmuster.policy import JobKey, Shape, Snapshot
from podmuster.policy.model import TenantKey
from podmuster.reasons import Reason, Wait

POD_PATIENCE = 30  # seconds for which a resumed Job keeps its turn without gaining a pod
BACKLOG_PATIENCE = 300  # until the Job controller gets to it, which by default makes 20 requests a second
_REFILL = 0.9  # of the most gated pods: below this, Jobs are resumed ahead of their turn
_PAUSE = 0.2
_MOST_WITH_SAMPLES = 1.25  # of the most gated pods
_MOST_CALLS = 2  # once its pods have so often not come, or not fitted, its template is not believed
_UNSEEN = Wait(Reason.MEMBERS_MISSING, "the Job controller has not got to its Job yet")


class Move(Enum):
    PARK = auto()
    RESUME = auto()
    DISOWN = auto()  # somebody else has resumed it


class _Gated(NamedTuple):
    tenant: TenantKey
    pods: int  # that it has or is about to have


class _Coming(NamedTuple):
    until: float  # its stand-ins keep its turn
    progress: int = 0  # that it had made then


_PARKED = _Coming(inf)


class Parking:
    def __init__(self, store: Store, views: Mapping[JobKey, JobView], most_gated: int) -> None:
        self.moves: dict[str, tuple[Move, JobRecord]] = {}  # by uid, until the watch shows them
        self.orders: list[str] = []  # the moves that have not been sent
        self.quota_turns = QuotaTurns(store, views)
        self._store, self._views, self._most = store, views, most_gated
        self._gated: dict[JobKey, _Gated] = {}
        self._gated_of: Counter[TenantKey] = Counter()
        self._total = 0
        self._parkable: set[JobKey] = set()
        self._parked: dict[str, dict[JobKey, None]] = {}  # by namespace
        self._coming: dict[JobKey, _Coming] = {}  # parked or just resumed
        self._refusals: dict[JobKey, str] = {}
        self._calls: Counter[JobKey] = Counter()
        self._likenesses = Likenesses()
        self._not_before, self._stale = 0.0, False

    @property
    def long_lines(self) -> list[str]:
        """The namespaces whose new Jobs are parked at their creation."""
        return sorted(self._parked) if self._most and self._total >= self._most / 2 else []

    def notice(self, changes: Changes) -> None:
        self._stale |= bool(changes.jobs)
        self.quota_turns.notice(changes)

    def follow(self, key: JobKey, view: JobView | None, now: float) -> None:
        """Takes in a job's change, and gives its view the stand-ins."""
        jobs = list(self._store.member_jobs.get(key, {}).values())
        self.forget(key)
        if view is None or view.memory.admission.admitted_at is not None:
            self._calls.pop(key, None)
        if view is None or not view.managed:
            self._settle(key, jobs, may_stay=False)
            self._coming.pop(key, None)
            self._refusals.pop(key, None)
            return
        parkable = bool(self._most) and _is_parkable(view)
        parked = self._settle(key, jobs, parkable) if self.moves or any(job.marked for job in jobs) else ()
        self._learn_likenesses(view)
        if parked:
            view.memory.parked = True
            view.ready = [pod for pod in view.ready if pod.job_uid not in parked]
            self._coming[key] = _PARKED
        elif (coming := self._coming.get(key)) and (coming is _PARKED or coming.progress < _progress(view)):
            patience = BACKLOG_PATIENCE if any(job.in_backlog for job in view.jobs) else POD_PATIENCE
            self._coming[key] = _Coming(now + patience, _progress(view))
        elif view.memory.parked and any(job.suspended for job in jobs):
            view.memory.parked = False
        if key in self._coming:
            self._stand_in(view, parked, now)
        resuming = self.moves and any(job.uid in self.moves and job.parked for job in jobs)
        if parked and not resuming:
            self._parked.setdefault(key.namespace, {})[key] = None
            return
        self._count(view)
        if parkable and not (view.stand_ins or key in self._refusals):
            self._parkable.add(key)

    def forget(self, key: JobKey) -> None:
        """Until it is followed again. A job that has no view must not be counted."""
        self._parkable.discard(key)
        if self._is_parked(key):
            del self._parked[key.namespace][key]
            if not self._parked[key.namespace]:
                del self._parked[key.namespace]
        if gated := self._gated.pop(key, None):
            self._gated_of[gated.tenant] -= gated.pods
            self._total -= gated.pods

    def call(self, keys: Iterable[JobKey]) -> None:
        """Resume those whose turn has come."""
        for key in filter(self._is_parked, keys):
            self._calls[key] += 1
            self._order(key, Move.RESUME)

    def note_wait(self, view: JobView, wait: Wait | None) -> None:
        """Takes in why the policy has a job wait."""
        if self.quota_turns.note_wait(view.key, wait) and self._is_parked(view.key):
            self._calls[view.key] += 1
        if view.stand_ins and wait and wait.reason is Reason.TOO_LARGE:
            self._doubt_template(view.key)

    def balance(self, snapshot: Snapshot, now: float) -> float | None:
        """Park the back of the line, or resume its front. Returns when to be called again."""
        quotas_due = self.quota_turns.review(now)
        for key in self.quota_turns.behind & self._parkable:
            self._order(key, Move.PARK)
        if not self._stale or not (self._total > self._most > 0 or self._parked):
            return quotas_due
        if now < self._not_before:
            return earliest(quotas_due, self._not_before)
        self._stale, self._not_before = False, now + _PAUSE + PAUSE_PER_JOB * len(self._views)
        if self._total > self._most:
            self._park_the_last(snapshot)
        elif self._runs_low:
            self._resume_the_first(snapshot)
        return quotas_due

    def note_refusal(self, job: JobRecord, message: str) -> None:
        """A Job that cannot be parked stays as it is. One that cannot be resumed must not keep its room."""
        if job.uid in self.moves and self.moves[job.uid][0] is Move.PARK:
            del self.moves[job.uid]
        if job.job_key:
            self._refusals.setdefault(job.job_key, message[:500])
            self._store.changes.jobs.add(job.job_key)

    def drop_moves(self) -> set[JobKey]:
        """For a standby, which sends none. Returns the jobs that they were for."""
        keys = {job.job_key for _, job in self.moves.values() if job.job_key}
        self.moves, self.orders = {}, []
        return keys

    def _doubt_template(self, key: JobKey) -> None:
        """It seems to fit nowhere. If no pod like its own has been seen, only real ones can tell."""
        if (
            self._is_parked(key)
            and key not in self.quota_turns.behind
            and self._total < _MOST_WITH_SAMPLES * self._most
        ):
            template = self._views[key].jobs[0].shape
            if not self._likenesses.knows(key.namespace, template):
                self._likenesses.learn(key.namespace, template, template)
                self._order(key, Move.RESUME)

    @property
    def _runs_low(self) -> bool:
        """Only what has gone is made up for: a burst of new pods would slow the releases that fall into it."""
        return self._total < _REFILL * self._most

    def _is_parked(self, key: JobKey) -> bool:
        return key in self._parked.get(key.namespace, ())

    def _count(self, view: JobView) -> None:
        pods = sum(pod.gated for pod in view.run_pods)
        if view.memory.admission.admitted_at is None:
            pods = max(pods, sum(self._most_of(view, job) for job in view.jobs if not (job.finished or job.suspended)))
        if pods and view.holder == Holder.PODMUSTER:
            self._gated[view.key] = _Gated(view.tenant, pods)
            self._gated_of[view.tenant] += pods
            self._total += pods

    def _most_of(self, view: JobView, job: JobRecord) -> int:
        """A work queue may ask for a million pods, and count on a quota to get fewer."""
        return min(job.remaining_replicas, max(view.terms.min_member, self._most))

    def _settle(self, key: JobKey, jobs: list[JobRecord], may_stay: bool) -> set[str]:
        """Ends the moves that are done, orders those that cannot wait, and returns the Jobs that count as parked."""
        for job in jobs:
            move, before = self.moves.get(job.uid, (None, job))
            # An order to park names the Job's version, so it has either been carried out or never will be.
            if (job.version != before.version) if move is Move.PARK else (move and not job.marked):
                del self.moves[job.uid]
                self._refusals.pop(key, None)
            if job.marked and job.uid not in self.moves and not (job.parked and may_stay):
                self._order_job(job, Move.RESUME if job.parked else Move.DISOWN)
        parking = (job for job in jobs if job.uid in self.moves and self.moves[job.uid][0] is Move.PARK)
        return {job.uid for job in jobs if job.parked} | {job.uid for job in parking}

    def _order(self, key: JobKey, move: Move) -> None:
        view = self._views[key]
        if move is Move.PARK and key in self._store.changes.jobs:
            self._stale = True  # It may just have been released.
            return
        for job in view.jobs:
            if job.uid not in self.moves and job.parked == (move is Move.RESUME):
                self._order_job(job, move)
        self.forget(key)
        if move is Move.RESUME:
            self._count(view)
        else:
            self._store.changes.jobs.add(key)

    def _order_job(self, job: JobRecord, move: Move) -> None:
        self.moves[job.uid] = move, job
        self.orders.append(job.uid)

    def _learn_likenesses(self, view: JobView) -> None:
        if not (self._most and view.ready and len(view.jobs) == 1 and view.ready[0].job_uid):
            return
        namespace, template, likeness = view.key.namespace, view.jobs[0].shape, self._likenesses.of
        known, before = self._likenesses.knows(namespace, template), likeness(namespace, template)
        self._likenesses.learn(namespace, template, view.ready[0].shape)
        after = likeness(namespace, template)
        # Other requests alone are no cause to read the whole line again: in a sweep, each template may have its own.
        if after != before and not (known and replace(after, requests=before.requests) == before):
            alike = (key for key in self._parked.get(namespace, ()) if self._views[key].jobs)
            self._store.changes.jobs.update(
                key for key in alike if outline(self._views[key].jobs[0].shape) == outline(template)
            )

    def _stand_in(self, view: JobView, parked: Iterable[str], now: float) -> None:
        key, present = view.key, Counter(pod.job_uid for pod in view.run_pods if not pod.finished)
        present -= Counter({uid: present[uid] for uid in parked})
        view.stand_ins = [
            StandIns(job, self._shape_of(job), lacking)
            for job in view.jobs
            if not (job.finished or job.suspended) and (lacking := self._most_of(view, job) - present[job.uid]) > 0
        ]
        # Unparked, it would have no pods either. With stand-ins it would pass all that the Job controller still owes.
        unseen = any(job.in_backlog and not job.was_suspended for job in view.jobs)
        awaited = view.stand_ins and view.memory.admission.admitted_at is None and not unseen
        if parked:
            refusal = self._refusals.get(key)
            behind = self.quota_turns.wait_of(key, self._is_believed(key)) or (_UNSEEN if unseen else None)
            view.obstacle = Wait(Reason.RELEASE_REFUSED, refusal) if refusal else behind
        elif awaited and self._coming[key].until > now:
            view.look_again = earliest(view.look_again, self._coming[key].until)
        else:
            if awaited:
                self._calls[key] += 1
            view.stand_ins = ()
            del self._coming[key]

    def _shape_of(self, job: JobRecord) -> Shape:
        shape = self._likenesses.of(job.namespace, job.shape)
        return shared(replace(shape, ties=job.ties)) if job.ties else shape

    def _is_believed(self, key: JobKey) -> bool:
        return self._calls.get(key, 0) < _MOST_CALLS

    def _park_the_last(self, snapshot: Snapshot) -> None:
        """From the tenant that has the most gated pods. One job, however large, is no line."""
        lines: dict[TenantKey, list[JobKey]] = {}
        waiting = (key for key in self._parkable - snapshot.unsettled if key in self._gated and key in snapshot.jobs)
        for key in sorted(filter(self._is_believed, waiting), key=lambda each: snapshot.jobs[each].rank):
            lines.setdefault(self._gated[key].tenant, []).append(key)
        while lines and self._total > self._most and len(self._gated) > 1:
            tenant = max(lines, key=self._gated_of.__getitem__)
            self._order(lines[tenant].pop(), Move.PARK)
            if not lines[tenant]:
                del lines[tenant]

    def _resume_the_first(self, snapshot: Snapshot) -> None:
        """For the tenant that has the fewest gated pods. Last come the jobs that could not start anyway."""
        for unsettled in self._free_to_go(snapshot.unsettled):
            self._order(unsettled, Move.RESUME)
        lines = {tenant: (job.key for job in line) for tenant, line in snapshot.lines.items()}
        turns = sorted((self._gated_of[tenant], tenant) for tenant in lines)
        room_left = True
        while turns and self._runs_low:
            _, tenant = heapq.heappop(turns)
            if (key := next(self._free_to_go(lines[tenant]), None)) is None:
                continue
            if self._has_room_for(key):
                self._order(key, Move.RESUME)
                heapq.heappush(turns, (self._gated_of[tenant], tenant))
            else:
                room_left = False
        if room_left and not turns:
            for key in list(self._free_to_go(key for each in self._parked.values() for key in each)):
                if self._runs_low and self._has_room_for(key):
                    self._order(key, Move.RESUME)

    def _free_to_go(self, keys: Iterable[JobKey]) -> Iterator[JobKey]:
        return (key for key in keys if self._is_parked(key) and key not in self.quota_turns.behind)

    def _has_room_for(self, key: JobKey) -> bool:
        view = self._views[key]
        return self._total + sum(self._most_of(view, job) for job in view.jobs) <= self._most


def _progress(view: JobView) -> int:
    return len(view.run_pods) + sum(not job.in_backlog for job in view.jobs)


def _is_parkable(view: JobView) -> bool:
    memory = view.memory
    if not view.jobs or memory.terms or memory.admission.admitted_at is not None or view.claim or view.operated:
        return False
    if memory.admission.requeues or memory.disturbed:  # it has had pods released, though none is left
        return False
    # A Job that has been suspended before, and not by us, has another writer.
    ours = all(
        job.may_park and not job.suspended and (job.parked or memory.parked or not job.was_suspended)
        for job in view.jobs
    )
    untouched = all(pod.job_uid and pod.gated for pod in view.run_pods)
    return ours and untouched and view.holder == Holder.PODMUSTER
