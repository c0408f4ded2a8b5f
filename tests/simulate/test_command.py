import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner

from podmuster.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
# On 4 CPUs, the third job can pass the second. The fourth never fits, and the fifth has no run time.
TRACE = "submit,runtime,max_runtime,pods\n0,100,100,3\n10,50,50,4\n20,30,30,1\n30,5,5,9\n40,,,1\n"


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(TRACE)
    return path


def simulate(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_json_has_the_figures_at_its_top_level_and_nothing_else_is_printed(trace):
    result = simulate(trace, "--nodes", 2, "--cpu", 2, "-o", "json")
    document = json.loads(result.stdout)
    assert (document["meanWait"], document["maxWait"]) == (30, 90)
    assert document["meanBoundedSlowdown"] == pytest.approx((1 + 140 / 50 + 1) / 3)
    assert document["utilization"] == pytest.approx(530 / 600)
    assert document["skippedByReason"] == {"no run time": 1, "too large for the cluster": 1}
    assert result.stderr == ""
    assert yaml.safe_load(simulate(trace, "--nodes", 2, "--cpu", 2, "-o", "yaml").stdout) == document


def test_a_comparison_changes_only_the_flags_that_it_names(trace):
    compared = ["--compare", "--backfill", "--compare", "--nodes 3"]
    document = json.loads(simulate(trace, "--cpu", 4, "--no-backfill", *compared, "-o", "json").stdout)
    assert document["maxWait"] == 130
    assert [
        (each["flags"], each["settings"]["backfill"], each["jobs"], each["maxWait"]) for each in document["comparisons"]
    ] == [("--backfill", True, 3, 90), ("--nodes 3", False, 4, 30)]


def test_the_table_puts_settings_side_by_side_above_their_pictures(trace):
    lines = [
        " ".join(line.split()) for line in simulate(trace, "--cpu=4", "--compare=--no-backfill").stdout.split("\n")
    ]
    assert "Longest wait 1m 30s 2m 10s" in lines
    assert "too large for the cluster 1 1" in lines
    assert sum(line.startswith("CPU 100% |") and "█" in line for line in lines) == 2


def test_an_swf_header_gives_the_cpus():
    document = json.loads(simulate(EXAMPLES / "trace.swf", "--nodes=4", "--tenant-by=user", "-o", "json").stdout)
    assert (document["jobs"], document["settings"]["node"]) == (300, {"cpu": "16"})
    assert list(document["tenants"]) == ["user-1", "user-2", "user-3"]


def test_users_text_stays_text_in_the_terminal_and_the_picture(tmp_path):
    path, picture = tmp_path / "[red]<b>&.csv", tmp_path / "occupancy.svg"
    path.write_text("submit,runtime,tenant\n0,9,[/x]:smile:\n0,9,</text><script>\n0,9,\x1b[2j\u202e\n")
    printed = simulate(path, "--cpu", 1, "--svg", picture).stdout
    shown = ["[/x]:smile:", "</text><script>", r"\x1b[2j\u202e"]
    assert all(text in printed for text in [path.name, *shown])
    assert "\x1b" not in printed
    elements = list(ElementTree.parse(picture).iter())
    assert {element.tag.split("}")[1] for element in elements} == {"svg", "title", "rect", "text", "path"}
    assert {f"Occupancy of {path.name}", *shown} <= {element.text for element in elements}


def test_many_tenants_are_summed_up(tmp_path):
    path, picture = tmp_path / "jobs.csv", tmp_path / "occupancy.svg"
    path.write_text("submit,runtime,tenant\n" + "".join(f"0,9,t{number}\n" for number in range(30)))
    assert "and 18 more" in simulate(path, "--cpu", 8, "--svg", picture).stdout
    assert ">25 others<" in picture.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give the CPUs of each node"),
        (["--cpu=0"], "Give the CPUs of each node"),
        (["--cpu=many"], "'many': expected a number"),
        (["--cpu=4", "--memory=64"], "give the unit"),
        (["--cpu=4", "--nodes=10001"], "1<=x<=10000"),
        (["--cpu=4", "--weight=default=nan"], "Example: research=2"),
        (["--cpu=4", "--weight=sales=2"], "no tenant 'sales'. It has: 'default'"),
        (["--cpu=4", "--compare=--no-backfil"], "No such option"),
        (["--cpu=4", "--compare='"], "No closing quotation"),
        (["--cpu=4", "--autoscaled"], "the nodes are fixed"),
        (["--cpu=4", "--svg=missing/folder/x.svg"], "there is no folder"),
    ],
)
def test_bad_flags_are_refused(trace, arguments, message):
    assert message in simulate(trace, *arguments, exit_code=2).stderr


def test_the_picture_never_replaces_the_trace(trace):
    assert "overwrite the trace" in simulate(trace, "--cpu=4", "--svg", trace, exit_code=2).stderr


def test_a_trace_that_gives_no_replay_says_why(trace):
    assert "4 skipped: too large for the cluster" in simulate(trace, "--cpu=500m", exit_code=1).stderr
    assert "--tenant-by is for SWF" in simulate(trace, "--cpu=4", "--tenant-by=user", exit_code=1).stderr
    assert "gone.csv: No such file" in simulate(trace.with_name("gone.csv"), "--cpu=4", exit_code=1).stderr


def test_an_ascii_terminal_gets_a_progress_bar_and_an_ascii_picture(trace):
    trace.write_text("submit,runtime,tenant\n0,9,études\n0,9,sales\n", encoding="utf-8")
    screen, terminal = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "podmuster", "simulate", trace, "--cpu=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):  # how Linux says that the terminal was closed
            while chunk := os.read(screen, 4096):
                drawn += chunk
        os.close(screen)
        printed = process.communicate()[0].decode("ascii")
    assert process.returncode == 0, drawn
    assert b"2/2" in drawn
    assert r"\xe9tudes" in printed
    assert "####" in printed
