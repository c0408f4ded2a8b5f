"""What happens when podmuster's parts die, freeze or lose the API server."""

import subprocess
from contextlib import closing

import pytest

from e2e.chaos.proxy import Effect, Proxy
from e2e.harness import annotations, consistently, eventually, executor, gated, index, job, name, pod
from podmuster import keys
from podmuster.errors import ApiError
from podmuster.kinds import JOB_QUOTAS, JOBS, POD_GROUPS, PODS
from podmuster.sandbox.local import LEASE


@pytest.fixture
def proxy(plane, podmuster):
    """The controller is restarted behind it, under the name "leader"."""
    with closing(Proxy(plane)) as started:
        podmuster.controller.restart("--identity=leader", started.flag("leader"))
        yield started
        for controller in podmuster.controllers:
            controller.kill()


def holder(cluster):
    return cluster.client.get(LEASE)["spec"]["holderIdentity"]


def add_gang(ns, group, size=2, **options):
    for number in range(size):
        ns.create(pod(f"{group}-{number}", group=group, min_member=size, index="true", **options))


def running_indexes(ns):
    return sorted(index(each) for each in ns.pods(phase="Running"))


def is_pod_write(request):
    return request.is_pod_write


def test_with_everything_down_only_new_managed_work_is_refused_and_executors_are_adopted_later(cluster, ns, podmuster):
    cluster.add_nodes(2, cpu=4)
    unmanaged = cluster.namespace(managed=False)
    add_gang(ns, "ring")
    ns.create(job("waiting", 2, cpu=64, min_member="all"))
    eventually(lambda: (len(ns.running()), len(ns.pods()), len(ns.list(JOB_QUOTAS))), (2, 4, 2))
    # With the controller down, only owners can take these away.
    kept = (POD_GROUPS, JOB_QUOTAS)
    eventually(lambda: all(each["metadata"].get("ownerReferences") for kind in kept for each in ns.list(kind)))
    podmuster.webhook.kill()
    podmuster.controller.kill()

    unmanaged.create(job("elsewhere", 1))
    ns.create(pod("plain"))
    ns.create(pod("opted-out", group="ring", labels={keys.MANAGED: "false"}))
    for number, cpus in ((1, 2), (2, 3)):
        ns.create(executor("app", number, min_member=2, min_resources=f"cpu={cpus}"))
    for managed in (job("refused"), pod("refused", group="g"), executor("other", 1, index="true")):
        with pytest.raises(ApiError, match=r"failed calling webhook .*podmuster\.io"):
            ns.create(managed)
    ns.patch(PODS, "ring-0", {"metadata": {"labels": {"edited": "yes"}}})
    ns.delete(JOBS, "waiting")
    ns.delete(PODS, "ring-0")
    ns.delete(PODS, "ring-1")
    eventually(lambda: sorted(map(name, ns.pods())), ["app-exec-1", "app-exec-2", "opted-out", "plain"])
    eventually(lambda: (len(ns.running()), len(unmanaged.running())), (4, 1))
    eventually(lambda: ns.list(POD_GROUPS) + ns.list(JOB_QUOTAS), [])

    podmuster.controller.start()
    eventually(
        lambda: sorted(each["name"] for each in ns.pod_group("app")["metadata"]["ownerReferences"]),
        ["app-exec-1", "app-exec-2"],
    )
    assert ns.pod_group("app")["spec"] == {"minMember": 2, "minResources": {"cpu": "3"}}
    eventually(lambda: ns.job_quota("app")["status"]["used"], {"cpu": "2"})
    eventually(lambda: [annotations(ns.pod(f"app-exec-{number}"))[keys.GROUP] for number in (1, 2)], ["app", "app"])


def test_a_kill_in_the_middle_of_a_release_ends_with_the_whole_gang_and_each_index_once(cluster, ns, podmuster, proxy):
    rival = cluster.namespace()
    cluster.add_nodes(3, cpu=50)
    proxy.inject(Effect.PASS, is_pod_write, times=60)
    proxy.inject(Effect.LOSE_REPLY, is_pod_write, times=10)
    cut_off = proxy.inject(Effect.HANG, is_pod_write)
    # The dot leaves the indexes to the controller.
    ns.create(job("wide.v1", 150, min_member="all"))
    eventually(lambda: (sum(map(gated, ns.pods())), cut_off.landed.is_set()), (80, True), timeout=90)
    podmuster.controller.kill()
    cut_off.lift()
    assert sum(map(gated, ns.pods())) == 80
    # It would fit in the room of the missing pods, and its tenant has the smaller share.
    add_gang(rival, "rival")

    podmuster.controller.start(*podmuster.controller.flags, keep_lease=True)
    eventually(lambda: running_indexes(ns), list(range(150)), timeout=90)
    assert [gated(each) for each in rival.pods()] == [True, True]


