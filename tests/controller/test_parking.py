"""Which Jobs are parked and resumed. The Job controller's part is played by hand."""

import pytest

from podmuster import keys, kinds
from podmuster.controller.acting.survey import Survey
from podmuster.controller.objects.wire import REQUIRED
from podmuster.controller.state.parking import BACKLOG_PATIENCE, POD_PATIENCE, Move
from podmuster.policy import JobKey, Run, plan
from podmuster.sandbox import manifests
from podmuster.text import timestamp
from tests.controller.world import START, World

TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
TOLERANT = {"tolerations": [TAINT | {"operator": "Exists"}]}


class Line(World):
    def __init__(self, most=2000):
        self.clock, self.moves, self.evicted = START, [], []
        self.backlog = False  # the Job controller does not get to new and changed Jobs
        super().__init__()
        self.planner.parking._most = most

    def put(self, manifest, *arguments, **options):
        manifest["metadata"].setdefault("creationTimestamp", timestamp(self.clock))
        super().put(manifest, *arguments, **options)

    def submit(self, name, size, pods=None, parked=False, job_spec=None, **options):
        self.clock += 1
        job = manifests.job(name, size, job_spec=job_spec, **{"min_member": "all", "index": "false"} | options)
        self._mark(job, parked)
        self.make_pods(name, range(0 if parked else size if pods is None else pods), **options)

    def make_pods(self, name, numbers, **options):
        for number in numbers:
            self.add_pod(f"{name}-{number}", name, **{"group": None, "min_member": "all", "index": "false"} | options)

    def take_up(self, name):
        job = self.job(name)
        suspended = {"conditions": [{"type": "Suspended", "status": "True"}]}
        self.put(job | {"status": suspended if job["spec"]["suspend"] else {"startTime": timestamp(self.clock)}})

    def limit(self, resource, hard, used):
        status = {"hard": {resource: str(hard)}, "used": {resource: str(used)}}
        metadata = {"name": "q", "uid": "q"}
        self.put({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": status, "status": status})

    def run(self, seconds=1):
        """Returns the pods that were released."""
        return [name for _ in range(4) for name in self._pass(seconds / 4)]

    def reserved(self, name):
        return self.planner.views[JobKey("ns", f"job-{name}")].memory.admission.reservation is not None

    def follow_moves(self, name, size, rounds, **options):
        """Its pods are made whenever it is resumed."""
        for _ in range(rounds):
            self.run()
            if name not in self.parked() and (kinds.PODS, f"{name}-0") not in self.objects:
                self.make_pods(name, range(size), **options)

    def reason(self, name):
        self.planner.refresh(self.clock)
        view = self.planner.views[JobKey("ns", f"job-{name}")]
        return Survey(self.store, self.planner).standing(view, plan(self.planner.snapshot, self.clock)).wait.reason

    def parked(self):
        return [name for (kind, name), each in self.objects.items() if kind == kinds.JOBS and each["spec"]["suspend"]]

    def _pass(self, seconds):
        self.clock += seconds
        planner = self.planner
        planner.refresh(self.clock)
        made = plan(planner.snapshot, self.clock)
        called = {each.job for each in made.releases if each.uid not in self.store.pods}
        planner.parking.call(called)
        for view in planner.views.values():
            Survey(self.store, planner).standing(view, made)
        for key, run in made.runs_postponing(called).items():
            planner.views[key].memory.admission = run
            self.store.changes.jobs.add(key)
        self.evicted += [self.store.pods[each.uid].name for each in made.evictions]
        released = [self._bind(each) for each in made.releases if each.job not in called]
        planner.parking.balance(planner.snapshot, self.clock)
        orders, planner.parking.orders = planner.parking.orders, []
        for move, job in [planner.parking.moves[uid] for uid in orders]:
            self.moves.append((move, job.name))
            self._mark(self.job(job.name), move is Move.PARK)
        return released

    def _bind(self, release):
        pod = self.pod(self.store.pods[release.uid].name)
        pod["metadata"]["annotations"][keys.RUN] = self.planner.views[release.job].memory.id
        pod["spec"] |= {"schedulingGates": [], "nodeName": release.node}
        self.put(pod | {"status": {"phase": "Running", "startTime": timestamp(self.clock)}})
        return pod["metadata"]["name"]

    def _mark(self, job, parked):
        job["spec"]["suspend"], job["metadata"]["annotations"] = parked, {keys.PARKED: "true"} if parked else {}
        self.put(job)
        if not self.backlog:
            self.take_up(job["metadata"]["name"])
        for kind, name in list(self.objects) if parked else ():
            if kind == kinds.PODS and name.rpartition("-")[0] == job["metadata"]["name"]:
                self.delete(name)


def test_the_back_of_the_longest_line_is_parked_and_a_short_line_is_left_alone():
    line = Line(most=8)
    line.add_node(2)
    line.put(manifests.queue("other"))
    for number in range(5):
        line.submit(f"j{number}", 2)
        line.run()
    assert line.moves == []
    line.submit("other", 2, queue="other")
    line.run()
    assert line.parked() == ["j4"]


def test_one_job_is_resumed_for_each_that_starts():
    line = Line(most=40)
    line.add_node(2)
    for number in range(25):
        line.submit(f"j{number}", 2, parked=number > 18)
    line.run()
    for number in range(3):
        line.end(f"j{number}-0")
        line.end(f"j{number}-1")
        line.moves = []
        line.run()
        assert line.moves == [(Move.RESUME, f"j{19 + number}")]


def test_a_large_gang_keeps_its_room_for_as_long_as_its_pods_keep_coming():
    line = Line(most=100)
    line.add_node(10)
    line.submit("first", 10, max_runtime="10m")
    line.run()
    line.submit("big", 10, parked=True)
    line.submit("small", 100, job_spec={"activeDeadlineSeconds": 99999}, min_member=None)
    line.run(300)
    for number in range(10):
        line.end(f"first-{number}")
    released = line.run()
    for number in range(10):
        line.make_pods("big", [number])
        released += line.run(POD_PATIENCE / 2)
    assert sorted(released) == [f"big-{number}" for number in range(10)]


def test_a_resumed_job_that_gets_no_pods_gives_up_its_room():
    line = Line()
    line.add_node(2)
    line.submit("broken", 2, parked=True)
    line.submit("next", 2)
    assert line.run() == []
    assert sorted(line.run(2 * POD_PATIENCE)) == ["next-0", "next-1"]


@pytest.fixture
def backlogged():
    line = Line()
    line.add_node(2)
    line.submit("first", 2, parked=True)
    line.submit("next", 2)
    line.backlog = True
    assert line.run() + line.run(4 * POD_PATIENCE) == []
    return line


def test_a_resumed_job_keeps_its_turn_while_the_job_controller_is_behind(backlogged):
    backlogged.make_pods("first", range(2))
    assert sorted(backlogged.run()) == ["first-0", "first-1"]


def test_the_wait_for_its_pods_begins_when_the_job_controller_gets_to_it(backlogged):
    backlogged.take_up("first")
    assert backlogged.run(POD_PATIENCE / 2) == []
    assert sorted(backlogged.run(POD_PATIENCE)) == ["next-0", "next-1"]


def test_room_is_not_kept_for_ever_while_the_job_controller_is_down(backlogged):
    assert sorted(backlogged.run(BACKLOG_PATIENCE)) == ["next-0", "next-1"]


@pytest.mark.parametrize("most", [2, 100], ids=["left parked", "resumed ahead of its turn"])
def test_a_parked_job_does_not_pass_earlier_ones_that_the_job_controller_still_owes_pods(most):
    line = Line(most)
    line.add_node(2)
    line.backlog = True
    line.submit("first", 2, pods=1)
    line.submit("later", 2, parked=True)
    assert line.run(100) == []
    assert line.reason("later") == "MembersMissing"
    line.make_pods("first", [1])
    assert sorted(line.run()) == ["first-0", "first-1"]


def test_one_job_is_resumed_to_learn_what_admission_adds_and_its_like_follow():
    line = Line(most=8)
    line.add_node(2)
    line.put(manifests.node("gpus", 8, gpus=8, taints=[TAINT]))
    for number in range(5):
        line.submit(f"cpu{number}", 2)
    line.submit("a", 1, parked=True, gpus=4)
    line.submit("b", 1, parked=True, gpus=2)
    line.run()
    (sample,) = {"a", "b"} - set(line.parked())
    line.make_pods(sample, [0], gpus={"a": 4, "b": 2}[sample], spec=TOLERANT)
    assert line.run() == [f"{sample}-0"]
    assert not {"a", "b"} & set(line.parked())


def test_a_standby_learns_from_a_pod_while_the_parked_jobs_change_too():
    line = Line(most=8)
    line.add_node(2)
    names = [f"j{number}" for number in range(40)]  # changed jobs are read in any order
    for name in names:
        line.submit(name, 1, parked=True, gpus=1)
    line.submit("sample", 1, pods=0, gpus=1)
    line.planner.stand_by(line.clock)
    for name in names:
        line.put(line.job(name))
    line.make_pods("sample", [0], gpus=1, spec=TOLERANT)
    line.store.changes.jobs.update(line.planner.views)
    for _ in range(2):
        line.planner.stand_by(line.clock)
        assert not line.planner.mirror.sidelined
    shapes = {line.planner.views[JobKey("ns", f"job-{name}")].stand_ins[0].shape for name in names}
    assert shapes == {line.planner.views[JobKey("ns", "job-sample")].ready[0].shape}


def test_the_job_with_the_reservation_is_not_parked():
    line = Line(most=20)
    line.add_node(12)
    for name in "ab":
        line.put(manifests.queue(name))
    line.submit("running", 12, queue="b", max_runtime="9h")
    line.run()
    line.submit("big", 12, queue="a")
    line.run(900)
    for number in range(8):
        line.submit(f"s{number}", 2, queue="b")
        line.run()
    assert line.reserved("big")
    assert line.parked()
    assert (Move.PARK, "big") not in line.moves


@pytest.mark.parametrize(("policy", "evicts"), [("Never", False), ("PreemptLowerPriority", True)])
def test_a_parked_job_has_the_preemption_policy_of_its_class(policy, evicts):
    line = Line(most=1)
    line.add_node(2)
    urgent = {"metadata": {"name": "urgent"}, "value": 100, "preemptionPolicy": policy}
    line.put({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **urgent})
    line.submit("low", 2, preemptible="true")
    line.run()
    line.submit("high", 2, parked=True, spec={"priorityClassName": "urgent"})
    line.run()
    assert bool(line.evicted) == evicts


def test_a_work_queue_has_a_bounded_number_of_stand_ins():
    line = Line(most=10)
    line.submit("queue", 1_000_000, parked=True, min_member=None)
    line.planner.refresh(line.clock)
    assert len(line.planner.mirror.jobs[JobKey("ns", "job-queue")].pods) == 10


@pytest.mark.parametrize("memory", [{"admission": Run(requeues=1)}, {"disturbed": True}], ids=["requeued", "evicted"])
def test_a_job_that_has_lost_all_its_released_pods_is_not_parked(memory):
    line = Line(most=4)
    for name in ("first", "again"):
        line.submit(name, 2)
    line.run()
    for field, value in memory.items():
        setattr(line.planner.views[JobKey("ns", "job-again")].memory, field, value)
    line.put(line.job("again") | {"status": {"startTime": timestamp(START)}})
    line.submit("timed", 2, job_spec={"activeDeadlineSeconds": 99999})
    line.run()
    assert line.parked() == ["first"]


def apart(labels, **fields):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname", **fields}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


@pytest.mark.parametrize(("size", "reason"), [(1, "NoRoom"), (2, "TooLarge")])
def test_a_parked_job_is_not_called_to_room_that_its_anti_affinity_rules_out(size, reason):
    line, alone = Line(most=2), {"labels": {"app": "x"}, "spec": apart({"app": "x"})}
    line.add_node(8)
    for name in ("runs", "second", "third"):
        line.submit(name, 1, **alone)
        line.run()
    line.submit("last", size, parked=True, **alone)
    line.run(5)
    assert (line.moves, line.reason("last")) == ([], reason)


def test_a_term_that_pods_narrow_does_not_hold_a_parked_job_back():
    line = Line(most=1)
    line.add_node(8)
    line.submit("big", 1, cpu=9)
    line.submit("j", 2, parked=True, labels={"app": "x"}, spec=apart({"app": "x"}, matchLabelKeys=["own"]))
    line.run()
    assert "j" not in line.parked()


def test_a_job_whose_template_misleads_is_left_with_its_pods():
    line = Line(most=2)
    line.add_node(8)
    line.submit("hermit", 1, spec=apart({"app": "x"}))
    line.run()
    for name in ("first", "last"):
        line.submit(name, 2, labels={"app": "x"})
    line.follow_moves("last", 2, rounds=12, labels={"app": "x"})
    assert [move for move, name in line.moves if name == "last"] == [Move.PARK, Move.RESUME] * 2


@pytest.fixture
def roomy():
    line = Line()
    line.put(manifests.node("node", 64, gpus=16))
    return line


def test_quota_is_not_kept_for_ever_for_a_job_whose_pods_never_come(roomy):
    roomy.limit("pods", 10, 0)
    roomy.submit("broken", 8, pods=0)
    roomy.submit("good", 4, pods=0)
    roomy.run()
    assert roomy.parked() == ["good"]
    roomy.run(200)
    assert roomy.parked() == []


def test_quota_is_kept_for_a_job_that_the_job_controller_has_not_got_to(roomy):
    roomy.backlog = True
    roomy.limit("pods", 10, 0)
    roomy.submit("first", 8, pods=0)
    roomy.submit("next", 4, pods=0)
    roomy.run()
    roomy.run(200)
    assert roomy.parked() == ["next"]


def test_a_gang_that_waits_for_gpu_quota_holds_up_gpu_jobs_only(roomy):
    roomy.submit("running", 2, gpus=3)
    roomy.run()
    roomy.limit("requests.nvidia.com/gpu", 8, 6)
    for name, gpus in (("next", 3), ("cpu", 0), ("later", 1)):
        roomy.submit(name, 2, pods=0, gpus=gpus)
    roomy.run()
    assert roomy.parked() == ["later"]


def test_a_paused_gang_holds_up_nobody(roomy):
    roomy.put(manifests.queue("paused", paused=True))
    roomy.submit("running", 4)
    roomy.run()
    roomy.limit("pods", 10, 4)
    roomy.submit("paused", 8, pods=0, queue="paused")
    roomy.submit("small", 2, pods=0)
    roomy.run()
    assert "small" not in roomy.parked()


def test_a_gang_that_can_never_fit_gives_its_quota_to_one_that_can(roomy):
    roomy.submit("huge", 3, pods=2)
    roomy.limit("pods", 2, 2)
    roomy.run()
    assert roomy.parked() == []
    roomy.submit("modest", 2, pods=0)
    roomy.run()
    roomy.limit("pods", 2, 0)
    roomy.run()
    assert roomy.parked() == ["huge"]


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cpu": 99}, "TooLarge"),
        ({"queue": "absent"}, "QueueMissing"),
        ({"queue": "tiny"}, "QueueLimit"),
        ({"queue": "paused"}, "Paused"),
    ],
)
def test_a_job_that_cannot_start_gives_its_quota_to_one_that_can(roomy, options, reason, size):
    roomy.put(manifests.queue("tiny", limit={"cpu": "1"}))
    roomy.put(manifests.queue("paused", paused=True))
    roomy.submit("stuck", 2, **options)
    roomy.limit("pods", 2, 2)
    roomy.run()
    assert roomy.parked() == []
    roomy.submit("good", size, pods=0)
    roomy.run()
    roomy.limit("pods", 2, 0)
    roomy.run(5)
    assert (roomy.moves, roomy.reason("stuck")) == ([(Move.PARK, "stuck")], reason)


