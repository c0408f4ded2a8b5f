"""What the reading commands do before a cluster answers."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from podmuster.cli import main
from podmuster.cli.completion import for_kubectl
from podmuster.doctor.checks import CHECKS

COMMANDS = [["jobs"], ["jobs", "-w"], ["queues"], ["explain", "train"], ["doctor"], ["dashboard"]]


@pytest.fixture(autouse=True)
def unreachable(tmp_path, monkeypatch):
    """KUBECONFIG names a port that is bound, so that nobody else has it, and that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{bound.getsockname()[1]}"
        config = {
            "current-context": "gone",
            "clusters": [{"name": "gone", "cluster": {"server": server}}],
            "contexts": [{"name": "gone", "context": {"cluster": "gone"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        yield server


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unreachable_cluster_is_one_line_of_error(command, unreachable):
    result = run(*command)
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"Error: cannot reach the cluster at {unreachable}: ")


def test_a_server_that_is_no_cluster_is_an_error_too(tmp_path, unreachable):
    class Portal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>Please log in</html>")

    with HTTPServer(("127.0.0.1", 0), Portal) as portal:
        threading.Thread(target=portal.serve_forever, args=(0.01,), daemon=True).start()
        config = tmp_path / "config"
        config.write_text(config.read_text().replace(unreachable, f"http://127.0.0.1:{portal.server_port}"))
        results = [run(*command) for command in (["jobs"], ["jobs", "-Aw"], ["explain", "train"], ["doctor"])]
        portal.shutdown()
    for result in results:
        assert result.exit_code == 1
        assert "is not that of a Kubernetes API" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["jobs", "--kubeconfig", "absent"], 1, "no kubeconfig at absent"),
        (["jobs", "--kubeconfig", "\x1b[2J"], 1, r"no kubeconfig at \x1b[2J"),
        (["jobs", "--kubeconfig", __file__], 1, "cannot use"),
        (["jobs", "--context", "other"], 1, "other"),
        (["jobs", "-n", "../nodes"], 2, "'../nodes' is not a namespace's name"),
        (["jobs", "-o", "xml"], 2, "'json', 'yaml', 'wide'"),
        (["explain"], 2, "Missing argument 'NAME'"),
        (["explain", "job/"], 2, "the name is missing"),
        (["explain", "research/train"], 2, "'research' is not job, group or pod. A namespace goes after -n"),
        (["dashboard", "--port", "70000"], 2, "1<=x<=65535"),
    ],
)
def test_bad_input_is_named(arguments, status, complaint):
    result = run(*arguments)
    assert result.exit_code == status
    assert complaint in result.stderr


def test_help_loads_nothing_slow():
    script = (
        "import sys; from podmuster.cli import main\n"
        "for name in ('jobs', 'queues', 'explain', 'doctor', 'dashboard'):\n"
        "    main([name, '--help'], standalone_mode=False)\n"
        "print(sorted({'kubernetes', 'urllib3', 'flask', 'cryptography', 'yaml', 'rich'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("Usage: ") == 5
    assert output.endswith("[]\n")


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["ex"], ["explain", ":4"]),
        (["jobs", "--w"], ["--watch", ":4"]),
        (["jobs", "-o", "y"], ["yaml", ":4"]),
        (["jobs", "--kubeconfig", ""], [":0"]),
        (["explain", ""], [":4"]),
        (["explain", "--kubeconfig", os.devnull, "-n", ""], [":4"]),
        (["nonsense", "x"], [":4"]),
    ],
)
def test_kubectl_gets_completions_and_never_an_error(words, offers, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-muster", *words])
    for_kubectl()
    assert [line.partition("\t")[0] for line in capsys.readouterr().out.splitlines()] == offers


def test_the_manual_describes_every_check():
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    assert [check for check in CHECKS if f"| `{check}` |" not in page] == []
