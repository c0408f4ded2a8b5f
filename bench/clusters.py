"""The clusters that the benchmark runs on: its own, or one that is already set up."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from podmuster.kube import Client
from podmuster.sandbox import install, local, manifests
from podmuster.sandbox.control_plane import ControlPlane
from podmuster.sandbox.processes import Supervisor

NODE_CPUS = 32


class LocalCluster(NamedTuple):
    client: Client
    webhook: local.Part
    controller: local.Part

    @property
    def pids(self) -> list[int]:
        return [self.webhook.process.pid, self.controller.process.pid]


@contextmanager
def bare_cluster(nodes: int) -> Iterator[ControlPlane]:
    """The sandbox's control plane without its kubelet, whose writes would be counted and timed too."""
    with Supervisor() as supervisor:
        plane = ControlPlane(supervisor, None, ())
        plane.start_etcd()
        plane.start_api_server()
        with closing(plane.client):
            plane.start_scheduler()
            install.install_crds(plane.client, install.chart_crds())
            plane.start_controller_manager()
            for number in range(nodes):
                manifests.create(plane.client, manifests.node(f"node-{number}", cpu=NODE_CPUS, memory="128Gi"))
            yield plane


@contextmanager
def local_cluster(nodes: int, controller_flags: Sequence[str] = ()) -> Iterator[LocalCluster]:
    with (
        bare_cluster(nodes) as plane,
        local.running(plane.client, [f"--kubeconfig={plane.kubeconfig}"], (), controller_flags) as parts,
    ):
        yield LocalCluster(plane.client, *parts)
