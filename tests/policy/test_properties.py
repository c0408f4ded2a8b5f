"""What must hold for every plan, over seeded random histories."""

from random import Random

import pytest
from msgspec.structs import replace

from podmuster.policy import Cause, PodState, Snapshot, foresee, plan
from tests.policy.histories import history
from tests.policy.mixes import allows, has_room, random_world, submit_random_job, taken
from tests.policy.world import World, shape

SEEDS = range(80)
ONCE_RESTLESS = (121, 130, 133, 210, 222, 249, 294, 323, 350, 456)


def outcome(result):
    return result.releases, result.evictions, result.runs, result.wake_at


def test_no_node_is_overcommitted_no_gang_is_split_and_no_limit_is_passed():
    evictions = releases = 0
    for seed in SEEDS:
        for world in history(seed):
            before = {name: world.pods(name, PodState.BOUND) for name in world.jobs}
            result = world.step()
            for node in world.nodes.values():
                assert has_room(world, node, held=True), seed
            for name, job in world.jobs.items():
                live = world.pods(name, PodState.BOUND)
                assert all(allows(world.nodes[pod.node], pod.shape) for pod in live if pod.node in world.nodes), seed
                admitted = all(pod.driver for pod in before[name])
                if admitted or any(each.job == job.key for each in result.evictions):
                    workers = [pod for pod in live if not pod.driver]
                    assert not workers or len(workers) >= job.min_member, seed
            limited = [job for job in world.jobs.values() if job.key.namespace == "c"]
            used = taken(pod.shape for job in limited for pod in job.pods if pod.state is PodState.BOUND)
            assert used["cpu"] <= world.queues["limited"].limit["cpu"], seed
            for eviction in result.evictions:
                (pod,) = (pod for pod in world.jobs[eviction.job.name].pods if pod.uid == eviction.uid)
                overran = pod.max_runtime is not None and pod.since + pod.max_runtime <= world.now
                assert pod.preemptible or (overran and eviction.cause is Cause.OVERRAN), seed
            evicted = {each.uid for each in result.evictions}
            covered = [pod for job in world.jobs.values() for pod in job.pods if pod.budget and pod.uid in evicted]
            assert not covered or len(covered) <= world.budgets["ns/budget"].allowed, seed
            evictions += len(result.evictions)
            releases += len(result.releases)
    assert evictions > 30
    assert releases > 1000


def rebuilt(world, jobs, seed):
    fresh = Snapshot(world.snapshot.settings)
    puts = [(fresh.put_node, node) for node in world.nodes.values()]
    puts += [(fresh.put_job, job) for job in jobs]
    puts += [(fresh.put_queue, queue) for queue in world.queues.values()]
    puts += [(fresh.put_occupant, occupant) for occupant in world.occupants.values()]
    puts += [(fresh.put_budget, budget) for budget in world.budgets.values()]
    Random(seed).shuffle(puts)
    for put, record in puts:
        put(record)
    return fresh


def test_a_plan_depends_neither_on_the_order_of_its_input_nor_on_earlier_plans():
    for seed in SEEDS[:30]:
        for world in history(seed):
            fresh = rebuilt(world, world.jobs.values(), seed)
            plan(world.snapshot, world.now + 500)
            assert outcome(plan(fresh, world.now)) == outcome(world.step()), seed


def with_records_repeated(job):
    first = {}
    pods = (first.setdefault(replace(pod, uid=""), pod) if pod.state is PodState.GATED else pod for pod in job.pods)
    return replace(job, pods=tuple(pods))


def test_one_record_repeated_is_planned_and_foreseen_as_so_many_pods():
    def course(snapshot, now):
        made = plan(snapshot, now)
        starts = [(each.job, each.node) for each in made.releases]
        return starts, made.evictions, made.runs, list(filter(None, foresee(snapshot, now)))

    foreseen = 0
    for seed in SEEDS[:12]:
        for world in history(seed, steps=12):
            repeated = course(rebuilt(world, map(with_records_repeated, world.jobs.values()), seed), world.now)
            assert repeated == course(rebuilt(world, world.jobs.values(), seed), world.now), seed
            foreseen += len(repeated[-1])
            world.step()
    assert foreseen > 100


