"""Those who are measured. They get the same pods, and differ in how a pod says that it is one of a gang."""

from collections.abc import Sequence

from bench import results
from podmuster.kinds import JOB_QUOTAS, POD_GROUPS, Kind
from podmuster.sandbox import manifests
from podmuster.sandbox.manifests import Manifest
from podmuster.sandbox.scope import Namespace


class Contender:
    name: str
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


class Floor(Contender):
    """Plain pods in an unmanaged namespace."""

    name = results.FLOOR


class Limit(Contender):
    """The least that a design built on gates can cost: the clients gate their pods and release them."""

    name = results.LIMIT
    releases_own_pods = True

    def _marks(self, group: str, size: int) -> Manifest:
        return {"spec": {"schedulingGates": [{"name": "bench.podmuster.io/own"}]}}


class Podmuster(Contender):
    name = results.PODMUSTER
    makes = (POD_GROUPS, JOB_QUOTAS)

    def prepare(self, namespace: Namespace) -> None:
        namespace.make(managed=True)

    def _marks(self, group: str, size: int) -> Manifest:
        return {"group": group, "min_member": size}
