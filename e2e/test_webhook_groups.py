"""The PodGroup that the webhook makes. No controller runs, so nothing else could have made it."""

import http.client
import json
import random
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from e2e.harness import gated, name, pod
from podmuster import keys
from podmuster.errors import ApiError
from podmuster.kinds import POD_GROUPS
from podmuster.quantity import LARGEST, format_quantity, parse_quantity
from podmuster.sandbox import install
from podmuster.sandbox.processes import LOOPBACK
from podmuster.webhook.groups import GROUP_MEMORY
from tests.webhook.builders import review

pytestmark = pytest.mark.no_controller

ERRORS = "podmuster_webhook_podgroup_errors_total"


def trust(podmuster):
    return ssl.create_default_context(cadata=podmuster.installation.ca.decode())


def post_directly(podmuster, namespace, manifest):
    port = podmuster.webhook.part.port
    with closing(http.client.HTTPSConnection(LOOPBACK, port, context=trust(podmuster), timeout=30)) as connection:
        connection.request("POST", "/mutate/pods", json.dumps(review(manifest, namespace=namespace)))
        assert json.load(connection.getresponse())["response"]["allowed"]


def test_the_group_exists_when_the_creation_returns_but_not_after_a_dry_run_or_a_refusal(ns):
    assert gated(ns.create(pod("p", group="dry"), dry_run=True))
    with pytest.raises(ApiError, match="too large"):
        ns.create(pod("p", group="refused", min_resources="cpu=1e999999"))
    ns.create(pod("p", group=" ETL ", min_member=3, min_resources="CPU=4000m, memory=12288Mi"))

    (group,) = ns.list(POD_GROUPS)
    assert (name(group), group["metadata"]["labels"]) == ("etl", keys.OURS)
    assert group["spec"] == {"minMember": 3, "minResources": {"cpu": "4", "memory": "12Gi"}}


def test_a_group_deleted_a_moment_ago_is_made_again(ns):
    ns.create(pod("first", group="g"))
    ns.delete(POD_GROUPS, "g")
    time.sleep(GROUP_MEMORY)
    ns.create(pod("second", group="g"))
    assert ns.exists(POD_GROUPS, "g")


def test_a_pod_is_admitted_when_its_group_cannot_be_written(ns, podmuster):
    before = podmuster.webhook.metric(ERRORS)
    # Volcano's CRD is not installed.
    created = ns.create(pod("p", group="g", spec={"schedulerName": "volcano"}))
    assert created["metadata"]["annotations"][keys.VOLCANO_GROUP] == "g"
    assert podmuster.webhook.metric(ERRORS) == before + 1


def test_a_forged_review_changes_nothing_that_exists_and_writes_only_in_managed_namespaces(cluster, ns, podmuster):
    theirs = {"apiVersion": POD_GROUPS.api_version, "kind": "PodGroup", "metadata": {"name": "theirs"}}
    theirs = ns.create(theirs | {"spec": {"minMember": 1}})
    post_directly(podmuster, ns.name, pod("p", group="theirs", min_member=99))
    assert ns.pod_group("theirs") == theirs

    unlabelled = cluster.namespace(managed=False)
    reserved = [f"/api/v1/namespaces/{each}" for each in ("kube-system", install.NAMESPACE)]
    try:
        for path in reserved:
            cluster.client.patch(path, {"metadata": {"labels": {keys.MANAGED: "true"}}})
        for namespace in (unlabelled.name, "kube-system", install.NAMESPACE, "missing", ns.name):
            post_directly(podmuster, namespace, pod("p", group="forged"))
    finally:
        for path in reserved:
            cluster.client.patch(path, {"metadata": {"labels": {keys.MANAGED: None}}})
    assert [each["metadata"]["namespace"] for each in cluster.list(POD_GROUPS) if name(each) == "forged"] == [ns.name]


def test_pods_are_created_while_slow_clients_hold_connections(ns, podmuster):
    address, context = (LOOPBACK, podmuster.webhook.part.port), trust(podmuster)
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(address, 30)).sendall(b"\x16")
            stalled = context.wrap_socket(socket.create_connection(address, 30), server_hostname=LOOPBACK)
            stack.enter_context(stalled).sendall(b"POST /mutate/pods HTTP/1.1\r\nContent-Length: 99\r\n\r\n{")
        with ThreadPoolExecutor(10) as pool:
            assert all(pool.map(lambda number: gated(ns.create(pod(f"p{number}", group="g"))), range(10)))


def test_quantities_are_read_and_written_as_the_api_server_does(cluster):
    unlabelled = cluster.namespace(managed=False)

    def as_stored(text):
        try:
            created = unlabelled.create(pod("p", memory=text), dry_run=True)
        except ApiError as error:
            if error.status not in (400, 422):
                raise
            return None
        return created["spec"]["containers"][0]["resources"]["requests"]["memory"]

    def as_read(text):
        try:
            return parse_quantity(text)
        except ValueError:
            return None

    draw = random.Random(1).choice
    suffixes = [
        "",
        "",
        *"numkMGTPE",
        "Ki",
        "Mi",
        "Gi",
        "Ti",
        "Pi",
        "e3",
        "E-2",
        "e+1",
        "e-12",
        "K",
        "gi",
        "GB",
        "e",
        "i",
    ]
    texts = {"NaN", "1_000", "0x10", "1,5", "1 Gi", "1e1.5", "1.2.3", "--1", "-0", "٤"}
    while len(texts) < 150:
        whole, fraction = draw(["0", "1", "007", "999", "1024", "2000"]), draw(["", "", ".", ".5", ".0001", ".125"])
        texts.add(draw(["", "", "", "", "+", "-"]) + whole + fraction + draw(suffixes))
    for text in sorted(texts):
        amount, stored = as_read(text), as_stored(text)
        assert (amount is None) == (stored is None), text
        if amount is not None and amount < LARGEST:
            assert amount == parse_quantity(stored), text
            written = format_quantity("memory", amount)
            assert as_stored(written) == written, text


def test_fifty_first_pods_at_once_through_two_webhooks_each_find_their_one_group(ns, podmuster):
    podmuster.add_webhook()
    before = [each.metric("podmuster_webhook_reviews_total") for each in podmuster.webhooks]
    errors = sum(each.metric(ERRORS) for each in podmuster.webhooks)

    def create(number):
        assert gated(ns.create(pod(f"p{number}", group="g", min_member=50)))
        return ns.pod_group("g")["metadata"]["uid"]

    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(create, range(50)))) == 1
    shares = [
        each.metric("podmuster_webhook_reviews_total") - then
        for each, then in zip(podmuster.webhooks, before, strict=True)
    ]
    assert sum(shares) == 50
    assert min(shares) > 0
    assert sum(each.metric(ERRORS) for each in podmuster.webhooks) == errors


def test_no_creation_fails_while_webhooks_are_replaced_one_by_one(ns, podmuster):
    podmuster.add_webhook()
    replaced = threading.Event()

    def create_steadily():
        for created in range(2000):
            if replaced.wait(0.05):
                return created
            assert gated(ns.create(pod("p", group="g"), dry_run=True))
        raise AssertionError("the webhooks were not replaced in time")

    with ThreadPoolExecutor(4) as pool:
        streams = [pool.submit(create_steadily) for _ in range(4)]
        try:
            for webhook in podmuster.webhooks:
                webhook.restart()
        finally:
            replaced.set()
    assert all(stream.result() > 0 for stream in streams)
