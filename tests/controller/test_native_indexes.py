"""Kubernetes replaces a pod of an Indexed Job while it still terminates, and may make two for one index."""

import pytest

from podmuster import keys
from podmuster.sandbox import manifests
from tests.controller.world import World


@pytest.fixture
def world():
    world = World()
    world.put(manifests.job("j", 2, group="g"))
    return world


def add(world, name, index):
    world.add_pod(name, owner="j", annotations={keys.NATIVE_INDEX: str(index)})


def run(world, name):
    world.pod(name)["metadata"]["annotations"][keys.RUN] = world.view().memory.id
    world.pod(name)["spec"] |= {"schedulingGates": [], "nodeName": "node"}
    world.put(world.pod(name) | {"status": {"phase": "Running"}})


def ready(world):
    return [pod.name for pod in world.view().ready]


def test_a_replacement_waits_until_the_terminating_pod_has_ended(world):
    add(world, "lost", 0)
    run(world, "lost")
    world.terminate("lost")
    add(world, "replacement", 0)
    add(world, "other", 1)
    assert ready(world) == ["other"]
    world.end("lost", "Failed")
    assert ready(world) == ["replacement", "other"]


def test_of_two_pods_with_one_index_only_the_older_starts(world):
    add(world, "older", 0)
    add(world, "younger", 0)
    assert ready(world) == ["older"]
    run(world, "older")
    assert ready(world) == []