def test_applying_a_plan_and_planning_again_changes_nothing():
    for seed in [*SEEDS, *ONCE_RESTLESS]:
        for world in history(seed):
            # Evicted pods are news: room that is about to be free can move a reservation.
            if not world.step(bind=False).evictions:
                assert outcome(plan(world.snapshot, world.now))[:3] == ([], [], {}), seed
            bind_as_planned(world)


@pytest.mark.parametrize(("parked", "plans"), [(0, 3), (0.6, 5)])
def test_plans_come_to_rest_even_when_they_evict_or_are_postponed(parked, plans):
    """The controller plans again after every plan that acts, so this keeps it from spinning."""
    most = 0
    for seed in [*SEEDS[:40], 294, 360, 397]:
        rng = Random(seed)
        for world in history(seed):
            world.explains, acting = False, 0
            podless = {name for name, job in world.jobs.items() if not job.run.admitted_at and rng.random() < parked}
            while outcome(world.step(bind=False, postponing=podless))[:3] != ([], [], {}):
                acting += 1
                assert acting <= plans, seed
            most = max(most, acting)
            bind_as_planned(world)
    assert most > 1


def bind_as_planned(world):
    for name in world.jobs:
        if released := {pod.uid for pod in world.pods(name, PodState.RELEASED)}:
            world.change_pods(name, released, state=PodState.BOUND)


def bind_at_will(rng, world, chance):
    """A scheduler that takes pods in any order and puts each on any node that it fits."""
    unbound = [(name, pod) for name in world.jobs for pod in world.pods(name, PodState.RELEASED)]
    rng.shuffle(unbound)
    for name, pod in unbound:
        if rng.random() < chance:
            nodes = [n for n in world.nodes.values() if allows(n, pod.shape) and has_room(world, n, pod.shape)]
            assert nodes, f"{pod.uid} has no node"
            world.change_pods(name, {pod.uid}, state=PodState.BOUND, node=rng.choice(nodes).name)


@pytest.mark.parametrize("forgetful", [False, True])
def test_every_released_pod_is_bound_whatever_the_scheduler_chooses(forgetful):
    steered = free = 0
    for seed in range(150):
        rng = Random(seed)
        world = random_world(rng)
        world.explains = False
        for step in range(10):
            for number in range(rng.randint(0, 3)):
                submit_random_job(rng, world, f"j{step}.{number}")
            for release in world.step(1, bind=False).releases:
                steered += bool(release.only_nodes or release.avoid_nodes)
                free += not (release.only_nodes or release.avoid_nodes)
                if forgetful:
                    world.change_pods(release.job.name, {release.uid}, node=None)
            bind_at_will(rng, world, rng.choice([0, 0.5, 1]))
            world.reap()
            for name in list(world.running()):
                if rng.random() < 0.15:
                    world.finish(name)
        bind_at_will(rng, world, 1)
    assert min(steered, free) > 250


def run_stream(rng, world, arrivals, after_plan):
    """Jobs end exactly on time. `arrivals` submits jobs and returns their run times by name."""
    runtimes, world.explains = {}, False
    for step in range(120):
        for name in list(world.running()):
            if world.pods(name, PodState.BOUND)[0].since + runtimes[name] <= world.now:
                world.finish(name)
        runtimes |= arrivals(step)
        world.step(bind=False)
        bind_at_will(rng, world, 1)
        after_plan()
        world.now += 1


def roomy_world(rng):
    world = World(reserve_after=rng.choice([0, 3]))
    for _ in range(rng.randint(2, 4)):
        world.node(rng.choice([4, 6]), pods=110, labels={"zone": rng.choice("xy")})
    return world


