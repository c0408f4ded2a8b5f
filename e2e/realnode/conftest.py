"""These tests are collected only inside the namespaces that `python -m e2e.realnode` makes."""

import os
from pathlib import Path

import pytest

from e2e.harness import name
from e2e.harness.cluster import Cluster
from e2e.realnode.installation import Installation, soon
from e2e.realnode.isolation import SCRATCH_VARIABLE
from e2e.realnode.node import real_node
from podmuster.kinds import EVENTS, NAMESPACES

collect_ignore_glob = [] if SCRATCH_VARIABLE in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def node():
    with real_node(Path(os.environ[SCRATCH_VARIABLE])) as started:
        yield started


@pytest.fixture(scope="session")
def _installation(node):
    return Installation(node)


@pytest.fixture
def installation(node, _installation):
    """Fails the test if one of podmuster's containers restarted or logged an exception."""
    try:
        if not _installation.installed:
            _installation.install()
        yield _installation
    finally:
        # pytest shows this if the test failed.
        warnings = {"fieldSelector": "type=Warning,reason!=MissingClusterDNS"}
        for event in list(node.client.items(EVENTS.path(), warnings))[-20:]:
            print(event["involvedObject"]["name"], event["message"])
        logs = _installation.logs()
        for pod, log in logs.items():
            print(pod, *log.splitlines()[-30:], sep="\n  ")
    assert [pod for pod, log in logs.items() if "Traceback" in log] == []
    for pod in _installation.namespace.pods():
        assert not any(each["restartCount"] for each in pod["status"].get("containerStatuses", [])), name(pod)


@pytest.fixture
def ns(node, installation):
    cluster = Cluster(node)
    namespace = cluster.namespace()
    yield namespace
    cluster.delete(NAMESPACES, namespace.name)
    soon(namespace.pods, [])
