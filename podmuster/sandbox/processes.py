"""Child processes, ports and files that never outlive the process that made them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Self, TypeVar

from podmuster import kube
from podmuster.errors import ApiError, PodmusterError
from podmuster.sandbox import reaper

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
PATIENCE = 120

# The child announces itself before it lets go of the reaper's pipe, so there is no instant at which it could be missed.
_ANNOUNCE_AND_RUN = 'echo "+$$" >&0; exec "$@" </dev/null'


class Process:
    """A program in a process group of its own, with its output in a file."""

    def __init__(self, name: str, command: Sequence[str | Path], log: Path, reaper_pipe: IO[bytes]) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._reaper_pipe = reaper_pipe
        self.start()

    def start(self) -> None:
        """May be called again after stop() or kill()."""
        self._ended = False
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _ANNOUNCE_AND_RUN, self.name, *self._command],
                stdin=self._reaper_pipe,
                env=os.environ | {"TMPDIR": str(self.log.parent)},  # A killed process cannot remove its own files.
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def check(self) -> None:
        if not self.running:
            raise PodmusterError(f"{self.name} ended with status {self.exit_code}. Its last output:\n{self.tail()}")

    def tail(self, lines: int = 15) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def signal_group(self, number: int) -> None:
        if not self._ended:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def stop(self, grace: float = 15) -> None:
        """SIGTERM, and SIGKILL for whatever is left after the grace period."""
        self._child.terminate()
        self.signal_group(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        self.kill()

    def kill(self) -> None:
        if not self._ended:
            self.signal_group(signal.SIGKILL)
            self._ended = True
            self._reaper_pipe.write(b"-%d\n" % self.pid)
        self._child.wait()

    def wait_for(self, what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
        """Like wait_for, but gives up as soon as this process ends."""

        def while_running() -> T | None:
            self.check()
            return probe()

        return wait_for(what, while_running, seconds)


class Supervisor:
    """Owns a private directory, ports and processes. They go when it is closed, or when this process dies."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="podmuster-"))
        self.processes: list[Process] = []
        self._held_ports: list[socket.socket] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, name: str, command: Sequence[str | Path]) -> Process:
        assert self._reaper.stdin
        process = Process(name, command, self.directory / f"{len(self.processes)}-{name}.log", self._reaper.stdin)
        self.processes.append(process)
        return process

    def connect(self, kubeconfig: str | None, context: str | None = None) -> kube.Client:
        """The Kubernetes client copies certificates and keys into temporary files; this keeps them in our directory."""
        usual, tempfile.tempdir = tempfile.tempdir, str(self.directory)
        try:
            return kube.connect(kubeconfig, context, timeout=30)
        finally:
            tempfile.tempdir = usual

    def free_port(self) -> int:
        holder = socket.socket()
        holder.bind((LOOPBACK, 0))
        port: int = holder.getsockname()[1]
        if sys.platform == "linux":
            # A server can bind beside a socket that does not listen, and meanwhile nobody else is given the port.
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._held_ports.append(holder)
        else:
            holder.close()
        return port

    def close(self) -> None:
        for process in reversed(self.processes):
            process.kill()
        for holder in self._held_ports:
            holder.close()
        assert self._reaper.stdin
        self._reaper.stdin.close()
        self._reaper.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
    """Poll until the probe returns something true. A failed request counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        cause = ""
        try:
            if found := probe():
                return found
        except (ApiError, OSError) as error:
            cause = f": {error}"
        if time.monotonic() > deadline:
            raise PodmusterError(f"waited {seconds:g} s in vain for {what}{cause}")
        time.sleep(0.1)
