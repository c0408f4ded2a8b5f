"""One plan: who is released, who is evicted, and what to remember."""

from collections import Counter
from math import inf

from podmuster.policy.draft import Draft
from podmuster.policy.model import Eviction, JobKey, Release, Run, Share, Standing
from podmuster.policy.reclaim import hand_over_reclaimed_room
from podmuster.policy.reservations import honour_reservations
from podmuster.policy.room import requests_only
from podmuster.policy.snapshot import Snapshot
from podmuster.policy.standing import standing
from podmuster.policy.starts import account_for_started_jobs
from podmuster.policy.steering import steer
from podmuster.policy.turns import serve_started_jobs, take_turns


def plan(snapshot: Snapshot, now: float, reclaim_after: float = -inf) -> "Plan":
    """Before `reclaim_after` it looks for no more work to reclaim: in a large cluster that search is the dear part."""
    draft = Draft(snapshot, now, reclaim_after)
    unsettled = account_for_started_jobs(draft)
    serve_started_jobs(draft, unsettled)
    hand_over_reclaimed_room(draft, unsettled)
    honour_reservations(draft, unsettled)
    take_turns(draft, unsettled)
    releases, deferred = steer(draft)
    if deferred:
        _take_back(draft, deferred)
    return Plan(draft, releases, deferred)


def _take_back(draft: Draft, deferred: set[JobKey]) -> None:
    """Deferred jobs keep their turn: reservations made as if they had started would take their room."""
    for key in deferred:
        job = draft.jobs[key] = draft.snapshot.jobs[key].copy()
        job.run = draft.runs_before[key]
        draft.commit(job)
    for job in draft.jobs.values():
        if job.run.reservation and not job.job.run.reservation:
            job.remember(reservation=None)


class Plan:
    """`standing` and `shares` are worked out when asked for, and hold until the snapshot next changes."""

    def __init__(self, draft: Draft, releases: list[Release], deferred: set[JobKey]) -> None:
        self.releases = releases
        self.evictions: list[Eviction] = list(draft.evictions.values())
        # Only those that changed. The caller stores each, and puts it back as Job.run.
        self.runs: dict[JobKey, Run] = {key: job.run for key, job in draft.jobs.items() if job.run != job.job.run}
        # When time alone could next change the plan.
        self.wake_at: float | None = None if draft.wake_at == inf else draft.wake_at
        self._draft, self._deferred = draft, deferred

    def standing(self, key: JobKey) -> Standing:
        return standing(self._draft, self._draft.current(key), key in self._deferred)

    def shares(self) -> list[Share]:
        """Every Queue, and every namespace tenant that has work."""
        draft = self._draft
        admitted = Counter({key: tenant.admitted for key, tenant in draft.snapshot.tenants.items()})
        for key, job in draft.jobs.items():
            admitted[job.tenant] += job.admitted - draft.snapshot.jobs[key].admitted
        return [
            Share(
                name=key.name,
                is_queue=key.is_queue,
                weight=tenant.weight,
                share=min(draft.share(key), 1),
                fair_share=draft.fair_shares[key],
                used=requests_only(draft.used(key)),
                waiting=tenant.jobs - admitted[key],
                admitted=admitted[key],
            )
            for key, tenant in sorted(draft.snapshot.tenants.items())
        ]
