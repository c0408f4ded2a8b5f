"""What containers see."""

import pytest

from e2e.harness import job
from e2e.realnode.installation import output, shell, soon


@pytest.mark.parametrize(("job_name", "mode"), [("native", "Indexed"), ("by.label", "NonIndexed")])
def test_each_container_of_an_ordinary_job_prints_its_own_index(ns, job_name, mode):
    # The shell expands the first variable, and Kubernetes the second.
    spec = shell("echo $JOB_COMPLETIONS_INDEX of $(JOB_COMPLETIONS_TOTAL)")
    spec["initContainers"] = [{**shell("echo init $(JOB_COMPLETIONS_INDEX)")["containers"][0], "name": "init"}]
    assert ns.create(job(job_name, 4, parallelism=2, spec=spec))["spec"]["completionMode"] == mode

    pods = soon(lambda: ns.pods(phase="Succeeded"), lambda pods: len(pods) == 4)
    printed = sorted(output(ns, pod, "init") + output(ns, pod, "main") for pod in pods)
    assert printed == [f"init {index}\n{index} of 4\n" for index in range(4)]
