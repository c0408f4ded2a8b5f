"""Runs a command where a kubelet cannot touch this machine: in its own network, mounts, processes and cgroups.

The namespaces have no names and no link to the outside. When the command ends, the kernel ends all that it started.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from podmuster.sandbox.processes import wait_for

SCRATCH_VARIABLE = "PODMUSTER_REAL_NODE"
NODE_NAME = "node"
NODE_IP = "10.244.0.1"
POD_RANGE = "10.244.0.0/24"
SERVICE_RANGE = "10.96.0.0/24"
BRIDGE = "pods"

_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child", "--mount-proc"]
_CGROUPS = Path("/sys/fs/cgroup")
# The kubelet sets these for the whole machine unless they already have these values, so it is shown stand-ins.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def obstacle():
    if "memory" not in _hierarchies():
        return "they need cgroup v1 (boot with systemd.unified_cgroup_hierarchy=0)"
    if not Path("/proc/sys/net/bridge").exists():
        return "they need the kernel module br_netfilter (modprobe br_netfilter)"
    trial = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    return f"namespaces cannot be made: {trial.stderr.strip()}" if trial.returncode else None


def run(scratch, command):
    """Returns the command's exit status."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {SCRATCH_VARIABLE: str(scratch), "TMPDIR": str(scratch)}
    with _own_cgroups(scratch.name) as join:
        child = subprocess.Popen(
            [*_UNSHARE, sys.executable, "-m", __name__, *command], env=environment, preexec_fn=join
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: child.kill())
        return child.wait()


def _hierarchies():
    """The cgroup v1 hierarchies by their mount options, each with the directory of this process's cgroup."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = {options: _CGROUPS / options.removeprefix("name=") / path[1:] for _, options, path in entries if options}
    return {options: directory for options, directory in found.items() if directory.is_dir()}


@contextlib.contextmanager
def _own_cgroups(name):
    """Below the caller's, so that the caller's limits hold. Yields a function that moves a process into them."""
    groups = [parent / name for parent in _hierarchies().values()]

    def join():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    try:
        for group in groups:
            group.mkdir()
            for inherited in ("cpuset.cpus", "cpuset.mems"):
                if (group / inherited).exists():
                    (group / inherited).write_text((group.parent / inherited).read_text())
        yield join
    finally:
        for group in groups:
            wait_for(f"the processes of {group} to end", partial(_remove_tree, group))


def _remove_tree(group):
    for directory, _, _ in os.walk(group, topdown=False):
        os.rmdir(directory)
    return True


def _call(*words):
    subprocess.run(words, check=True)


def _arrange_mounts(scratch):
    hierarchies = [line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    # Covering the machine's cgroup mounts is not enough: Java finds them in mountinfo and crashes.
    _call("umount", "--recursive", _CGROUPS)
    _call("mount", "-t", "sysfs", "sysfs", "/sys")
    for directory in (_CGROUPS, "/run"):
        _call("mount", "-t", "tmpfs", "tmpfs", directory)
    for options in filter(None, hierarchies):
        directory = _CGROUPS / options.removeprefix("name=")
        _call("mount", "--mkdir", "-t", "cgroup", "-o", options.replace("name=", "none,name="), "cgroup", directory)

    files = {f"/proc/sys/{name}": f"{value}\n" for name, value in _KERNEL_SETTINGS.items()}
    files |= {"/etc/hosts": f"127.0.0.1 localhost\n{NODE_IP} {NODE_NAME}\n", "/etc/resolv.conf": ""}
    for covered in ("/var/lib", "/var/log", *files):
        stand_in = scratch / covered.replace("/", "_")
        if covered in files:
            stand_in.write_text(files[covered])
        else:
            stand_in.mkdir()
        _call("mount", "--bind", stand_in, covered)
    _call("mount", "--make-rshared", "/")


def _arrange_network():
    socket.sethostname(NODE_NAME)
    for command in (
        "link set lo up",
        # A bridge without a fixed address takes that of one of its ports, and changes it as pods come and go.
        f"link add {BRIDGE} address 02:00:00:00:00:01 up type bridge",
        f"address add {NODE_IP}/24 dev {BRIDGE}",
        f"route add {SERVICE_RANGE} dev {BRIDGE} src {NODE_IP}",
    ):
        _call("ip", *command.split())
    for setting in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", setting).write_text("1")


def _be_init(command):
    """Orphans, containerd's shims among them, become this process's children and must be collected."""
    child = os.posix_spawn(command[0], command, os.environ)
    while True:
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("Use python -m e2e.realnode: outside its namespaces this would change the machine's own mounts.")
    _arrange_mounts(Path(os.environ[SCRATCH_VARIABLE]))
    _arrange_network()
    sys.exit(_be_init(sys.argv[1:]))
