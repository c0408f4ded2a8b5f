import pytest

from podmuster.policy import Cause, NodeTerm, PodState, Requirement
from podmuster.policy.steps import blocked
from podmuster.reasons import Reason, Wait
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


def old_backlog(cpu=1):
    """Tenant a fills 8 CPUs, and has many more jobs that have waited long enough to reserve."""
    world = World(8)
    for number in range(20):
        world.submit(f"old{number}", cpu=cpu)
    world.step()
    world.step(100)
    return world


@pytest.mark.parametrize("newcomer", [{"tenant": "b"}, {"priority": 1}])
def test_an_old_backlog_does_not_reserve_every_turn_away_from_a_newcomer(newcomer):
    world = old_backlog()
    world.submit("new", **newcomer)
    for name in ("old0", "old1"):  # the first one's room was reserved before the newcomer came
        world.finish(name)
        world.step(1)
    assert "new" in world.running()


def test_a_newcomer_does_not_keep_a_larger_job_from_reserving():
    world = old_backlog()
    world.submit("big", 4, priority=1)
    world.step(100)
    world.submit("new", tenant="b")
    world.finish("old0")
    world.step(1)
    assert world.jobs["big"].run.reservation


@pytest.mark.parametrize("cpu", [1, 2])
def test_an_elastic_job_gets_its_share_beside_an_old_backlog(cpu):
    world = old_backlog(cpu)
    world.submit("elastic", 8, tenant="b", min_member=1)
    for number in range(10):
        world.finish(f"old{number}")
        world.step(100)
    assert world.running()["elastic"] == 4


def test_a_gang_does_not_starve_beside_an_extra_pod_that_small_jobs_keep_passing():
    world = World(12)
    world.submit("elastic", 1, cpu=1, tenant="b")
    for number in range(11):
        world.submit(f"small{number}")
    world.step()
    world.add_pods("elastic", 1, shape(4))
    world.submit("gang", 6)
    world.step(100)
    world.finish("small0")
    world.submit("passer")
    world.step(1)
    assert world.jobs["gang"].run.reservation


def test_two_reservations_do_not_wait_for_each_others_part_of_a_lowered_limit():
    world = World(reserve_after=0)
    world.queue("q", namespaces=("a",), limit=resources(cpu=8))
    for zone in "xy":
        world.node(4, {"zone": zone}, name=zone)
        world.occupy(zone, 1)
        world.submit(zone, 4, like=shape(node_selector=(("zone", zone),)))
    world.step()
    world.submit("small")
    world.step()
    assert world.message("small").endswith("past 8 cpu, counting its job with a reservation")
    world.finish("small")
    world.queue("q", namespaces=("a",), limit=resources(cpu=6))
    for uid in list(world.occupants):
        world.vacate(uid)
    world.step(1)
    assert world.running() == {"x": 4}


def test_the_plan_wakes_when_the_last_pod_of_a_gang_overruns():
    world = World(4, 4, reserve_after=0)
    world.submit("slow", 2, cpu=4, pod={"max_runtime": 100})
    world.step()
    world.change_pods("slow", world.uids("slow")[1:], since=1020)
    world.submit("waiter", cpu=4)
    result = world.step(100)
    assert (result.evictions, result.wake_at) == ([], 1120)
    assert len(world.step(20).evictions) == 2


def test_a_gang_that_starts_from_its_reservation_is_no_guest_of_the_next():
    world = World(4, reserve_after=0)
    world.submit("first", 4)
    world.step()
    world.submit("gang", 4, min_member=3, pod={"preemptible": True})
    world.submit("next", cpu=3)
    world.change("next", priority=1, preempts=False, obstacle=Wait(Reason.SUSPENDED, ""))
    world.step(1)
    world.change("next", obstacle=None)
    world.finish("first")
    for _ in range(3):
        assert not world.step(5).evictions
    assert world.running()["gang"] >= 3


def test_jobs_that_each_shun_another_node_share_one_reservation():
    world = World(2, 2, 2, reserve_after=0)
    world.submit("full", 6)
    world.step()
    for node in world.nodes:
        shunned = NodeTerm(match_fields=(Requirement("metadata.name", "NotIn", (node,)),))
        world.submit(f"not-{node}", like=shape(2, node_terms=(shunned,)))
    world.step(1)
    assert [name for name, job in world.jobs.items() if job.run.reservation] == ["not-n0"]


def test_past_the_most_reservations_only_a_tenant_with_none_gets_one(monkeypatch):
    monkeypatch.setattr(blocked, "MOST_RESERVATIONS", 2)
    world = World(reserve_after=0)
    for rack in "12345":
        world.node(1, labels={"rack": rack})
    world.submit("full", 5, tenant="b")
    world.step()
    for rack, tenant in zip("12345", "aaabb", strict=True):
        world.submit(f"{tenant}{rack}", like=shape(node_selector=(("rack", rack),)), tenant=tenant)
    world.step(1)
    assert [name for name, job in world.jobs.items() if job.run.reservation] == ["a1", "a2", "b4"]


def test_overrunners_go_for_a_mixed_gang_though_each_of_its_shapes_fits_already():
    world = World(6, reserve_after=0)
    world.submit("late", 2, pod={"max_runtime": 10})
    world.step()
    world.submit("mixed", 1, cpu=3, min_member=2)
    world.add_pods("mixed", 1, shape(2))
    assert len(world.step(20).evictions) == 2


@pytest.mark.parametrize("least", [1, 4])
@pytest.mark.parametrize("passing", [None, "an old reservation", "a new one"])
def test_a_postponed_job_keeps_its_turn_before_those_that_reserve_behind_it(passing, least):
    world = World(4, reserve_after=0)
    if passing:
        world.node(1, labels={"gpus": "true"})
        world.occupy("n1", 1)
        world.submit("elsewhere", like=shape(1, node_selector=(("gpus", "true"),)))
    if passing == "an old reservation":
        world.step()
    world.submit("first", 4, min_member=least)
    world.submit("second", 3)
    world.step(1, postponing={"first"})
    assert world.jobs["second"].run.reservation
    rest = world.step(1, postponing={"first"})
    assert (rest.releases, rest.runs) == ([], {})
    assert [(each.job.name, each.backfilled) for each in world.step(1).releases] == 4 * [("first", bool(passing))]
    assert world.jobs["first"].run.turn is None


def test_a_postponed_job_loses_its_turn_once_it_would_delay_the_reservation_that_it_passed():
    world = reserved()
    world.submit("small", 2, pod={"max_runtime": 90})
    world.step(postponing={"small"})
    assert world.jobs["small"].run.turn is not None
    assert not world.step(20).releases
    assert world.jobs["small"].run.turn is None


@pytest.mark.parametrize("reserved_first", [False, True])
def test_a_postponed_job_whose_room_has_gone_does_not_take_a_reservations(reserved_first):
    world, large = World(reserve_after=0), (("large", "true"),)
    world.node(8, labels=dict(large))
    world.node(2)
    world.submit("busy", like=shape(5, node_selector=large), pod={"max_runtime": 100})
    world.step()
    world.submit("small", cpu=2, priority=-reserved_first)
    world.submit("gang", cpu=8)
    world.step(1, postponing={"small"})
    assert world.jobs["small"].run.turn.nodes == ("n1",)
    world.change_node("n1", schedulable=False)
    assert not world.step(1).releases
    assert world.jobs["gang"].run.reservation.start == 1100
