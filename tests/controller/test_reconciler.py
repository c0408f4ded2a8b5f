"""One job's trouble stays its own."""

from types import SimpleNamespace

import pytest

from podmuster import keys, kinds
from podmuster.controller import reconciler
from podmuster.controller.acting.actions import Actions
from podmuster.controller.acting.survey import Survey
from podmuster.errors import ApiError
from podmuster.policy import Cause, Eviction, JobKey, Run, plan
from podmuster.sandbox import manifests
from tests.controller.world import KEY, SETTINGS, World


class RefusedWriter:
    def submit(self, kind, name, send, done):
        done(ApiError(409, "the disruption budget has been modified"))


def test_a_pod_whose_eviction_met_a_conflict_is_not_taken_for_terminating():
    world = World()
    world.add_pod("a", preemptible="true")
    world.start("a")
    (pod,) = world.view().pods
    actions = Actions(world.store, world.planner, RefusedWriter(), SETTINGS.may_manage)
    actions.evict([Eviction(KEY, pod.uid, Cause.RECLAIMED, "for another tenant")])
    world.view()
    assert [pod.terminating for pod in world.planner.snapshot.jobs[KEY].job.pods] == [False]


def test_a_job_that_cannot_be_explained_does_not_silence_the_others():
    world = World()
    world.add_pod("a")
    world.add_pod("b", group="broken")
    world.view()
    world.planner.snapshot.drop_job(JobKey("ns", "broken"))
    news = Survey(world.store, world.planner).changed(plan(world.planner.snapshot, world.now), world.now, 60)
    assert list(news) == [(kinds.JOB_QUOTAS, KEY)]


def test_job_quotas_are_written_though_a_plan_never_settles(monkeypatch):
    def restless(*arguments):
        made = plan(*arguments)
        made.runs[KEY] = Run(requeues=1)
        return made

    published = []
    monkeypatch.setattr(reconciler, "plan", restless)
    monkeypatch.setattr(reconciler.Publisher, "work", lambda *arguments: published.append(arguments))
    world = World()
    world.add_pod("a")
    due = reconciler.Reconciler(None, world.store, SETTINGS, lambda: False, print).step()
    assert (due, len(published)) == (0, 1)


def test_plans_that_go_in_circles_around_a_resumed_job_are_not_followed_for_ever(monkeypatch):
    def restless(snapshot, *arguments):
        made = plan(snapshot, *arguments)
        made.runs[KEY] = Run(backfilled=not snapshot.jobs[KEY].run.backfilled)
        return made

    monkeypatch.setattr(reconciler, "plan", restless)
    monkeypatch.setattr(reconciler.Publisher, "work", lambda *_: None)
    world, parked = World(), manifests.job("parked", 1, job_spec={"suspend": True})
    parked["metadata"]["annotations"] = {keys.PARKED: "true"}
    parked["status"] = {"conditions": [{"type": "Suspended", "status": "True"}]}
    world.add_node(8)
    world.add_pod("a", min_member=2)
    world.put(parked)
    leader = reconciler.Reconciler(None, world.store, SETTINGS, lambda: False, print)
    goes_on = []
    for _ in range(10):
        leader.step()
        goes_on.append(world.store.changes.bears_on_plan)
    assert (goes_on[0], goes_on[-1]) == (True, False)


def test_a_plan_waits_a_moment_only_while_no_job_asks_for_room(monkeypatch):
    times, now = [], [2e9]
    monkeypatch.setattr(reconciler, "plan", lambda *arguments: times.append(arguments[1]) or plan(*arguments))
    monkeypatch.setattr(reconciler, "time", SimpleNamespace(time=lambda: now[0], thread_time=lambda: 0))
    monkeypatch.setattr(reconciler.Publisher, "work", lambda *_: None)
    world = World()
    leader = reconciler.Reconciler(None, world.store, SETTINGS, lambda: False, print)
    for name in "ab":
        world.add_pod(name, min_member=3)
        due = leader.step()
    assert (len(times), due > now[0]) == (1, True)
    now[0] = due
    leader.step()
    assert len(times) == 2
    world.add_pod("c", min_member=3)
    leader.step()
    assert len(times) == 3


@pytest.mark.parametrize(("cost", "put_off"), [(0.01, False), (0.2, True)])
def test_only_a_dear_plan_puts_off_the_next_search_for_work_to_reclaim(monkeypatch, cost, put_off):
    cpu, searches = [0], []

    def costing(snapshot, now, reclaim_after):
        cpu[0] += cost
        searches.append(now >= reclaim_after)
        return plan(snapshot, now, reclaim_after)

    clock = SimpleNamespace(time=lambda: world.now, thread_time=lambda: cpu[0])
    monkeypatch.setattr(reconciler, "plan", costing)
    monkeypatch.setattr(reconciler, "time", clock)
    monkeypatch.setattr(reconciler.Publisher, "work", lambda *_: None)
    world = World()
    leader = reconciler.Reconciler(None, world.store, SETTINGS, lambda: False, print)
    for name in "abc":  # a second apart
        world.add_pod(name)
        leader.step()
    assert searches == [True, not put_off, True]
