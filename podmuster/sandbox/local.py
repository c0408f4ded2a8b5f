"""The webhook and the controller as child processes, each under the chart's RBAC."""

import base64
import http.client
import json
import socket
import ssl
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from podmuster import keys, kube
from podmuster.certs.issue import issue
from podmuster.errors import PodmusterError
from podmuster.kinds import LEASES
from podmuster.operators import BUILT_IN, Operators
from podmuster.sandbox import install, manifests
from podmuster.sandbox.manifests import Manifest
from podmuster.sandbox.processes import LOOPBACK, Process, Supervisor

LEASE = LEASES.path(install.NAMESPACE, "podmuster-controller")


@dataclass
class Part:
    """A webhook or a controller."""

    process: Process
    port: int  # where /readyz is
    metrics_port: int
    ca: bytes | None = None

    def ready(self) -> bool:
        return _get(self.port, "/readyz", self.ca) is not None

    def leading(self) -> bool:
        return "podmuster_leader 1.0" in self.metrics().splitlines()

    def metrics(self) -> str:
        return _get(self.metrics_port, "/metrics") or ""

    def wait_until_ready(self) -> None:
        self.process.wait_for(f"the {self.process.name} to answer", self.ready)

    def wait_until_leading(self) -> None:
        self.process.wait_for("the controller to lead", lambda: self.ready() and self.leading())


class Installation:
    """What podmuster needs in a local cluster, and the means to start its parts."""

    def __init__(
        self, supervisor: Supervisor, client: kube.Client, cluster_flags: Sequence[str], port: int | None = None
    ) -> None:
        self.port = port or supervisor.free_port()
        self.cert_dir = supervisor.directory / "webhook-certificate"
        self._supervisor = supervisor
        self._client = client
        self._cluster_flags = cluster_flags
        issued = issue([LOOPBACK, "localhost"])
        self.ca = issued.ca
        self.cert_dir.mkdir()
        (self.cert_dir / "tls.crt").write_bytes(issued.certificate)
        (self.cert_dir / "tls.key").write_bytes(issued.key)

    def claim(self) -> None:
        """Refuse a cluster that another podmuster serves. Take over from one that was killed."""
        left = [found for path in self._paths() if (found := self._client.find(path))]
        for found in left:
            _refuse_if_in_use(found)
        if left:
            self.forget_leader()

    def install(self, operators: Operators = BUILT_IN) -> None:
        install.install_crds(self._client, install.chart_crds())
        manifests.apply(self._client, manifests.namespace(install.NAMESPACE, managed=False))
        for rule in install.access_rules(operators):
            manifests.apply(self._client, rule)
        for rule in _optional_rules():  # A run that was killed may have left them.
            install.remove(self._client, manifests.path_of(rule))

    def register(self, port: int | None = None, operators: Operators = BUILT_IN) -> None:
        """Point the API server at the webhook."""
        for configuration in install.webhook_configurations(port or self.port, self.ca, operators):
            manifests.apply(self._client, configuration)

    def uninstall(self) -> None:
        """The CRDs stay, and with them the users' objects."""
        for path in self._paths():
            install.remove(self._client, path)

    def forget_leader(self) -> None:
        """Spares the next controller the wait for a dead one's Lease."""
        install.remove(self._client, LEASE)

    def start_webhook(self, flags: Sequence[str] = (), port: int | None = None) -> Part:
        port, metrics_port = port or self.port, self._supervisor.free_port()
        ours = [f"--port={port}", f"--metrics-port={metrics_port}", f"--cert-dir={self.cert_dir}", "--workers=1"]
        return Part(self._start("webhook", [*ours, *flags]), port, metrics_port, self.ca)

    def start_controller(self, flags: Sequence[str] = ()) -> Part:
        if any(flag.startswith("--lost-after") for flag in flags):
            for rule in install.lost_pod_rules():
                manifests.apply(self._client, rule)
        if not {"--placeholders", "--grow-pool"}.isdisjoint(flags):
            for rule in install.placeholder_rules():
                manifests.apply(self._client, rule)
        port = self._supervisor.free_port()
        return Part(self._start("controller", [f"--metrics-port={port}", *flags]), port, port)

    def _start(self, part: str, flags: Sequence[str]) -> Process:
        # One heap, as in the image. -P: a folder named podmuster in the working directory is not this package.
        command = [
            "/usr/bin/env",
            "MALLOC_ARENA_MAX=1",
            sys.executable,
            "-P",
            "-m",
            "podmuster",
            part,
            *self._cluster_flags,
        ]
        common = [f"--as={install.account(part)}", f"--namespace={install.NAMESPACE}", f"--host={LOOPBACK}"]
        return self._supervisor.start(part, [*command, *common, *flags])

    def _paths(self) -> list[str]:
        made = [*install.webhook_configurations(self.port, self.ca), *install.access_rules(), *_optional_rules()]
        return [manifests.path_of(manifest) for manifest in made]


