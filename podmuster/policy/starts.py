"""Jobs between release and binding: adopting them, keeping their room, and giving up on them."""

from podmuster.policy import holds
from podmuster.policy.draft import Draft, Unbound
from podmuster.policy.grants import expect
from podmuster.policy.model import Cause, Hold, Pod, PodState, Run, Shape
from podmuster.policy.packing import fill
from podmuster.policy.progress import Progress
from podmuster.policy.room import load
from podmuster.policy.snapshot import by_rank

BAD_PIN_SECONDS = 15
FIRST_BACKOFF = 30
LONGEST_BACKOFF = 1800
# A pod released this long after its gang's first one started came as a replacement.
_RELEASE_SECONDS = 60


def account_for_started_jobs(draft: Draft) -> list[Progress]:
    """Take off the free room all that earlier plans gave away. Returns the jobs that are in no line."""
    jobs = sorted(map(draft.edit, draft.snapshot.unsettled), key=by_rank)
    for job in jobs:
        _put_hopeless_pods_last(draft, job)
        _adopt(draft, job)
        _watch_start(draft, job)
        holds.review(draft, job)
    waiting = [(job, pod) for job in jobs for pod in job.unbound if _keeps_room(draft, job, pod)]
    for job, pod in waiting:
        if pod.pinned:
            _expect(draft, job, pod)
    for job in jobs:
        holds.restore(draft, job)
    for job, pod in waiting:
        if not pod.pinned:
            _expect(draft, job, pod)
    for _, occupant in sorted(draft.snapshot.arriving.items()):
        if node := _likely_node(draft, occupant.shape):
            draft.free.add(node, load(occupant.shape), -1)
    for job in jobs:
        holds.top_up(draft, job)
        draft.commit(job)
    return jobs


def has_timed_out(draft: Draft, job: Progress, pod: Pod) -> bool:
    if pod.since is None or draft.tenant(job).autoscaled:
        return False
    return draft.expired(pod.since + job.job.schedule_timeout)


def _live(job: Progress) -> list[Pod]:
    return [pod for pod in job.job.pods if pod.state is not PodState.GATED and not pod.terminating]


def _put_hopeless_pods_last(draft: Draft, job: Progress) -> None:
    """Or a Deployment's pods that no node can take would hold up the rollout that mends them."""
    if job.has_choice:
        job.gated = tuple(sorted(job.gated, key=lambda pod: (not pod.driver, not draft.snapshot.nodes.pool(pod.shape))))


def _adopt(draft: Draft, job: Progress) -> None:
    """The pods are the truth: make up the Run of a job that started without one."""
    if job.run.not_before is not None and draft.expired(job.run.not_before):
        job.remember(not_before=None)
    if job.admitted or not job.started or job.run.not_before is not None:
        return
    live = _live(job)
    since = min((pod.since for pod in live if pod.since is not None), default=draft.now)
    if all(pod.bypassed for pod in live):  # nothing was granted to it, so nothing is held for it
        job.remember(admitted_at=since)
        return
    workers = [pod for pod in (*job.gated, *live) if not pod.driver] if job.workers else []
    job.remember(admitted_at=since, member=workers[0].shape if workers else None)
    if job.job.min_resources and not job.job.claim:
        job.remember(hold=Hold(job.job.min_resources, since + job.job.schedule_timeout))


def _watch_start(draft: Draft, job: Progress) -> None:
    whole = job.bound + job.job.succeeded >= job.job.min_member
    if whole or not job.admitted:
        job.remember(failing_since=None)
    if draft.tenant(job).autoscaled or not (job.unbound or job.run.failing_since is not None):
        return
    workers, began = [pod for pod in _live(job) if not pod.driver], job.run.failing_since
    unbound = [pod for pod in job.unbound if not pod.driver and (pod.since or 0) > (job.run.whole_at or 0)]
    if whole and any(pod.unschedulable or has_timed_out(draft, job, pod) for pod in unbound):
        job.remember(whole_at=draft.now)
    elif not whole and began is None:
        began = _start_of_first_try(workers, unbound)
    if began is not None and draft.expired(began + job.job.schedule_timeout):
        if all(pod.replaceable for pod in workers):
            _requeue(draft, job, workers)
            return
        job.remember(failing_since=None)
        began = None
    for pod in job.unbound:
        bad = pod.pinned and (pod.unschedulable or not draft.snapshot.nodes.pool(pod.shape))
        if bad and pod.replaceable and pod.since is not None and draft.expired(pod.since + BAD_PIN_SECONDS):
            draft.evict(job, [pod], Cause.FAILED_START, "the node that it was pinned to has no room for it any more")
            job.remember(failing_since=began)


def _start_of_first_try(workers: list[Pod], unbound: list[Pod]) -> float | None:
    """When a gang that has never been whole was released. One that waits for a replacement has not failed to start."""
    first = min((pod.since for pod in workers if pod.since is not None), default=0)
    # Creation times come from another clock, and in whole seconds.
    return min(
        (
            pod.since
            for pod in unbound
            if pod.since is not None and pod.created <= first + 1 and pod.since <= first + _RELEASE_SECONDS
        ),
        default=None,
    )


def _requeue(draft: Draft, job: Progress, workers: list[Pod]) -> None:
    message = f"its gang of {job.job.min_member} was not wholly bound within {job.job.schedule_timeout} s"
    draft.evict(job, workers, Cause.FAILED_START, message)
    if job.run.not_before is None:  # if not, these evictions were ordered before and have not gone through
        resume = draft.now + min(FIRST_BACKOFF * 2 ** min(job.run.requeues, 16), LONGEST_BACKOFF)
        admitted_at = job.run.admitted_at if job.drivers else None
        job.run = Run(admitted_at, lapsed=job.run.lapsed, requeues=job.run.requeues + 1, not_before=resume)
        draft.expired(resume)


def _keeps_room(draft: Draft, job: Progress, pod: Pod) -> bool:
    if draft.tenant(job).autoscaled:
        return not pod.unschedulable
    return pod.uid not in draft.evictions and not has_timed_out(draft, job, pod)


def _expect(draft: Draft, job: Progress, pod: Pod) -> None:
    """The scheduler may have given a pod's planned place to another, and left it that one's."""
    pool = draft.snapshot.nodes.pool(pod.shape)
    node = pod.node if pod.node in pool else None
    if node is None or not (pod.pinned or draft.free.room(node).slots(load(pod.shape))):
        node = _likely_node(draft, pod.shape) or node or (min(pool) if len(pool) == 1 else None)
    if node is not None:
        draft.free.add(node, load(pod.shape), -1)
    expect(draft, Unbound(job, pod, node))


def _likely_node(draft: Draft, shape: Shape) -> str | None:
    spots = fill(shape, 1, draft.free.room, draft.free.nodes_for(shape))
    return spots[0].node if spots else None
