"""Steering, bad pins and the schedule timeout."""

from podmuster.policy import Cause, PodState
from podmuster.reasons import Reason
from tests.policy.world import World, resources, shape


def steering(result):
    return {(each.job.name, each.only_nodes, each.avoid_nodes) for each in result.releases}


def test_gangs_in_a_roomy_cluster_are_not_steered():
    world = World(*[8] * 10)
    world.submit("small", 4)
    world.submit("big", 2, cpu=6)
    assert steering(world.step()) == {("small", (), ()), ("big", (), ())}


def test_like_pods_are_not_steered_even_when_they_fill_the_cluster():
    world = World(4, 4)
    world.submit("first", 3)
    world.step(bind=False)
    world.submit("second", 5)
    assert steering(world.step()) == {("second", (), ())}


def test_a_pod_is_kept_off_the_only_node_that_another_can_use():
    world = World(4, 2, 2)
    world.submit("big", 1, cpu=4)
    world.submit("small", 2)
    assert steering(world.step()) == {("big", (), ()), ("small", (), ("n0",))}


def test_a_pod_is_kept_off_held_room():
    world = World(4, 4)
    world.submit("app", 1, min_resources=resources(cpu=4), cpu=0)
    world.step()
    (held,) = world.jobs["app"].run.hold.nodes
    world.submit("other", 1)
    assert steering(world.step()) == {("other", (), (held,))}


def test_a_release_waits_while_an_earlier_pod_could_take_its_room():
    world = World(4, 4)
    world.submit("small", 2)
    world.step(bind=False)
    world.submit("big", 1, cpu=4)
    result = world.step()
    assert (result.releases, result.runs, world.reason("big")) == ([], {}, Reason.BEHIND_OTHERS)
    world.change_pods("small", world.uids("small"), state=PodState.BOUND)
    assert len(world.step().releases) == 1


def tight_gang(unmodelled=False, **pod):
    world = World(4, 4)
    world.submit("gang", 2, like=shape(3, unmodelled=unmodelled), min_member=4, pod=pod)
    world.add_pods("gang", 2, shape(1, unmodelled=unmodelled), **pod)
    world.step(bind=False)
    return world


def test_a_gang_that_would_not_survive_a_free_choice_is_pinned_unless_it_is_unmodelled():
    assert any(release.only_nodes for release in tight_gang().last.releases)
    assert not any(release.only_nodes for release in tight_gang(unmodelled=True).last.releases)


def test_a_replaceable_pod_with_a_bad_pin_is_replaced_within_30_seconds():
    world = tight_gang(replaceable=True)
    stuck = next(pod.uid for pod in world.jobs["gang"].pods if pod.pinned)
    world.change_pods("gang", {stuck}, unschedulable=True)
    wake_at = world.step(1).wake_at
    assert (world.reason("gang"), wake_at <= 1030) == (Reason.UNSCHEDULABLE, True)
    assert [each.uid for each in world.step(wake_at - world.now).evictions] == [stuck]


def partly_bound(replaceable):
    world = World(4)
    world.submit("gang", 2, cpu=2, pod={"replaceable": replaceable})
    world.step(bind=False)
    world.change_pods("gang", world.uids("gang")[:1], state=PodState.BOUND)
    assert not world.step(299).evictions
    return world


def test_a_gang_that_does_not_bind_is_requeued_with_backoff():
    world = partly_bound(replaceable=True)
    assert [each.cause for each in world.step(1).evictions] == [Cause.FAILED_START] * 2
    world.reap()
    world.add_pods("gang", 2, shape(2), replaceable=True)
    result = world.step(1)
    assert (world.reason("gang"), world.standings["gang"].admitted, result.wake_at) == (Reason.REQUEUED, False, 1330)
    assert len(world.step(29, bind=False).releases) == 2
    world.step(300)
    assert world.jobs["gang"].run.not_before == world.now + 60


def test_a_gang_that_cannot_be_replaced_is_only_reported_and_its_empty_room_lapses():
    world = partly_bound(replaceable=False)
    world.submit("other", 1, cpu=2)
    assert not world.step(1).evictions
    assert (world.reason("gang"), world.running()) == (Reason.UNSCHEDULABLE, {"gang": 1, "other": 1})


def test_a_gang_that_has_run_is_not_evicted_for_a_stuck_replacement():
    world = World(4)
    world.submit("gang", 2, pod={"replaceable": True})
    world.step()
    world.step(20)
    world.remove_pods("gang", world.uids("gang")[:1])
    world.add_pods("gang", 1, shape(), replaceable=True)
    world.step(bind=False)
    assert not world.step(1000).evictions


def test_a_gang_that_has_run_is_not_evicted_for_an_extra_pod_that_never_bound():
    world = World(4)
    world.submit("gang", 3, min_member=2, pod={"replaceable": True})
    world.step(bind=False)
    first, second, extra = world.uids("gang")
    world.change_pods("gang", {first, second}, state=PodState.BOUND)
    world.change_pods("gang", {extra}, unschedulable=True)
    world.step(1)
    assert not world.step(5000).runs
    world.remove_pods("gang", {first})
    assert not world.step(1).evictions
