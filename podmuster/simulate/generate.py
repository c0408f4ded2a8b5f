"""A seeded workload generator: many small, short jobs, a few that need most of the cluster, and busy hours.

Run `python -m podmuster.simulate.generate --help`.
"""

import math
from itertools import accumulate
from random import Random

import click
from msgspec.structs import replace

from podmuster.quantity import UNIT, format_quantity
from podmuster.simulate.trace import MOST_LINES, MOST_PODS, TraceJob

_TENANTS = ("research", "analytics", "platform", "rendering", "finance", "genomics", "search", "speech")
_SHORTEST, _LONGEST = 20, 4 * 3600
_ROUND_TIMES = (300, 900, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 12 * 3600, 24 * 3600)
_DAY = 86400


def generate(seed: int, jobs: int, cpus: int, load: float, tenants: int = 1, exact: bool = False) -> list[TraceJob]:
    """Gangs of 1-CPU pods that ask for `load` times what `cpus` can do. Only `exact` jobs know their run time."""
    # Of Random's methods, only random() is promised to give the same numbers in every Python.
    draw = Random(seed).random
    drafts = []
    for line in range(1, jobs + 1):
        width = 0.0 if draw() < 0.25 else draw() ** 1.3
        pods = min(2 ** round(width * math.log2(cpus)) if draw() < 0.7 else round(cpus**width), cpus)
        runtime = round(_SHORTEST * (_LONGEST / _SHORTEST) ** (0.8 * draw() + 0.2 * width))
        guess = runtime * (1 + 4 * draw() ** 2)
        max_runtime = runtime if exact else next(time for time in _ROUND_TIMES if time >= guess)
        tenant = _TENANTS[int(draw() ** 1.5 * tenants)]
        drafts.append(TraceJob(line, 0, runtime, pods, max_runtime=max_runtime, tenant=tenant))

    span = sum(job.pods * job.runtime for job in drafts) / (cpus * load)
    moments = list(accumulate(-math.log(1 - draw()) for _ in drafts))
    even = [(moment - moments[0]) / moments[-1] * span for moment in moments]
    # Bending time by a daily wave packs arrivals into busy hours, and keeps their order.
    submits = [round(time + 0.5 * _DAY / math.tau * math.sin(math.tau * time / _DAY)) for time in even]
    return [replace(job, submit=submit) for job, submit in zip(drafts, submits, strict=True)]


def with_memory_and_gpus(seed: int, jobs: list[TraceJob]) -> list[TraceJob]:
    """Give every pod memory, and the pods of some small jobs a GPU."""
    draw = Random(f"resources {seed}").random
    return [
        replace(job, memory=(1 << 30 << int(draw() * 3)) * UNIT, gpus=UNIT if draw() < 0.3 and job.pods <= 8 else 0)
        for job in jobs
    ]


def as_swf(jobs: list[TraceJob], cpus: int) -> str:
    lines = ["; Version: 2.2", "; Note: made by podmuster.simulate.generate", f"; MaxProcs: {cpus}"]
    for number, job in enumerate(jobs, 1):
        user = _TENANTS.index(job.tenant) + 1
        lines.append(
            f"{number:4} {job.submit:7.0f} -1 {job.runtime:5.0f} {job.pods:3} -1 -1 {job.pods:3} {job.max_runtime:5} "
            f"-1 1 {user} -1 -1 -1 -1 -1 -1"
        )
    return "\n".join(lines) + "\n"


def as_csv(jobs: list[TraceJob]) -> str:
    rows = [
        f"{job.submit:.0f},{job.runtime:.0f},{job.max_runtime},{job.tenant},{job.pods},"
        f"{format_quantity('cpu', job.cpu)},{format_quantity('memory', job.memory)},{job.gpus // UNIT}"
        for job in jobs
    ]
    return "\n".join(["submit,runtime,max_runtime,tenant,pods,cpu,memory,gpus", *rows]) + "\n"


@click.command(context_settings={"show_default": True})
@click.argument("kind", type=click.Choice(["swf", "csv"], case_sensitive=False))
@click.option("--seed", type=int, default=1, help="The same seed gives the same trace.")
@click.option("--jobs", type=click.IntRange(1, MOST_LINES - 3), default=300, help="How many jobs.")
@click.option("--cpus", type=click.IntRange(1, MOST_PODS), default=64, help="CPUs in the whole cluster.")
@click.option("--load", type=click.FloatRange(0.01, 100), default=0.85, help="Work submitted, over the capacity.")
@click.option("--tenants", type=click.IntRange(1, len(_TENANTS)), default=3, help="How many tenants or SWF users.")
@click.option("--exact", is_flag=True, help="Declare exact run times instead of loose, round ones.")
def main(kind: str, seed: int, jobs: int, cpus: int, load: float, tenants: int, exact: bool) -> None:
    """Print a made-up trace."""
    made = generate(seed, jobs, cpus, load, tenants, exact)
    click.echo(as_swf(made, cpus) if kind == "swf" else as_csv(with_memory_and_gpus(seed, made)), nl=False)


if __name__ == "__main__":
    main()
