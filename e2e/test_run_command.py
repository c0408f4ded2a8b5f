"""`podmuster run` on a cluster that it did not start."""

import signal
import socket

import pytest

from e2e.harness import eventually, gated, index, job, pod
from e2e.harness.cluster import Cluster
from podmuster import keys
from podmuster.kinds import CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Kind
from podmuster.sandbox import install

CLUSTER_ROLES = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles")


@pytest.fixture
def bare(bare_plane):
    cluster = Cluster(bare_plane)
    yield cluster
    cluster.clean()


def configurations(cluster):
    return cluster.list(MUTATING_WEBHOOKS) + cluster.list(VALIDATING_WEBHOOKS)


def test_it_refuses_to_take_over_from_helm(bare, start):
    helms = install.webhook_configurations(1, b"")[0]
    helms["metadata"]["labels"] = {keys.MANAGED_BY: "Helm"}
    helms = bare.create(helms | {"webhooks": []})

    run = start("run", "--kubeconfig", bare.kubeconfig)

    assert run.wait() == 1
    assert "podmuster was made by Helm" in run.output
    assert [each["metadata"] for each in configurations(bare)] == [helms["metadata"]]
    assert not bare.exists(CLUSTER_ROLES, "podmuster-controller")


def test_it_refuses_a_port_that_is_taken(bare, start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = start("run", "--kubeconfig", bare.kubeconfig, "--port", port)
        assert run.wait() == 1
    assert f"port {port} is taken" in run.output
    assert configurations(bare) == []


def test_it_serves_survives_kills_and_cleans_up(bare, bare_plane, start):
    [theirs] = install.chart_file("crds/podgroups.yaml")
    theirs["spec"]["names"]["shortNames"] = ["theirs"]
    bare.create(theirs)
    bare.add_nodes()
    ns = bare.namespace()
    arguments = ("run", "--kubeconfig", bare.kubeconfig, "--port", bare_plane.supervisor.free_port(), "--index-base=1")

    first = start(*arguments)
    first.wait_until_ready()
    assert gated(ns.create(pod("at-once", group="g"), dry_run=True))
    assert bare.get(CRDS, theirs["metadata"]["name"])["spec"]["names"]["shortNames"] == ["theirs"]

    rival = start("run", "--kubeconfig", bare.kubeconfig)
    assert rival.wait() == 1
    assert "another `podmuster run` serves this cluster" in rival.output

    first.process.kill()
    first.wait()
    second = start(*arguments)
    second.wait_until_ready()
    first.assert_nothing_is_left()

    webhook = next(child for child, line in second.descendants().items() if " webhook " in line)
    webhook.kill()
    eventually(lambda: second.output, lambda text: "The webhook ended with status -9" in text)
    eventually(lambda: ns.create(job("pair", 2)))
    ns.create(pod("loose", group="loose", index=True))
    eventually(lambda: [index(each) for each in ns.pods(phase="Running")], [1, 1, 2])

    second.descendants()
    second.process.send_signal(signal.SIGTERM)
    assert second.wait() == 0
    second.assert_nothing_is_left()
    assert configurations(bare) == []
    assert not bare.exists(CLUSTER_ROLES, "podmuster-controller")
    assert bare.exists(CRDS, "jobquotas.podmuster.io")
