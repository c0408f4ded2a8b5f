import socket
import sys

import psutil
import pytest

from podmuster.errors import PodmusterError
from podmuster.sandbox.processes import LOOPBACK, Supervisor, wait_for

STUBBORN = 'trap "" TERM; sleep 600 & echo $!; wait'


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_closing_ends_children_and_grandchildren_and_removes_the_directory():
    with Supervisor() as supervisor:
        child = supervisor.start("stubborn", ["sh", "-c", STUBBORN])
        grandchild = int(child.wait_for("a process id", child.tail))
        assert not gone(grandchild)
    wait_for("the processes to end", lambda: gone(child.pid) and gone(grandchild), 10)
    assert not supervisor.directory.exists()


def test_a_process_that_ignores_sigterm_is_killed_after_the_grace_period():
    with Supervisor() as supervisor:
        child = supervisor.start("stubborn", ["sh", "-c", STUBBORN])
        child.wait_for("a process id", child.tail)
        child.stop(grace=0.1)
        assert child.exit_code == -9


def test_waiting_on_a_process_that_ended_shows_its_output():
    with Supervisor() as supervisor:
        child = supervisor.start("quitter", [sys.executable, "-c", "raise SystemExit('no such flag')"])
        with pytest.raises(PodmusterError, match=r"quitter ended with status 1.*\nno such flag"):
            child.wait_for("what never comes", lambda: False)


def test_a_server_can_listen_on_a_free_port_again_and_again():
    with Supervisor() as supervisor:
        port = supervisor.free_port()
        for _ in range(2):
            with socket.create_server((LOOPBACK, port)), socket.create_connection((LOOPBACK, port)) as client:
                assert client.getpeername() == (LOOPBACK, port)
