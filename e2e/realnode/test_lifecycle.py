"""Upgrade, lost pods, rotation and uninstall, while pods keep being created."""

import base64
import ssl

import pytest

from e2e.chart.helm import NAMESPACE
from e2e.harness import gated, job, name
from e2e.realnode.installation import output, shell, soon
from e2e.realnode.stream import Stream
from podmuster.certs.keeper import ROTATE, SECRET
from podmuster.kinds import MUTATING_WEBHOOKS, PODS, SECRETS, VALIDATING_WEBHOOKS, Kind

RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def steady(ns):
    """Runs an action under a stream of creations, none of which may fail or miss the webhook."""

    def run(action):
        with Stream(ns) as stream:
            soon(lambda: stream.gated > 10 or stream.failures)
            action()
            done = stream.gated
            soon(lambda: stream.gated > done + 20 or stream.failures)
        assert (stream.failures, stream.not_gated) == ([], 0)

    return run


def wait_until_replaced(installation, old_pods):
    def settled():
        pods = installation.namespace.pods()
        ready = [pod for pod in pods if pod["status"]["containerStatuses"][0]["ready"]]
        return len(pods) == len(ready) == 4 and not set(map(name, pods)) & set(map(name, old_pods))

    soon(settled)


def upgrade(installation, values):
    old_pods = installation.pods("controller")
    installation.helm.upgrade("--reset-then-reuse-values", f"--set={values}", "--wait")
    wait_until_replaced(installation, old_pods)


def test_doctor_finds_nothing_to_mend(node, ns, start):
    doctor = start("doctor", "--kubeconfig", node.kubeconfig)
    assert doctor.wait() == 0
    assert "Problems: 0. Warnings: 0. Skipped: 0." in doctor.output


def test_no_creation_fails_during_an_upgrade(installation, ns, steady):
    old_pods = installation.pods("webhook")

    def roll():
        upgrade(installation, "podAnnotations.upgraded=yes")
        wait_until_replaced(installation, old_pods)

    steady(roll)
    ns.create(job("after", spec=shell("true")))
    soon(lambda: ns.pods("after", "Succeeded"))


def test_no_creation_fails_when_each_webhook_pod_in_turn_is_deleted(installation, steady):
    def delete_each():
        for pod in installation.pods("webhook"):
            installation.namespace.delete(PODS, name(pod))
            wait_until_replaced(installation, [pod])

    steady(delete_each)


def test_no_creation_fails_while_the_certificate_and_the_ca_rotate(installation, ns, steady):
    def held(key):
        return base64.b64decode(installation.namespace.get(SECRETS, SECRET)["data"][key]).decode()

    def served():
        addresses = [(pod["status"]["podIP"], 8443) for pod in installation.pods("webhook")]
        return {ssl.get_server_certificate(address, timeout=30) for address in addresses}

    def trusted():
        webhooks = ns.client.get(MUTATING_WEBHOOKS.path(name="podmuster"))["webhooks"]
        return base64.b64decode(webhooks[0]["clientConfig"]["caBundle"]).decode()

    upgrade(installation, "certificates.overlap=2m")
    old_ca, old_certificate, pods = held("ca.crt"), held("tls.crt"), installation.pods("webhook")
    assert served() == {old_certificate}

    def rotate():
        installation.namespace.patch(SECRETS, SECRET, {"metadata": {"annotations": {ROTATE: "now"}}})
        new_certificate = soon(lambda: held("tls.crt"), lambda certificate: certificate != old_certificate)
        soon(served, {new_certificate})
        soon(lambda: old_ca not in trusted())

    steady(rotate)
    assert list(map(name, installation.pods("webhook"))) == list(map(name, pods))


def test_an_uninstall_leaves_no_pod_gated_and_nothing_that_would_gate_one(installation, ns):
    script = shell("echo $JOB_COMPLETIONS_INDEX")
    ns.create(job("by.label", 2, queue="missing", spec=script))
    soon(lambda: [gated(pod) for pod in ns.pods()], [True, True])

    with Stream(ns, pause=0.3, keep=True) as stream:
        soon(lambda: stream.gated > 10)
        installation.uninstall()
        soon(lambda: stream.not_gated > 10)

    assert [name(pod) for pod in ns.pods() if gated(pod)] == []
    pods = soon(lambda: ns.pods("by.label", "Succeeded"), lambda pods: len(pods) == 2)
    assert sorted(output(ns, pod) for pod in pods) == ["0\n", "1\n"]
    roles = [Kind(RBAC, "ClusterRole", "clusterroles"), Kind(RBAC, "ClusterRoleBinding", "clusterrolebindings")]
    for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, *roles):
        assert [name(each) for each in ns.client.items(kind.path()) if "podmuster" in name(each)] == []
    assert list(ns.client.items(SECRETS.path(NAMESPACE))) == []
    soon(installation.namespace.pods, [])