def test_a_job_that_has_given_way_has_its_place_again_once_it_can_start(roomy):
    roomy.submit("stuck", 2, queue="late")
    roomy.limit("pods", 2, 2)
    roomy.submit("next", 2, pods=0)
    roomy.run(2)
    roomy.limit("pods", 2, 0)
    roomy.put(manifests.queue("late"))
    roomy.run(2)
    assert roomy.parked() == ["next"]


def test_jobs_that_cannot_start_do_not_split_a_quota_between_them(roomy):
    roomy.limit("pods", 3, 0)
    roomy.submit("huge", 2, parked=True, cpu=99)
    roomy.submit("lost", 2, parked=True, queue="late")
    roomy.follow_moves("huge", 2, rounds=1, cpu=99)
    roomy.limit("pods", 3, 2)
    roomy.run(2 * POD_PATIENCE)
    assert (roomy.parked(), roomy.reason("lost")) == (["lost"], "QueueMissing")
    roomy.put(manifests.queue("late"))
    roomy.run(2)
    assert "huge" in roomy.parked()


def test_a_job_that_is_too_large_goes_on_giving_way_while_its_queue_is_at_its_limit(roomy):
    roomy.put(manifests.queue("q", limit={"cpu": "99"}))
    roomy.submit("huge", 1, cpu=99, queue="q")
    roomy.limit("pods", 1, 1)
    roomy.submit("small", 1, pods=0, queue="q")
    roomy.run(2)
    roomy.make_pods("small", [0], queue="q")
    roomy.submit("next", 1, pods=0, queue="q")
    roomy.run(2)
    roomy.limit("pods", 2, 1)
    roomy.run(2)
    assert (roomy.moves, roomy.reason("huge")) == ([(Move.PARK, "huge")], "QueueLimit")


