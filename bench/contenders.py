"""Those who are measured. They get the same pods, and differ in how a pod says that it is one of a gang."""

from collections.abc import Sequence

from bench import results
from podmuster.kinds import JOB_QUOTAS, POD_GROUPS, Kind
from podmuster.sandbox import manifests
from podmuster.sandbox.manifests import Manifest
from podmuster.sandbox.scope import Namespace

_KUEUE = "kueue.x-k8s.io"


class Floor:
    """Plain pods in an unmanaged namespace."""

    name = results.FLOOR
    releases_own_pods = False
    makes: Sequence[Kind] = ()

    def __init__(self, pids: Sequence[int] = ()) -> None:
        self.pids = pids  # of its processes on this machine

    def prepare(self, namespace: Namespace) -> None:
        namespace.make(managed=False)

    def gang(self, group: str, size: int, cpu: str = "100m") -> list[Manifest]:
        return [manifests.pod(f"{group}-{n}", cpu=cpu, memory="64Mi", **self._marks(group, size)) for n in range(size)]

    def _marks(self, group: str, size: int) -> Manifest:
        return {}


Contender = Floor


class Limit(Floor):
    """The least that a design built on gates can cost: the clients gate their pods and release them."""

    name = results.LIMIT
    releases_own_pods = True

    def _marks(self, group: str, size: int) -> Manifest:
        return {"spec": {"schedulingGates": [{"name": "bench.podmuster.io/own"}]}}


class Podmuster(Floor):
    name = results.PODMUSTER
    makes = (POD_GROUPS, JOB_QUOTAS)

    def prepare(self, namespace: Namespace) -> None:
        namespace.make(managed=True)

    def _marks(self, group: str, size: int) -> Manifest:
        return {"group": group, "min_member": size}


class Kueue(Floor):
    """Needs Kueue's pod integration, and a ClusterQueue `bench` that has CPU and memory for every namespace."""

    name = results.KUEUE
    makes = (Kind(f"{_KUEUE}/v1beta2", "Workload", "workloads"),)

    def prepare(self, namespace: Namespace) -> None:
        super().prepare(namespace)
        queue = {"apiVersion": f"{_KUEUE}/v1beta2", "kind": "LocalQueue", "metadata": {"name": "bench"}}
        namespace.create(queue | {"spec": {"clusterQueue": "bench"}})

    def _marks(self, group: str, size: int) -> Manifest:
        return {
            "labels": {f"{_KUEUE}/queue-name": "bench", f"{_KUEUE}/pod-group-name": group},
            "annotations": {f"{_KUEUE}/pod-group-total-count": str(size)},
        }
