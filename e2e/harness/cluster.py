"""One test's view of the shared control plane. Everything that it makes is gone before the next test."""

import itertools

from e2e.harness import reading
from e2e.harness.polling import eventually
from podmuster.errors import ApiError
from podmuster.kinds import (
    EVENTS,
    JOB_QUOTAS,
    JOBS,
    NAMESPACES,
    NODES,
    POD_GROUPS,
    PODS,
    QUEUES,
    STATEFUL_SETS,
    Kind,
)
from podmuster.sandbox import install, lifecycle, manifests

_SERIAL = itertools.count(1)
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
# Makers of pods come before pods, and pods before what podmuster would make again for them.
_WORK = (
    Kind("batch/v1", "CronJob", "cronjobs"),
    Kind("apps/v1", "Deployment", "deployments"),
    Kind("apps/v1", "ReplicaSet", "replicasets"),
    Kind("apps/v1", "DaemonSet", "daemonsets"),
    STATEFUL_SETS,
    JOBS,
    PODS,
    POD_GROUPS,
    JOB_QUOTAS,
)


class Scope:
    """Objects of one namespace, or with the name "" those of the cluster."""

    def __init__(self, client, name):
        self.client = client
        self.name = name

    def create(self, manifest, dry_run=False):
        return manifests.create(self.client, manifest, self.name, dry_run)

    def apply(self, manifest):
        return manifests.apply(self.client, manifest, self.name)

    def get(self, kind, name):
        return self.client.get(kind.path(self.name, name))

    def exists(self, kind, name):
        return install.find(self.client, kind.path(self.name, name)) is not None

    def list(self, kind, selector=""):
        return list(self.client.items(kind.path(self.name), {"labelSelector": selector}))

    def patch(self, kind, name, merge_patch, subresource=""):
        return self.client.patch(kind.path(self.name, name, subresource), merge_patch)

    def delete(self, kind, name, **options):
        self.client.delete(kind.path(self.name, name), {"propagationPolicy": "Background", **options})


class Namespace(Scope):
    def pod(self, name):
        return self.get(PODS, name)

    def pods(self, job=None, phase=None, selector=""):
        selector = ",".join(filter(None, [selector, job and f"batch.kubernetes.io/job-name={job}"]))
        return [pod for pod in self.list(PODS, selector) if phase in (None, reading.phase(pod))]

    def running(self, job=None, selector=""):
        """The names of the pods that run and are not being deleted."""
        pods = self.pods(job, "Running", selector)
        return [reading.name(pod) for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def pod_group(self, name):
        return self.get(POD_GROUPS, name)

    def job_quota(self, name):
        return self.get(JOB_QUOTAS, name)

    def events(self, about=None):
        return [event for event in self.list(EVENTS) if about in (None, event["involvedObject"].get("name"))]

    def finish(self, *pods, exit_code=0):
        """End these pods (names or objects) as soon as they run, and wait until they have."""
        names = [pod if isinstance(pod, str) else reading.name(pod) for pod in pods]
        script = {lifecycle.RUN_FOR: "0", lifecycle.EXIT_CODE: str(exit_code)}
        uids = {self.patch(PODS, name, {"metadata": {"annotations": script}})["metadata"]["uid"] for name in names}

        def unfinished():
            ours = [pod for pod in self.pods() if pod["metadata"]["uid"] in uids]
            return [reading.name(pod) for pod in ours if reading.phase(pod) in ("Pending", "Running")]

        eventually(unfinished, [])

    def empty(self):
        """Quicker than the namespace controller, which waits 5 s before it starts. Returns the pods left."""
        for kind in _WORK:
            _delete(self.client, kind.path(self.name))
        left = self.pods()
        for pod in left:
            if pod["metadata"].get("finalizers"):
                self.patch(PODS, reading.name(pod), {"metadata": {"finalizers": None}})
        return [reading.name(pod) for pod in left]


class Cluster(Scope):
    """Starts with no nodes. Its own create, get, list, patch and delete are for cluster-scoped objects."""

    def __init__(self, plane):
        super().__init__(plane.client, "")
        self.kubeconfig = str(plane.kubeconfig)
        self._namespaces = []
        self._made = []

    def create(self, manifest, dry_run=False):
        created = super().create(manifest, dry_run)
        self._made.append(manifests.path_of(created))
        return created

    def apply(self, manifest):
        self._made.append(manifests.path_of(manifest))
        return super().apply(manifest)

    def namespace(self, prefix="test", managed=True):
        """Names are never used twice, since a deleted namespace lingers."""
        name = f"{prefix}-{next(_SERIAL)}"
        manifests.create(self.client, manifests.namespace(name, managed))
        self._namespaces.append(namespace := Namespace(self.client, name))
        eventually(lambda: self.client.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
        return namespace

    def add_nodes(self, count=1, **options):
        """Takes the options of manifests.node(), and returns the names."""
        names = [f"node-{next(_SERIAL):04}" for _ in range(count)]
        for name in names:
            super().create(manifests.node(name, **options))
        return names

    def clean(self):
        for namespace in self._namespaces:
            _delete(self.client, NAMESPACES.path(name=namespace.name))  # From now on nothing can be created in it.
        for namespace in self._namespaces:
            eventually(namespace.empty, [])
        for path in (*reversed(self._made), NODES.path(), QUEUES.path()):
            _delete(self.client, path)
        # Pods in namespaces that the test made by other means.
        late = {pod["metadata"]["namespace"] for pod in self.list(PODS)}
        for name in late:
            eventually(Namespace(self.client, name).empty, [])


def _delete(client, path):
    try:
        client.delete(path, _AT_ONCE)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
