"""One plan: who is released, who is evicted, and what to remember."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from math import inf

from podmuster.policy.clock import Clock
from podmuster.policy.growth import Growth
from podmuster.policy.model import Eviction, Flaw, JobKey, Release, Run, Share, Standing
from podmuster.policy.room import requests_only
from podmuster.policy.roster import Roster
from podmuster.policy.set_aside import SetAside
from podmuster.policy.shares import Branch, Shares
from podmuster.policy.skips import NoSkips, Skips
from podmuster.policy.snapshot import Snapshot
from podmuster.policy.space import Space
from podmuster.policy.standing import Standings
from podmuster.policy.steps.blocked import Blocked
from podmuster.policy.steps.deadlocks import write_off_deadlocked_jobs
from podmuster.policy.steps.grants import Grants
from podmuster.policy.steps.guarantees import Guarantees
from podmuster.policy.steps.maintenance import keep_off_maintenance
from podmuster.policy.steps.reclaim import Reclaim
from podmuster.policy.steps.reservations import Reservations
from podmuster.policy.steps.starts import restore_given_room, review_started_jobs, serve_started_jobs, top_up_holds
from podmuster.policy.steps.steering import steer
from podmuster.policy.steps.turns import Turns, release_autoscaled_jobs
from podmuster.policy.wording import amounts


def plan(snapshot: Snapshot, now: float, reclaim_after: float = -inf, *, skipping: bool = True) -> "Plan":
    """Before `reclaim_after` it looks for no more work to reclaim: in a large cluster that search is the dear part."""
    settings, clock = snapshot.settings, Clock(now)
    clock.wake(snapshot.maintenance.next_change)
    space = Space(snapshot.occupancy)
    shares = snapshot.new_shares()
    roster = Roster(snapshot, shares)
    aside = SetAside(space, now, roster.unsettled)
    skips = Skips(snapshot.bundles, snapshot.outlook, space, aside) if skipping else NoSkips(snapshot.bundles)
    grants = Grants(roster, space, shares, aside, clock, settings.reserve_after)

    # Started jobs
    review_started_jobs(roster, space, shares, grants.holds, clock, searching=now >= reclaim_after)
    restore_given_room([each for _, each in sorted(snapshot.arriving.items())], roster, space, shares, grants, clock)
    serve_started_jobs(roster, aside, grants)
    write_off_deadlocked_jobs(roster, space, shares, clock)
    grants.limits.forget_heads()

    # Room that was cleared, is guaranteed, or is reserved
    reclaim = Reclaim(roster, space, shares, aside, grants.limits, clock, reclaim_after)
    reclaim.hand_over(grants)
    Guarantees(roster, space, shares, aside, skips, grants, reclaim, clock).serve()
    reservations = Reservations(roster, space, aside, skips, clock, settings.reserve_after, snapshot.longest_run)
    reservations.repeat_postponed_turns(shares, grants)
    reservations.honour(shares, grants)
    reclaim.hand_over_again(grants)
    top_up_holds(roster, grants.holds)

    # Turns, in which jobs start, reclaim or reserve
    release_autoscaled_jobs(roster, grants)
    new_round = partial(
        Blocked, roster, space, shares, aside, skips, grants.limits, reservations, clock, settings.backfill
    )
    turns = Turns(roster, shares, aside, skips, grants, reclaim, settings.backfill)
    turns.take(new_round)
    if aside.disturbed and not roster.evictions:
        reservations.honour(shares, grants)
        turns.take(new_round)

    # Steering
    releases, deferred = steer(roster, space, shares, aside, clock)
    roster.defer(deferred)
    grants.limits.forget_heads()
    grants.limits.drivers.wake_when_patience_ends()
    standings = Standings(roster, space, shares, aside, grants.limits, now, settings.backfill)
    return Plan(keep_off_maintenance(releases, roster, space), roster, space, shares, aside, standings, clock)


class Plan:
    """`standing`, `shares` and `growth` are worked out when asked for, and hold until the snapshot next changes."""

    def __init__(
        self,
        releases: list[Release],
        roster: Roster,
        space: Space,
        shares: Shares,
        aside: SetAside,
        standings: Standings,
        clock: Clock,
    ) -> None:
        self.releases = releases
        self.evictions: list[Eviction] = list(roster.evictions.values())
        # Only those that changed. The caller stores each, and puts it back as Job.run.
        self.runs: dict[JobKey, Run] = {key: job.run for key, job in roster.edited.items() if job.run != job.job.run}
        # When time alone could next change the plan.
        self.wake_at: float | None = None if clock.wake_at == inf else clock.wake_at
        # Whether a reservation has a likely start, and so lends its room on a guess.
        self.guessed = any(booking.likely < inf for booking in aside.bookings.values())
        self.growth = Growth(roster, space, shares, aside, clock.now)
        self._roster, self._shares, self._standings = roster, shares, standings

    def runs_postponing(self, keys: Iterable[JobKey]) -> dict[JobKey, Run]:
        """In place of `runs`, if these jobs' releases cannot be carried out yet. They keep their turn."""
        runs = self.runs | {key: self._roster.postponed(key) for key in keys}
        return {key: run for key, run in runs.items() if run != self._roster.before(key).run}

    def standing(self, key: JobKey) -> Standing:
        return self._standings.of(key)

    def shares(self) -> list[Share]:
        """Every Queue with all below it, and every namespace tenant that has work."""
        shares, jobs, admitted = self._shares, Counter[Branch](), Counter[Branch]()
        for tenant in shares.tenants.values():
            for branch in tenant.branch.path:
                jobs[branch] += tenant.jobs
                admitted[branch] += tenant.admitted
        for key, job in self._roster.edited.items():
            for branch in shares.leaf(job.tenant).path:
                admitted[branch] += job.admitted - self._roster.before(key).admitted
        return [
            Share(
                name=branch.key.name,
                is_queue=branch.key.is_queue,
                weight=branch.weight,
                share=min(shares.share(branch), 1),
                fair_share=shares.fair_share(branch),
                used=requests_only(shares.used[branch]),
                waiting=jobs[branch] - admitted[branch],
                admitted=admitted[branch],
                guarantee=shares.guarantee(branch),
                flaws=tuple(_flaws(branch, shares)) if branch.key.is_queue else (),
            )
            for branch in map(shares.whole, sorted(shares.tenants))
        ]


def _flaws(branch: Branch, shares: Shares) -> Iterator[Flaw]:
    yield from shares.tenants.tree.flaws(branch.key.name)
    if cut := {name: left for name, left in shares.guarantee(branch).items() if left < branch.guarantee[name]}:
        cause = "the cluster, or a Queue above it, cannot cover all guarantees"
        yield Flaw("GuaranteeCut", f"its guarantee is cut to {amounts(cut)}: {cause}")
