from pathlib import Path

import pytest
from click.testing import CliRunner

from podmuster.simulate.generate import generate, main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("kind", ["swf", "csv"])
def test_the_example_is_what_the_generator_gives(kind):
    assert CliRunner().invoke(main, [kind]).stdout == (EXAMPLES / f"trace.{kind}").read_text()


@pytest.mark.parametrize("cpus", [1, 48, 256])
def test_jobs_fit_the_cluster_and_offer_the_load_asked_for(cpus):
    jobs = generate(seed=2, jobs=3000, cpus=cpus, load=0.7)
    submits = [job.submit for job in jobs]
    assert submits == sorted(submits)
    assert all(1 <= job.pods <= cpus and job.runtime <= job.max_runtime for job in jobs)
    assert sum(job.pods * job.runtime for job in jobs) / cpus / submits[-1] == pytest.approx(0.7, rel=0.03)


def test_seeds_differ():
    assert generate(1, 10, 8, 1) != generate(2, 10, 8, 1)
