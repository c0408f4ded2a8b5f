"""Slim, immutable records of API objects."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, json

from podmuster.controller.objects import wire
from podmuster.controller.objects.needs import Needs
from podmuster.kinds import Kind
from podmuster.membership import Membership
from podmuster.policy import JobKey, Node, Queue, Requirement, Shape, Ties
from podmuster.quantity import Resources
from podmuster.terms import Terms

Pairs = tuple[tuple[str, str], ...]

_shared_key = lru_cache(maxsize=256)(JobKey)  # many tables are keyed by the same job


class Record(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    version: int  # the resourceVersion, which orders the changes to one kind of object
    created: float  # creationTimestamp, with a fraction of a second that keeps the order in which we saw objects
    deadline: float | None  # deletionTimestamp: when its grace period ends

    @property
    def key(self) -> JobKey:
        return _shared_key(self.namespace, self.name)


class Role(Struct, frozen=True, gc=False):
    """What a member declares. Equal roles share one object."""

    terms: Terms
    membership: Membership
    priority_class: str = ""
    has_group_keys: bool = True  # false if the webhook was bypassed
    image: str = ""  # of its first container, without the tag
    preempts: bool = True  # its preemptionPolicy is not Never
    scheduler: str = ""
    declared: tuple[Pairs, Pairs] | None = None  # in an operator's workload: its own annotations and labels
    serving: bool | None = None  # whether that workload never ends; None until it has been read


class Traits(Struct, frozen=True, gc=False):
    """What follows from a pod's kind of workload."""

    replica: bool = False  # its owner keeps it running, so it never succeeds
    endless: bool = False  # its room is never given back
    replaceable: bool = False  # its owner makes another if it is evicted
    driver: bool = False  # starts alone, makes the other members, and is no part of the minimum
    executor: bool = False


class Halt(Struct, frozen=True, gc=False):
    """A container that cannot start, for its image or else for an error in its configuration."""

    container: str
    image: str | None
    error: str | None
    since: float  # when we first saw it, since a pod's status does not say


class Snag(Struct, frozen=True, gc=False):
    """What is amiss with a pod that is terminating, cannot start, or runs and is not Ready. Most pods have none."""

    finalizers: tuple[str, ...] = ()
    halt: Halt | None = None


class PodRecord(Record, frozen=True, gc=False):
    shape: Shape
    first_version: int
    phase: str = "Pending"
    end_version: int | None = None  # the version at which we saw it finished or deleted
    node: str | None = None
    started: float | None = None
    active_deadline: int | None = None
    priority: int = 0
    owner_kind: str | None = None  # of its controller
    owner_uid: str | None = None
    owner_name: str | None = None
    traits: Traits = Traits()
    gated: bool = False  # by us
    other_gates: tuple[str, ...] = ()
    unschedulable: bool = False
    default_scheduler: bool = True
    snag: Snag | None = None
    needs: Needs | None = None
    labels: bytes | None = None  # packed; none once it has finished
    own_labels: bytes = b""

    @property
    def job_uid(self) -> str | None:
        return self.owner_uid if self.owner_kind == "Job" else None

    @property
    def finished(self) -> bool:
        return self.end_version is not None

    @property
    def alive(self) -> bool:
        return not self.finished and self.deadline is None

    @property
    def endless(self) -> bool:
        return self.traits.endless


class Failure(Struct, frozen=True, gc=False):
    """What a Job's failure policy looks at."""

    exit_codes: tuple[tuple[str, int], ...]  # by container, without zeros
    conditions: tuple[tuple[str, str], ...]  # type and status
    earlier: int  # failures of its index before this one


class Member(PodRecord, frozen=True, gc=False, kw_only=True):
    """A pod that belongs to a job."""

    role: Role
    native_index: int | None = None
    index: int | None = None  # of a released pod whose index we keep
    run: str | None = None  # the run that it was released in
    pinned: bool = False
    interrupted: bool = False  # deleted before it finished
    lost: bool = False  # and no exit code makes it a success any more
    failure: Failure | None = None  # of a Job's pod
    orphaned: bool = False  # its Job let go of it after it had finished, and has counted it
    released: float | None = None
    planned_node: str | None = None  # known only to the process that made the release
    expected: bool = False  # stands for a release that the watch has not shown yet
    carried_labels: bytes = b""  # for its JobQuota; a Job's pod leaves that to the Job
    ran: int | None = None  # if it has succeeded: the seconds from its start to the end of its last container

    @property
    def job_key(self) -> JobKey:
        return _shared_key(self.namespace, self.role.membership.job)

    @property
    def needs_index(self) -> bool:
        return self.role.membership.indexed and self.native_index is None

    @property
    def succeeded(self) -> bool:
        # A replica reaches this phase only by exiting cleanly when its node stops it.
        return self.phase == "Succeeded" and not (self.lost or self.traits.replica)

    @property
    def endless(self) -> bool:
        return self.traits.endless if self.role.serving is None else self.role.serving

    @property
    def driver(self) -> bool:
        return self.traits.driver


