import json
import time

import pytest
from click.testing import CliRunner

from e2e.chart.helm import Helm
from e2e.harness import eventually
from podmuster.cli import main

_RBAC = "rbac.authorization.k8s.io"


class Muster:
    """Runs a command in this process, which spares half a second of imports each time."""

    def __init__(self, kubeconfig):
        self.kubeconfig = str(kubeconfig)

    def __call__(self, *arguments):
        return CliRunner().invoke(main, arguments, env={"KUBECONFIG": self.kubeconfig}, catch_exceptions=False)

    def text(self, *arguments):
        result = self(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def data(self, *arguments):
        return json.loads(self.text(*arguments, "-o", "json"))

    def rows(self, *arguments):
        """A table, as awk would split it."""
        header, *lines = self.text(*arguments).splitlines() or [""]
        names = header.split()
        return [dict(zip(names, line.split(None, len(names) - 1), strict=True)) for line in lines]

    def says(self, ns, name, *fragments, flags=()):
        """Waits until `explain` says all this, and returns what it says."""

        def read():
            time.sleep(0.1)
            return self.text("explain", name, "-n", ns.name, *flags)

        return eventually(read, lambda text: all(fragment in text for fragment in fragments))


@pytest.fixture
def muster(cluster):
    return Muster(cluster.kubeconfig)


@pytest.fixture(scope="module")
def bare_muster(bare_plane):
    return Muster(bare_plane.kubeconfig)


@pytest.fixture(scope="session")
def _view_rules(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm")).render()["ClusterRole", "podmuster-view"]["rules"]


@pytest.fixture
def as_viewer(cluster, ns, muster, _view_rules):
    """The flag to act as a user who has only Kubernetes' `view` role, with the chart's addition, and only in ns."""
    metadata = {"name": "podmuster-view"}
    ns.create({"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": _view_rules})
    for kind, role in (("ClusterRole", "view"), ("Role", "podmuster-view")):
        binding = {"roleRef": {"kind": kind, "name": role}, "subjects": [{"kind": "User", "name": "viewer"}]}
        ns.create({"apiVersion": f"{_RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": role}, **binding})
    eventually(lambda: muster.text("jobs", "-n", ns.name, "--as=viewer"), "")
    return "--as=viewer"