@pytest.mark.parametrize("seed", range(25))
def test_with_honest_run_times_no_job_starts_later_than_its_reservation_said(seed):
    rng, promised = Random(seed), {}
    world = roomy_world(rng)

    def arrivals(step):
        if step > 80 or rng.random() < 0.4:
            return {}
        runtime = rng.randint(2, 20)
        like = shape(rng.randint(1, 3), node_selector=(("zone", rng.choice("xy")),) if rng.random() < 0.3 else ())
        pod = {"max_runtime": runtime + rng.choice([0, 0, 5])}
        world.submit(f"j{step}", rng.randint(1, 4), like=like, tenant=rng.choice("ab"), pod=pod)
        return {f"j{step}": runtime}

    def after_plan():
        for name, job in world.jobs.items():
            if job.run.reservation and job.run.reservation.start:
                promised[name] = min(promised.get(name, job.run.reservation.start), job.run.reservation.start)
            if name in promised and name not in world.running():
                assert world.now < promised[name], name

    run_stream(rng, world, arrivals, after_plan)
    assert promised


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_big_jobs_start_under_an_endless_stream_of_small_ones(seed, declared):
    rng, started = Random(seed), set()
    world = roomy_world(rng)
    cpus = sum(node.allocatable["cpu"] for node in world.nodes.values()) // 1000
    big = {10: (cpus, 1), 12: (2, 4), 14: (cpus // 2, 2)}

    def arrivals(step):
        runtimes = {f"small{step}.{number}": rng.randint(2, 9) for number in range(4 if len(world.jobs) < 40 else 1)}
        for name, runtime in runtimes.items():
            world.submit(name, tenant=rng.choice("ab"), pod={"max_runtime": runtime if declared else None})
        if step in big:
            world.submit(f"big{step}", *big[step], pod={"max_runtime": 5 if declared else None})
            runtimes[f"big{step}"] = 5
        return runtimes

    run_stream(rng, world, arrivals, lambda: started.update(world.running()))
    assert started >= {f"big{step}" for step in big}


@pytest.mark.parametrize("seed", range(40))
def test_drivers_serial_jobs_and_gangs_never_deadlock(seed):
    rng = Random(seed)
    world = World(*[4] * rng.randint(2, 3), reserve_after=0, backfill=seed % 4 > 0)
    to_come = {}  # the batches of pods that each job has yet to make
    for step in range(300):
        if step < 12:
            name, tenant, style = f"j{step}", rng.choice("ab"), rng.choice(["spark", "serial", "gang"])
            if style == "spark":
                declared = {"min_resources": {"cpu": 4000}, "min_member": 3} if seed % 2 else {}
                world.submit(name, tenant=tenant, pod={"driver": True}, **declared)
            else:
                world.submit(name, rng.randint(4, 8) if style == "gang" else 1, tenant=tenant)
            to_come[name] = {"spark": [3], "serial": [1, 1], "gang": []}[style]
        for name, job in list(world.jobs.items()):
            if workers := {pod.uid for pod in world.pods(name, PodState.BOUND) if not pod.driver}:
                if rng.random() < 0.4:
                    world.remove_pods(name, workers, succeeded=True)
            elif not world.pods(name, PodState.GATED) and not to_come[name]:
                world.finish(name)
            elif not world.pods(name, PodState.GATED) and rng.random() < 0.5:
                world.add_pods(job.key.name, to_come[name].pop(), shape())
        if not world.jobs and step >= 12:
            break
        world.step(1)
    assert not world.jobs


def test_the_job_that_pods_are_evicted_for_starts_once_they_have_gone():
    checked = 0
    for seed in SEEDS:
        for world in history(seed):
            # Nobody can know where a pod of others that is not bound yet will go.
            if world.step().evictions and all(each.node for each in world.occupants.values()):
                runs = {name: job.run for name, job in world.jobs.items()}
                reclaimers = {name for name, run in runs.items() if run.reclaimed_at is not None}
                reserved = {name for name, run in runs.items() if run.reservation}
                world.reap()
                for uid in [uid for uid, each in world.occupants.items() if each.terminating]:
                    world.vacate(uid)
                result = world.step()
                served = {each.job.name for each in result.releases}
                served |= {key.name for key, run in result.runs.items() if run.won > runs[key.name].won}
                assert reclaimers <= served if reclaimers else reserved & served, seed
                checked += 1
    assert checked > 30
