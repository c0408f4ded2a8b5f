"""A long line of waiting jobs on a real control plane: what it costs to keep, to pass and to pick up again."""

import logging
import time
from contextlib import closing

from bench import results, usage
from bench.clusters import NODE_CPUS, LocalCluster, local_cluster
from bench.contenders import Floor, Podmuster
from bench.load import Load, Loads
from bench.results import Readings, Results
from bench.sizes import GANG, Sizes
from podmuster.sandbox import manifests
from podmuster.sandbox.processes import wait_for

log = logging.getLogger(__name__)

PODS_PER_JOB = 10
_SPARE_CPUS = 2  # on each node: room for the small gangs, and for no pod of a waiting job
_WAITING_CPUS = "3"


def backlog(sizes: Sizes, rounds: int, into: Results) -> None:
    # The first in line gets its reservation at once, and not a minute later while nothing is meant to change.
    with local_cluster(sizes.nodes, ["--reserve-after=0s"]) as cluster, closing(Loads(cluster.client)) as loads:
        with loads.load(Floor(), clear=False) as others:
            taken = NODE_CPUS - _SPARE_CPUS
            others.create(
                [manifests.pod(f"p{n}", cpu=taken, spec={"nodeName": f"node-{n}"}) for n in range(sizes.nodes)]
            )
        with loads.load(Podmuster(), clear=False) as load:
            log.info("backlog: creating %d gated pods", sizes.backlog_jobs * PODS_PER_JOB)
            for number in range(sizes.backlog_jobs):
                load.create(load.contender.gang(f"waiting{number}", PODS_PER_JOB, _WAITING_CPUS))
            for number in range(1, rounds + 1):
                readings = _idle(cluster, sizes) | _passing(load, number) | _restart(cluster, sizes)
                log.info("backlog, round %d: %s", number, ", ".join(f"{value:.3g}" for value in readings.values()))
                into.add(results.PODMUSTER, readings)


def _settle(cluster: LocalCluster, sizes: Sizes) -> int:
    """Returns the writes so far."""
    gated = f"podmuster_pods_gated {sizes.backlog_jobs * PODS_PER_JOB:.1f}"
    wait_for("the controller to see the whole backlog", lambda: gated in cluster.controller.metrics().splitlines())
    return usage.settled_writes(cluster.client, 2 * sizes.quiet_seconds).total()


def _idle(cluster: LocalCluster, sizes: Sizes) -> Readings:
    writes = _settle(cluster, sizes)
    cpu = usage.cpu_seconds(cluster.pids)
    time.sleep(sizes.idle_seconds)
    return {
        results.IDLE_CPU: 100 * (usage.cpu_seconds(cluster.pids) - cpu) / sizes.idle_seconds,
        results.IDLE_WRITES: usage.writes(cluster.client).total() - writes,
    }


def _passing(load: Load, number: int) -> Readings:
    started = time.perf_counter()
    load.create(load.contender.gang(f"small{number}", GANG, "10m"))
    return {results.PASSING: load.bound_at(number * GANG) - started}


def _restart(cluster: LocalCluster, sizes: Sizes) -> Readings:
    writes, process = _settle(cluster, sizes), cluster.controller.process
    process.kill()
    started = time.perf_counter()
    process.start()
    cluster.controller.wait_until_leading()
    return {
        results.RESTART: time.perf_counter() - started,
        results.RESTART_WRITES: _settle(cluster, sizes) - writes,
        results.BACKLOG_MEMORY: usage.peak_memory_mib(process.pid),
    }
