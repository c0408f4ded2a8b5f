"""Indexes by both routes: kept by Kubernetes for a Job made Indexed, and by the controller for all others."""

import pytest

from e2e.harness import consistently, eventually, gated, index, job, name, phase, pod
from podmuster.kinds import JOB_QUOTAS, JOBS, NAMESPACES, PODS

FROM_LABEL = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.labels['job-completions-index']"}}
# A dot keeps a Job from being made Indexed.
ROUTES = pytest.mark.parametrize("job_name", ["native", "kept.by.us"])


@pytest.fixture(autouse=True)
def _room(cluster):
    cluster.add_nodes(1, cpu=64)


def running(ns, job_name=None):
    """The running pods by index, which none may share."""
    pods = [each for each in ns.pods(job_name, "Running") if "deletionTimestamp" not in each["metadata"]]
    by_index = {index(each): each for each in pods}
    if len(by_index) != len(pods):
        pytest.fail(f"an index is held twice: {[(name(each), index(each)) for each in pods]}")
    return by_index


def reaches(ns, indexes, job_name=None):
    eventually(lambda: set(running(ns, job_name)), set(indexes))
    return running(ns, job_name)


def loose(pod_name, **options):
    return pod(pod_name, group="workers", index="true", **options)


def succeeded_ranges(ns, quota):
    return list(ns.job_quota(quota)["status"]["run"]["succeeded"].values())


@ROUTES
def test_every_container_gets_the_index_first_and_the_total(ns, job_name):
    own = {"name": "MINE", "value": "$(JOB_COMPLETIONS_INDEX)"}
    ns.create(job(job_name, 3, spec={"initContainers": [{"name": "init", "image": "busybox", "env": [own]}]}))

    for number, each in reaches(ns, [0, 1, 2]).items():
        source = {"value": str(number)} if job_name == "native" else {"valueFrom": FROM_LABEL}
        for container in each["spec"]["containers"] + each["spec"]["initContainers"]:
            assert container["env"][0] == {"name": "JOB_COMPLETIONS_INDEX", **source}
            assert {"name": "JOB_COMPLETIONS_TOTAL", "value": "3"} in container["env"]
        assert own in each["spec"]["initContainers"][0]["env"]
    assert ns.get(JOBS, job_name)["spec"]["completionMode"] == ("Indexed" if job_name == "native" else "NonIndexed")


@ROUTES
def test_a_failed_pods_index_is_reused_and_a_succeeded_one_never(ns, job_name):
    ns.create(job(job_name, 4, parallelism=2))
    first = reaches(ns, [0, 1])

    ns.finish(first[0])
    reaches(ns, [1, 2])
    ns.delete(PODS, name(first[0]))
    ns.finish(first[1], exit_code=1)
    ns.finish(*reaches(ns, [1, 2]).values())
    ns.finish(*reaches(ns, [3]).values())

    assert sorted(index(each) for each in ns.pods(phase="Succeeded")) == [1, 2, 3]
    eventually(lambda: ns.get(JOBS, job_name)["status"]["succeeded"], 4)


def test_indexes_can_count_from_one_by_annotation_or_by_setting(ns, podmuster):
    ns.create(job("native", 2, index_base=1))
    ns.create(job("kept.by.us", 2, index_base=1))
    reaches(ns, [1, 2], "native")
    reaches(ns, [1, 2], "kept.by.us")

    podmuster.controller.restart("--index-base=1")
    ns.create(job("single", 1))
    ns.create(job("from.zero", 1, index_base=0))
    reaches(ns, [1], "single")
    reaches(ns, [0], "from.zero")


