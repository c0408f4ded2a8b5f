"""podmuster release"""

import time
from typing import Any

import click

from podmuster.cli import viewing
from podmuster.cli.options import Duration, cluster_options, convention_options, settings_from
from podmuster.errors import PodmusterError
from podmuster.text import namespace_or_any


@click.command("release")
@cluster_options
@viewing.namespace_option("The namespace to release pods in. [default: the current one]")
@viewing.all_namespaces_option("Release pods in every namespace.")
@click.option("--dry-run", is_flag=True, help="List the pods, and change nothing.")
@click.option("--timeout", type=Duration(), default="60s", help="How long to try pods that cannot be released yet.")
@viewing.output_option()
@convention_options
def command(**options: Any) -> None:
    """Remove podmuster's gate from every waiting pod, so that kube-scheduler takes over.

    This is the way out in an emergency. Gangs and shares are ignored; pods still get their indexes. It is meant for
    when the controller is down: stop that first, or the two may hand out the same index.
    """
    from podmuster import kube
    from podmuster.controller.emergency import release_all
    from podmuster.controller.settings import ControllerSettings
    from podmuster.membership import Conventions
    from podmuster.report.terminal import print_data

    client = kube.connect(options["kubeconfig"], options["context"], options["user"])
    namespace = viewing.chosen_namespace(options, client)
    settings = ControllerSettings(client.namespace, settings_from(Conventions, options))
    deadline = time.monotonic() + options["timeout"]
    released = []
    while True:
        outcomes = release_all(client, settings, namespace, options["dry_run"])
        released += [each for each in outcomes if not each.trouble]
        left = [each for each in outcomes if each.trouble]
        if options["dry_run"] or all(each.final for each in left) or time.monotonic() > deadline:
            break
        time.sleep(1)

    if options["output"]:
        items = [
            {"namespace": each.pod.namespace, "name": each.pod.name, "index": each.given_index} for each in released
        ]
        print_data({"items": items}, options["output"])
    else:
        verb = "would be released" if options["dry_run"] else "released"
        for each in released:
            click.echo(
                f"{'/'.join(each.pod.key)} {verb}"
                + ("" if each.given_index is None else f" with index {each.given_index}")
            )
        if not released and not left:
            click.echo(f"No gated pods in {namespace_or_any(namespace)}.")
    if left:
        causes = "".join(f"\n  {'/'.join(each.pod.key)}: {each.trouble}" for each in left[:20])
        raise PodmusterError(f"pods still gated: {len(left)}{causes}")
