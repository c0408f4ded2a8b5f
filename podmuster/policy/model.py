"""What goes into the policy and what comes out. Records are immutable; times are seconds since the epoch."""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from podmuster.quantity import Resources
from podmuster.reasons import Wait

DEFAULT_SCHEDULE_TIMEOUT = 300
HOSTNAME = "kubernetes.io/hostname"


class Settings(Struct, frozen=True):
    backfill: bool = True
    reserve_after: float = 60
    autoscaled: bool = False
    order: Literal["arrival", "short-first"] = "arrival"  # within a tenant and priority
    usage_half_life: float | None = None
    packing: bool = True


class JobKey(NamedTuple):
    namespace: str
    name: str


class TenantKey(Struct, frozen=True, order=True, cache_hash=True):
    name: str
    is_queue: bool


class Taint(Struct, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Requirement(Struct, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class NodeTerm(Struct, frozen=True, rename="camel", omit_defaults=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class HostPort(NamedTuple):
    protocol: str
    address: str  # "" for every address
    port: int


class Tie(NamedTuple):
    mark: str
    key: str  # a node label: nodes with one value of it are a domain


class Spread(NamedTuple):
    """A domain may have only so many more pods with the mark than the domain that has fewest."""

    mark: str
    key: str
    max_skew: int = 1
    min_domains: int = 1  # with fewer, the fewest is taken to be 0
    by_selector: bool = True  # only nodes count that the pod's selector and node affinity allow
    by_taints: bool = False  # only nodes count whose taints it tolerates


class Ties(Struct, frozen=True):
    """What a pod needs of other pods. They are told apart by marks, each of which stands for a label selector.

    Anti-affinity works both ways, and takes two marks: pods that have a term and pods that it selects shun each other.
    """

    marks: tuple[str, ...] = ()
    shuns: tuple[Tie, ...] = ()  # no pod in its domain may have the mark
    joins: tuple[Tie, ...] = ()  # one must, unless the pod is the first to have it
    spreads: tuple[Spread, ...] = ()

    @property
    def wide(self) -> bool:
        """Whether it takes more than a look at one node to tell if the pod fits there."""
        return bool(self.joins or self.spreads) or any(key != HOSTNAME for _, key in self.shuns)


class Shape(Struct, frozen=True, cache_hash=True):
    """All that decides which nodes a pod fits. Pods of one shape are interchangeable."""

    requests: tuple[tuple[str, int], ...]  # sorted, with no zeros and without the pod slot
    node_selector: tuple[tuple[str, str], ...] = ()
    node_terms: tuple[NodeTerm, ...] | None = None  # required node affinity, our own steering included
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    unmodelled: bool = False  # it has needs that we cannot check, such as an unbound volume, and is never pinned
    yields: bool = False  # of an occupant of negative priority, which kube-scheduler preempts for most pods
    cannot_preempt: bool = False  # so it has no use for the room of those that yield
    # A Run stores shapes, and UNSET takes no room there.
    ties: Ties | UnsetType = UNSET
    attached: tuple[tuple[NodeTerm, ...], ...] | UnsetType = UNSET  # the node affinity of each volume or device it has
    choosy: bool | UnsetType = UNSET  # it has preferences of its own among nodes, which ours must not override
    outlasts: float | None = None  # the snapshot's mark: it may use no node that is unavailable from then or earlier


class Node(Struct, frozen=True):
    name: str
    allocatable: Resources  # without "pods", the node has no limit on pod slots
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    schedulable: bool = True  # Ready and not cordoned
    cordoned: bool = False  # Ready, and unschedulable only by a cordon
    unavailable_from: float | None = None


class Defaults(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a Queue gives to the jobs that declare none. The caller applies them."""

    preemptible: bool | None = None
    max_runtime: int | None = None
    recover_within: int | None = None
    topology_preferred: tuple[str, ...] | None = None


class Flaw(NamedTuple):
    """What is wrong with a Queue."""

    reason: str
    message: str


class Queue(Struct, frozen=True):
    name: str
    weight: float = 1
    limit: Resources = {}
    namespaces: tuple[str, ...] = ()  # who may use it, and does by default; if empty, anyone who names it
    autoscaled: bool = False
    parent: str | None = None
    guarantee: Resources = {}
    defaults: Defaults = Defaults()
    min_runtime: int | None = None
    paused: bool = False
    problems: tuple[str, ...] = ()  # values that could not be read
    grow_pool: bool = False


def default_queues(queues: Iterable[Queue]) -> dict[str, str]:
    """By namespace, the first Queue that lists it. One that has Queues below it comes after those that have none."""
    queues = list(queues)
    parents = {queue.parent for queue in queues}
    last_first = sorted(queues, key=lambda queue: (queue.name in parents, queue.name), reverse=True)
    return {namespace: queue.name for queue in last_first for namespace in queue.namespaces}


class PodState(Enum):
    GATED = auto()  # ours to release
    RELEASED = auto()  # about to be bound
    BOUND = auto()


class Trouble(Struct, frozen=True):
    """A terminating pod is still there long after its grace period, or another cannot start its containers."""

    since: float
    message: str  # names the pod, the cause and the way out


class Budget(Struct, frozen=True):
    """A PodDisruptionBudget."""

    name: str  # namespace/name
    allowed: int  # evictions, now


class Pod(Struct, frozen=True, gc=False):
    """An unfinished member of a job. Pods that cannot be released yet (another gate, no free index) are left out."""

    uid: str
    shape: Shape
    state: PodState
    created: float
    node: str | None = None  # where it is bound, or, if RELEASED, where the plan put it if that is remembered
    since: float | None = None  # when it was released or, if BOUND, started
    max_runtime: int | None = None
    preemptible: bool = False
    replaceable: bool = False
    driver: bool = False
    endless: bool = False  # of a ReplicaSet or StatefulSet
    terminating: bool = False  # holds its room, but is no member any more
    pinned: bool = False  # released with steering that names the nodes it may use
    unschedulable: bool = False  # kube-scheduler has tried it and failed
    started: bool = True  # if BOUND: its containers have started, so its max-runtime is running
    bypassed: bool = False  # it runs without our release
    role: str = ""  # one of its job's `roles`, or else it counts toward `min_member`
    trouble: Trouble | None = None
    budget: str | None = None  # the one that its eviction would count against; an unknown one allows none


class Occupant(Struct, frozen=True, gc=False):
    """A pod that takes room and is not ours to admit or evict."""

    uid: str
    shape: Shape
    node: str | None  # None: about to be bound
    namespace: str | None = None  # set if it counts toward that managed namespace's tenant
    ends: float | None = None
    endless: bool = False  # of a Deployment, StatefulSet or DaemonSet, or static
    terminating: bool = False
    trouble: Trouble | None = None  # only if it is terminating


class Reservation(Struct, frozen=True, rename="camel", omit_defaults=True):
    nodes: tuple[str, ...]
    since: float  # its seniority
    start: float | None = None  # if declared run times give it
    guesses_until: float | None = None  # when guesses stop passing it
    shuns: tuple[str, ...] = ()  # nodes that it has left, because a budget kept their trespassers there


class Hold(Struct, frozen=True, rename="camel", omit_defaults=True):
    total: Resources  # what the job is owed, its pods included
    until: float
    nodes: dict[str, Resources] = {}  # where the unused part lies
    peak: int = 0  # the most workers that the job has had in it


class Turn(Struct, frozen=True, omit_defaults=True):
    """What a job was granted when it had no pods to release."""

    after: float  # it goes before the reservations whose `since` is later
    nodes: tuple[str, ...]
    pods: int
    backfilled: bool = False


class Run(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The policy's memory of a job, stored in its JobQuota. It can be lost, or lag behind the pods."""

    admitted_at: float | None = None
    backfilled: bool = False
    reservation: Reservation | None = None
    guest_of: float | None = None  # if preemptible: the `since` of the newest reservation that it has passed
    hold: Hold | None = None
    member: Shape | None = None  # of its admitted gang: what to keep room for when a member is lost
    short_since: float | None = None  # when it fell below its minimum
    won: int = 0  # replicas of its claim
    lapsed: bool = False  # its claim's hold has run out
    reclaimed_at: float | None = None  # when pods were last evicted for it, until it has their room
    reclaimed_on: tuple[str, ...] = ()  # the nodes of that room
    reclaimed_pods: int = 0  # how many of its pods that room is for
    failing_since: float | None = None  # when its start began to fail: by bad steering or a half release
    whole_at: float | None = None  # when its gang was bound, if pods beyond its minimum were stuck
    requeues: int = 0
    not_before: float | None = None  # the end of its backoff
    members: tuple[tuple[str, Shape], ...] = ()  # as `member`, for each named role
    under_since: float | None = None  # if it has a recover-within: since when its minimum has not been running
    unsteered: bool = False  # a member did not bind where it was steered, so its replacement need not fit
    blocked_by: str | None = None  # the disruption budget that alone prevents evictions for it
    reclaimed_inside: bool = (
        False  # some of the pods that were evicted for it are of its own tenant, or share its limit
    )
    paused_with: int | None = None  # the workers that it had when it was paused, and may replace
    took_share: bool = False  # pods have been evicted for it, by its tenant's fair share
    ousted_at: int | None = None  # if it was then evicted itself: how many of its members had succeeded
    turn: Turn | None = None


class Claim(Struct, frozen=True):
    """A hand-written JobQuota: room asked for before any pod exists."""

    replicas: int
    min_replicas: int
    shape: Shape


class Role(Struct, frozen=True):
    """A part of a job's minimum that only its own pods can fill: a third worker is no use in place of the head."""

    name: str
    minimum: int
    succeeded: int = 0
    # Pods that are made only once the others have started. Those start with this room held.
    foreseen: tuple[tuple[Shape, int], ...] = ()


class Job(Struct, frozen=True):
    key: JobKey
    arrival: float
    # In the order in which gated ones should be released. One record may be repeated for pods that don't exist yet:
    # their releases tell that the job would start, and where, but not how to steer it.
    pods: tuple[Pod, ...] = ()
    min_member: int = 1  # drivers not counted
    succeeded: int = 0  # members of this run, drivers not counted
    min_resources: Resources = {}
    queue: str | None = None
    fallback_queue: str | None = None  # used if queue is None and such a Queue exists
    priority: int = 0
    schedule_timeout: int = DEFAULT_SCHEDULE_TIMEOUT
    claim: Claim | None = None
    obstacle: Wait | None = None  # the caller's reason not to release anything of it
    run: Run = Run()
    roles: tuple[Role, ...] = ()  # beside the unnamed one, which `min_member` and `succeeded` describe
    recover_within: int | None = None
    expected_runtime: int | None = None  # of each pod: a guess, which a max-runtime caps
    paused: bool = False
    preempts: bool = True  # its priority may evict
    topology: str | None = None  # a node label, of which all its pods get one value
    topology_preferred: tuple[str, ...] = ()  # node labels, of which they get as few values as there is room for
    size: int = 0  # how many pods it runs at once, if that is known before all of them exist
    asks_for_nodes: bool = False  # its placeholders are waiting for an autoscaler


class Release(Struct, frozen=True):
    job: JobKey
    uid: str
    node: str | None  # where the plan puts it; None if autoscaled
    only_nodes: tuple[str, ...] = ()  # steering: if any, the pod must use one of these
    avoid_nodes: tuple[str, ...] = ()  # steering: the pod must use none of these
    backfilled: bool = False
    domain: tuple[str, str] | None = None  # a node label and the value that the pod must select
    prefers_node: bool = False  # the scheduler is to prefer `node`
    shortlist: tuple[str, ...] = ()  # if any, the pod must use a node with one of these hostname labels

    @property
    def pins(self) -> bool:
        return bool(self.only_nodes or self.shortlist)


class Cause(StrEnum):
    RECLAIMED = "Reclaimed"
    OUTRANKED = "Outranked"
    OVERRAN = "Overran"
    RESERVED_ROOM = "ReservedRoom"
    FAILED_START = "FailedStart"
    NOT_RECOVERED = "NotRecovered"


class Eviction(Struct, frozen=True):
    job: JobKey
    uid: str
    cause: Cause
    message: str


class Standing(Struct, frozen=True):
    """Where a job stands in a plan."""

    admitted: bool
    queue: str | None  # the Queue that it is in, if any
    allocated: Resources  # released and held room
    wait: Wait | None = None  # also set for an admitted job that has pods waiting or unschedulable
    estimated_start: float | None = None  # firm; `foresee` has one for every job
    ranked_at: float | None = None  # under short-first: it has the place of a job that arrived then


class Estimate(Struct, frozen=True):
    job: JobKey
    start: float
    firm: bool  # declared run times alone give it


class Share(Struct, frozen=True):
    """Where a tenant stands in a plan."""

    name: str
    is_queue: bool  # if not, a namespace
    weight: float
    share: float  # dominant share, 0 to 1
    fair_share: float  # its weight's part among the tenants that use or want room
    used: Resources
    waiting: int
    admitted: int
    guarantee: Resources = {}  # its Queue's, as far as it can be covered
    flaws: tuple[Flaw, ...] = ()
