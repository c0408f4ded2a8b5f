"""Room held for pods that don't exist yet: min-resources, a claim's replicas, and a lost member's place."""

from msgspec.structs import replace

from podmuster.policy.draft import Draft
from podmuster.policy.model import Hold, Run
from podmuster.policy.packing import Placement, spread
from podmuster.policy.progress import Ask, Demand, Progress
from podmuster.policy.room import accumulate, beyond, charge
from podmuster.quantity import Resources, maximum, times, total
from podmuster.reasons import Reason

KEEP_SECONDS = 30


def review(draft: Draft, job: Progress) -> None:
    """Start, shrink or end a job's hold. A job with no hold and no member left needs a new gang."""
    claim, hold = job.job.claim, job.run.hold
    suspended = job.job.obstacle is not None and job.job.obstacle.reason is Reason.SUSPENDED
    if hold and claim and job.run.won > claim.replicas:
        most = maximum([times(charge(claim.shape), claim.replicas), job.job.min_resources])
        job.remember(won=claim.replicas, hold=replace(hold, total=most))
    if hold and (suspended or not job.held):
        job.remember(hold=None)
    elif hold and draft.expired(hold.until):
        job.remember(hold=None, lapsed=claim is not None)
    keeping = not suspended and _keep_room(draft, job)
    if (
        job.admitted
        and not (job.started or job.run.hold or keeping)
        and (job.missing or suspended or not job.run.member)
    ):
        job.run = Run(lapsed=job.run.lapsed, requeues=job.run.requeues, reservation=job.run.reservation)


def _keep_room(draft: Draft, job: Progress) -> bool:
    """Keep the place of lost members for a while. Says whether that is still going on."""
    if not (job.missing and job.run.member):
        job.remember(short_since=None)
        return False
    vacant = beyond(times(charge(job.run.member), job.missing), job.leaving)
    if job.run.short_since is None:
        if not vacant:
            return True  # the time starts when they have finished terminating
        job.remember(short_since=draft.now)
    until = (draft.now if job.run.short_since is None else job.run.short_since) + KEEP_SECONDS
    if draft.expired(until):
        return False
    if vacant:
        hold = job.run.hold or Hold({}, until)
        owed = maximum([hold.total, total([job.used, vacant])])
        job.remember(hold=replace(hold, total=owed, until=max(hold.until, until)))
    return True


def restore(draft: Draft, job: Progress) -> None:
    """Take a hold's room off the nodes where it lay, as far as it is still there and still needed."""
    if not job.run.hold:
        return
    lacking, nodes = job.held, {}
    for node, had in sorted(job.run.hold.nodes.items()):
        if node in draft.snapshot.nodes.schedulable():
            free = draft.free.room(node)
            piece = {name: min(amount, lacking.get(name, 0), free[name]) for name, amount in had.items()}
            if piece := {name: amount for name, amount in piece.items() if amount > 0}:
                nodes[node] = piece
                draft.free.add(node, piece, -1)
                accumulate(lacking, piece, -1)
    draft.spoken_for.update(nodes)
    job.remember(hold=replace(job.run.hold, nodes=nodes))


def top_up(draft: Draft, job: Progress) -> None:
    """Find free room for whatever part of a hold has none."""
    hold = job.run.hold
    if not hold or draft.tenant(job).autoscaled or not (lacking := beyond(job.held, total(hold.nodes.values()))):
        return
    unit = job.job.claim.shape if job.job.claim else job.run.member
    likes = [unit] if unit else [pod.shape for pod in job.job.pods[:1]]
    pool = draft.hold_pool(Demand(tuple((shape, 1) for shape in likes), tuple(lacking.items()), anywhere=not unit))
    found, _ = spread(
        lacking,
        unit or job.executor(job.held),
        draft.free.room,
        lambda resource: draft.unclaimed_first(draft.snapshot.free.emptiest(resource, pool)),
    )
    for node, piece in found.items():
        draft.free.add(node, piece, -1)
    _add(draft, job, hold, found)


def after_grant(draft: Draft, job: Progress, ask: Ask, placement: Placement | None) -> None:
    """Open or enlarge a hold by what an ask has won, or shrink it by the pods that now use it."""
    hold, until = job.run.hold, draft.now + job.job.schedule_timeout
    if not ask.pods:
        job.remember(won=max(job.run.won, job.workers) + ask.count)
        hold = hold or Hold({}, until)
        hold = replace(hold, total=total([maximum([hold.total, job.used]), ask.total]))
        _add(draft, job, hold, placement.loads() if placement else {})
    elif ask.demand.extra:
        _add(draft, job, Hold(job.job.min_resources, until, peak=job.workers), placement.held if placement else {})
    elif hold and job.held:
        # A hold that is filling up does not lapse. Pods that only replace others leave the rest as unused as it was.
        if (job.job.min_resources or job.job.claim) and job.workers > hold.peak:
            job.remember(hold=replace(hold, until=max(hold.until, until), peak=job.workers))
        restore(draft, job)
        top_up(draft, job)
    elif hold:
        job.remember(hold=None)
    if job.run.hold:
        draft.expired(job.run.hold.until)


def _add(draft: Draft, job: Progress, hold: Hold, pieces: dict[str, Resources]) -> None:
    merged = {node: total([hold.nodes.get(node, {}), piece]) for node, piece in pieces.items()}
    draft.spoken_for.update(pieces)
    job.remember(hold=replace(hold, nodes=hold.nodes | merged))
