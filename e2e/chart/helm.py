"""Helm, for one cluster and the chart of this checkout."""

import os
import subprocess
from pathlib import Path

import yaml

from podmuster.sandbox import binaries

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "podmuster"
NAMESPACE = "podmuster"


class HelmError(Exception):
    pass


class Helm:
    def __init__(self, home, kubeconfig=os.devnull):
        places = dict.fromkeys(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"], str(home))
        self._environment = {**places, "KUBECONFIG": str(kubeconfig)}

    def __call__(self, *arguments):
        """Returns all that it printed."""
        done = self._run(*arguments)
        return done.stdout + done.stderr

    def install(self, *flags, chart=CHART):
        return self("install", "podmuster", chart, "-n", NAMESPACE, "--create-namespace", *flags)

    def upgrade(self, *flags, chart=CHART):
        return self("upgrade", "podmuster", chart, "-n", NAMESPACE, *flags)

    def uninstall(self, *flags):
        return self("uninstall", "podmuster", "-n", NAMESPACE, *flags)

    def template(self, *flags):
        return self._run("template", "podmuster", CHART, "-n", NAMESPACE, *flags).stdout

    def render(self, *flags):
        """The chart's objects by kind and name."""
        documents = yaml.load_all(self.template(*flags), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}

    def _run(self, *arguments):
        done = subprocess.run(
            [binaries.helm(), *arguments], env=self._environment, capture_output=True, text=True, timeout=900
        )
        if done.returncode:
            raise HelmError(done.stdout + done.stderr)
        return done
