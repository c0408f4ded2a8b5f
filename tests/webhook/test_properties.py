"""For any pod or Job: the patch applies, removes nothing and is idempotent. For any body: no 500."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podmuster import keys
from podmuster.webhook.objects import MOST_CONTAINERS
from tests.shared.seeded import seeded
from tests.webhook.builders import GATE, admit, container, executor, job, job_pod, owner, pod, review, template

# The only values that a patch may overwrite.
REWRITTEN = {
    *(keys.GROUP, keys.VOLCANO_GROUP, keys.COSCHEDULING_GROUP, keys.INDEX_LABEL),
    *(keys.COMPLETIONS, "completionMode", "podReplacementPolicy"),
}


def some_of(choices):
    return st.none() | st.fixed_dictionaries({}, optional={key: st.sampled_from(each) for key, each in choices.items()})


annotations = some_of(
    {
        keys.GROUP: ["g", " G"],
        keys.VOLCANO_GROUP: ["v", "", "Not a/name~"],
        keys.MIN_MEMBER: ["1", "'1'"],
        keys.MIN_RESOURCES: ["cpu=1"],
        keys.PREEMPTIBLE: ["true"],
        keys.INDEX: ["true", "TRUE", "false"],
        keys.INDEX_BASE: ["1"],
        keys.NATIVE_INDEX: ["0", "7"],
        keys.COMPLETIONS: ["8", "junk"],
        keys.RUN: ["old"],
        keys.BACKFILLED: ["true"],
        "example.com/~0": ["kept"],
    }
)
labels = some_of(
    {keys.COSCHEDULING_GROUP: ["c", "C_1"], keys.SPARK_APP: ["s"], keys.INDEX_LABEL: ["3"], keys.KUEUE_QUEUE: ["q"]}
)
env = st.lists(st.sampled_from(["A", keys.INDEX_ENV, keys.TOTAL_ENV]).map(lambda name: {"name": name}), max_size=3)
containers = st.none() | st.lists(st.builds(container, env=st.none() | env), max_size=3)
spec = {
    "containers": containers,
    "initContainers": containers,
    "schedulingGates": st.sampled_from([None, [], [GATE], [{"name": "other"}]]),
    "schedulerName": st.sampled_from(["default-scheduler", "volcano", "scheduler-plugins-scheduler", "x"]),
}
pods = st.builds(pod, annotations, labels, st.sampled_from([[owner("Job")], [owner("Job", "j" * 63)], None]), **spec)
jobs = st.builds(
    job,
    st.builds(template, annotations, labels, restartPolicy=st.sampled_from(["Never", "OnFailure"])),
    st.fixed_dictionaries({"annotations": annotations, "labels": labels, "name": st.sampled_from(["a", "a.b"])}),
    completions=st.sampled_from([5, 1, None]),
    completionMode=st.sampled_from(["NonIndexed", "Indexed"]),
)
junk = st.sampled_from([None, True, -1, 10**30, 0.5, "", "x\n", "../..", [], [None], [{}], {}, {"name": 1}])


def keeps(before, after):
    if isinstance(before, dict):
        return all(key in after and (key in REWRITTEN or keeps(value, after[key])) for key, value in before.items())
    if isinstance(before, list):
        rest = iter(after)
        return all(any(keeps(item, later) for later in rest) for item in before)
    return before == after


def places(value):
    """Every (container, key) in a JSON document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("objects", [pods, jobs], ids=["pods", "jobs"])
@seeded
@given(data=st.data())
def test_a_patch_applies_removes_nothing_and_is_idempotent(objects, data):
    sent = data.draw(objects)
    first = admit(sent)
    assert first.refusal is None
    assert keeps(sent, first.object)
    second = admit(first.object)
    assert (second.refusal, second.patch, second.groups) == (None, [], first.groups)
    assert admit(first.object, "validate").refusal is None


@seeded
@given(jobs)
def test_what_an_author_wrote_on_a_template_is_never_rewritten(sent):
    got = admit(sent).object["spec"]["template"]["metadata"]
    for field, written in sent["spec"]["template"]["metadata"].items():
        written.pop(keys.COMPLETIONS, None)
        assert written.items() <= got[field].items()


@pytest.mark.parametrize("sent", [job_pod({keys.MIN_MEMBER: "all"}, index=1), job(template({keys.MIN_MEMBER: "2"}))])
@seeded
@given(data=st.data())
def test_a_damaged_review_is_answered_or_gets_a_400(sent, data):
    body = json.loads(json.dumps(review(sent)))
    for _ in range(data.draw(st.integers(1, 2))):
        holder, key = data.draw(st.sampled_from(list(places(body))))
        if data.draw(st.booleans()):
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(data.draw(junk)))
    assert admit.client.post(f"/mutate/{sent['kind'].lower()}s", json=body).status_code in (200, 400)


@seeded
@given(st.integers(0, 4000), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_bytes_are_answered_or_get_a_400(position, dropped, inserted):
    body = json.dumps(review(executor())).encode()
    damaged = body[:position] + inserted + body[position + dropped :]
    assert admit.client.post("/mutate/pods", data=damaged).status_code in (200, 400)


def encoded(body, **request):
    return json.dumps(review(body, **request)).encode()


MALFORMED = {
    "truncated": (encoded(pod())[:-5], "truncated"),
    "not an object": (b"[]", "Expected `object`"),
    "no request": (b'{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}', "`request`"),
    "an old version": (encoded(pod()).replace(b"k8s.io/v1", b"k8s.io/v1beta1"), "apiVersion"),
    "a deletion": (encoded(pod(), operation="DELETE"), "operation"),
    "another kind": (encoded(job()), "review of a Pod"),
    "a path for a namespace": (encoded(pod(), namespace="../nodes"), "namespace"),
    "not UTF-8": (encoded(pod({"a": "here"})).replace(b"here", b"\xff\xfe"), "malformed"),
    "half a surrogate pair": (encoded(pod({keys.GROUP: "\ud800"})), "malformed"),
    "deep": (encoded(pod(deep="here")).replace(b'"here"', b"[" * 500_000 + b"]" * 500_000), "nested too deeply"),
    "too many containers": (encoded(pod(containers=[container()] * (MOST_CONTAINERS + 1))), "length <= 1000"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_review_gets_a_400_with_the_cause(case):
    body, cause = MALFORMED[case]
    answer = admit.client.post("/mutate/pods", data=body)
    assert (answer.status_code, answer.mimetype) == (400, "text/plain")
    assert cause in answer.text
