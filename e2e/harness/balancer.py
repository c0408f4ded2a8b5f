"""Stands in for a Service: each new connection goes to the next webhook that listens."""

import contextlib
import itertools
import select
import socket
import socketserver
import threading
from collections import Counter

from podmuster.sandbox.processes import LOOPBACK


class Balancer(socketserver.ThreadingTCPServer):
    request_queue_size = 256

    def __init__(self, ports):
        super().__init__((LOOPBACK, 0), _Relay)
        self.port = self.server_address[1]
        self.ports = ports
        self.connections = Counter()
        self.closed = False
        self._turns = itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def connect(self):
        turn = next(self._turns) % len(self.ports)
        for port in self.ports[turn:] + self.ports[:turn]:
            with contextlib.suppress(OSError):
                backend = socket.create_connection((LOOPBACK, port))
                self.connections[port] += 1
                return backend
        return None

    def close(self):
        self.closed = True
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        if not (backend := self.server.connect()):
            return
        other = {self.request: backend, backend: self.request}
        with backend, contextlib.suppress(OSError):
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.server.closed:
                for source in select.select(list(other), [], [], 0.2)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    other[source].sendall(data)
