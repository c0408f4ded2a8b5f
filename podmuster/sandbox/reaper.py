"""A program that outlives its parent just long enough to clean up, however the parent ended.

Usage: reaper.py DIRECTORY. Standard input has a line "+ID" for each process group started, and "-ID" once it has ended.
At end of input, the groups that are left are killed and the directory is removed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def reap(directory: str) -> None:
    groups = set()
    for line in sys.stdin:
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    if groups:
        time.sleep(0.2)  # A dying process may still add a file.
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    reap(sys.argv[1])
