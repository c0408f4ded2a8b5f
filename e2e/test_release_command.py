"""`podmuster release`, the way out when the controller is down."""

import json

from click.testing import CliRunner

from e2e.harness import eventually, gated, index, job, name, pod
from podmuster.cli import main
from podmuster.kinds import PODS


def release(cluster, *arguments):
    return CliRunner().invoke(main, ["release", f"--kubeconfig={cluster.kubeconfig}", *arguments])


def test_release_removes_only_our_gate_and_no_pod_is_left_without_its_index(cluster, ns, podmuster):
    cluster.add_nodes(1)
    other = cluster.namespace()
    for number in range(2):
        ns.create(pod(f"w{number}", group="workers", index="true"))
    ns.finish("w0")
    eventually(lambda: ns.job_quota("workers")["status"]["run"]["succeeded"], {"pods": "0"})
    podmuster.controller.stop()
    ns.delete(PODS, "w0")
    ns.create(pod("w2", group="workers", index="true", spec={"schedulingGates": [{"name": "example.com/theirs"}]}))
    other.create(job("too.large", 3, cpu=100, min_member=3))
    eventually(lambda: len(other.pods()), 3)

    listed = release(cluster, "-A", "--dry-run", "-o", "json")
    assert len(json.loads(listed.output)["items"]) == 4
    assert gated(ns.pod("w2"))

    assert release(cluster, "-n", ns.name).output == f"{ns.name}/w2 released with index 2\n"
    assert (index(ns.pod("w2")), ns.pod("w2")["spec"]["schedulingGates"]) == (2, [{"name": "example.com/theirs"}])
    assert all(map(gated, other.pods()))

    assert release(cluster, "-A").exit_code == 0
    assert sorted(index(each) for each in other.pods() if not gated(each)) == [0, 1, 2]
    assert release(cluster, "-A").output == "No gated pods in any namespace.\n"


def test_release_names_a_pod_whose_index_is_still_held(cluster, ns, podmuster):
    cluster.add_nodes(1)
    ns.create(pod("old", group="workers", index="true", stop_after="1h"))
    eventually(ns.running, ["old"])
    podmuster.controller.stop()
    ns.delete(PODS, "old", gracePeriodSeconds=3600)
    new = ns.create(pod("new", group="workers", index="true"))

    result = release(cluster, "-A", "--timeout=0")
    assert result.exit_code == 1
    assert f"{name(new)}: its index is held by the terminating pod old" in result.output
