"""python -m e2e.chaos.takeover"""

import random
import statistics
import time

import click

from e2e.harness import eventually, gated, pod
from e2e.harness.cluster import Cluster
from e2e.harness.podmuster import Podmuster
from podmuster.sandbox import control_plane, install

_GANG = 4
_RENEWAL_SECONDS = 2


@click.command(context_settings={"show_default": True})
@click.option("--rounds", type=click.IntRange(1, 100), default=5, help="Takeovers of each kind.")
def main(rounds):
    """Measure the time from a signal to the leader until the standby has released the next gang."""
    with control_plane.control_plane(crds=install.chart_crds()) as plane:
        podmuster, cluster = Podmuster(plane), Cluster(plane)
        podmuster.restore()
        leader, standby = podmuster.controller, podmuster.add_controller()
        cluster.add_nodes(1, cpu=_GANG)
        for signal in ("SIGTERM", "SIGKILL"):
            seconds = []
            for _ in range(rounds):
                namespace = cluster.namespace()
                time.sleep(random.uniform(0, _RENEWAL_SECONDS))
                seconds.append(_takeover(leader.stop if signal == "SIGTERM" else leader.kill, namespace))
                eventually(namespace.empty, [])
                leader.start()
                leader, standby = standby, leader
            click.echo(f"{signal}: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")


def _takeover(end_leader, namespace):
    began = time.monotonic()
    end_leader()
    for number in range(_GANG):
        namespace.create(pod(f"member-{number}", group="next", min_member=_GANG))
    eventually(lambda: any(map(gated, namespace.pods())), False)
    return time.monotonic() - began


if __name__ == "__main__":
    main()
