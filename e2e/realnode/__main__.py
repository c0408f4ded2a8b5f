"""Tests on a real kubelet: python -m e2e.realnode [pytest's arguments]

Fetches and builds what the node needs, then runs pytest in namespaces that have no route out.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from e2e.realnode import images, isolation
from e2e.realnode.node import CNI_PLUGINS
from podmuster.errors import PodmusterError
from podmuster.sandbox import binaries

_PACKAGES = {
    "buildah": "buildah",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "mmdebstrap": "mmdebstrap",
    "runc": "runc",
    f"{CNI_PLUGINS}/bridge": "containernetworking-plugins",
}


def obstacle():
    if platform.system() != "Linux":
        return "they need Linux"
    if os.geteuid():
        return "they need root"
    if missing := [package for program, package in _PACKAGES.items() if not shutil.which(program)]:
        return f"programs are missing. On Debian: apt-get install {' '.join(missing)}"
    return isolation.obstacle()


def main():
    if cause := obstacle():
        sys.exit(f"The real-node tests cannot run here: {cause}")
    with tempfile.TemporaryDirectory(prefix="podmuster-node-") as scratch:
        try:
            for fetch in (binaries.server_directory, binaries.etcd, binaries.helm):
                fetch()
            images.build_all(Path(scratch))
        except (PodmusterError, subprocess.CalledProcessError) as error:
            sys.exit(f"The real-node tests cannot run here: {error}")
        pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", Path(__file__).parent, *sys.argv[1:]]
        sys.exit(isolation.run(Path(scratch), pytest))


if __name__ == "__main__":
    main()
