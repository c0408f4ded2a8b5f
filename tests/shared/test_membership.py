import pytest

from podmuster import keys
from podmuster.membership import Conventions, Holder, Membership, membership
from podmuster.names import derived_name
from podmuster.podgroups import new_pod_group, pod_group_spec
from podmuster.terms import Terms, read_terms

US = Holder.PODMUSTER
LONG = "v" * 70
GROUP = {keys.GROUP: "g"}
GANG = {keys.MIN_MEMBER: "2"}


def member(annotations=None, labels=None, job=None, scheduler="default-scheduler", **settings):
    terms = read_terms(annotations or {}, labels or {})
    return membership(terms, labels or {}, job, scheduler, Conventions(**settings))


CASES = {
    "a loose pod is no member": (member(GANG), None),
    "an opted-out pod is no member": (member(GROUP, {keys.MANAGED: "False"}, "j"), None),
    "a Job's pod is indexed and has no group": (member(job="j"), Membership("job-j", None, US, False, True)),
    "a Job's gang gets a group": (member(GANG, job="j"), Membership("job-j", "job-j", US, True, True)),
    "a named group beats the Job": (member(GROUP, job="j"), Membership("g", "g", US, True, True)),
    "a loose member has no index": (member(GROUP), Membership("g", "g", US, True, False)),
    "a loose member may ask for one": (member(GROUP | {keys.INDEX: "true"}), Membership("g", "g", US, True, True)),
    "executors are grouped by app": (member({}, {keys.SPARK_APP: "s"}), Membership("s", "s", US, True, False)),
    "coscheduling's label alone makes nothing": (
        member({}, {keys.COSCHEDULING_GROUP: "g"}),
        Membership("g", "g", US, False, False),
    ),
    "coscheduling's label with a minimum does": (
        member({keys.MIN_RESOURCES: "cpu=1"}, {keys.OLD_COSCHEDULING_GROUP: "g"}),
        Membership("g", "g", US, True, False),
    ),
    "Volcano's key on a loose pod makes the group": (
        member({keys.VOLCANO_GROUP: "g"}),
        Membership("g", "g", US, True, False),
    ),
    "Volcano's key alone on a Job's pod does not": (
        member({keys.VOLCANO_GROUP: "g"}, job="j"),
        Membership("g", "g", US, False, True),
    ),
    "a long-named group that Volcano holds is not made again under another name": (
        member({keys.VOLCANO_GROUP: LONG}, scheduler="volcano"),
        Membership(derived_name(LONG), derived_name(LONG), Holder.VOLCANO, False, False),
    ),
    "scheduler names are settings": (
        member(GROUP, scheduler="mine", coscheduling_scheduler="mine"),
        Membership("g", "g", Holder.COSCHEDULING, True, False),
    ),
    "an unknown scheduler gets no group": (
        member(GROUP, scheduler="mine"),
        Membership("g", "g", Holder.OTHER, False, False),
    ),
    "Kueue's work gets indexes only": (
        member(GANG, {keys.KUEUE_QUEUE: "q"}, "j"),
        Membership("job-j", "job-j", Holder.OTHER, False, True),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_membership(case):
    found, expected = CASES[case]
    assert found == expected


@pytest.mark.parametrize(
    ("terms", "queue"), [(Terms(), "default"), (Terms(queue="a"), "a"), (Terms(queue="a", volcano_queue="b"), "b")]
)
def test_a_volcano_pod_group_has_queue_and_priority(terms, queue):
    group = new_pod_group(Holder.VOLCANO, "ns", "g", pod_group_spec(Holder.VOLCANO, 2, {"cpu": 500}, terms, "high"))
    assert group == {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"namespace": "ns", "name": "g", "labels": {"app.kubernetes.io/managed-by": "podmuster"}},
        "spec": {"minMember": 2, "minResources": {"cpu": "500m"}, "queue": queue, "priorityClassName": "high"},
    }


@pytest.mark.parametrize("holder", [US, Holder.COSCHEDULING])
def test_a_coscheduling_pod_group_has_neither_and_at_least_one_member(holder):
    group = new_pod_group(holder, "ns", "g", pod_group_spec(holder, 0, None, Terms(queue="a"), "high"))
    assert (group["apiVersion"], group["spec"]) == ("scheduling.x-k8s.io/v1alpha1", {"minMember": 1})
