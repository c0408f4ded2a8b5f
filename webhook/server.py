"""The webhook as a gunicorn application."""

import gc
import logging
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from msgspec import Struct

from podmuster.errors import PodmusterError
from podmuster.webhook.app import metrics_app
from podmuster.webhook.tls import ServingCertificate
from podmuster.webhook.worker import LONGEST_DRAIN, Worker

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 900  # for each worker, inside the usual limit of 1,024 open files
_THREADS = 64  # started as needed; a thread is held for long only by a PodGroup write
_KEEP_ALIVE = 120  # more than the API server's 90 s, so that we never close a connection that it is about to use


class Settings(Struct, frozen=True):
    host: str
    port: int
    metrics_port: int
    cert_dir: Path
    workers: int
    shutdown_delay: int


class _RootLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages to the root logger, which writes JSON."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, reviews: WSGIApplication, settings: Settings) -> None:
        self.settings = settings
        self.certificate = ServingCertificate(settings.cert_dir)
        self._reviews = reviews
        self._metrics = metrics_app()
        self._listeners = [
            f"fd://{_listen(settings.host, port)}" for port in (settings.port, settings.metrics_port) if port
        ]
        super().__init__()

    def load_config(self) -> None:
        config = {
            "bind": self._listeners,
            "workers": self.settings.workers,
            "worker_class": Worker,
            "threads": _THREADS,
            "worker_connections": MOST_CONNECTIONS,
            "keepalive": _KEEP_ALIVE,
            "graceful_timeout": self.settings.shutdown_delay + LONGEST_DRAIN + 1,
            "preload_app": True,
            "control_socket_disable": True,
            "worker_tmp_dir": "/dev/shm" if Path("/dev/shm").is_dir() else None,  # writable under a read-only root
            "logger_class": _RootLogger,
            "loglevel": "warning",
            "when_ready": self._ready,
        }
        for name, value in config.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return self._route

    def reload(self) -> None:
        """SIGHUP only replaces the workers: there is no file to read again, and the ports are already ours."""

    def _route(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        plain = environ["SERVER_PORT"] == str(self.settings.metrics_port)
        return (self._metrics if plain else self._reviews)(environ, start_response)

    def _ready(self, _: object) -> None:
        self.certificate.context()
        # Workers share the master's pages for as long as no collection writes to them.
        gc.collect()
        gc.freeze()
        log.info("ready", extra={"host": self.settings.host, "port": self.settings.port})


def _listen(host: str, port: int) -> int:
    """The descriptor of a listening socket. gunicorn would retry a taken port for 5 s, and not say which it was."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::").detach()
    except (OSError, ValueError) as error:
        raise PodmusterError(f"cannot listen on {host} port {port}: {error}") from error
