"""Thousands of gangs for a cluster that holds four, on a real control plane: with parking, and without."""

import logging
from contextlib import closing
from statistics import mean

from bench import results, usage
from bench.clusters import NODE_CPUS, local_cluster
from bench.contenders import Podmuster
from bench.load import Loads
from bench.results import Readings, Results
from bench.runner import running
from bench.sizes import GANG, Sizes

log = logging.getLogger(__name__)

_AT_ONCE = 4


def sweep(sizes: Sizes, rounds: int, into: Results) -> None:
    for name, most_gated in rounds * ((results.PODMUSTER, sizes.most_gated), (results.UNPARKED, 0)):
        readings = _sweep(sizes, most_gated)
        log.info("sweep, %s: %s", name, ", ".join(f"{value:.4g}" for value in readings.values()))
        into.add(name, readings)


def _sweep(sizes: Sizes, most_gated: int) -> Readings:
    with (
        local_cluster(_AT_ONCE, [f"--max-gated-pods={most_gated}"]) as cluster,
        closing(Loads(cluster.client)) as loads,
        loads.load(Podmuster(), clear=False) as load,
        running(load, GANG) as runner,
    ):
        names = [f"j{number:05}" for number in range(sizes.line)]
        load.create([load.contender.job(name, GANG, str(NODE_CPUS // GANG)) for name in names], together=False)
        usage.settled_writes(cluster.client, 2 * sizes.quiet_seconds)
        readings: Readings = {results.GATED_ONCE_IN: runner.gated}

        # Slowly enough for room, and not CPU, to be what Jobs wait for.
        paced = sizes.line // 5
        runner.run(paced, sizes.sweep_run_seconds)
        # Without parking, the rest would show nothing new.
        runner.run(sizes.line - paced if most_gated else _AT_ONCE)
        successors = list(runner.starts.values())[_AT_ONCE:]
        idle = mean(start - end for start, end in zip(successors, runner.ends[:paced], strict=False))
        passed = max(abs(names.index(name) - place) for place, name in enumerate(list(runner.starts)))
        return readings | {
            results.MOST_GATED: runner.most_gated,
            results.IDLE_ROOM: 1000 * idle,
            results.OUT_OF_ORDER: passed,
        }
