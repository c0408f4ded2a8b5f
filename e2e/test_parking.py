"""Jobs far back in a long line are suspended, and have no pods until their turn nears."""

import pytest

from e2e.harness import consistently, eventually, gated, job, pod
from e2e.placement.builders import HOST, apart
from podmuster import keys
from podmuster.kinds import JOBS, NAMESPACES, RESOURCE_QUOTAS


@pytest.fixture
def short_fuse(podmuster):
    podmuster.controller.restart("--max-gated-pods=6")


def parked(ns):
    jobs = [each for each in ns.list(JOBS) if each["metadata"].get("annotations", {}).get(keys.PARKED) == "true"]
    return [each["metadata"]["name"] for each in jobs if each["spec"]["suspend"]]


def suspended(ns):
    return [each["metadata"]["name"] for each in ns.list(JOBS) if each["spec"]["suspend"]]


def gated_count(ns):
    return sum(gated(each) for each in ns.pods())


def line_up(cluster, ns, count=6, **options):
    """Gangs of 2 behind a pod that fills the only node. The first three have pods."""
    cluster.add_nodes(1, cpu=2)
    ns.create(pod("plug", cpu=2, group="plug"))
    eventually(ns.running, ["plug"])
    for number in range(count):
        ns.create(job(f"j{number}", 2, min_member="all", **options))
    eventually(lambda: (parked(ns), gated_count(ns)), ([f"j{number}" for number in range(3, count)], 6))


def starts(ns, names):
    quotas = [ns.job_quota(f"job-{name}")["status"] for name in names]
    assert all(each["phase"] == "Finished" for each in quotas)
    return [
        name for _, name in sorted(zip((each["run"]["admission"]["admittedAt"] for each in quotas), names, strict=True))
    ]


def test_a_long_line_has_few_pods_and_runs_in_order(cluster, ns, podmuster, short_fuse):
    line_up(cluster, ns, run_for="0.2s")
    eventually(lambda: ns.job_quota("job-j5")["status"]["reason"], "NoRoom")
    eventually(lambda: ns.create(job("probe"), dry_run=True)["spec"]["suspend"])
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}
    cluster.create(urgent)
    late = ns.create(job("late", 2, min_member="all", run_for="0.2s"))
    ns.create(job("urgent", 2, min_member="all", run_for="0.2s", spec={"priorityClassName": "urgent"}))
    assert late["spec"]["suspend"]
    eventually(lambda: ns.job_quota("job-urgent")["spec"]["priority"], 9)

    ns.finish("plug")

    order = ["urgent", *(f"j{number}" for number in range(6)), "late"]
    eventually(lambda: starts(ns, order), order, timeout=90)
    assert {(each["status"]["succeeded"], each["status"].get("failed", 0)) for each in ns.list(JOBS)} == {(2, 0)}
    assert not any(keys.PARKED in each["metadata"].get("annotations", {}) for each in ns.list(JOBS))
    eventually(lambda: not ns.create(job("probe"), dry_run=True)["spec"]["suspend"])


def test_a_small_job_passes_from_the_back_and_its_real_pods_have_the_last_word(cluster, ns, short_fuse):
    line_up(cluster, ns)
    cluster.add_nodes(1, cpu=1)
    limits = [{"type": "Container", "defaultRequest": {"memory": "1Ti"}}]
    ns.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "huge"}, "spec": {"limits": limits}})
    eventually(lambda: "memory" in ns.create(pod("p"), dry_run=True)["spec"]["containers"][0]["resources"]["requests"])
    eventually(lambda: ns.create(job("probe"), dry_run=True)["spec"]["suspend"])

    ns.create(job("seems-small", cpu="500m"))
    ns.create(job("small", memory="1Gi"))

    eventually(lambda: ns.running("small"))
    eventually(lambda: ns.job_quota("job-seems-small")["status"]["reason"], "TooLarge")


def test_another_writer_of_suspend_is_never_fought(cluster, ns, short_fuse):
    line_up(cluster, ns)
    ns.create(job("theirs", 2, job_spec={"suspend": True}))
    ns.create(job("timed", 2, job_spec={"activeDeadlineSeconds": 600}))
    ns.apply(job("spelt-out", 2, job_spec={"suspend": False}))

    ns.patch(JOBS, "j5", {"spec": {"suspend": False}})

    eventually(lambda: ns.get(JOBS, "j5")["metadata"]["annotations"][keys.PARKED], "false")
    eventually(lambda: [len(ns.pods(name)) for name in ("j5", "timed", "spelt-out")], [2, 2, 2])
    ns.patch(JOBS, "j5", {"spec": {"suspend": True}})
    cluster.add_nodes(1, cpu=64)
    # Until they run, an order to park one of them may still be on its way.
    eventually(lambda: [len(ns.running(f"j{number}")) for number in range(5)], [2] * 5)
    consistently(lambda: suspended(ns), ["j5", "theirs"])


