"""podmuster release"""

import time
from typing import Any

import click

from podmuster.cli.options import Duration, cluster_options, convention_options, settings_from
from podmuster.errors import PodmusterError


@click.command("release")
@cluster_options
@click.option("-n", "--namespace", help="The namespace to release pods in. [default: the current one]")
@click.option("-A", "--all-namespaces", is_flag=True, help="Release pods in every namespace.")
@click.option("--dry-run", is_flag=True, help="List the pods, and change nothing.")
@click.option("--timeout", type=Duration(), default="60s", help="How long to try pods that cannot be released yet.")
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print the released pods in this format.")
@convention_options
def command(**options: Any) -> None:
    """Remove podmuster's gate from every waiting pod, so that kube-scheduler takes over.

    This is the way out in an emergency. Gangs and shares are ignored; pods still get their indexes. It is meant for
    when the controller is down: stop that first, or the two may hand out the same index.
    """
    import msgspec

    from podmuster import kube
    from podmuster.controller.settings import ControllerSettings
    from podmuster.controller.ungate import ungate
    from podmuster.membership import Conventions

    client = kube.connect(options["kubeconfig"], options["context"], options["user"])
    namespace = "" if options["all_namespaces"] else options["namespace"] or client.namespace
    settings = ControllerSettings(client.namespace, settings_from(Conventions, options))
    deadline = time.monotonic() + options["timeout"]
    released = []
    while True:
        outcomes = ungate(client, settings, namespace, options["dry_run"])
        released += [each for each in outcomes if not each.trouble]
        left = [each for each in outcomes if each.trouble]
        if options["dry_run"] or all(each.final for each in left) or time.monotonic() > deadline:
            break
        time.sleep(1)

    if options["output"]:
        items = [{"namespace": each.pod.namespace, "name": each.pod.name, "index": each.given_index} for each in released]
        encode = msgspec.json.encode if options["output"] == "json" else msgspec.yaml.encode
        click.echo(encode({"items": items}).rstrip())
    else:
        verb = "would be released" if options["dry_run"] else "released"
        for each in released:
            click.echo(f"{'/'.join(each.pod.key)} {verb}" + ("" if each.given_index is None else f" with index {each.given_index}"))
        if not released and not left:
            click.echo(f"No gated pods in {f'namespace {namespace}' if namespace else 'any namespace'}.")
    if left:
        causes = "".join(f"\n  {'/'.join(each.pod.key)}: {each.trouble}" for each in left[:20])
        raise PodmusterError(f"pods still gated: {len(left)}{causes}")
