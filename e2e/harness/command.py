"""Runs the `podmuster` command as a user would, with no tool on PATH and with a temporary directory of its own."""

import os
import subprocess
import sys

import psutil

from e2e.harness.polling import eventually


class Command:
    def __init__(self, directory, *arguments):
        self.temporary = directory / "tmp"
        self.temporary.mkdir(parents=True)
        self._seen = {}
        self._output = directory / "output"
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "podmuster", *map(str, arguments)],
                cwd=directory,
                env=os.environ | {"PATH": "", "TMPDIR": str(self.temporary)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self._output.read_text()

    def wait_until_ready(self):
        eventually(lambda: self.output, lambda text: "ready" in text or self.process.poll() is not None, timeout=180)
        assert self.process.poll() is None, self.output
        self.descendants()

    def wait(self):
        return self.process.wait(timeout=300)

    def descendants(self):
        """Their command lines, by process."""
        found = {
            child: " ".join(child.cmdline()) for child in psutil.Process(self.process.pid).children(recursive=True)
        }
        self._seen.update(found)
        return found

    def assert_nothing_is_left(self):
        """Of the processes that descendants() has found, and of the files."""
        assert self._seen
        eventually(lambda: [line for child, line in self._seen.items() if _alive(child)], [])
        eventually(lambda: list(self.temporary.iterdir()), [])


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