def _optional_rules() -> list[Manifest]:
    return [*install.lost_pod_rules(), *install.placeholder_rules()]


@contextmanager
def running(
    client: kube.Client,
    cluster_flags: Sequence[str],
    webhook_flags: Sequence[str] = (),
    controller_flags: Sequence[str] = (),
    port: int | None = None,
) -> Iterator[tuple[Part, Part]]:
    """Yields the webhook and the controller once a pod has passed through the one and the other leads."""
    refuse_if_remote(client.server)
    chosen = [flag.partition("=")[2] for flag in webhook_flags if flag.startswith("--workloads=")]
    operators = Operators(json.loads(chosen[-1])) if chosen else BUILT_IN
    with Supervisor() as supervisor:
        installation = Installation(supervisor, client, cluster_flags, port)
        installation.claim()
        if port:
            _refuse_if_taken(port)
        try:
            installation.install(operators)
            webhook = installation.start_webhook(webhook_flags)
            # Under the same name, a controller that is started again leads at once. No two live runs share a port.
            controller = installation.start_controller([f"--identity=run-{installation.port}", *controller_flags])
            webhook.wait_until_ready()
            installation.register(operators=operators)
            install.wait_until_pods_are_gated(client)
            controller.wait_until_leading()
            yield webhook, controller
        finally:
            for process in supervisor.processes:
                if process.name == "controller":
                    process.stop()  # It needs its role to give up the Lease.
            installation.uninstall()


def refuse_if_remote(server: str) -> None:
    """The API server calls the webhook at a loopback address, so it must run on this machine."""
    try:
        family, _, _, _, address = socket.getaddrinfo(urlsplit(server).hostname, 0)[0]
        with socket.socket(family) as probe:
            probe.bind(address)
    except OSError:
        raise PodmusterError(
            f"the cluster at {server} is not on this machine, so it could not reach the webhook. "
            "Install the Helm chart there, or choose another cluster with --kubeconfig or --context."
        ) from None


def _refuse_if_taken(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise PodmusterError(f"port {port} is taken or forbidden (error {error.errno}): choose another") from None


def _refuse_if_in_use(found: Manifest) -> None:
    what = f"{found['kind']} {found['metadata']['name']}"
    maker = found["metadata"].get("labels", {}).get(keys.MANAGED_BY)
    if maker != install.LOCAL[keys.MANAGED_BY]:
        raise PodmusterError(
            f"podmuster is installed in this cluster: the {what} was made by {maker or 'something else'}. "
            "Use that installation, or remove it first (helm uninstall)."
        )
    for webhook in found.get("webhooks", [])[:1]:
        port = urlsplit(webhook["clientConfig"].get("url", "")).port
        if port and _get(port, "/healthz", base64.b64decode(webhook["clientConfig"]["caBundle"])) is not None:
            raise PodmusterError(f"another `podmuster run` serves this cluster, on port {port}. Stop it first.")


def _get(port: int, path: str, ca: bytes | None = None) -> str | None:
    """The body of a 200 answer on loopback."""
    connection = (
        http.client.HTTPSConnection(LOOPBACK, port, timeout=5, context=ssl.create_default_context(cadata=ca.decode()))
        if ca
        else http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    )
    try:
        with closing(connection):
            connection.request("GET", path)
            with connection.getresponse() as response:
                return response.read().decode() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
