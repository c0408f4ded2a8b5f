"""Each rule of the checker fires on a history that breaks it, and not on its nearest lawful twin."""

import ast
from pathlib import Path

import pytest

from e2e.chaos.checker import HALF_RELEASED_RENEWALS, Checker
from e2e.chaos.history import Change


def pod(
    name, index="", phase="Pending", gated=False, evicted=False, terminating=False, executor=False, job=None, **terms
):
    annotations = {f"podmuster.io/{key.replace('_', '-')}": str(value) for key, value in terms.items()}
    metadata = {
        "namespace": "ns",
        "name": name,
        "uid": name,
        "labels": {"spark-role": "executor"} if executor else {},
        "annotations": {"podmuster.io/group": "g", "podmuster.io/index": "true", **annotations},
        "ownerReferences": [{"kind": "Job", "name": job, "uid": job}] if job else [],
    } | ({"deletionTimestamp": "now"} if terminating else {})
    spec = {
        "containers": [{"env": [{"name": "JOB_COMPLETIONS_INDEX", "value": str(index)}]}],
        "schedulingGates": [{"name": "podmuster.io/admission"}] * gated,
        "nodeName": None if phase == "Pending" else "node",
    }
    conditions = [{"reason": "EvictionByEvictionAPI"}] * evicted
    status = {"phase": phase, "conditions": conditions, "startTime": phase != "Pending" and "1970-01-01T00:00:01Z"}
    return Change(0, 10, "Pod", f"ns/{name}", {"metadata": metadata, "spec": spec, "status": status})


def start(name, index, **options):
    return [pod(name, gated=True, **options), pod(name, index, "Running", **options)]


def quota(succeeded, finalizers=()):
    stored = {"metadata": {"finalizers": finalizers}, "status": {"run": {"succeeded": {"pods": succeeded}}}}
    return Change(0, 10, "JobQuota", "ns/g", stored)


def complete(completions):
    spec = {"completions": completions, "completionMode": "NonIndexed"}
    status = {"conditions": [{"type": "Complete", "status": "True"}]}
    return Change(0, 10, "Job", "ns/j", {"metadata": {}, "spec": spec, "status": status})


def gone(change):
    return change._replace(deleted=True)


def evicted(**options):
    return [*start("a", 0, **options), pod("a", 0, "Running", evicted=True, **options)]


DONE = pod("a", 0, "Succeeded")
SUCCESS = [*start("a", 0), *start("b", 1), DONE]
BRIDGED = [*SUCCESS, pod("c", gated=True), pod("b", 1, "Failed")]
JOB_SUCCESS = [*start("a", 0, job="j"), pod("a", 0, "Succeeded", job="j")]
HALF = [pod("b", gated=True, min_member=2), *start("a", 0, min_member=2)]
EXECUTOR = {"executor": True, "min_member": 3}
UNGATED = pod("a", 0, "Running", **EXECUTOR)
HISTORIES = {
    "two pods with one index": ([*start("a", 0), *start("b", 0)], "index held twice"),
    "one of them terminating": ([*start("a", 0), pod("a", 0, terminating=True), *start("b", 0)], "index held twice"),
    "a failed pod's index": ([*start("a", 0), *start("b", 1), pod("a", 0, "Failed"), *start("c", 0)], None),
    "an empty index": (start("a", ""), "bad index"),
    "an index that changes": ([*start("a", 0), pod("a", 1, "Running")], "index changed"),
    "a success whose pod is there": ([*SUCCESS, *start("c", 0)], "index run again"),
    "a success in the JobQuota": ([*SUCCESS, quota("0"), gone(DONE), *start("c", 0)], "index run again"),
    "a success recorded late": ([*SUCCESS, gone(DONE), quota("0"), *start("c", 0)], "index run again"),
    "a success that was unrecorded": ([*SUCCESS, quota("0"), gone(DONE), quota(""), *start("c", 0)], "index run again"),
    "a success never recorded": ([*SUCCESS, gone(DONE), *start("c", 0)], None),
    "a success in a deleted JobQuota": ([*SUCCESS, quota("0"), gone(DONE), gone(quota("0")), *start("c", 0)], None),
    "a success of the run before": ([*start("a", 0), DONE, *start("c", 0)], None),
    "a new run though b bridges the two": ([*BRIDGED, pod("c", 0, run="new")], "index run again"),
    "a new run when b is gone": ([*BRIDGED, gone(pod("b", 1, "Failed")), pod("c", 0, run="new")], None),
    "the same run when b is gone": ([*BRIDGED, gone(pod("b", 1, "Failed")), pod("c", 0)], "index run again"),
    "a Job with an index missing": ([*JOB_SUCCESS, complete(2)], "index skipped"),
    "a Job with none missing": ([*JOB_SUCCESS, complete(1)], None),
    "a pod that was never gated": ([pod("a", 0)], "not gated"),
    "an executor that was never gated": ([pod("a", 0, executor=True)], None),
    "a gang that does not exist yet": (start("a", 0, min_member=2), "incomplete gang"),
    "but for an executor that runs ungated": ([UNGATED, *start("b", 1, **EXECUTOR)], None),
    "and one that has gone": ([UNGATED, gone(UNGATED), *start("b", 1, **EXECUTOR)], "incomplete gang"),
    "half a gang": (HALF, "half-released gang"),
    "a whole gang": ([*HALF, pod("b", 1, min_member=2)], None),
    "an ordinary pod evicted": (evicted(), "eviction"),
    "a preemptible one": (evicted(preemptible="true"), None),
    "one within its run time": (evicted(max_runtime=10), "eviction"),
    "one past it": (evicted(max_runtime=9), None),
    "an executor of a gang that started": (evicted(executor=True), "eviction"),
    "of one that did not": ([pod("b", executor=True, min_member=2), *evicted(executor=True, min_member=2)], None),
    "a finalizer": ([quota("", finalizers=["podmuster.io/keep"])], "finalizer"),
}


@pytest.mark.parametrize(("history", "rule"), HISTORIES.values(), ids=HISTORIES)
def test_the_verdict_on(history, rule):
    checker = Checker()
    renewals = [Change(0, 10, "Lease", "leader", {"metadata": {}})] * HALF_RELEASED_RENEWALS
    for revision, change in enumerate([*history, *renewals]):
        checker.take(change._replace(revision=revision))
    assert [violation.rule for violation in checker.violations] == ([rule] if rule else [])


@pytest.mark.parametrize("module", ["checker.py", "history.py", "pods.py"])
def test_the_checker_shares_no_code_with_the_product(module):
    tree = ast.parse(Path(__file__).with_name(module).read_text())
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "podmuster" in line or "harness" in line] == []
