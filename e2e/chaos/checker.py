"""Judges each change against podmuster's promises. Every job has a name of its own, and indexes count from 0."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from e2e.chaos.pods import Pod, read_pod

# Renewals of the Lease, 2 s apart: a clock that stands still while there is no leader or no API server.
HALF_RELEASED_RENEWALS = 20


class Violation(NamedTuple):
    rule: str
    job: str
    message: str


@dataclass
class _Job:
    pods: dict[str, Pod] = field(default_factory=dict)  # those that exist
    born: dict[str, int] = field(default_factory=dict)  # revisions, by uid
    ended: dict[str, int] = field(default_factory=dict)
    never_gated: set[str] = field(default_factory=set)  # uids
    run: str | None = None
    successes: int = 0
    succeeded: dict[str, str] = field(default_factory=dict)  # in this run: the pod's uid, by index
    recorded: set[str] = field(default_factory=set)  # the successes that the JobQuota lists
    forgettable: set[str] = field(default_factory=set)  # the pod was gone while the JobQuota lacked it
    doubtful: dict[str, str] = field(
        default_factory=dict
    )  # exited with 0 after its deletion, which a Job may call a failure
    doubtful_reruns: int = 0  # of those whose pod was gone and which the JobQuota lacked
    repeated: bool = False
    ignores_disruptions: bool = False
    whole: bool = False  # its minimum has been released
    started: bool = False  # its minimum has been bound
    half_since: int | None = None  # in renewals

    def members(self):
        return [pod for pod in self.pods.values() if pod.live and not pod.terminating]

    def looks_ended_before(self, pod):
        """Whether the pods that are left show a gap in the run, because those that bridged it have been deleted."""
        ends = [self.ended[uid] for uid in self.pods if uid in self.ended]
        births = [self.born[uid] for uid in (pod.uid, *self.pods) if uid not in self.ended]
        return bool(ends) and max(ends) < min(births)


class Checker:
    def __init__(self):
        self.violations = []
        self.work = Counter()
        self.longest_half = 0
        self._renewals = 0
        self._jobs = defaultdict(_Job)
        self._counted = set()

    def take(self, change):
        for finalizer in change.object["metadata"].get("finalizers", ()):
            if finalizer != "batch.kubernetes.io/job-tracking":
                self.report("finalizer", change.key, f"the {change.kind} has the finalizer {finalizer}")
        if change.kind == "Pod" and (pod := read_pod(change.object)):
            self._take_pod(pod, change)
        elif change.kind == "Job":
            self._take_job(change)
        elif change.kind == "JobQuota":
            self._take_quota(change)
        elif change.kind == "Lease":
            self._take_renewal()

    def report(self, rule, job, message):
        if (rule, job) not in {violation[:2] for violation in self.violations}:
            self.violations.append(Violation(rule, job, message))

    def pods_of(self, key):
        return list(self._jobs[key].pods.values())

    def successes_of(self, key):
        return self._jobs[key].successes

    def _take_renewal(self):
        self._renewals += 1
        for key, job in self._jobs.items():
            lasted = 0 if job.half_since is None else self._renewals - job.half_since
            self.longest_half = max(self.longest_half, lasted)
            if lasted >= HALF_RELEASED_RENEWALS:
                self.report("half-released gang", key, f"it has been so for {lasted} renewals of the Lease")

    def _take_pod(self, pod, change):
        job = self._jobs[pod.job]
        before = job.pods.pop(pod.uid, None)
        if change.deleted:
            self._note_forgettable(job)
        else:
            job.born.setdefault(pod.uid, change.revision)
            if not pod.live:
                job.ended.setdefault(pod.uid, change.revision)
            if not pod.gated and (before is None or before.gated):
                self._check_release(job, pod, failed_open=before is None)
            elif not pod.gated and pod.indexed and pod.index != before.index:
                self.report("index changed", pod.job, f"{pod.name} went from {before.index!r} to {pod.index!r}")
            if pod.evicted and not before.evicted:
                self._check_eviction(job, pod, change.time)
            if pod.phase == "Succeeded" and before.live:
                job.successes += 1
                self.work["pods succeeded"] += 1
                if pod.indexed and pod.terminating:
                    job.doubtful[pod.index] = pod.uid
                elif pod.indexed:
                    job.succeeded[pod.index] = pod.uid
                    job.forgettable.discard(pod.index)
            job.pods[pod.uid] = pod
        if not pod.job_uid and not any(each.live for each in job.pods.values()):
            job.succeeded.clear()  # The run of these loose pods has ended.
        self._follow_gang(job, pod.min_member)

    def _check_release(self, job, pod, failed_open):
        if failed_open:
            self.work["executors that failed open"] += 1
            job.never_gated.add(pod.uid)
            if not pod.executor:
                self.report("not gated", pod.job, f"{pod.name} was created without the gate")
            return
        self.work["pods released"] += 1
        self.work["pods backfilled"] += pod.backfilled
        if len(job.born) < pod.min_member:
            if any(each.uid in job.never_gated for each in job.members()):
                self.work["executors released to join one that failed open"] += 1
            else:
                self.report("incomplete gang", pod.job, f"{pod.name} was released before all existed")
        if not pod.indexed:
            return
        if not pod.index.isdecimal() or (pod.total is not None and int(pod.index) >= pod.total):
            self.report("bad index", pod.job, f"{pod.name} was released with the index {pod.index!r}")
        if job.succeeded and pod.run != job.run and not pod.job_uid and job.looks_ended_before(pod):
            self.work["runs cut short, as documented"] += 1
            job.succeeded.clear()
        job.run = pod.run
        for other in job.pods.values():
            if other.live and not other.gated and other.index == pod.index:
                self.report("index held twice", pod.job, f"{pod.name} got {pod.index}, which {other.name} holds")
        if pod.index in job.doubtful and job.doubtful[pod.index] not in job.pods and pod.index not in job.recorded:
            job.doubtful_reruns += 1
        if pod.index in job.succeeded and pod.index in job.forgettable:
            job.repeated = True
            self.work["successes forgotten, as documented"] += 1
        elif pod.index in job.succeeded:
            self.report("index run again", pod.job, f"{pod.name} got {pod.index}, which has succeeded")

    def _check_eviction(self, job, pod, now):
        self.work["pods evicted"] += 1
        overran = pod.max_runtime and pod.started and now >= pod.started + pod.max_runtime
        failed_to_start = pod.node is None or not job.started
        if not (pod.preemptible or overran or ((pod.executor or job.ignores_disruptions) and failed_to_start)):
            self.report("eviction", pod.job, f"{pod.name} is not preemptible, overrunning or failing to start")

    def _follow_gang(self, job, min_member):
        members = job.members()
        released = sum(not pod.gated for pod in members)
        whole = released + job.successes >= min_member
        self.work["gangs released"] += bool(min_member > 1 and released and whole and not job.whole)
        job.whole = bool(released) and (job.whole or whole)
        bound = sum(pod.node is not None for pod in members)
        job.started = bool(released) and (job.started or bound + job.successes >= min_member)
        half = released and not job.whole and len(members) + job.successes >= min_member
        if not half:
            job.half_since = None
        elif job.half_since is None:
            job.half_since = self._renewals

    def _take_job(self, change):
        key = change.key.replace("/", "/job-")
        job, spec = self._jobs[key], change.object["spec"]
        job.ignores_disruptions = "podFailurePolicy" in spec
        if is_complete(change.object) and self._count_once(f"{spec['completionMode']} Jobs completed", key):
            missing = sorted(set(map(str, range(spec["completions"]))) - set(job.succeeded) - set(job.doubtful))
            if 0 < len(missing) <= job.doubtful_reruns:
                self.work["successes forgotten, as documented"] += len(missing)
            elif missing and not job.repeated:
                self.report("index skipped", key, f"the Job is complete, and these never succeeded: {missing}")

    def _take_quota(self, change):
        job = self._jobs[change.key]
        run = {} if change.deleted else change.object.get("status", {}).get("run", {})
        ranges = [each.split("-") for text in run.get("succeeded", {}).values() for each in text.split(",") if each]
        job.recorded = {str(index) for each in ranges for index in range(int(each[0]), int(each[-1]) + 1)}
        job.forgettable -= job.recorded
        if change.deleted:
            self._note_forgettable(job)
        if "reservation" in run.get("admission", {}):
            self._count_once("reservations", change.key)

    def _note_forgettable(self, job):
        job.forgettable |= {index for index, uid in job.succeeded.items() if uid not in job.pods} - job.recorded

    def _count_once(self, what, key):
        first = (what, key) not in self._counted
        self._counted.add((what, key))
        self.work[what] += first
        return first


def is_complete(job):
    conditions = job.get("status", {}).get("conditions", ())
    return any(each["type"] == "Complete" and each["status"] == "True" for each in conditions)
