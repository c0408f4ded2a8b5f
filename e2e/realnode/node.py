"""A cluster of one node: the sandbox's control plane, with containerd, the kubelet and kube-proxy."""

import json
import os
import resource
import subprocess
from contextlib import closing, contextmanager

from e2e.realnode import images
from e2e.realnode.isolation import BRIDGE, NODE_IP, NODE_NAME, POD_RANGE, SERVICE_RANGE
from podmuster.certs.issue import issue
from podmuster.kinds import NODES
from podmuster.sandbox.control_plane import ControlPlane
from podmuster.sandbox.processes import LOOPBACK, Supervisor

CNI_PLUGINS = "/usr/lib/cni"
API_SERVICE_IP = "10.96.0.1"
# What the node offers, on any machine.
CPUS = 2

_API_SERVER_FLAGS = (
    "--bind-address=0.0.0.0",
    f"--advertise-address={NODE_IP}",
    "--endpoint-reconciler-type=lease",
    f"--service-cluster-ip-range={SERVICE_RANGE}",
    "--kubelet-preferred-address-types=InternalIP",
)
_CONTAINERD = """
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{plugins}", conf_dir = "{directory}"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": BRIDGE,
            "isGateway": True,
            "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": SERVICE_RANGE}]},
        }
    ],
}


class Node(ControlPlane):
    def __init__(self, supervisor, scratch):
        super().__init__(supervisor, None, _API_SERVER_FLAGS)
        self._scratch = scratch
        self._loaded = set()
        issued = issue([LOOPBACK, NODE_IP, API_SERVICE_IP])
        (self.directory / "apiserver.crt").write_bytes(issued.certificate + issued.ca)
        (self.directory / "apiserver.key").write_bytes(issued.key)

    def load(self, image):
        if image not in self._loaded:
            self.ctr("images", "import", images.archive(self._scratch, image))
            self._loaded.add(image)

    def ctr(self, *arguments):
        return subprocess.run(["ctr", "--namespace=k8s.io", *arguments], check=True, capture_output=True).stdout

    def start_controller_manager(self):
        """With every controller: Services need their endpoints, and pods the cluster's CA."""
        flags = ["--secure-port=0", "--leader-elect=false", f"--root-ca-file={self.directory / 'apiserver.crt'}"]
        flex = f"--flex-volume-plugin-dir={self.directory / 'flex'}"
        self.controller_manager = self._start("kube-controller-manager", *flags, flex)

    def start_containerd(self):
        (cni := self.directory / "cni").mkdir()
        (cni / "pods.conflist").write_text(json.dumps(_NETWORK))
        config = self.directory / "containerd.toml"
        config.write_text(_CONTAINERD.format(sandbox=images.BASE, plugins=CNI_PLUGINS, directory=cni))
        containerd = self.supervisor.start("containerd", ["containerd", f"--config={config}"])
        containerd.wait_for("containerd", lambda: "successfully booted" in containerd.tail(100))
        self.load(images.BASE)

    def start_kubelet(self):
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "systemReserved": {"cpu": str(max(os.cpu_count() - CPUS, 0))},
            "failSwapOn": False,
            "resolvConf": "",
            "volumePluginDir": str(self.directory / "flex"),
            # What a process may not be allowed to raise.
            "oomScoreAdj": 0,
            "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
            # A full disk is not this test's concern, and a collected image could not be pulled again.
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
        }
        (config := self.directory / "kubelet.json").write_text(json.dumps(settings))
        return self._start("kubelet", f"--config={config}", f"--node-ip={NODE_IP}")

    def start_proxy(self):
        # A zero tells it to leave the kernel's setting alone.
        untouched = ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"]
        flags = [f"--cluster-cidr={POD_RANGE}", "--oom-score-adj=0", *(f"--conntrack-{each}=0" for each in untouched)]
        self._start("kube-proxy", *flags)

    def ready(self):
        node = self.client.get(NODES.path(name=NODE_NAME))
        conditions = {each["type"]: each["status"] for each in node["status"]["conditions"]}
        return conditions["Ready"] == "True" and not node["spec"].get("taints")

    def _start(self, program, *flags):
        return self.supervisor.start(program, [self.binaries / program, f"--kubeconfig={self.kubeconfig}", *flags])


@contextmanager
def real_node(scratch):
    with Supervisor() as supervisor:
        node = Node(supervisor, scratch)
        node.start_etcd()
        node.start_api_server()
        with closing(node.client):
            node.start_controller_manager()
            node.start_scheduler()
            node.start_containerd()
            node.start_proxy()
            node.start_kubelet().wait_for("the node to be ready", node.ready)
            yield node
