"""podmuster run"""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import click

from podmuster.cli.options import bundle, controller_options, convention_options, kubeconfig_options, log_level_option


def child_flags(options: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The command lines that hand these options on to the webhook and to the controller."""
    return _flags(bundle(convention_options, log_level_option), options), _flags(controller_options, options)


def _flags(declared: Callable[[Any], Any], options: Mapping[str, Any]) -> list[str]:
    flags = []
    for option in click.command("child")(declared(lambda: None)).params:
        value = options[str(option.name)]
        if isinstance(value, bool):
            flags += option.opts[:1] if value else option.secondary_opts[:1]
        elif value is not None:
            flags.append(f"{option.opts[0]}={value}")
    return flags


@click.command("run")
@kubeconfig_options
@click.option("--port", type=click.IntRange(1, 65535), help="The webhook's port on loopback.  [default: a free one]")
@controller_options
def command(kubeconfig: str | None, context: str | None, port: int | None, **options: Any) -> None:
    """Run podmuster on this machine, for a cluster whose API server runs here too.

    Installs the chart's CRDs, roles and webhook configurations. Ctrl-C removes all but the CRDs.
    """
    from podmuster.sandbox import foreground, local
    from podmuster.sandbox.processes import Supervisor

    cluster = [f"--{flag}={value}" for flag, value in (("kubeconfig", kubeconfig), ("context", context)) if value]
    with (
        foreground.until_interrupted(),
        Supervisor() as supervisor,
        closing(supervisor.connect(kubeconfig, context)) as client,
        local.running(client, cluster, *child_flags(options), port) as (webhook, controller),
    ):
        click.echo(f"podmuster is ready for {client.server}, with its webhook on port {webhook.port}. Ctrl-C stops it.")
        click.echo("To manage a namespace: kubectl label namespace NAME podmuster.io/managed=true")
        foreground.keep_running([webhook.process, controller.process])