def test_an_incomplete_gang_stops_giving_way_when_its_queue_is_made(roomy):
    roomy.submit("huge", 2, cpu=99)
    roomy.submit("lost", 2, pods=1, queue="late")
    roomy.limit("pods", 3, 3)
    roomy.run(2)
    roomy.put(manifests.queue("late"))
    roomy.run(2)
    assert roomy.parked() == ["huge"]


def test_an_urgent_job_of_one_pod_gets_the_quota_of_those_that_wait():
    line = Line()
    line.add_node(1)
    line.put({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "up"}, "value": 9})
    for name in ("runs", "waits"):
        line.submit(name, 1)
        line.run()
    line.limit("pods", 2, 2)
    line.submit("later", 1, pods=0)
    line.run()
    assert line.parked() == []
    line.submit("urgent", 1, pods=0, spec={"priorityClassName": "up"})
    line.run()
    assert sorted(line.parked()) == ["later", "waits"]


@pytest.mark.parametrize("slow", [{}, {"min_member": None, "spec": {"priorityClassName": "up"}}])
def test_a_job_of_one_pod_is_not_resumed_into_quota_that_a_gang_or_an_urgent_job_needs(slow):
    line, hard = Line(), 2 if slow else 3
    line.put({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "up"}, "value": 9})
    line.add_node(1)
    line.submit("running", 1)
    line.run()
    line.limit("pods", hard, 1)
    line.submit("slow", 2, pods=0, **slow)
    line.submit("single", 1, pods=0)
    for _ in range(30):
        line.follow_moves("single", 1, rounds=1)
        line.limit("pods", hard, 1 + ("single" not in line.parked()))
    assert [move for move, name in line.moves if name == "single"] == [Move.PARK]


def test_a_job_whose_pods_were_refused_for_a_while_gets_further_chances_at_the_quota(roomy):
    roomy.limit("pods", 3, 0)
    roomy.submit("mended", 1, pods=0)
    roomy.run()
    roomy.run(100)
    roomy.submit("hopeless", 4, pods=3)
    roomy.limit("pods", 3, 3)
    roomy.run()
    assert roomy.parked() == []
    for _ in range(30):
        roomy.run(10)
    assert roomy.parked() == ["hopeless"]


def test_a_job_whose_pods_never_come_is_not_parked_and_resumed_for_ever():
    line = Line(most=4)
    line.add_node(4)
    line.submit("running", 5, min_member=None)
    line.run()
    line.submit("broken", 4, pods=0)
    for _ in range(60):
        line.run(10)
    assert line.moves == [(Move.PARK, "broken"), (Move.RESUME, "broken")] * 2
