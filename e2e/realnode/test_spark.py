"""Real Spark in client mode, started by the command in docs/spark.md."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from e2e.chart.helm import ROOT
from e2e.harness import consistently, gated, labels, name, phase, pod
from e2e.realnode import images
from e2e.realnode.installation import soon
from e2e.realnode.isolation import NODE_IP
from e2e.realnode.node import API_SERVICE_IP
from podmuster.kinds import JOB_QUOTAS, POD_GROUPS, PODS

PAGE = (ROOT / "docs" / "spark.md").read_text()
[COMMAND] = re.findall(r"```sh\n(spark-submit .*?)```", PAGE, re.S)
[DRIVER_ACCESS] = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
SUM = sum(number**2 for number in range(1000))


class App:
    """A driver that runs spark/app.py, in a pod or in a container that Kubernetes knows nothing of."""

    def __init__(self, node, ns, image, in_pod, directory, command):
        self._node, self._ns, self._image, self._directory = node, ns, image, directory
        self.driver = f"{ns.name}-{directory.name}"
        directory.mkdir()
        shutil.copy(Path(__file__).parent / "spark" / "app.py", directory)
        (directory / "submit.sh").write_text(command)
        start = self._start_in_pod if in_pod else self._start_outside
        variables = {"NAMESPACE": ns.name, "IMAGE": image, "APP_NAME": directory.name}
        variables["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1"  # Java starts sooner.
        start(["sh", "-c", "sh submit.sh > log 2>&1; echo $? > status"], variables)

    def _start_in_pod(self, command, variables):
        variables |= {"API_SERVER": f"https://{API_SERVICE_IP}:443"}
        fields = {"DRIVER_IP": "status.podIP", "POD_NAME": "metadata.name"}
        env = [{"name": variable, "value": value} for variable, value in variables.items()]
        env += [{"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}} for variable, path in fields.items()]
        container = {"name": "driver", "image": self._image, "command": command, "env": env, "workingDir": "/app"}
        spec = {
            "serviceAccountName": "spark",
            "containers": [{**container, "volumeMounts": [{"name": "app", "mountPath": "/app"}]}],
            "volumes": [{"name": "app", "hostPath": {"path": str(self._directory)}}],
        }
        self._ns.create(pod(self.driver, spec=spec))

    def _start_outside(self, command, variables):
        shutil.copy(self._node.kubeconfig, self._directory / "kubeconfig")
        variables |= {"API_SERVER": self._node.client.server, "DRIVER_IP": NODE_IP, "KUBECONFIG": "/app/kubeconfig"}
        flags = [f"--env={variable}={value}" for variable, value in variables.items()]
        flags += ["--net-host", "--cwd=/app", f"--mount=type=bind,src={self._directory},dst=/app,options=rbind"]
        self._node.ctr("run", "--detach", "--null-io", *flags, self._image, self.driver, *command)

    def executors(self, phase=None):
        return self._ns.pods(phase=phase, selector=f"spark-app-name={self._directory.name},spark-role=executor")

    def compute(self):
        """The ids of the executors that did the work."""
        (self._directory / "compute").touch()
        sums = self.read("sums")
        (self._directory / "sums").unlink()
        assert sum(sums.values()) == SUM
        return sorted(sums)

    def stop(self):
        (self._directory / "stop").touch()

    def read(self, report):
        soon(lambda: (self._directory / report).exists() or (self._directory / "status").exists())
        return json.loads((self._directory / report).read_text())

    def log(self):
        return [line for log in self._directory.glob("log") for line in log.read_text().splitlines()]


@pytest.fixture
def submit(node, ns, tmp_path):
    apps = []
    for manifest in yaml.safe_load_all(DRIVER_ACCESS):
        ns.create(manifest)

    def submit(version, in_pod, app_name, command=COMMAND):
        node.load(images.spark(version))
        apps.append(App(node, ns, images.spark(version), in_pod, tmp_path / app_name, command))
        return apps[-1]

    yield submit
    for app in apps:
        app.stop()
        print(app.driver, *app.log()[-40:], sep="\n  ")


def group_of(app):
    return labels(soon(app.executors)[0])["spark-app-selector"]


def owners(ns, app):
    return sorted(owner["name"] for owner in ns.pod_group(group_of(app))["metadata"]["ownerReferences"])


@pytest.mark.parametrize("in_pod", [False, True], ids=["outside", "in-a-pod"])
@pytest.mark.parametrize("version", images.SPARK_VERSIONS)
def test_two_apps_take_turns_as_gangs(ns, submit, version, in_pod):
    first = submit(version, in_pod, "first")
    assert first.read("started") == {"id": group_of(first), "version": version}
    assert first.compute() == ["1", "2"]
    assert ns.pod_group(group_of(first))["spec"] == {"minMember": 2, "minResources": {"cpu": "1", "memory": "3Gi"}}
    soon(lambda: owners(ns, first), sorted(map(name, first.executors())))

    # Beside podmuster and the first app the node has room for one more executor, but not for two.
    uneven = COMMAND.replace("memory=3Gi", "memory={{EXECUTOR_ID}}Gi")
    second = submit(version, in_pod, "second", uneven)
    soon(lambda: len(second.executors()), 2)
    soon(lambda: ns.pod_group(group_of(second))["spec"]["minResources"], {"cpu": "1", "memory": "2Gi"})
    soon(lambda: ns.job_quota(group_of(second))["status"]["reason"], "NoRoom")

    # The lost executor's room would be just what the second app lacks.
    [lost] = ns.pods(selector=f"spark-app-selector={group_of(first)},spark-exec-id=1")
    ns.delete(PODS, name(lost), gracePeriodSeconds=0)
    soon(lambda: sorted(labels(each)["spark-exec-id"] for each in first.executors("Running")), ["2", "3"])
    assert first.compute() == ["2", "3"]
    soon(lambda: owners(ns, first), sorted(map(name, first.executors())))
    consistently(lambda: [gated(each) for each in second.executors()], [True, True])

    first.stop()
    assert first.read("status") == 0
    assert second.compute() == ["1", "2"]
    second.stop()
    assert second.read("status") == 0
    soon(lambda: [phase(each) for each in ns.pods()], ["Succeeded"] * 2 if in_pod else [])
    soon(lambda: ns.list(POD_GROUPS) + ns.list(JOB_QUOTAS), [])
