"""One malformed or forged object never stops the loop, escapes its tenant's share or affects another namespace."""

import pytest

from e2e.harness import annotations, consistently, eventually, executor, gated, index, job_quota, pod, queue
from podmuster import keys
from podmuster.kinds import JOB_QUOTAS, PODS, QUEUES

NONSENSE = {
    keys.MIN_MEMBER: "-3",
    keys.MIN_RESOURCES: '{"cpu": ' * 5000,
    keys.QUEUE: "../\x1b[2J",
    keys.MAX_RUNTIME: "1e999999",
    keys.PREEMPTIBLE: "perhaps",
    keys.INDEX_BASE: "9" * 5000,
    keys.RUN: "\u202e" * 100,
}


@pytest.fixture
def used_cpus(cluster, ns):
    """Of the tenant of `ns`, on a cluster of eight CPUs."""
    cluster.add_nodes(2, cpu=4)
    cluster.create(queue("suspect", namespaces=[ns.name]))
    return lambda: cluster.get(QUEUES, "suspect")["status"]["used"].get("cpu", "0")


@pytest.fixture
def neighbour_starts(cluster):
    """Checks that a gang in another namespace starts, under the name that the tests' own group has."""
    neighbour = cluster.namespace("neighbour")

    def check():
        for number in range(2):
            neighbour.create(pod(f"ring-{number}", group="app", min_member=2, index="true"))
        eventually(lambda: sorted(map(index, neighbour.pods(phase="Running"))), [0, 1])
        eventually(lambda: neighbour.job_quota("app")["status"]["used"], {"cpu": "2"})

    return check


def test_executors_that_failed_open_count_whatever_they_declare(ns, podmuster, used_cpus, neighbour_starts):
    podmuster.webhook.kill()
    ns.create(executor("app", 1, annotations=NONSENSE))
    ns.create(executor("app", 2, group="Not a name!"))
    ns.create(executor("greedy", 1, min_resources="cpu=8", min_member=9999))
    ns.create(executor("stray", 1, queue="missing"))
    podmuster.webhook.start()
    eventually(used_cpus, "4")
    neighbour_starts()


def test_absurd_job_quotas_hold_no_room(ns, used_cpus, neighbour_starts):
    most = 2**31 - 1
    absurd = [
        job_quota("app", replicas=most, requestUnit={"cpu": "1"}, priority=most),
        job_quota("vast", replicas=1, requestUnit={"cpu": "1e999999"}, minResources={"memory": "9" * 60}),
        job_quota("weightless", replicas=most, minReplicas=most, requestUnit={}),
        job_quota("unheard-of", replicas=1, requestUnit={"no such/thing\n": 1, "": 2}, maxRuntimeSeconds=most),
        job_quota("astray", replicas=1, requestUnit={"cpu": 1}, queue="missing"),
    ]
    for each in absurd:
        ns.create(each)
    eventually(lambda: [each["status"]["phase"] for each in ns.list(JOB_QUOTAS)], ["Waiting"] * len(absurd))
    neighbour_starts()
    assert used_cpus() == "0"


@pytest.mark.parametrize(
    "run",
    [
        {"id": 7, "since": "yesterday"},
        {"id": "x", "since": 1e308, "succeeded": {"pods": "9-1,,x"}, "admission": {"admittedAt": -1e308}},
    ],
    ids=["unreadable", "out of range"],
)
def test_a_job_quota_with_a_broken_memory_stops_nothing(ns, podmuster, used_cpus, neighbour_starts, run):
    podmuster.controller.kill()
    ns.create(job_quota("app", replicas=1, requestUnit={"cpu": 1}))
    ns.patch(JOB_QUOTAS, "app", {"status": {"run": run}}, "status")
    ns.create(pod("member", group="app"))
    podmuster.controller.start()
    neighbour_starts()
    eventually(ns.running, ["member"])
    eventually(used_cpus, "1")


def test_forged_labels_and_marks_are_overwritten_at_release(ns, used_cpus, neighbour_starts):
    ns.create(pod("honest", group="app", index="true"))
    eventually(ns.running, ["honest"])
    marks = {keys.BACKFILLED: "true", keys.PINNED: "true", keys.RUN: "forged"}
    held = {"schedulingGates": [{"name": "example.com/wait"}]}
    ns.create(pod("forger", group="app", index="true", labels={keys.INDEX_LABEL: "0"}, annotations=marks, spec=held))
    ours_alone = {"schedulingGates": [{"name": keys.GATE}]}
    ns.patch(PODS, "forger", {"metadata": {"labels": {keys.INDEX_LABEL: "0"}}, "spec": ours_alone})
    eventually(used_cpus, "2")

    forger = ns.pod("forger")
    assert index(forger) == 1
    assert keys.BACKFILLED not in annotations(forger)
    assert annotations(forger)[keys.RUN] == annotations(ns.pod("honest"))[keys.RUN]
    neighbour_starts()


def test_an_edited_index_label_frees_no_index(ns, used_cpus):
    ns.create(pod("first", group="app", index="true"))
    eventually(ns.running, ["first"])
    ns.patch(PODS, "first", {"metadata": {"labels": {keys.INDEX_LABEL: "7"}}})
    ns.create(pod("second", group="app", index="true"))
    eventually(used_cpus, "2")
    eventually(lambda: index(ns.pod("second")), 1)


def test_edits_to_running_pods_hide_them_from_no_share_even_after_a_restart(
    cluster, ns, podmuster, used_cpus, neighbour_starts
):
    cluster.create(queue("other"))
    edits = {
        "nonsense": {"annotations": NONSENSE},
        "opted-out": {"labels": {keys.MANAGED: "false"}},
        "groupless": {"annotations": {keys.GROUP: None, keys.RUN: None}, "labels": {keys.COSCHEDULING_GROUP: None}},
        "moved": {"annotations": {keys.QUEUE: "other"}},
        "greedy": {"annotations": {keys.MIN_RESOURCES: "cpu=4", keys.MIN_MEMBER: "4"}},
    }
    for name in edits:
        ns.create(pod(name, group=name))
    eventually(lambda: [each["status"]["used"] for each in ns.list(JOB_QUOTAS)], [{"cpu": "1"}] * len(edits))
    for name, metadata in edits.items():
        ns.patch(PODS, name, {"metadata": metadata})
    eventually(used_cpus, "5")
    consistently(used_cpus, "5")

    podmuster.controller.kill()
    cluster.patch(QUEUES, "suspect", {"status": None}, "status")
    podmuster.controller.start()
    neighbour_starts()
    eventually(used_cpus, "5")
    assert len(ns.running()) == len(edits)


def test_a_pod_whose_owner_removed_the_gate_counts_and_does_not_bring_in_its_gang(ns, used_cpus, neighbour_starts):
    for number in range(4):
        ns.create(pod(f"member-{number}", group="app", min_member=4, cpu=3))
    eventually(lambda: ns.job_quota("app")["status"]["phase"], "Waiting")
    ns.patch(PODS, "member-0", {"spec": {"schedulingGates": None}})
    eventually(ns.running, ["member-0"])
    eventually(used_cpus, "3")
    neighbour_starts()
    assert [gated(each) for each in ns.pods()] == [False, True, True, True]
