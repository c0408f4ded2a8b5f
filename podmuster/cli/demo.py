"""podmuster demo"""

import click

from podmuster.cli.sandbox import version_option


@click.command("demo")
@version_option
def command(kubernetes_version: str | None) -> None:
    """Show podmuster at work on a sandbox, then clean up.

    All that it shows is read back from the API server and checked; if a check fails, so does the command.
    """
    from podmuster.sandbox import foreground
    from podmuster.sandbox.demo import play

    foreground.interrupt_on_termination()
    play(kubernetes_version)
