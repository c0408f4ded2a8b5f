"""One time in office: from what has changed, to a plan, to writes."""

import logging
import time
from collections import deque
from collections.abc import Callable
from math import inf

from podmuster.controller import metrics
from podmuster.controller.acting.accounts import Accounts
from podmuster.controller.acting.actions import Actions
from podmuster.controller.acting.gauges import observe_wait, set_gauges
from podmuster.controller.acting.lost import LostPods
from podmuster.controller.acting.pool import Pool
from podmuster.controller.acting.publisher import MOST_IN_FLIGHT, Publisher
from podmuster.controller.acting.suspensions import Suspensions
from podmuster.controller.acting.writer import Writer
from podmuster.controller.settings import ControllerSettings
from podmuster.controller.state.learner import Learner
from podmuster.controller.state.parking import Parking
from podmuster.controller.state.planner import Planner
from podmuster.controller.state.store import Store
from podmuster.controller.workqueue import earliest
from podmuster.kube import Client
from podmuster.policy import JobKey, Plan, Run, plan

log = logging.getLogger(__name__)

_RELEASE_THREADS = 8
_DEAR_PLAN = 0.05  # seconds of CPU
_PAUSE_PER_COST = 10
_LONGEST_CIRCLE = 8  # plans
_IDLE_PLAN_GAP = 0.05  # seconds between plans while no job asks for room, as when a gang's pods arrive or are bound


class Reconciler:
    def __init__(
        self,
        client: Client,
        store: Store,
        settings: ControllerSettings,
        leading: Callable[[], bool],
        post: Callable[[Callable[[], None]], None],
        last_led: float = inf,
        planner: Planner | None = None,
    ) -> None:
        """`planner` is the one that a standby has kept."""
        self._store = store
        # Apart, so that slow status writes can never take the threads that releases need.
        self._urgent = Writer(client, _RELEASE_THREADS, leading, post)
        self._routine = Writer(client, MOST_IN_FLIGHT, leading, post)
        self._planner = planner or Planner(store, settings)
        self._actions = Actions(store, self._planner, self._urgent, settings.may_manage)
        self._publisher = Publisher(store, self._planner, self._routine, settings)
        self._lost = LostPods(store, self._planner, self._routine, settings.lost_after)
        self._clerk = Writer(client, 1, leading, post)
        self._accounts = Accounts(store, self._planner, self._clerk, settings.namespace, last_led)
        self._job_writer = Writer(client, _RELEASE_THREADS, leading, post)
        self._suspensions = Suspensions(store, self._planner.parking, self._job_writer)
        self._pool = Pool(store, self._planner, Writer(client, MOST_IN_FLIGHT, leading, post), settings)
        self._plan: Plan | None = None
        self._reclaim_after = 0.0
        self._last_runs: deque[dict[JobKey, Run]] = deque(maxlen=_LONGEST_CIRCLE)
        self._planned_at = 0.0

    @property
    def learner(self) -> Learner:
        return self._planner.learner

    @property
    def parking(self) -> Parking:
        return self._planner.parking

    @property
    def pod_writes_in_flight(self) -> int:
        return self._urgent.in_flight

    def step(self) -> float | None:
        """Do what is to be done now. Returns when to be called again if nothing else happens."""
        self._actions.retry(time.time())
        previous = self._plan
        current = self._round(time.time())
        if current is None:
            return self._planned_at and self._planned_at + _IDLE_PLAN_GAP
        busy = self._urgent.in_flight > 0
        next_parking = self._planner.parking.balance(self._planner.snapshot, time.time())
        next_lost = self._lost.work(time.time())
        next_account = self._accounts.work(time.time())
        next_pool = self._pool.work(current, time.time())
        self._publisher.work(current, time.time(), busy)
        next_parking = earliest(next_parking, self._suspensions.work(time.time()))
        if current is previous and not (busy or self._store.changes.bears_on_plan):
            self._publisher.look_ahead(time.time())
        # Carrying out a plan changes the records. The next plan waits for the loop to take in what the watches add.
        if self._store.changes.bears_on_plan or self._store.changes.causes:
            return 0
        reminders = (self._actions.retries.next_due(), self._planner.reminders.next_due())
        stuck = (self._planner.stuck.timers.next_due(), next_lost)
        timers = (next_account, next_parking, next_pool, *reminders, *stuck)
        return earliest(current.wake_at, self._publisher.next_due(busy), *timers)

    def close(self) -> None:
        self._urgent.close()
        self._routine.close()
        self._clerk.close()
        self._job_writer.close()
        self._pool.close()
        set_gauges((), ())

    def _round(self, now: float) -> Plan | None:
        """None if the plan can wait, or has failed and the next may not."""
        previous, self._plan = self._plan, None
        changes = self._planner.refresh(now)
        self._publisher.notice(changes, now)
        self._accounts.notice(changes, now)
        self._pool.notice(changes)
        self._actions.let_through(changes.jobs, now)
        if previous and not changes.bears_on_plan and (previous.wake_at is None or previous.wake_at > now):
            self._plan = previous
            return previous
        if self._planned_at <= now < self._planned_at + _IDLE_PLAN_GAP and not self._planner.snapshot.has_asks:
            return None
        self._planned_at = 0
        try:
            self._plan = self._make_plan(now)
        except Exception as error:
            self._planner.mirror.find_fault(error, lambda snapshot: plan(snapshot, now, self._reclaim_after), now)
            return None
        self._planned_at = now
        # A job that needs stand-ins gets the same room from each plan, until its real pods are there.
        called = {each.job for each in self._plan.releases if each.uid not in self._store.pods}
        self._planner.parking.call(called)
        self._actions.release((each for each in self._plan.releases if each.job not in called), now)
        self._actions.evict(self._plan.evictions)
        runs = self._plan.runs_postponing(called)
        if not self._goes_in_circles(called, runs):
            self._remember(runs, now)
        self._publisher.notice_plan()
        return self._plan

    def _make_plan(self, now: float) -> Plan:
        """Where the search for work to reclaim is dear, most plans leave it out, so that what fits starts at once."""
        started = time.thread_time()
        with metrics.PLAN_TIME.time():
            made = plan(self._planner.snapshot, now, self._reclaim_after)
        cost = time.thread_time() - started
        if cost > _DEAR_PLAN and now >= self._reclaim_after:
            self._reclaim_after = now + _PAUSE_PER_COST * cost
        return made

    def _goes_in_circles(self, called: set[JobKey], runs: dict[JobKey, Run]) -> bool:
        """Each plan places called jobs anew, so they and a reservation can swap places until their pods are there."""
        circling = runs in self._last_runs
        if called and runs and not circling:
            self._last_runs.append(runs)
        else:
            self._last_runs.clear()
        return circling

    def _remember(self, runs: dict[JobKey, Run], now: float) -> None:
        for key, run in runs.items():
            memory = self._planner.views[key].memory
            if memory.ended:
                continue
            if run.admitted_at is not None and memory.admission.admitted_at is None:
                observe_wait(self._planner.snapshot.jobs[key].tenant, max(now - memory.since, 0))
                log.info("admitted a job", extra={"job": "/".join(key), "backfilled": run.backfilled})
            if run.reservation and not memory.admission.reservation:
                log.info("reserved room", extra={"job": "/".join(key), "nodes": len(run.reservation.nodes)})
            memory.admission = run
            self._store.changes.jobs.add(key)
