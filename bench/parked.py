"""The scale case's cluster, with ten times as many waiting Jobs, all parked."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from itertools import chain
from statistics import median

from bench import fed, results, usage
from bench.results import Readings, Results
from bench.scale import job_ends
from bench.sizes import Sizes
from bench.synthetic import Cluster, Gang
from podmuster import keys, kinds
from podmuster.controller.settings import ControllerSettings
from podmuster.controller.state.store import Store
from podmuster.errors import PodmusterError
from podmuster.sandbox.manifests import Manifest

log = logging.getLogger(__name__)

_SETTINGS = ControllerSettings(fed.SETTINGS.namespace)
_TIMES_AS_MANY = 10
_EVENTS = 15


class Parked(Cluster):
    def __init__(self, nodes: int, now: float) -> None:
        super().__init__(nodes, now)
        gangs = (self.new_gang(gang.size, gang.on_gpus) for gang in self.waiting * _TIMES_AS_MANY)
        self.parked = {gang.name: gang for gang in gangs}
        del self.waiting[len(self.waiting) // 40 :]  # As many keep their pods as --max-gated-pods allows.

    def objects(self) -> Iterator[tuple[kinds.Kind, Iterator[Manifest]]]:
        more = {kinds.JOBS: self.parked_job, kinds.JOB_QUOTAS: self._job_quota}
        for kind, objects in super().objects():
            yield kind, chain(objects, map(more[kind], self.parked.values())) if kind in more else objects

    def parked_job(self, gang: Gang) -> Manifest:
        job = self.job(gang)
        job["spec"]["suspend"] = True
        job["metadata"]["annotations"] = {keys.PARKED: "true"}
        job["status"] = {"conditions": [{"type": "Suspended", "status": "True"}]}
        return job


def parked(sizes: Sizes, rounds: int, into: Results) -> None:
    for number in range(1, rounds + 1):
        for name, nodes in ((results.TENTH, sizes.scale_nodes // 10), (results.PODMUSTER, sizes.scale_nodes)):
            readings = fed.in_new_process(_measure, nodes)
            log.info("parked, round %d, %d nodes: %s", number, nodes, ", ".join(f"{v:.3g}" for v in readings.values()))
            into.add(name, readings)


def _measure(nodes: int) -> Readings:
    cluster, store = Parked(nodes, time.time()), Store(_SETTINGS)
    fed.fill(store, cluster)
    standby = fed.standing_by(store, _SETTINGS)
    if len(standby.planned) < len(cluster.parked):
        raise PodmusterError("the parked Jobs were not planned, so the figures mean nothing")
    with fed.leading(store, standby, _SETTINGS) as leader:
        arrives = median(_then_resume(cluster, leader, _job_arrives) for _ in range(_EVENTS))
        ends = median(_then_resume(cluster, leader, job_ends) for _ in range(_EVENTS))
    return {
        results.PARKED_JOB_ARRIVES: arrives,
        results.PARKED_JOB_ENDS: ends,
        results.PARKED_MEMORY: usage.peak_memory_mib(os.getpid()),
    }


def _job_arrives(cluster: Parked, leader: fed.Leader) -> float:
    gang = cluster.new_gang(8)
    cluster.parked[gang.name] = gang
    return leader.react([cluster.parked_job(gang)])


def _then_resume(cluster: Parked, leader: fed.Leader, event: Callable[[Parked, fed.Leader], float]) -> float:
    """Times the event, and then stands in for the Job controller, which makes the pods of what was resumed."""
    cost = event(cluster, leader)
    gangs = [cluster.parked.pop(name) for name in leader.resumed()]
    leader.react(each for gang in gangs for each in (cluster.job(gang), *cluster.pods(gang)))
    return cost
