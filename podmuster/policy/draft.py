"""A plan in the making: what has been decided so far, laid over a snapshot that stays as it is."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from math import inf
from typing import NamedTuple

from podmuster.policy.model import Cause, Eviction, JobKey, Pod, Run, Shape
from podmuster.policy.nodes import Pool
from podmuster.policy.packing import Ledger, Placement, RoomOf, fill, pack
from podmuster.policy.progress import Demand, Progress, TenantKey
from podmuster.policy.room import Room, accumulate, beyond, load
from podmuster.policy.snapshot import LEAVING, Snapshot, Stay, Tenant
from podmuster.quantity import Resources


class Unbound(NamedTuple):
    """A pod on its way to a node."""

    job: Progress
    pod: Pod
    node: str | None
    new: bool = False  # released by this plan
    backfilled: bool = False


@dataclass
class Booking:
    """A reservation, worked out for this plan."""

    job: Progress
    nodes: tuple[str, ...]
    start: float  # infinite if unknown
    needs: dict[str, Resources]
    spare: dict[str, Room]  # what others may keep past the start

    def admits(self, now: float, runtime: float, preemptible: bool) -> bool:
        """Whether a job may use the reserved room itself."""
        return now + runtime <= self.start < inf or (preemptible and now < self.start)


class Draft:
    def __init__(self, snapshot: Snapshot, now: float, reclaim_after: float) -> None:
        self.snapshot, self.now, self.settings = snapshot, now, snapshot.settings
        self.reclaim_after = reclaim_after
        self.free = Ledger(snapshot.free, snapshot.nodes.pool)
        self.lasting = Ledger(snapshot.lasting, snapshot.nodes.pool)
        self.jobs: dict[JobKey, Progress] = {}  # those that this plan may have changed
        self.unbound: list[Unbound] = []
        self.stays: dict[Stay, int] = {}  # of pods that are not bound yet
        self.evictions: dict[str, Eviction] = {}  # by uid
        self.evicted_from: dict[TenantKey, Resources] = {}  # still counts toward its limit
        self.promised: dict[str, Resources] = {}  # by node: for jobs that wait for evicted pods to go
        self.reclaiming: set[JobKey] = set()
        self.reclaimed_for: Counter[TenantKey] = Counter()  # the pods that wait for evictions
        self.lent: dict[frozenset[TenantKey], dict[str, Resources]] = {}  # by node: those tenants' preemptible pods
        self.bookings: dict[JobKey, Booking] = {}
        self.booked: dict[str, Booking] = {}  # by node
        self.spoken_for: set[str] = set()  # nodes with held or reserved room
        self.closed: set[str] = set()  # nodes that the job being served must leave alone
        self.runs_before: dict[JobKey, Run] = {}  # of the jobs with a release, as they were before it
        self.first_blocked: Progress | None = None
        self.wake_at = inf
        self.room_for_drivers: dict[Pool, tuple[Resources, Resources]] = {}  # all of it, and what they have taken
        self.fronts: dict[TenantKey, list[Progress]] = {}
        self._used: dict[TenantKey, Resources] = {}
        self._shares: dict[TenantKey, float] = {}
        self._charged: dict[JobKey, Resources] = {}
        self.too_large_known: dict[Demand, bool] = {}

    def current(self, key: JobKey) -> Progress:
        return self.jobs.get(key) or self.snapshot.jobs[key]

    def edit(self, key: JobKey) -> Progress:
        if key not in self.jobs:
            self.jobs[key] = self.snapshot.jobs[key].copy()
        return self.jobs[key]

    def commit(self, job: Progress) -> None:
        """Bring a job's ask and its tenant's use up to date after an edit."""
        job.refresh()
        charged = dict(job.used)
        accumulate(charged, job.held)
        self.charge(job.tenant, self._charged.get(job.key, self.snapshot.jobs[job.key].used), -1)
        self.charge(job.tenant, charged)
        self._charged[job.key] = charged

    def expired(self, deadline: float) -> bool:
        """Whether a time has come. If not, the caller is woken when it does."""
        if deadline > self.now:
            self.wake_at = min(self.wake_at, deadline)
        return deadline <= self.now

    def evict(self, job: Progress, pods: Iterable[Pod], cause: Cause, message: str) -> None:
        for pod in pods:
            self.evictions[pod.uid] = Eviction(job.key, pod.uid, cause, message)

    def book(self, booking: Booking) -> None:
        self.unbook(booking.job.key)
        self.bookings[booking.job.key] = booking
        self.booked.update(dict.fromkeys(booking.needs, booking))
        self.spoken_for.update(booking.needs)

    def unbook(self, key: JobKey) -> None:
        if booking := self.bookings.pop(key, None):
            for node in booking.needs:
                del self.booked[node]

    # Tenants

    def tenant(self, job: Progress) -> Tenant:
        return self.snapshot.tenants[job.tenant]

    def used(self, key: TenantKey) -> Resources:
        return self._used.get(key, self.snapshot.tenants[key].used)

    def charge(self, key: TenantKey, amounts: Resources, sign: int = 1) -> None:
        if key not in self._used:
            self._used[key] = dict(self.used(key))
        accumulate(self._used[key], amounts, sign)
        self._shares.pop(key, None)

    @cached_property
    def capacity(self) -> Resources:
        return self.snapshot.nodes.capacity(self.snapshot.tolerations)

    def dominant(self, used: Resources) -> float:
        return max((used.get(name, 0) / amount for name, amount in self.capacity.items()), default=0)

    def share(self, key: TenantKey) -> float:
        if key not in self._shares:
            self._shares[key] = self.dominant(self.used(key))
        return self._shares[key]

    @cached_property
    def fair_shares(self) -> dict[TenantKey, float]:
        wanting = {job.tenant for job in self.jobs.values() if job.ask or job.run.hold}
        tenants = self.snapshot.tenants
        active = {key: each.weight for key, each in tenants.items() if each.used or each.line or key in wanting}
        weights = sum(sorted(active.values()))
        return {key: active[key] / weights if key in active else 0 for key in tenants}

    # Nodes

    @cached_property
    def vacated(self) -> dict[str, Resources]:
        """By node: what terminating pods still take, those that this plan evicts included."""
        vacated: dict[str, Resources] = {}
        for stay, count in self.snapshot.endings.get(LEAVING, {}).items():
            if stay.node in self.snapshot.nodes.by_name:
                accumulate(vacated.setdefault(stay.node, {}), load(stay.shape), count)
        return vacated

    def soon_free(self, node: str) -> Room:
        """The free room once the terminating pods have gone."""
        room = self.free.room(node)
        if node in self.vacated:
            room = Room(room)
            room.add(self.vacated[node])
        return room

    def pool(self, demand: Demand) -> Pool:
        """The nodes that could serve a demand."""
        nodes = self.snapshot.nodes
        if len(demand.parts) == 1 and not demand.extra:
            return nodes.pool(demand.parts[0][0])
        pools = [nodes.pool(shape) for shape, _ in demand.parts]
        return nodes.union([*pools, self.hold_pool(demand)] if demand.extra else pools)

    def hold_pool(self, demand: Demand) -> Pool:
        """The nodes on which to hold room for the pods of a demand that don't exist yet."""
        nodes = self.snapshot.nodes
        pool = nodes.union(nodes.allowed(shape) for shape, _ in demand.parts)
        if demand.anywhere and beyond(dict(demand.extra), nodes.allocatable(pool)):
            return nodes.schedulable()
        return pool

    def pack(
        self, demand: Demand, ledger: Ledger, room: RoomOf, order: Callable[[Iterable[str]], Iterable[str]] = iter
    ) -> Placement | None:
        """Lay a demand on the nodes of a ledger, as `room` sees them."""
        if any(ledger.layer.total(name) < amount for name, amount in demand.extra):
            return None
        return pack(
            demand,
            room,
            lambda shape: order(ledger.nodes_for(shape)),
            lambda resource: order(ledger.layer.emptiest(resource, self.hold_pool(demand))),
        )

    def pack_on(self, demand: Demand, room: RoomOf, nodes: Iterable[str]) -> Placement | None:
        """Lay a demand on these nodes, in this order."""

        def nodes_for(shape: Shape) -> Iterator[str]:
            return filter(self.snapshot.nodes.pool(shape).__contains__, nodes)

        return pack(demand, room, nodes_for, lambda _: filter(self.hold_pool(demand).__contains__, nodes))

    def roomy_nodes(self, demand: Demand) -> list[str]:
        """The nodes whose free room may be of use to a demand."""
        for_pods = (self.free.nodes_for(shape) for shape, _ in demand.parts)
        to_hold = (self.snapshot.free.emptiest(name, self.hold_pool(demand)) for name, _ in demand.extra)
        return list(dict.fromkeys(chain(*for_pods, *to_hold)))

    def unclaimed_first(self, nodes: Iterable[str]) -> Iterator[str]:
        """Pods that share a node with held or reserved room need steering, so such nodes come last."""
        later = []
        for node in nodes:
            if node in self.spoken_for:
                later.append(node)
            else:
                yield node
        yield from later

    def too_large(self, demand: Demand) -> bool:
        """Whether it would not fit even after every pod that can end has ended."""
        if demand not in self.too_large_known:
            fits = self._fits_anywhere(demand) or self.pack(demand, self.lasting, self.lasting.room)
            self.too_large_known[demand] = not fits
        return self.too_large_known[demand]

    def _fits_anywhere(self, demand: Demand) -> bool:
        """Most demands fit on the first few nodes that come to hand, which spares listing all that have room."""
        if len(demand.parts) > 1 or demand.extra:
            return False
        [(shape, count)] = demand.parts
        nodes = islice(self.snapshot.nodes.pool(shape), count)
        return sum(spot.pods for spot in fill(shape, count, self.lasting.room, nodes)) == count
