"""States of a cluster that several tests look at."""

from e2e.harness import eventually, job, job_quota

MARKUP = '<img src=x onerror="document.title=1">'
CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b\u202e\r\n"


def claim(name, replicas=1, unit=None, **spec):
    """A hand-written JobQuota. Its resource names are the one text of a user's that no schema restricts."""
    return job_quota(name, replicas=replicas, requestUnit=unit or {"cpu": 1}, **spec)


def start_job(ns, name, pods=1, **options):
    ns.create(job(name, pods, **options))
    eventually(lambda: len(ns.running(name)), pods)
    eventually(lambda: ns.job_quota(f"job-{name}")["status"]["phase"], "Admitted")


def queue_job(ns, name, pods=1, reason="NoRoom", **options):
    ns.create(job(name, pods, min_member="all", **options))
    eventually(lambda: ns.job_quota(f"job-{name}")["status"]["reason"], reason)


def reserve(cluster, podmuster, ns):
    """`first` has half of a node for up to 10 minutes, and `big` has a reservation for all of it."""
    podmuster.controller.restart("--reserve-after=0")
    [node] = cluster.add_nodes(1, cpu=4)
    start_job(ns, "first", cpu=2, max_runtime="10m")
    ns.create(job("big", 2, cpu=2, min_member="all", max_runtime="5m"))
    eventually(lambda: ns.job_quota("job-big")["status"]["run"]["admission"]["reservation"]["start"])
    return node
