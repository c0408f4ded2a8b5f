"""Why a job waits. A message must not change unless its cause does: each change is a write to the API."""

from bisect import bisect_left
from itertools import islice
from math import inf

from podmuster.policy import grants
from podmuster.policy.draft import Draft
from podmuster.policy.forecast import Forecast, is_too_large
from podmuster.policy.model import Standing
from podmuster.policy.packing import fill
from podmuster.policy.progress import Ask, Progress
from podmuster.policy.room import requests_only
from podmuster.policy.snapshot import by_rank
from podmuster.policy.starts import has_timed_out
from podmuster.policy.wording import amounts
from podmuster.quantity import format_quantity, total
from podmuster.reasons import Reason, Wait
from podmuster.text import counted

# Further back in a line than this, a job's reason does not follow the free room.
FRONT_OF_LINE = 8


def standing(draft: Draft, job: Progress, deferred: bool) -> Standing:
    wait = _unschedulable(draft, job) or job.lacks
    if job.ask and not wait:
        wait = _why_not_granted(draft, job, job.ask, deferred)
    queue = job.tenant.name if job.tenant.is_queue and not job.queue_wait else None
    allocated = requests_only(total([job.used, job.held]))
    return Standing(job.admitted, queue, allocated, wait, _estimated_start(draft, job))


def _estimated_start(draft: Draft, job: Progress) -> float | None:
    if job.run.reservation:
        return job.run.reservation.start
    if job.ask and draft.first_blocked and draft.first_blocked.key == job.key and not draft.bookings:
        booking = Forecast(draft, job, job.ask.demand).soonest(draft.pool(job.ask.demand), inf)
        if booking and booking.start > draft.now:
            return booking.start
    return None


def _unschedulable(draft: Draft, job: Progress) -> Wait | None:
    if job.run.not_before is not None:
        return None
    if late := sum(has_timed_out(draft, job, pod) for pod in job.unbound):
        timeout = job.job.schedule_timeout
        return Wait(Reason.UNSCHEDULABLE, f"kube-scheduler has not bound {counted(late, 'pod')} within {timeout} s")
    if failed := sum(pod.unschedulable for pod in job.unbound):
        remedy = "; it waits for the autoscaler" if draft.tenant(job).autoscaled else "; see the pods' events"
        return Wait(Reason.UNSCHEDULABLE, f"kube-scheduler finds no node for {counted(failed, 'pod')}{remedy}")
    return None


def _why_not_granted(draft: Draft, job: Progress, ask: Ask, deferred: bool) -> Wait:
    needs = _needs(ask)
    if deferred:
        return Wait(Reason.BEHIND_OTHERS, f"{needs}; waits until the pods released before it are bound")
    if job.key in draft.reclaiming:
        return Wait(Reason.RECLAIMING, f"{needs}; preemptible pods are being evicted for it")
    if limit := grants.limit_on(draft, job, ask):
        return limit
    if job.run.reservation and job.run.reservation.nodes:
        return Wait(Reason.NO_ROOM, f"{needs}; has a reservation on {counted(len(job.run.reservation.nodes), 'node')}")
    if is_too_large(draft, job, ask):
        remedy = "add nodes, or set autoscaled if an autoscaler would add them"
        return Wait(
            Reason.TOO_LARGE, f"{_why_too_large(draft, ask) or f'{needs}, which no set of nodes can hold'}; {remedy}"
        )
    position = bisect_left(_front_of_line(draft, job), job.rank, key=by_rank)
    if position >= FRONT_OF_LINE:
        return Wait(Reason.BEHIND_OTHERS, f"{needs}; other jobs of tenant {job.tenant.name} come first")
    if not draft.pack(ask.demand, draft.free, draft.free.room):
        shortage = _shortage(draft, ask) if position == 0 else None
        return Wait(Reason.NO_ROOM, shortage or f"{needs}, and that much is not free")
    if not draft.settings.backfill:
        return Wait(Reason.BEHIND_OTHERS, f"{needs}; a job ahead of it is blocked, and backfill is off")
    remedy = "a job may use it if it is preemptible or its max-runtime ends in time"
    return Wait(Reason.ROOM_RESERVED, f"{needs}; the free room is reserved for another job: {remedy}")


def _front_of_line(draft: Draft, job: Progress) -> list[Progress]:
    if job.tenant not in draft.fronts:
        waiting = (each for each in draft.tenant(job).line if grants.competes(draft, draft.current(each.key)))
        draft.fronts[job.tenant] = list(islice(waiting, FRONT_OF_LINE))
    return draft.fronts[job.tenant]


def _needs(ask: Ask) -> str:
    if ask.demand.extra:
        return f"needs {amounts(requests_only(ask.total))} for its min-resources"
    return f"needs {amounts(requests_only(ask.total))} for {counted(ask.count, 'pod' if ask.minimum else 'more pod')}"


def _shortage(draft: Draft, ask: Ask) -> str | None:
    for shape, _ in ask.demand.parts:
        pool = draft.snapshot.nodes.pool(shape)
        for name, amount in shape.requests:
            most = 0
            for node in draft.snapshot.free.emptiest(name, pool):
                most = max(most, draft.free.room(node)[name])
                if node not in draft.free.changed:
                    break
            if most < amount:
                return f"needs {amounts({name: amount})} on one node, the most free is {format_quantity(name, most)}"
    return None


def _why_too_large(draft: Draft, ask: Ask) -> str | None:
    nodes = draft.snapshot.nodes
    for shape, count in ask.demand.parts:
        if not nodes.allowed(shape):
            return f"0 of {len(nodes.by_name)} nodes are ready and match its selector, affinity and tolerations"
        each = amounts(dict(shape.requests))
        if not nodes.pool(shape):
            return f"needs {each} on one node, and no node that it may use is that large"
        spots = fill(shape, count, draft.lasting.room, draft.lasting.nodes_for(shape))
        if (slots := sum(spot.pods for spot in spots)) < count:
            return f"needs {counted(count, 'pod')} of {each}, and the nodes can hold {slots} beside pods that never end"
    return None
