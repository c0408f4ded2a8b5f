"""A job as the policy is told of it."""

from collections.abc import Mapping

from podmuster import policy
from podmuster.controller.objects import wire
from podmuster.controller.objects.records import Member
from podmuster.controller.objects.shapes import sorted_requests
from podmuster.controller.objects.snags import halt_account
from podmuster.controller.state.budgets import budget_of
from podmuster.controller.state.jobs import (
    JobView,
    Setback,
    StandIns,
    gang_of,
    job_deadline,
    max_runtime_of,
    pod_groups,
)
from podmuster.controller.state.store import Store
from podmuster.controller.workloads.jobs import ignores_disruptions
from podmuster.controller.workloads.parts import role_of
from podmuster.controller.workloads.table import HAND_OFFS, OBSTACLES, first_answer, is_replaceable
from podmuster.membership import Holder
from podmuster.policy import PodState
from podmuster.quantity import parse_resources
from podmuster.reasons import Reason, Wait

_GATHERING = Wait(Reason.MEMBERS_MISSING, "waits a moment for further Jobs of its group")


def policy_job(
    view: JobView,
    store: Store,
    setbacks: Mapping[str, Setback],
    evicting: set[str],
    stuck: Mapping[str, policy.Trouble],
) -> policy.Job | None:
    """None if the policy has nothing to decide or to count."""
    released = [pod for pod in view.pods if not (pod.finished or pod.gated or pod.other_gates)]
    pods = tuple(
        _policy_pod(pod, view, store, stuck.get(pod.uid), spared=pod.uid in setbacks, evicted=pod.uid in evicting)
        for pod in (*released, *view.ready)
        if view.admits(pod)
    )
    for stand_ins in view.stand_ins:
        pods += _stand_in_pods(stand_ins, view)
    if not view.managed or (not pods and (view.memory.ended or view.holder != Holder.PODMUSTER)):
        return None
    gang = gang_of(view, store)
    if not (pods or view.claim) and first_answer(HAND_OFFS, gang):
        return None
    timeouts = (group.spec.schedule_timeout_seconds for group in pod_groups(store, view.key))
    return policy.Job(
        key=view.key,
        arrival=view.memory.since,
        pods=pods,
        min_member=0 if view.parts else view.terms.min_member,
        succeeded=0 if view.parts else view.done,
        roles=tuple(policy.Role(part.role, part.minimum, part.done, part.foreseen) for part in view.parts),
        min_resources={} if view.memory.ended else view.terms.min_resources,
        queue=view.terms.queue,
        fallback_queue=view.terms.fallback_queue,
        priority=view.terms.priority,
        schedule_timeout=next((timeout for timeout in timeouts if timeout > 0), policy.DEFAULT_SCHEDULE_TIMEOUT),
        claim=_claim(view.claim.spec) if view.claim and not view.memory.ended else None,
        obstacle=view.obstacle or first_answer(OBSTACLES, gang) or (_GATHERING if view.gathering else None),
        run=policy.Run() if view.memory.ended else view.memory.admission,
        recover_within=view.terms.recover_within or view.terms.defaults.recover_within,
        paused=view.key in store.quotas and store.quotas[view.key].paused,
        preempts=all(pod.role.preempts for pod in view.ready)
        and all(each.preempts for each in store.classes_of(each.job for each in view.stand_ins)),
        topology=view.terms.topology,
        topology_preferred=view.terms.topology_preferred or view.terms.defaults.topology_preferred or (),
        size=sum(job.remaining_replicas for job in view.jobs if not job.finished),
        expected_runtime=min(view.guess.seconds, job_deadline(view) or view.guess.seconds) if view.guess else None,
    )


def _policy_pod(
    pod: Member, view: JobView, store: Store, stuck: policy.Trouble | None, spared: bool, evicted: bool
) -> policy.Pod:
    terms = pod.role.terms
    preemptible = terms.preemptible or bool(view.terms.defaults.preemptible and not terms.says_preemptible)
    job = store.job_of(pod)
    # A pod whose Job is gone is about to be deleted with it.
    terminating = pod.deadline is not None or evicted or (pod.job_uid is not None and job is None)
    halt = pod.snag.halt if pod.snag and pod.node and not terminating else None
    part = next((each for each in view.parts if each.role == role_of(pod)), None) if view.operated else None
    replaceable = is_replaceable(pod, job) if part is None or part.replaceable is None else part.replaceable
    return policy.Pod(
        uid=pod.uid,
        shape=pod.shape,
        state=PodState.GATED if pod.gated else PodState.BOUND if pod.node else PodState.RELEASED,
        created=pod.created,
        node=pod.node or pod.planned_node,
        since=pod.started or pod.released,
        max_runtime=None if spared else max_runtime_of(pod, view),
        preemptible=preemptible and not spared,
        replaceable=replaceable and not spared,
        role=part.role if part else "",
        driver=pod.driver and not part,
        endless=pod.endless,
        terminating=terminating,
        pinned=pod.pinned,
        unschedulable=pod.unschedulable and not pod.node,
        started=pod.started is not None,
        bypassed=not pod.gated and pod.run is None,
        trouble=halt_account(pod, halt).trouble(halt.since) if halt else stuck,
        budget=budget_of(pod, store) if store.budgets and not terminating else None,
    )


def _stand_in_pods(stand_ins: StandIns, view: JobView) -> tuple[policy.Pod, ...]:
    job, shape, count = stand_ins
    assert job.role
    terms, defaults = job.role.terms, view.terms.defaults
    each = policy.Pod(
        uid=job.uid,
        shape=shape,
        state=PodState.GATED,
        created=job.created,
        max_runtime=terms.max_runtime or job.pod_deadline or defaults.max_runtime,
        preemptible=terms.preemptible or bool(defaults.preemptible and not terms.says_preemptible),
        replaceable=ignores_disruptions(job),
        started=False,
    )
    return (each,) * count  # a record for each would be the largest part of a long line's memory


def _claim(spec: wire.QuotaSpec) -> policy.Claim:
    least = spec.replicas if spec.min_replicas is None else min(spec.min_replicas, spec.replicas)
    shape = policy.Shape(sorted_requests(parse_resources(spec.request_unit)))
    return policy.Claim(spec.replicas, least, shape)
