"""What the policy is told of a pod."""

from tests.controller.world import KEY, World


def told(world):
    world.view()
    return [(pod.started, pod.bypassed) for pod in world.planner.snapshot.jobs[KEY].job.pods]


def test_a_bound_pod_has_not_started_until_its_kubelet_says_so():
    world = World()
    world.add_pod("a", max_runtime="1")
    world.start("a")
    assert told(world) == [(False, False)]
    world.put(world.pod("a") | {"status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z"}})
    assert told(world) == [(True, False)]


def test_a_pod_whose_gate_somebody_else_removed_has_bypassed_admission():
    world = World()
    world.add_pod("a")
    assert told(world) == [(False, False)]
    world.pod("a")["spec"]["schedulingGates"] = []
    world.put(world.pod("a"))
    assert told(world) == [(False, True)]


def test_a_pod_that_declares_no_run_time_has_that_of_its_hand_written_job_quota():
    world = World()
    spec = {"replicas": 2, "requestUnit": {"cpu": "1"}, "maxRuntimeSeconds": 600}
    world.put({"apiVersion": "podmuster.io/v1alpha1", "kind": "JobQuota", "metadata": {"name": "g"}, "spec": spec})
    world.add_pod("a")
    world.add_pod("b", max_runtime="60")
    world.view()
    assert [pod.max_runtime for pod in world.planner.snapshot.jobs[KEY].job.pods] == [600, 60]
