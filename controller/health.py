"""Probes and metrics, over plain HTTP."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client

from podmuster.controller.loop import Controller
from podmuster.errors import PodmusterError

_STUCK_AFTER = 120


def serve_health(controller: Controller, host: str, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            probes = {"/healthz": time.monotonic() - controller.last_pass < _STUCK_AFTER, "/readyz": controller.ready}
            if path == "/metrics":
                self._answer(200, prometheus_client.generate_latest())
            elif path in probes:
                self._answer(*((200, b"ok\n") if probes[path] else (503, b"not ok\n")))
            else:
                self._answer(404, b"not found\n")

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise PodmusterError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, args=(60,), name="health", daemon=True).start()
