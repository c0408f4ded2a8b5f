import pytest

from podmuster.quantity import GPU
from podmuster.simulate.replay import Attempt
from podmuster.simulate.scenario import Scenario
from podmuster.simulate.summary import Period, Waits, occupancy, summarize, waiting
from podmuster.simulate.trace import TraceJob

SCENARIO = Scenario(2, 2000, gpus=1000)
WIDE = TraceJob(1, 100, 60, pods=4, tenant="a")
BRIEF = TraceJob(2, 100, 2, gpus=1000, tenant="b")
EVICTED = TraceJob(3, 110, 20, pods=2, tenant="b")
ATTEMPTS = [
    Attempt(BRIEF, queued=100, start=100, end=102, backfilled=True, evicted=False),
    Attempt(EVICTED, queued=110, start=110, end=120, backfilled=True, evicted=True),
    Attempt(WIDE, queued=100, start=120, end=180, backfilled=False, evicted=False),
    Attempt(EVICTED, queued=120, start=180, end=200, backfilled=False, evicted=False),
]


def test_the_figures_of_a_small_replay():
    summary = summarize(ATTEMPTS, SCENARIO, {"no run time": 2})
    assert (summary.jobs, summary.mean_wait, summary.max_wait, summary.makespan) == (3, 30, 70, 100)
    assert summary.mean_bounded_slowdown == pytest.approx((1 + 80 / 60 + 90 / 20) / 3)
    assert summary.utilization == pytest.approx((2 + 4 * 60 + 2 * 20) / 400)
    assert summary.utilization_by_resource[GPU] == pytest.approx(0.01)
    assert (summary.backfilled, summary.evictions, summary.skipped) == (1, 1, 2)
    assert summary.tenants["b"] == Waits(2, mean_wait=35, p95_wait=70, max_wait=70, mean_bounded_slowdown=2.75)


def test_the_95th_percentile_is_the_wait_that_95_jobs_of_100_do_not_exceed():
    attempts = [Attempt(BRIEF, 100, 100 + wait, 102 + wait, False, False) for wait in range(1, 101)]
    assert summarize(attempts, SCENARIO, {}).p95_wait == 95


def test_slices_hold_means_over_time_and_include_evicted_work():
    period = Period(100, 100, slices=4)
    assert occupancy(ATTEMPTS, SCENARIO, "cpu", period) == pytest.approx([0.42, 1, 1, 0.6])
    assert waiting(ATTEMPTS, period) == pytest.approx([1, 1, 1, 0.2])