def test_removing_the_label_resumes_what_was_parked_and_nothing_else(cluster, ns, short_fuse):
    line_up(cluster, ns)
    ns.create(job("theirs", job_spec={"suspend": True}))
    cluster.patch(NAMESPACES, ns.name, {"metadata": {"labels": {keys.MANAGED: None}}})
    eventually(lambda: (suspended(ns), len(ns.pods()), gated_count(ns)), (["theirs"], 13, 0))


def test_release_resumes_what_was_parked_and_nothing_else(cluster, ns, podmuster, short_fuse, start):
    line_up(cluster, ns)
    ns.create(job("theirs", job_spec={"suspend": True}))
    podmuster.controller.stop()

    release = start("release", "-n", ns.name, f"--kubeconfig={cluster.kubeconfig}")

    assert release.wait() == 0
    assert f"Job {ns.name}/j5 resumed" in release.output
    assert (suspended(ns), len(ns.pods()), gated_count(ns)) == (["theirs"], 13, 0)


def limit_pods(ns, most):
    ns.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": most}}}
    )
    eventually(lambda: ns.get(RESOURCE_QUOTAS, "few")["status"]["used"]["pods"], "0")


@pytest.mark.parametrize("together", [True, False], ids=["together", "in turn"])
def test_gangs_that_share_a_resource_quota_run_one_after_the_other(cluster, ns, podmuster, together):
    cluster.add_nodes(1, cpu=8)
    limit_pods(ns, 2)
    if together:
        # Each gets one pod, as when the Job controller makes them side by side.
        podmuster.controller.stop()
        for name in "ab":
            ns.create(job(name, 2, parallelism=1, min_member="all"))
        eventually(lambda: len(ns.pods()), 2)
        for name in "ab":
            ns.patch(JOBS, name, {"spec": {"parallelism": 2}})
        podmuster.controller.start()
    else:
        ns.create(job("a", 2, min_member="all"))
        eventually(lambda: ns.running("a"))
        ns.create(job("b", 2, min_member="all"))
    ns.create(job("c", 2, min_member="all"))
    eventually(lambda: ns.job_quota("job-c")["status"]["reason"], "ResourceQuota")

    for name in "abc":
        eventually(lambda name=name: len(ns.running(name)), 2, timeout=90)
        ns.finish(*ns.running(name))


def test_gangs_that_cannot_be_parked_name_each_other(cluster, ns):
    cluster.add_nodes(1, cpu=8)
    limit_pods(ns, 2)
    for name in "ab":
        ns.create(pod(name, group=f"gang-{name}", min_member=2))
    for name, other in ("ab", "ba"):
        status = lambda name=name: ns.job_quota(f"gang-{name}")["status"]["message"]  # noqa: E731
        eventually(status, lambda text, other=other: f"the incomplete gang gang-{other} has part of it" in text)


def test_a_job_is_told_that_its_deadline_comes_before_its_start(cluster, ns):
    cluster.add_nodes(1, cpu=1)
    ns.create(job("long", max_runtime="2h"))
    eventually(ns.running)
    ns.create(job("hasty", max_runtime="5m", job_spec={"activeDeadlineSeconds": 600}))
    ns.create(job("patient", job_spec={"activeDeadlineSeconds": 86400}))
    eventually(lambda: ns.job_quota("job-hasty")["status"], lambda told: "DeadlineSeconds of 600" in told["message"])
    eventually(lambda: ns.job_quota("job-patient")["status"]["estimatedStart"])
    assert "activeDeadlineSeconds" not in ns.job_quota("job-patient")["status"]["message"]


def test_a_job_that_cannot_start_gives_up_its_resource_quota_until_it_can(cluster, ns):
    cluster.add_nodes(1, cpu=2)
    limit_pods(ns, 2)
    ns.create(job("huge", 2, cpu=4, min_member="all"))
    eventually(lambda: ns.job_quota("job-huge")["status"]["reason"], "TooLarge")
    ns.create(job("small", run_for="0.2s"))
    eventually(lambda: ns.get(JOBS, "small")["status"]["succeeded"], 1, timeout=60)
    cluster.add_nodes(2, cpu=4)
    eventually(lambda: len(ns.running("huge")), 2, timeout=60)


def test_a_parked_job_is_planned_by_its_anti_affinity_and_doctor_reads_its_topology(cluster, ns, short_fuse, start):
    line_up(cluster, ns)
    cluster.add_nodes(1, cpu=1)
    eventually(lambda: ns.create(job("probe"), dry_run=True)["spec"]["suspend"])
    ns.create(job("apart", 3, cpu="100m", min_member="all", labels={"app": "x"}, spec=apart(HOST, {"app": "x"})))
    ns.create(job("lost", topology="absent"))
    eventually(lambda: ns.job_quota("job-apart")["status"]["message"], lambda text: "anti-affinity" in text)
    assert "apart" in parked(ns)
    doctor = start("doctor", f"--kubeconfig={cluster.kubeconfig}")
    doctor.wait()
    assert f"absent, which is the topology of {ns.name}/job-lost" in doctor.output
