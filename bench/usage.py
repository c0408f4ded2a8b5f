"""What a contender costs: CPU and memory from the operating system, writes from the API server's own counters."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from podmuster.errors import PodmusterError
from podmuster.kube import Client

_WRITE_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
_LONGEST_SETTLING = 300


def _with_children(pids: Sequence[int]) -> list[psutil.Process]:
    return [each for parent in map(psutil.Process, pids) for each in (parent, *parent.children(recursive=True))]


def cpu_seconds(pids: Sequence[int]) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in _with_children(pids)))


def memory_mib(pids: Sequence[int]) -> float:
    """Proportional set size: a page that processes share counts once."""
    return float(sum(each.memory_full_info().pss for each in _with_children(pids))) / 2**20


def peak_memory_mib(pid: int) -> float:
    """The most that was ever resident."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024


def writes(client: Client) -> Counter[str]:
    """Write requests so far, by anyone, refused ones included. Leases are left out: they tick whatever the load."""
    lines = client.request("GET", "/metrics").decode().splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
    counts: Counter[str] = Counter()
    for family in text_string_to_metric_families(requests):
        for sample in family.samples:
            labels = sample.labels
            if labels["verb"] in _WRITE_VERBS and labels["resource"] != "leases":
                target = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                counts[f"{labels['verb']} {target} {labels['code']}"] += int(sample.value)
    return counts


def settled_writes(client: Client, quiet_seconds: float) -> Counter[str]:
    """The counts, once they have stood still for this long."""
    deadline = time.monotonic() + _LONGEST_SETTLING
    counts = writes(client)
    while True:
        time.sleep(quiet_seconds)
        before, counts = counts, writes(client)
        if counts == before:
            return counts
        if time.monotonic() > deadline:
            raise PodmusterError(f"writes to {client.server} do not stop: {dict(counts - before)}")
