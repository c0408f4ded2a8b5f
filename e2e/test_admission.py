"""Fair gang admission, with the real kube-scheduler.

PODMUSTER_MIXES=200 runs that many random mixes instead of a few.
"""

import os
from random import Random

import pytest

from e2e.harness import consistently, eventually, executor, gated, job, name, node_name, pod
from podmuster import keys
from podmuster.kinds import JOBS

MIXES = int(os.environ.get("PODMUSTER_MIXES", "4"))
TAINT = {"key": "dedicated", "value": "x", "effect": "NoSchedule"}


def bound(ns, prefix=""):
    return [name(each) for each in ns.pods() if node_name(each) and name(each).startswith(prefix)]


def test_the_example_of_the_drf_paper(cluster):
    first, second = cluster.namespace(), cluster.namespace()
    first.create(job("tasks", 6, cpu=1, memory="4Gi"))
    second.create(job("tasks", 6, cpu=3, memory="1Gi"))
    for ns in first, second:
        eventually(lambda ns=ns: (len(ns.pods()), ns.job_quota("job-tasks")["status"]["reason"]), (6, "TooLarge"))
    cluster.add_nodes(cpu=9, memory="18Gi")
    eventually(lambda: (len(first.running()), len(second.running())), (3, 2))
    consistently(lambda: (len(bound(first)), len(bound(second))), (3, 2), seconds=1)


def test_two_interleaved_gangs_of_60_percent_run_one_after_the_other(cluster, ns):
    cluster.add_nodes(2, cpu=5)
    for number in range(6):
        for gang in "ab":
            ns.create(pod(f"{gang}{number}", group=gang, min_member=6))
    eventually(ns.running, [f"a{number}" for number in range(6)])
    eventually(lambda: ns.job_quota("b")["status"]["reason"], "NoRoom")
    assert not bound(ns, "b")
    ns.finish(*ns.running())
    eventually(ns.running, [f"b{number}" for number in range(6)])


def test_a_gang_that_fits_only_in_total_blocks_nobody_and_starts_on_a_new_node(cluster, ns):
    cluster.add_nodes(2, cpu=5)
    ns.create(job("wide", 3, cpu=3, min_member="all"))
    eventually(lambda: ns.job_quota("job-wide")["status"]["reason"], "TooLarge")
    ns.create(job("small", 1, cpu=2))
    eventually(lambda: ns.running("small"))
    assert keys.BACKFILLED not in ns.pods("small")[0]["metadata"]["annotations"]
    assert not bound(ns, "wide")
    cluster.add_nodes(cpu=5)
    eventually(lambda: len(ns.running("wide")), 3)


def test_a_tenant_under_its_share_gets_room_from_preemptible_work_only(cluster):
    cluster.add_nodes(2, cpu=4)
    hog, waiter = cluster.namespace(), cluster.namespace()
    hog.create(job("firm", 6))
    firm = eventually(lambda: hog.running("firm"), lambda names: len(names) == 6)
    hog.create(job("soft", 2, preemptible="true"))
    eventually(lambda: len(hog.running("soft")), 2)
    waiter.create(job("late", 4))
    eventually(lambda: (len(waiter.running()), hog.running()), (2, firm))
    consistently(lambda: (len(waiter.running()), hog.running()), (2, firm))
    assert not hog.get(JOBS, "soft")["status"].get("failed")


@pytest.mark.parametrize("terms", [{"min_resources": "cpu=4", "min_member": 3}, {}], ids=["declared", "bare"])
def test_eight_drivers_on_a_cluster_that_fits_two_apps_all_finish(cluster, ns, terms):
    cluster.add_nodes(2, cpu=4)
    apps = [f"app{number}" for number in range(8)]
    for app in apps:
        ns.create(pod(app, labels={keys.SPARK_APP: app, keys.SPARK_ROLE: "driver"}, **terms))
    asked, finished = set(), set()

    def play_the_drivers():
        running, done = set(ns.running()), {name(each) for each in ns.pods(phase="Succeeded")}
        for app in running.intersection(apps):
            executors = [executor(app, number, run_for=0.2, **terms) for number in range(3)]
            if app not in asked:
                asked.add(app)
                for each in executors:
                    ns.create(each)
            elif done.issuperset(map(name, executors)):
                ns.finish(app)
                finished.add(app)
        return finished

    eventually(play_the_drivers, set(apps), timeout=120)


def random_pod_options(rng):
    spec = {"nodeSelector": {"zone": rng.choice("xy")}} if rng.random() < 0.25 else {}
    spec |= {"tolerations": [{"key": TAINT["key"], "operator": "Exists"}]} if rng.random() < 0.3 else {}
    cpu, memory = rng.choice([0.5, 1, 2, 3]), rng.choice(["1Gi", "2Gi", "6Gi"])
    return {"cpu": cpu, "memory": memory, "gpus": int(rng.random() < 0.1), "spec": spec}


@pytest.mark.parametrize("seed", range(MIXES))
def test_no_admitted_gang_is_left_partly_bound(cluster, ns, seed):
    rng, pods = Random(seed), []
    for gang in range(rng.randint(3, 6)):
        shapes, size = [random_pod_options(rng) for _ in range(rng.randint(1, 2))], rng.randint(2, 4)
        pods += [pod(f"g{gang}-{n}", group=f"g{gang}", min_member=size, **rng.choice(shapes)) for n in range(size)]
    rng.shuffle(pods)
    for number in range(rng.randint(3, 5)):
        taints = [TAINT] if number > 1 and rng.random() < 0.4 else []
        labels = {"zone": "xy"[number % 2]}
        cluster.add_nodes(cpu=rng.choice([4, 6]), gpus=0 if number else 4, labels=labels, taints=taints)
    for each in pods:
        ns.create(each)

    def gangs_once_settled():
        states = {}
        for each in ns.pods():
            state = "gated" if gated(each) else "bound" if node_name(each) else "stranded"
            states.setdefault(name(each).partition("-")[0], set()).add(state)
        for gang, state in states.items():
            if state != {"bound"}:
                assert state == {"gated"}
                assert ns.job_quota(gang)["status"]["reason"] in ("NoRoom", "TooLarge")
        return states

    assert {"bound"} in eventually(gangs_once_settled).values()