class JobRecord(Record, frozen=True, gc=False):
    role: Role | None  # of its template; None if the Job is left alone
    shape: Shape
    parallelism: int
    completions: int | None
    succeeded: int
    failed: int
    failed_indexes: str  # those that have failed for good, under a backoffLimitPerIndex
    backoff_limit: int
    backoff_limit_per_index: int | None
    manager: str | None  # its managedBy, unless that is Kubernetes' own Job controller
    started: bool
    ending: bool  # its result is settled, and it makes no more pods
    suspended: bool
    finished: bool
    failure_rules: tuple[wire.FailureRule, ...]
    cron_job: str | None = None
    has_failed: bool = False
    marked: bool = False  # as parked
    parked: bool = False  # marked, and indeed suspended. `suspended` is then false: it means by somebody else
    may_park: bool = False
    was_suspended: bool = False
    has_start_time: bool = False
    pod_deadline: int | None = None
    limits: tuple[tuple[str, int], ...] = ()  # of one pod
    ties: Ties | None = None  # those that its template tells of
    carried_labels: bytes = b""  # for its JobQuota
    active_deadline: int | None = None  # of the whole Job, counted from before its pods wait

    @property
    def job_key(self) -> JobKey | None:
        return _shared_key(self.namespace, self.role.membership.job) if self.role else None

    @property
    def in_backlog(self) -> bool:
        """The Job controller has not got to it since it was made or resumed. It sets a startTime even if pods fail."""
        return not (self.has_start_time or self.suspended or self.manager)

    @property
    def replicas(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)

    @property
    def remaining_replicas(self) -> int:
        if self.completions is None:
            return self.replicas
        return max(min(self.replicas, self.completions - self.succeeded), 0)


def together(pods: Iterable[Member], jobs: Iterable[JobRecord]) -> list[Member | JobRecord]:
    return [*pods, *jobs]


class _WithStatus(Record, frozen=True, gc=False, kw_only=True):
    encoded_status: bytes  # far smaller than decoded, and seldom read

    @property
    def status(self) -> wire.Json:
        return json.decode(self.encoded_status, type=wire.Json)


class QuotaRecord(_WithStatus, frozen=True, gc=False):
    ours: bool
    generation: int
    owners: tuple[wire.Owner, ...]
    spec: wire.QuotaSpec
    paused: bool = False
    labels: bytes = b""  # packed


class GroupRecord(_WithStatus, frozen=True, gc=False):
    ours: bool
    owning_pods: tuple[str, ...]  # uids
    other_owners: tuple[wire.Owner, ...]
    spec: wire.GroupSpec


class NodeRecord(Record, frozen=True, gc=False):
    node: Node
    problem: str | None = None  # with an annotation of ours

    @property
    def ready(self) -> bool:
        return self.node.schedulable or self.node.cordoned


class QueueRecord(Record, frozen=True, gc=False):
    queue: Queue
    status: wire.Json


class NamespaceRecord(Record, frozen=True, gc=False):
    labelled: bool
    labels: bytes = b""  # packed


class SupplyRecord(Record, frozen=True, gc=False):
    """A volume, a device or a claim for one, as `supplies.py` reads it."""

    content: object


class ResourceQuotaRecord(Record, frozen=True, gc=False):
    hard: Resources
    used: Resources


class BudgetRecord(Record, frozen=True, gc=False):
    selector: tuple[Requirement, ...] | None  # None selects no pod, and an empty one all
    allowed: int
    spares_unready: bool  # pods that are not Ready may be evicted whatever it allows
    disrupted: frozenset[str]  # names of pods whose eviction is already taken off


class PriorityRecord(Record, frozen=True, gc=False):
    value: int
    default: bool
    preempts: bool


class StatefulSetRecord(Record, frozen=True, gc=False):
    ordered: bool


class RoleOutline(Struct, frozen=True, gc=False):
    """None leaves a field to another object of the workload."""

    name: str
    replicas: int | None = None
    minimum: int | None = None
    head: bool | None = None  # always in the minimum
    replaceable: bool | None = None
    shape: Shape | None = None
    apart: bool | None = None  # its pods do not join the workload's job
    after_start_of: tuple[str, ...] | None = None
    after_end_of: tuple[str, ...] | None = None
    at_first: int | None = None  # the others are made only when so many are bound


class Outline(Struct, frozen=True, gc=False):
    """What an operator's object says of a workload."""

    workload: str
    alias: str | None = None  # the name by which its pods know it
    roles: tuple[RoleOutline, ...] = ()
    minimum: int | None = None
    suspended: bool = False
    serving: bool = False
    labels: Pairs = ()
    annotations: Pairs = ()
    problem: str | None = None


class WorkloadRecord(Record, frozen=True, gc=False):
    api: Kind
    outline: Outline
    carried_labels: bytes = b""
