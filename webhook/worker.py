"""gunicorn's threaded worker, changed so that slow and idle clients hold no thread.

The stock worker gives a connection a thread from its first byte, with no timeout, so a few clients that stall in the
handshake or the body stop every review. Here the main loop does all the reading, and a thread gets only whole requests.
"""

import selectors
import socket
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

from gunicorn import http
from gunicorn.http.errors import LimitRequestHeaders
from gunicorn.workers.gthread import ThreadWorker

from podmuster.webhook.connections import LONGEST_HEAD, Connection

REQUEST_PATIENCE = 5  # seconds for a handshake, or a request that has begun, to arrive
LONGEST_DRAIN = 10  # the API server has given up by then
MOST_BUFFERED = 32 << 20

_SEND_PATIENCE = 2
_IDLE_LINGER = 1  # seconds that a stopping worker waits for a request that may be on its way
_TICK = 1.0
_STOPPING_TICK = 0.05


class Worker(ThreadWorker):  # type: ignore[misc]
    def run(self) -> None:
        # Connections that no thread has, each with the time at which it is closed, soonest first.
        self._arriving: dict[Connection, float] = {}
        self._idle: dict[Connection, float] = {}
        self._buffered = 0
        self.poller.register(self.method_queue.fileno(), selectors.EVENT_READ, self.method_queue.run_callbacks)
        self.set_accept_enabled(True)
        while self.alive and self.is_parent_alive():
            self._turn(_TICK)
        self._drain(0 if self.alive else self.app.settings.shutdown_delay)

    def _drain(self, delay: float) -> None:
        """Each answer now closes its connection, so the API server, which never retries, turns to other replicas."""
        self.alive = False
        accept_until = time.monotonic() + delay
        while time.monotonic() < accept_until:
            self._turn(_STOPPING_TICK)
        self.set_accept_enabled(False)
        for listener in self.sockets:
            while self.accept(listener):
                pass
            listener.close()
        stopped = time.monotonic()
        while self.nr_conns and time.monotonic() < stopped + LONGEST_DRAIN:
            self._turn(_STOPPING_TICK)
            if time.monotonic() > stopped + _IDLE_LINGER:
                for connection in [*self._idle, *self._arriving]:
                    if not connection.received:
                        self._close(connection)
        self.tpool.shutdown(wait=False)

    def _turn(self, timeout: float) -> None:
        self.notify()
        self.wait_for_and_dispatch_events(timeout)
        now = time.monotonic()
        for waiting in (self._arriving, self._idle):
            while waiting and waiting[oldest := next(iter(waiting))] <= now:
                self._close(oldest)

    def accept(self, listener: Any) -> bool:
        try:
            sock, client = listener.accept()
        except OSError:
            return False
        if self.nr_conns >= self.worker_connections and (self._arriving or self._idle):
            # The newcomer may be the API server, so the longest wait in the larger crowd ends.
            crowd = self._arriving if len(self._arriving) >= len(self._idle) else self._idle
            self._close(next(iter(crowd)))
        server = listener.getsockname()
        try:
            sock.setblocking(False)
            if server[1] != self.app.settings.metrics_port:
                context = self.app.certificate.context()
                if context is None:
                    raise ConnectionRefusedError("no certificate yet")
                sock = context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        except OSError:
            sock.close()
            return True
        self.nr_conns += 1
        self._watch(Connection(sock, client, server))
        return True

    def _watch(self, connection: Connection) -> None:
        """Its time runs from the start of a request, not from its latest byte."""
        waiting, seconds = (self._idle, self.cfg.keepalive) if connection.idle else (self._arriving, REQUEST_PATIENCE)
        if connection in waiting:
            return
        if not (self._arriving.pop(connection, None) or self._idle.pop(connection, None)):
            self.poller.register(connection.sock, selectors.EVENT_READ, partial(self._read, connection))
        waiting[connection] = time.monotonic() + seconds

    def _unwatch(self, connection: Connection) -> None:
        if self._arriving.pop(connection, None) or self._idle.pop(connection, None):
            self.poller.unregister(connection.sock)

    def _close(self, connection: Connection) -> None:
        self._unwatch(connection)
        self._buffered -= len(connection.received)
        self.nr_conns -= 1
        connection.sock.close()

    def _read(self, connection: Connection, _: socket.socket) -> None:
        if connection not in self._idle and connection not in self._arriving:
            return  # closed earlier in this turn
        self._buffered -= len(connection.received)
        connected = connection.receive()
        self._buffered += len(connection.received)
        if not connected:
            self._close(connection)
        elif not self._dispatch(connection):
            self._watch(connection)
            if self._buffered > MOST_BUFFERED and self._arriving:
                self._close(max(self._arriving, key=lambda other: len(other.received)))

    def _dispatch(self, connection: Connection) -> bool:
        before = len(connection.received)
        request = connection.take_request()
        if request is None:
            return False
        self._buffered += len(connection.received) + len(request) - before
        self._unwatch(connection)
        self.tpool.submit(self._answer, connection, request)
        return True

    def _answer(self, connection: Connection, data: bytes) -> None:
        """Runs in a thread."""
        request, keep = None, False
        try:
            connection.sock.settimeout(_SEND_PATIENCE)
            if b"\r\n\r\n" not in data:
                raise LimitRequestHeaders(f"more than {LONGEST_HEAD} bytes")
            request = next(http.get_parser(self.cfg, [data], connection.client))
            if connection.cut:
                request.force_close()
            # gunicorn writes head and body apart; collected, they are one TLS record and wake the client once.
            parts: list[bytes] = []
            collector = SimpleNamespace(send=parts.append, sendall=parts.append)
            stand_in = SimpleNamespace(sock=collector, client=connection.client, server=connection.server)
            reusable = self.handle_request(request, stand_in)
            connection.sock.sendall(b"".join(parts))
            keep = reusable
        except (OSError, StopIteration):
            pass  # the client has gone, or does not read
        except Exception as error:
            self.handle_error(request, connection.sock, connection.client, error)
        finally:
            self.method_queue.defer(self._answered, connection, len(data), keep)

    def _answered(self, connection: Connection, size: int, keep: bool) -> None:
        self._buffered -= size
        # Closing on a body that is still coming would reset the connection, and the client would lose our answer.
        if not keep and not connection.cut:
            self._close(connection)
            return
        connection.sock.setblocking(False)
        if not self._dispatch(connection):
            self._watch(connection)
