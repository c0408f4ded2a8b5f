import re
from pathlib import Path

import yaml

from podmuster import keys, values
from podmuster.simulate import cells, replay, trace
from podmuster.webhook import connections, groups, jobs, objects, reviews, server, worker
from tests.webhook.builders import admit, job_pod

DOCS = Path(__file__).parents[2] / "docs"
ANNOTATIONS = (DOCS / "annotations.md").read_text()


def test_the_reference_names_every_key_and_no_other_of_ours():
    defined = {value for name, value in vars(keys).items() if name.isupper() and isinstance(value, str)}
    named = set(re.findall(r"`([^`=:\s]+)[`=:]", ANNOTATIONS))
    assert defined - named == set()
    assert {key for key in named if key.startswith(keys.PREFIX)} - defined == set()


def test_the_references_example_and_messages_are_real():
    manifest = yaml.safe_load(re.search(r"```yaml\n(.*?)```", ANNOTATIONS, re.DOTALL)[1])
    manifest["spec"]["template"]["metadata"] = {}  # as the API server sends it
    example = admit(manifest)
    assert (example.refusal, example.warnings, example.object["spec"]["completionMode"]) == (None, [], "Indexed")
    answer = admit(job_pod({keys.MIN_RESOURCES: "memory=8GB", "podmuster.io/gruop": "g"}))
    assert f"\n{answer.refusal}\n" in ANNOTATIONS
    assert f"\nWarning: {answer.warnings[0]}\n" in ANNOTATIONS


def test_the_stated_limits_are_those_in_force():
    page = (DOCS / "limits.md").read_text()
    stated = [
        f"{values.LONGEST_VALUE:,} characters",
        f"{values.MOST_MEMBERS:,} members",
        f"{values.MOST_RESOURCES} resources",
        f"{values.LONGEST_RUN_TIME // 86400:,} days",
        f"{jobs.MOST_COMPLETIONS:,} completions",
        f"{objects.MOST_CONTAINERS:,} containers",
        f"{reviews.LARGEST_REVIEW >> 20} MiB",
        f"{connections.LONGEST_HEAD >> 10} KiB",
        f"{worker.REQUEST_PATIENCE} s",
        f"{worker.MOST_BUFFERED >> 20} MiB",
        f"{server.MOST_CONNECTIONS} connections",
        f"{groups.GROUP_MEMORY:g} s",
        f"{groups.NAMESPACE_MEMORY:g} s",
        f"{trace.MOST_BYTES >> 20} MiB and {trace.MOST_LINES:,} lines",
        f"{trace.LONGEST_LINE:,} characters",
        f"{replay.MOST_LIVE_PODS:,} pods",
        f"{cells.LONGEST_TENANT} characters",
    ]
    assert [limit for limit in stated if f" {limit}" not in page] == []
