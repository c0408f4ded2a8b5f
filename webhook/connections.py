"""A client's connection, read without blocking until it holds a whole request."""

import re
import socket
import ssl

from podmuster.webhook.reviews import LARGEST_REVIEW

LONGEST_HEAD = 16 << 10

_CHUNK = 64 << 10  # more than a TLS record, so that no decrypted bytes stay behind where the poller cannot see them
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*([0-9]+)[ \t]*\r\n", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding:", re.IGNORECASE)


class Connection:
    def __init__(self, sock: socket.socket, client: object, server: object) -> None:
        self.sock = sock
        self.client = client
        self.server = server
        self.received = bytearray()
        # A request came whose body is too large or has no length. Its head is answered, and the rest dropped.
        self.cut = False

    @property
    def idle(self) -> bool:
        """Whether it is between requests. The API server also opens spare connections that it uses much later."""
        shaking_hands = isinstance(self.sock, ssl.SSLSocket) and self.sock.version() is None
        return not (self.received or self.cut or shaking_hands)

    def receive(self) -> bool:
        """Take in what has arrived, TLS handshake included. False once the client has gone."""
        try:
            chunk = self.sock.recv(_CHUNK)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return True
        except OSError:
            return False
        if not self.cut:
            self.received += chunk
        return bool(chunk)

    def take_request(self) -> bytes | None:
        """The first request, if all of it is here. gunicorn parses it; this only finds its end."""
        blank_line = self.received.find(b"\r\n\r\n", 0, LONGEST_HEAD)
        if blank_line < 0:
            return self._cut(LONGEST_HEAD) if len(self.received) >= LONGEST_HEAD else None
        head = blank_line + 4
        declared = _LENGTH.search(self.received, 0, head)
        length = float(declared[1]) if declared else 0  # int() refuses thousands of digits
        if length > LARGEST_REVIEW or _CHUNKED.search(self.received, 0, head):
            return self._cut(head)
        end = head + int(length)
        return self._take(end) if len(self.received) >= end else None

    def _take(self, end: int) -> bytes:
        request = bytes(memoryview(self.received)[:end])
        del self.received[:end]
        return request

    def _cut(self, end: int) -> bytes:
        request = self._take(end)
        self.received.clear()
        self.cut = True
        return request
