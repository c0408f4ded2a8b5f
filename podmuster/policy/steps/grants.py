"""Granting one ask: finding it room that it may use, and keeping the books."""

from msgspec.structs import replace

from podmuster.policy.clock import Clock
from podmuster.policy.demand import Ask, confined, count_shapes, domain_of, joined
from podmuster.policy.model import JobKey, Shape
from podmuster.policy.progress import Progress
from podmuster.policy.room import load
from podmuster.policy.roster import Roster, Unbound
from podmuster.policy.set_aside import SetAside
from podmuster.policy.shares import Shares
from podmuster.policy.space import (
    NO_SEQUEL,
    NodeSet,
    Placement,
    Sequel,
    Space,
    View,
    likely_domain,
    pack_close,
    stay_of,
)
from podmuster.policy.steps.holds import Holds
from podmuster.policy.steps.limits import Limits

_MOST_FOLLOWERS_READ = 256


class Grants:
    def __init__(
        self, roster: Roster, space: Space, shares: Shares, aside: SetAside, clock: Clock, reserve_after: float
    ) -> None:
        self.limits = Limits(roster, space, shares, aside, clock, reserve_after)
        self.holds = Holds(space, shares, aside, clock)
        self._roster, self._space, self._shares, self._aside, self._now = roster, space, shares, aside, clock.now
        self._homes: dict[JobKey, NodeSet] = {}  # the nodes of jobs that prefer to stay together

    def start(self, job: Progress, passing: bool = False, closed: NodeSet | None = None) -> bool:
        """Grant a job's ask if its limits and the room allow. `passing` says that it goes ahead of a blocked job."""
        return job.ask is not None and any(self._try(job, ask, passing, closed) for ask in job.alternatives(job.ask))

    def serve(self, job: Progress) -> None:
        """Grant all that a job is owed."""
        while job.owed and self.start(job):
            pass

    def expect(self, unbound: Unbound) -> None:
        """Note a pod whose room has been taken off the free room."""
        self._roster.expect(unbound)
        if unbound.node is not None:
            since, expected = self._now if unbound.new else unbound.pod.since, unbound.job.job.expected_runtime
            self._space.expect(stay_of(unbound.pod, unbound.node, since, expected, self._now))

    def _try(self, job: Progress, ask: Ask, passing: bool, closed: NodeSet | None) -> bool:
        if self.limits.forbid(job, ask) or ((key := ask.demand.topology) and not self._space.nodes.labelled(key)):
            return False
        if self._shares.tenants[job.tenant].autoscaled:
            self._grant(self._roster.edit(job.key), ask, None, passing=False)
            return True
        if ask.terms.preemptible and not self.limits.may_be_guest(job):
            ask = replace(ask, terms=ask.terms._replace(preemptible=False))
        held = job.room_for(ask)
        if held and (placement := self.holds.use(job, ask)):
            self._grant(self._roster.edit(job.key), ask, placement, passing, within_hold=True)
            return True
        self._space.take(held, -1)
        placement = self._space.pack_on(ask.demand, self._space.free.room, list(held)) if held else None
        placement = placement or self._find_room(job, ask, closed)
        # Its predecessor was steered and never bound. Release this one even without room, for an autoscaler to see.
        if placement or (job.run.unsteered and ask.minimum):
            self._grant(self._roster.edit(job.key), ask, placement, passing)
            return True
        self._space.take(held)
        return False

    def _find_room(self, job: Progress, ask: Ask, closed: NodeSet | None) -> Placement | None:
        """It borrows reserved room only if it must."""
        aside = self._aside
        views = [aside.open_to(job.key, ask.terms._replace(preemptible=False), closed)]
        if aside.reserves_room and job.unstoppable:
            views.append(self._space.free)
        elif aside.reserves_room and ask.terms.preemptible:
            views.append(aside.open_to(job.key, ask.terms, closed))
        if not (job.unstoppable or ask.replaceable) and self._would_stray(ask, views[-1]):
            return None
        return next(filter(None, (self._pack(job, ask, view) for view in views)), None)

    def _pack(self, job: Progress, ask: Ask, view: View) -> Placement | None:
        space, last, levels = self._space, self._aside.spoken_for, job.job.topology_preferred
        sequel = _sequel(job, ask) if ask.pods and (levels or ask.demand.topology) else NO_SEQUEL
        if levels and ask.pods:
            return pack_close(space, ask.demand, view, last, levels, sequel, self._home(job))
        return space.pack(ask.demand, view, last=last, sequel=sequel)

    def _home(self, job: Progress) -> NodeSet:
        if job.key not in self._homes:
            self._homes[job.key] = self._space.nodes.named(pod.node for pod in job.live_pods() if pod.node)
        return self._homes[job.key]

    def _would_stray(self, ask: Ask, view: View) -> bool:
        """Whether a pod that cannot be steered could land in reserved room."""
        space = self._space
        shapes = (shape for shape, _ in ask.demand.parts if not space.may_name_nodes(shape))
        pools = ((shape, space.nodes.pool(shape)) for shape in shapes) if self._aside.reserves_room else ()
        return any(space.free.fitting(shape, pool) != view.fitting(shape, pool) for shape, pool in pools)

    def _grant(
        self, job: Progress, ask: Ask, placement: Placement | None, passing: bool, within_hold: bool = False
    ) -> None:
        if ask.pods:
            self._roster.note_release(job, self._aside.newest)
            self._aside.newest_passed = max(self._aside.newest_passed, self._aside.newest)
        marked = passing or (job.run.backfilled and job.owed and ask.minimum)
        asked, ask = ask, self._in_domain(ask, placement)
        nodes = self._place(ask, placement)
        for pod in ask.pods:
            node = nodes[pod.shape].pop() if placement else None
            self.expect(Unbound(job, pod, node, new=True, backfilled=marked))
        job.advance(asked)
        if ask is not asked:
            job.follow(pod.shape for pod in ask.pods)
        if placement and job.job.topology_preferred:
            self._homes[job.key] = self._home(job) | self._space.nodes.named(spot.node for spot in placement.spots)
        job.remember(blocked_by=None, turn=None)
        if marked and not job.run.backfilled:
            job.remember(backfilled=True)
        if ask.terms.preemptible:
            self._aside.let_past(job)
        if ask.minimum:
            self._aside.unbook(job.key)
            job.remember(reservation=None, admitted_at=job.run.admitted_at if job.admitted else self._now)
            job.remember_members(reversed(ask.pods))
            if not job.missing:
                job.remember(short_since=None)
        if placement and ask.count > len(ask.pods) > 0:
            self.holds.keep_for_later(job, {shape: left for shape, left in nodes.items() if left}, placement)
        else:
            self.holds.after_grant(job, ask, placement, within_hold)
        self._roster.commit(job)

    def _in_domain(self, ask: Ask, placement: Placement | None) -> Ask:
        if not (key := ask.demand.topology):
            return ask
        value = (
            domain_of(placement.spots[0].shape, key) if placement else likely_domain(self._space, ask.demand)
        ) or ""
        pods = tuple(replace(pod, shape=confined(pod.shape, key, value)) for pod in ask.pods)
        return replace(ask, pods=pods, demand=ask.demand.confined(value))

    def _place(self, ask: Ask, placement: Placement | None) -> dict[Shape, list[str]]:
        """Take the room. Returns a node for each pod of each shape, the first pod's last."""
        nodes: dict[Shape, list[str]] = {}
        if placement:
            self._aside.use(ask, placement.loads())
            for shape, node, count in reversed(placement.spots):
                nodes.setdefault(shape, []).extend([node] * count)
        elif ask.pods:  # they will take whatever room there is, so nobody else is planned into it
            for shape, count in ask.demand.parts:
                for spot in self._space.fill(shape, count, self._space.free):
                    self._space.take({spot.node: load(shape)}, spot.pods)
        return nodes


def _sequel(job: Progress, ask: Ask) -> Sequel:
    """Pods that don't exist yet are taken to be like the last that does."""
    first = job.next + len(ask.pods)
    gated = job.gated[first : first + _MOST_FOLLOWERS_READ]
    size = max(max(job.job.size, job.minimum) + job.drivers - job.workers, len(job.gated) - job.next)
    last, more = (gated or ask.pods)[-1], size - ask.count - len(gated)
    if last.driver or (size <= 1 and not job.job.size):  # a lone pod would have no use for a topology
        return Sequel(unknown=not ask.demand.extra)
    return Sequel(joined(count_shapes(gated), ((last.shape, more),) if more > 0 else ()))
