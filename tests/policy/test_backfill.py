import pytest

from podmuster.policy import Cause, PodState
from podmuster.reasons import Reason
from tests.policy.world import World, resources, shape


def reserved(runtime=100, gang=8, **settings):
    """Of 8 CPUs, 4 are busy until 1100, and a gang waits."""
    world = World(8, **{"reserve_after": 0, **settings})
    world.submit("busy", 4, pod={"max_runtime": runtime})
    world.submit("gang", gang)
    world.step()
    return world


@pytest.mark.parametrize(
    ("situation", "pod", "passes"),
    [
        pytest.param({}, {"max_runtime": 100}, True, id="it ends in time"),
        pytest.param({}, {"max_runtime": 101}, False, id="it ends too late"),
        pytest.param({}, {}, False, id="its end is unknown"),
        pytest.param({}, {"preemptible": True}, True, id="it can be evicted"),
        pytest.param({"gang": 6}, {}, True, id="the gang will not need its room"),
        pytest.param({"runtime": None}, {"max_runtime": 1}, False, id="the start is unknown"),
        pytest.param({"reserve_after": 60}, {}, True, id="there is no reservation yet"),
        pytest.param({"backfill": False}, {"max_runtime": 1}, False, id="backfill is off"),
    ],
)
def test_who_passes(situation, pod, passes):
    world = reserved(**situation)
    world.submit("small", 2, pod=pod)
    assert [release.backfilled for release in world.step().releases] == [True] * 2 * passes
    refusal = Reason.ROOM_RESERVED if world.snapshot.settings.backfill else Reason.BEHIND_OTHERS
    assert world.reason("small") == (None if passes else refusal)


def test_a_reservation_is_made_after_the_wait_and_ends_with_the_start():
    world = reserved(reserve_after=60)
    assert (world.jobs["gang"].run.reservation, world.standings["gang"].estimated_start) == (None, 1100)
    assert world.last.wake_at == pytest.approx(1060)
    world.step(60)
    assert world.jobs["gang"].run.reservation.start == 1100
    world.finish("busy")
    world.submit("urgent", 8, priority=9)
    assert {(each.job.name, each.backfilled) for each in world.step(1).releases} == {("gang", False)}
    assert world.jobs["gang"].run.reservation is None


def test_with_no_run_times_only_the_nodes_needed_drain():
    world = World(4, 4, 4, 4, reserve_after=0)
    for node, cpu in ("n0", 3), ("n1", 1), ("n2", 2), ("n3", 3):
        world.occupy(node, cpu)
    world.submit("gang", 2, cpu=4)
    world.submit("small", 7, min_member=1)
    releases = world.step().releases
    assert world.jobs["gang"].run.reservation.nodes == ("n1", "n2")
    assert {(each.node, each.avoid_nodes) for each in releases} == {("n0", ("n1", "n2")), ("n3", ("n1", "n2"))}


def test_a_reservation_never_counts_on_the_room_of_endless_pods():
    world = World(4, 4, reserve_after=0)
    world.occupy("n0", 1, endless=True)
    world.occupy("n1", 3)
    world.submit("one", 1, cpu=4)
    world.submit("both", 2, cpu=4)
    world.step()
    assert (world.jobs["one"].run.reservation.nodes, world.reason("both")) == (("n1",), Reason.TOO_LARGE)


def test_a_reservation_moves_to_start_sooner_or_off_a_lost_node_and_keeps_its_seniority():
    world = World(4, reserve_after=0)
    world.occupy("n0", 4, ends=2000)
    world.submit("gang", 4)
    world.step()
    seen = []
    for node, ends in ("n1", 3000), ("n2", 1500):
        world.node(4)
        world.occupy(node, 4, ends=ends)
        world.step(1)
        seen.append(world.jobs["gang"].run.reservation)
    world.snapshot.drop_node("n2")
    world.step(1)
    seen.append(world.jobs["gang"].run.reservation)
    assert [(each.nodes, each.start) for each in seen] == [(("n0",), 2000), (("n2",), 1500), (("n0",), 2000)]
    assert {each.since for each in seen} == {1000}


def test_jobs_that_need_different_nodes_hold_reservations_side_by_side():
    world = World(4, reserve_after=0)
    world.node(4, gpu=1)
    world.occupy("n0", 4)
    world.occupy("n1", 4)
    world.submit("gpu", like=shape(gpu=1))
    world.submit("cpu", 4)
    world.submit("later", 4)
    assert {key.name: run.reservation.nodes for key, run in world.step().runs.items()} == {
        "gpu": ("n1",),
        "cpu": ("n0",),
    }


@pytest.mark.parametrize(
    ("pod", "cause"), [({"max_runtime": 10}, Cause.OVERRAN), ({"preemptible": True}, Cause.RESERVED_ROOM)]
)
def test_a_guest_is_evicted_only_when_it_alone_is_in_the_way(pod, cause):
    world = reserved()
    world.submit("guest", 2, pod=pod)
    world.step()
    assert not world.step(50).evictions
    world.finish("busy")
    assert [each.cause for each in world.step().evictions] == [cause] * 2
    world.submit("another", 1, pod={"preemptible": True})
    result = world.step(1)
    assert (result.releases, result.runs) == ([], {})
    world.reap()
    world.step()
    assert world.running() == {"gang": 8}


def test_a_pod_that_has_not_started_has_not_overrun():
    world = reserved()
    world.change_pods("busy", world.uids("busy"), started=False)
    assert not world.step(200).evictions


def test_passers_leave_a_reserved_job_its_part_of_the_limit():
    world = World(4, 4, reserve_after=0)
    world.queue("q", namespaces=("a",), limit=resources(cpu=4))
    world.occupy("n0", 1)
    world.occupy("n1", 2)
    world.submit("big", 1, cpu=4)
    world.submit("small", 1)
    world.step()
    assert world.reason("small") == Reason.QUEUE_LIMIT


@pytest.mark.parametrize("backfill", [True, False])
@pytest.mark.parametrize("situation", ["executors", "replacement", "next pod"])
def test_a_reservation_never_blocks_a_job_that_it_waits_for(situation, backfill):
    world = World(4, reserve_after=0, backfill=backfill)
    world.occupy("n0", 1)
    world.submit("started", 2 if situation == "replacement" else 1, pod={"driver": situation == "executors"})
    world.submit("gang", 4, tenant="b")
    world.step()
    assert world.jobs["gang"].run.reservation
    if situation != "executors":
        world.remove_pods("started", world.uids("started")[:1], succeeded=situation == "next pod")
    world.step(1)
    world.step(100)
    world.add_pods("started", 1, shape())
    world.step()
    assert not world.pods("started", PodState.GATED)
