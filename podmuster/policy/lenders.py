"""Who is over and under their fair share, and what those over it can be made to give back."""

from collections.abc import Iterator
from math import inf

from podmuster.policy.draft import Draft
from podmuster.policy.model import Pod
from podmuster.policy.progress import Ask, Progress, TenantKey
from podmuster.policy.room import Room, accumulate, beyond, load
from podmuster.policy.victims import CanLose, use_of
from podmuster.quantity import Resources, total

_ROUNDING = 1e-9


def is_under_share(draft: Draft, tenant: TenantKey) -> bool:
    return draft.share(tenant) < draft.fair_shares[tenant] - _ROUNDING


def is_over_share(draft: Draft, tenant: TenantKey) -> bool:
    return draft.share(tenant) > draft.fair_shares[tenant] + _ROUNDING


def lenders(draft: Draft) -> list[TenantKey]:
    """The tenants that room can be reclaimed from, the furthest over its share first."""
    tenants = draft.snapshot.tenants
    over = [key for key, tenant in tenants.items() if tenant.preemptible and is_over_share(draft, key)]
    return sorted(over, key=lambda key: (-draft.share(key) / tenants[key].weight, key))


class Loans:
    """The rules for taking lenders' preemptible pods for one ask."""

    def __init__(self, draft: Draft, job: Progress, ask: Ask, over: list[TenantKey]) -> None:
        self._draft, self._job, self._ask, self._over = draft, job, ask, frozenset(over)
        # Preemptible work must leave the shares more even, or two tenants would evict each other for ever.
        self._level = -inf
        if over and any(pod.preemptible for pod in ask.pods):
            self._level = draft.dominant(total([draft.used(job.tenant), ask.total])) / draft.tenant(job).weight
        self.lenders = [tenant for tenant in over if self.affordable(tenant, {})]

    def targets(self, whole: bool, can_lose: CanLose) -> Iterator[str]:
        pool, seen = self._draft.pool(self._ask.demand), set[str]()
        for key in self.lenders:
            tenant = self._draft.snapshot.tenants[key]
            nodes = (tenant.preemptible if whole else tenant.elastic).keys() & pool
            for node in sorted(nodes - seen):
                seen.add(node)
                if self._could_help(node):
                    yield node
                    if not can_lose(key):
                        break

    def usable(self, node: str) -> bool:
        booking = self._draft.booked.get(node)
        if not booking:
            return node not in self._draft.closed
        # The reservation of a tenant over its share shields only room that it needs at a known time.
        harmless = all(booking.spare[node][name] >= self._ask.total.get(name, 0) for name in booking.needs[node])
        unshielded = booking.job.tenant in self._over and (harmless or booking.start == inf)
        return booking.job.key == self._job.key or unshielded

    def wanted(self, job: Progress, pod: Pod) -> bool:
        return pod.preemptible and job.tenant in self._over

    allowed = wanted

    def affordable(self, tenant: TenantKey, lost: Resources) -> bool:
        draft = self._draft
        share = draft.dominant(beyond(draft.used(tenant), lost)) if lost else draft.share(tenant)
        evener = self._level < share / draft.snapshot.tenants[tenant].weight - _ROUNDING
        return evener and share > draft.fair_shares[tenant] + _ROUNDING

    def _could_help(self, node: str) -> bool:
        """Whether the node would be of use with all of those pods gone. For a large pod, few are."""
        draft = self._draft
        lent = draft.lent.setdefault(self._over, {})
        if node not in lent:
            lent[node] = {}
            for key, pods in draft.snapshot.evictable[node].items():
                for pod in pods:
                    if self.wanted(draft.snapshot.jobs[key], pod):
                        accumulate(lent[node], load(pod.shape))
        room = Room(draft.soon_free(node))
        room.add(lent[node])
        return use_of(draft, self._ask.demand, node, room) > 0
