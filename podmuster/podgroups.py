"""The PodGroup objects that podmuster makes, in either kind."""

from typing import Any

from podmuster import keys
from podmuster.kinds import POD_GROUPS, VOLCANO_POD_GROUPS, Kind
from podmuster.membership import Holder
from podmuster.quantity import Resources, format_resources
from podmuster.terms import Terms


def pod_group_kind(holder: Holder) -> Kind:
    return VOLCANO_POD_GROUPS if holder == Holder.VOLCANO else POD_GROUPS


def membership_keys(holder: Holder, group: str) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and the annotations that tie a pod to its PodGroup."""
    if holder == Holder.VOLCANO:
        return {}, {keys.GROUP: group, keys.VOLCANO_GROUP: group}
    return {keys.COSCHEDULING_GROUP: group}, {keys.GROUP: group}


def pod_group_spec(
    holder: Holder, min_member: int, min_resources: Resources | None, terms: Terms, priority_class: str
) -> dict[str, Any]:
    """terms and priority_class are those of the oldest member."""
    spec: dict[str, Any] = {"minMember": max(min_member, 1)}
    if min_resources:
        spec["minResources"] = format_resources(min_resources)
    if holder == Holder.VOLCANO:
        spec["queue"] = terms.volcano_queue or terms.queue or "default"
        if priority_class:
            spec["priorityClassName"] = priority_class
    return spec


def new_pod_group(holder: Holder, namespace: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    kind = pod_group_kind(holder)
    metadata = {"namespace": namespace, "name": name, "labels": dict(keys.OURS)}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
