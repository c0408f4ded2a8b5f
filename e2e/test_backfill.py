"""Passing, reservations and overruns, with the real kube-scheduler."""

import pytest

from e2e.harness import annotations, consistently, eventually, gated, job, pod
from podmuster import keys

AT_ONCE = "--reserve-after=0"


@pytest.fixture
def reserved(cluster, podmuster, ns):
    """Of two nodes, one is busy for an hour at most, and a gang has reserved both."""
    podmuster.controller.restart(AT_ONCE)
    cluster.add_nodes(2, cpu=4)
    ns.create(pod("busy", group="busy", cpu=4, max_runtime="1h"))
    eventually(ns.running, ["busy"])
    ns.create(job("gang", 2, cpu=4, min_member="all"))
    eventually(lambda: ns.job_quota("job-gang")["status"]["estimatedStart"])
    return ns


def test_only_a_short_job_passes_and_the_reservation_outlives_the_controller(reserved, podmuster):
    ns = reserved
    ns.create(job("long", 1, max_runtime="2h"))
    ns.create(job("short", 1, max_runtime="10m"))
    (short,) = eventually(lambda: ns.running("short"))
    assert annotations(ns.pod(short))[keys.BACKFILLED] == "true"
    eventually(lambda: ns.job_quota("job-long")["status"]["reason"], "RoomReserved")

    since = ns.job_quota("job-gang")["status"]["run"]
    podmuster.controller.kill()
    podmuster.controller.start("--reserve-after=1h")  # so that it could not make the reservation anew
    ns.create(job("later", 1))
    eventually(lambda: ns.job_quota("job-later")["status"]["reason"], "RoomReserved")
    assert ns.job_quota("job-gang")["status"]["run"] == since

    ns.finish("busy", short)
    eventually(lambda: len(ns.running("gang")), 2)
    assert all(keys.BACKFILLED not in annotations(each) for each in ns.pods("gang"))
    assert all(map(gated, ns.pods("long") + ns.pods("later")))


def test_an_overrunner_is_evicted_when_it_alone_is_in_the_way(reserved):
    ns = reserved
    ns.create(pod("overrunner", group="overrunner", max_runtime=1))
    eventually(ns.running, ["busy", "overrunner"])
    consistently(ns.running, ["busy", "overrunner"], seconds=2.5)
    ns.finish("busy")
    eventually(lambda: len(ns.running("gang")), 2)
    assert "overrunner" not in ns.running()