def test_the_standby_takes_over_at_once_after_a_clean_stop_and_after_the_lease_when_the_leader_is_killed(
    cluster, ns, podmuster
):
    cluster.add_nodes(1)
    first, second = podmuster.controller, podmuster.add_controller("--identity=second")
    second.freeze()
    first.stop()
    assert holder(cluster) == ""
    second.thaw()
    add_gang(ns, "one")
    eventually(ns.running, ["one-0", "one-1"])
    assert holder(cluster) == "second"

    first.start("--identity=first")
    second.kill()
    add_gang(ns, "two")
    # Only the standby sees this success, and must not hand its index out again.
    ns.finish("one-0")
    ns.delete(PODS, "one-0")
    ns.create(pod("one-2", group="one", min_member=2, index="true"))
    # Read in this order, a pod that runs while the dead leader has the Lease shows that the standby did not wait.
    seen = eventually(lambda: (len(ns.running()), holder(cluster)), lambda seen: seen != (1, "second"))
    assert seen[1] == "first"
    eventually(lambda: running_indexes(ns), [0, 1, 1, 2])


def test_a_leader_whose_api_server_hangs_steps_down_before_its_lease_lapses(cluster, ns, podmuster, proxy):
    cluster.add_nodes(1)
    leader, standby = podmuster.controller, podmuster.add_controller("--identity=standby")
    hang = proxy.inject(Effect.HANG)
    add_gang(ns, "ring")

    eventually(leader.leading, False)
    assert holder(cluster) == "leader"
    hang.lift()
    hang = proxy.inject(Effect.HANG, lambda request: request.is_lease)
    sent = len(proxy.requests)
    eventually(lambda: running_indexes(ns), [0, 1])
    assert (leader.leading(), standby.leading()) == (False, True)
    assert [request for request in proxy.requests[sent:] if request.is_write] == []


def test_a_frozen_leader_that_resumes_writes_nothing(cluster, ns, podmuster, proxy):
    cluster.add_nodes(1)
    leader = podmuster.controller
    podmuster.add_controller("--identity=standby")
    # It has writes left to retry, and wakes to the news of a gang that it has not seen released.
    refusals = proxy.inject(Effect.FAIL, lambda request: request.is_write)
    add_gang(ns, "known")
    eventually(lambda: any(map(is_pod_write, refusals.hits)))
    between_writes = proxy.inject(Effect.HANG, lambda request: request.is_write)
    refusals.lift()
    eventually(lambda: sum(map(is_pod_write, between_writes.hits)), 2)
    leader.freeze()
    add_gang(ns, "news")
    eventually(lambda: running_indexes(ns), [0, 0, 1, 1])

    sent = len(proxy.requests)
    between_writes.lift()
    leader.thaw()
    eventually(leader.leading, False)
    consistently(lambda: [request for request in proxy.requests[sent:] if request.is_write], [])
    assert holder(cluster) == "standby"


def test_a_watch_that_hangs_is_given_up(cluster, ns, proxy):
    cluster.add_nodes(1)
    stall = proxy.inject(Effect.STALL, lambda request: "/pods?" in request.path, times=1)
    add_gang(ns, "ring")
    eventually(lambda: running_indexes(ns), [0, 1])
    assert len(stall.hits) == 1


def test_what_happens_unseen_around_a_restart_of_the_api_server_is_found_after_the_410(
    plane, cluster, ns, podmuster, proxy
):
    # After a slow restart, whoever takes the Lease lists pods anyway. The other controller still meets the 410.
    podmuster.add_controller(proxy.flag("standby"))
    cluster.add_nodes(1, cpu=3)
    for number in range(3):
        ns.create(pod(f"old-{number}", group="queue", index="true"))
        eventually(lambda: len(ns.running()), number + 1)
    stall = proxy.inject(Effect.STALL)
    ns.finish("old-0")
    ns.delete(PODS, "old-1", gracePeriodSeconds=0)
    for number in range(2):
        ns.create(pod(f"new-{number}", group="queue", index="true"))
    plane.restart_api_server()
    proxy.cut_watches()
    stall.lift()

    eventually(lambda: running_indexes(ns), [1, 2, 3], timeout=90)
    eventually(lambda: any("/pods?" in request.path for request in proxy.expired))


def test_the_replacement_in_an_indexed_job_waits_for_the_pod_that_will_not_stop(plane, cluster, ns):
    cluster.add_nodes(1)
    ns.create(job("work", 2, stop_after="1h"))
    lost = eventually(ns.running, lambda names: len(names) == 2)[0]
    ns.delete(PODS, lost, gracePeriodSeconds=3600)
    eventually(lambda: ns.get(JOBS, "work")["status"]["failed"], 1)
    # A new Job controller does not wait 10 s before it replaces the pod.
    plane.controller_manager.kill()
    plane.start_controller_manager()
    eventually(lambda: ns.job_quota("job-work")["status"]["reason"], "IndexHeld")
    assert sum(map(gated, ns.pods())) == 1

    ns.delete(PODS, lost, gracePeriodSeconds=0)
    eventually(lambda: running_indexes(ns), [0, 1])


def test_the_documented_way_out_frees_a_namespace_while_everything_is_down(cluster, ns, podmuster, kubectl, start):
    cluster.add_nodes(1)
    podmuster.controller.kill()
    add_gang(ns, "ring")
    podmuster.webhook.kill()

    label = [kubectl, f"--kubeconfig={cluster.kubeconfig}", "label", "namespace", ns.name, "podmuster.io/managed-"]
    subprocess.run(label, check=True)
    assert start("release", "--kubeconfig", cluster.kubeconfig, "-n", ns.name).wait() == 0
    eventually(lambda: running_indexes(ns), [0, 1])
    eventually(lambda: ns.create(job("new")))
    eventually(lambda: ns.running("new"))