def test_jobs_that_cannot_be_made_indexed_still_get_indexes(cluster):
    ns = cluster.namespace(managed=False)
    ns.create(job("existed", 2, job_spec={"suspend": True}))
    cluster.patch(NAMESPACES, ns.name, {"metadata": {"labels": {"podmuster.io/managed": "true"}}})
    eventually(lambda: gated(ns.create(pod("probe", group="probe"), dry_run=True)))
    ns.patch(JOBS, "existed", {"spec": {"suspend": False}})
    ns.create(job("one", 1))
    ns.create(job("no-total", None, parallelism=2))
    ns.create(job("l" * 63, 2))
    boss = ns.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "boss"}})["metadata"]
    owned = job("owned", 2)
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": boss["uid"], "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    ns.create(owned)

    for job_name, count in {"existed": 2, "one": 1, "no-total": 2, "l" * 63: 2, "owned": 2}.items():
        for each in reaches(ns, range(count), job_name).values():
            assert each["spec"]["containers"][0]["env"][0]["valueFrom"] == FROM_LABEL


def test_indexes_count_per_job_even_in_one_group_and_for_a_job_made_again(ns):
    ns.create(job("a.x", 2, group="shared"))
    ns.create(job("b.x", 2, group="shared"))
    reaches(ns, [0, 1], "b.x")
    ns.finish(reaches(ns, [0, 1], "a.x")[0])
    eventually(lambda: succeeded_ranges(ns, "shared"), ["0"])

    ns.delete(JOBS, "a.x")
    eventually(lambda: ns.pods("a.x"), [])
    ns.create(job("a.x", 2, group="shared"))
    reaches(ns, [0, 1], "a.x")


def test_a_replacement_waits_for_the_index_of_a_terminating_pod(ns):
    for number in range(3):
        ns.create(loose(f"w{number}", stop_after="1h"))
    assert [name(each) for _, each in sorted(reaches(ns, [0, 1, 2]).items())] == ["w0", "w1", "w2"]

    ns.delete(PODS, "w1", gracePeriodSeconds=3600)
    ns.create(loose("replacement"))
    eventually(lambda: ns.job_quota("workers")["status"]["reason"], "IndexHeld")
    assert gated(ns.pod("replacement"))

    ns.delete(PODS, "w1", gracePeriodSeconds=0)
    assert name(reaches(ns, [0, 1, 2])[1]) == "replacement"


def test_a_success_outlives_its_pod_and_the_controller_but_not_the_run(ns, podmuster):
    for number in range(3):
        ns.create(loose(f"w{number}"))
    reaches(ns, [0, 1, 2])
    ns.finish("w0", "w1")
    eventually(lambda: succeeded_ranges(ns, "workers"), ["0-1"])
    podmuster.controller.kill()
    ns.delete(PODS, "w0")
    ns.create(loose("w3"))
    podmuster.controller.start()
    reaches(ns, [2, 3])

    ns.finish("w2", "w3")
    ns.create(loose("next-run"))
    reaches(ns, [0])


def test_a_success_is_kept_when_the_job_quota_is_deleted(ns):
    ns.create(loose("w0"))
    ns.create(loose("w1"))
    reaches(ns, [0, 1])
    ns.finish("w0")
    ns.delete(PODS, "w0")
    eventually(lambda: succeeded_ranges(ns, "workers"), ["0"])

    ns.delete(JOB_QUOTAS, "workers")
    eventually(lambda: succeeded_ranges(ns, "workers"), ["0"])
    ns.create(loose("w2"))
    reaches(ns, [1, 2])


def test_a_run_that_ended_while_the_controller_was_down_is_over(ns, podmuster):
    ns.create(loose("old"))
    reaches(ns, [0])
    eventually(lambda: ns.job_quota("workers")["status"]["phase"], "Admitted")
    podmuster.controller.kill()
    ns.finish("old")
    ns.create(loose("new"))
    podmuster.controller.start()
    reaches(ns, [0])


def test_loose_pods_and_jobs_that_decline_get_no_index(ns):
    ns.create(pod("plain", group="plain"))
    ns.create(job("declines", 2, index="false"))
    eventually(lambda: [phase(each) for each in ns.pods()], ["Running"] * 3)
    consistently(lambda: {index(each) for each in ns.pods()}, {None}, seconds=0.3)
