"""What follows from a pod's maintenance mark, which kube-scheduler knows nothing of."""

from functools import cache

from msgspec.structs import replace

from podmuster.policy.demand import Demand
from podmuster.policy.model import Node, Release, Shape
from podmuster.policy.roster import Roster
from podmuster.policy.space import Space, View
from podmuster.policy.steps.steering import LONGEST_AVOID_LIST


def keep_off_maintenance(releases: list[Release], roster: Roster, space: Space) -> list[Release]:
    marked = {each.pod.uid: each.pod.shape for each in roster.unbound if each.pod.shape.outlasts is not None}
    if not marked:
        return releases

    @cache
    def closed_to(shape: Shape) -> frozenset[str]:
        unmarked = replace(shape, outlasts=None)
        return frozenset(space.nodes.pool(unmarked) - space.nodes.pool(shape) if space.may_name_nodes(unmarked) else ())

    def kept_off(release: Release, shape: Shape) -> Release:
        avoided = closed_to(shape).union(release.avoid_nodes)
        if len(avoided) > LONGEST_AVOID_LIST and release.node and space.may_pin(shape, release.node):
            return replace(release, only_nodes=(release.node,), avoid_nodes=(), shortlist=())
        return replace(release, avoid_nodes=tuple(sorted(avoided)))

    return [
        kept_off(each, marked[each.uid]) if each.uid in marked and not each.only_nodes else each for each in releases
    ]


def needed_node(demand: Demand, view: View, space: Space) -> Node | None:
    """If a demand would fit but for maintenance: a node that it would then use, and may not."""
    marks = [shape.outlasts for shape, _ in demand.parts if shape.outlasts is not None]
    if not marks:
        return None
    unmarked = replace(demand, parts=tuple((replace(shape, outlasts=None), count) for shape, count in demand.parts))
    placement = space.pack(unmarked, view)
    nodes = (space.nodes.by_name[name] for name in sorted(placement.loads() if placement else ()))
    return next(
        (each for each in nodes if each.unavailable_from is not None and each.unavailable_from <= max(marks)), None
    )
