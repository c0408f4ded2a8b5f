"""The controller on a cluster too large for one machine: its store is fed directly, and its writes are not sent."""

import logging
import multiprocessing
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from statistics import median
from typing import cast

import msgspec

from bench import results, usage
from bench.results import Readings, Results
from bench.sizes import Sizes
from bench.synthetic import Cluster
from podmuster import kinds
from podmuster.controller import metrics
from podmuster.controller.decode import decoders
from podmuster.controller.informer import Events, Listing
from podmuster.controller.interpreter import tune_interpreter
from podmuster.controller.planner import Planner
from podmuster.controller.reconciler import Reconciler
from podmuster.controller.records import Member
from podmuster.controller.settings import ControllerSettings
from podmuster.controller.store import Store
from podmuster.errors import PodmusterError
from podmuster.kube import Client
from podmuster.policy import plan
from podmuster.sandbox.manifests import Manifest, kind_of

log = logging.getLogger(__name__)

_SETTINGS = ControllerSettings("podmuster-system")
_DECODE = decoders(_SETTINGS.conventions)
_PAGE = 500
_EVENTS = 15  # of each kind


def scale(sizes: Sizes, rounds: int, into: Results) -> None:
    for number in range(1, rounds + 1):
        for name, nodes in ((results.TENTH, sizes.scale_nodes // 10), (results.PODMUSTER, sizes.scale_nodes)):
            # A new process each time, whose peak memory is that of this cluster alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                readings = process.submit(measure, nodes).result()
            log.info("scale, round %d, %d nodes: %s", number, nodes, ", ".join(f"{v:.3g}" for v in readings.values()))
            into.add(name, readings)


def measure(nodes: int) -> Readings:
    """Times are CPU time. All of this work is done on one thread, and none of it waits."""
    cluster, store = Cluster(nodes, time.time()), Store(_SETTINGS)
    tune_interpreter()
    readings = {results.DECODE: sum(_list(store, kind, objects) for kind, objects in cluster.objects())}
    readings |= _plan_from_nothing(store)
    # A writer that does not lead never touches its client.
    with closing(Reconciler(cast(Client, None), store, _SETTINGS, lambda: False, lambda _: None)) as reconciler:
        reconciler.step()
        readings |= _react_to_events(cluster, store, reconciler)
    if any(sample.value for sample in next(iter(metrics.RECONCILE_ERRORS.collect())).samples[:1]):
        raise PodmusterError("the controller failed on some jobs, so its times mean nothing")
    return readings | {results.PEAK_MEMORY: usage.peak_memory_mib(os.getpid())}


def _raw(manifest: Manifest) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(manifest))


def _list(store: Store, kind: kinds.Kind, objects: Iterator[Manifest]) -> float:
    listing, seconds = Listing([], 0), 0.0
    while page := [_raw(each) for each in islice(objects, _PAGE)]:
        started = time.thread_time()
        listing.records += map(_DECODE[kind], page)
        seconds += time.thread_time() - started
    started = time.thread_time()
    store.apply(kind, listing)
    return seconds + time.thread_time() - started


def _plan_from_nothing(store: Store) -> Readings:
    """What a new leader does, with every cache cold."""
    started = time.thread_time()
    planner = Planner(store, _SETTINGS)
    planner.refresh(time.time())
    indexed = time.thread_time()
    made = plan(planner.snapshot, time.time())
    planned = time.thread_time()
    for key in planner.planned:
        made.standing(key)
    return {
        results.INDEX: indexed - started,
        results.PLAN: 1000 * (planned - indexed),
        results.EXPLAIN: 1000 * (time.thread_time() - planned),
    }


def _react_to_events(cluster: Cluster, store: Store, reconciler: Reconciler) -> Readings:
    def react(objects: Iterable[Manifest]) -> float:
        """From the watch's bytes to the end of the pass that they cause."""
        arrived = [(kind_of(each), _raw(each)) for each in objects]
        started = time.thread_time()
        for kind, raw in arrived:
            store.apply(kind, Events([(_DECODE[kind](raw), False)]))
        reconciler.step()
        return 1000 * (time.thread_time() - started)

    def job_arrives(_: int) -> float:
        gang = cluster.new_gang(1)
        return react([cluster.job(gang), cluster.pod(gang, 0)])

    def job_ends(_: int) -> float:
        gang = cluster.running.pop()
        pods = [cluster.pod(gang, index, "Succeeded") for index in range(gang.size)]
        cost = react([*pods, cluster.job(gang, complete=True)])
        bound.append(_bind_released(store))
        reconciler.step()
        return cost

    bound: list[int] = []
    big = cluster.running[0]
    events = {
        results.JOB_ARRIVES: job_arrives,
        results.JOB_ENDS: job_ends,
        results.BIG_GANG_CHANGES: lambda number: react([cluster.pod(big, number % big.size, "Succeeded")]),
        results.NODE_CHANGES: lambda number: react([cluster.node(cluster.nodes[1], cordoned=number % 2 == 0)]),
        results.QUEUE_CHANGES: lambda number: react([cluster.queue(0, weight=3 + number)]),
    }
    readings = {figure: median(map(event, range(_EVENTS))) for figure, event in events.items()}
    large = cluster.large_gang()
    react([cluster.job(large), *(cluster.pod(large, index) for index in range(large.size))])
    readings[results.BEHIND_LARGE_PODS] = median(map(job_arrives, range(_EVENTS)))
    if not any(bound):
        raise PodmusterError("jobs ended and none was started in their place, so the times mean nothing")
    return readings


def _bind_released(store: Store) -> int:
    """Stand in for the scheduler, which puts pods where the plan has them."""
    released = [pod for pod in store.pods.values() if isinstance(pod, Member) and pod.expected]
    for pod in released:
        store.amend(msgspec.structs.replace(pod, node=pod.planned_node, expected=False))
    return len(released)
