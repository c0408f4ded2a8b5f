"""The webhook's one side effect: creating a group's PodGroup."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future

import msgspec

from podmuster import keys
from podmuster.errors import ApiError
from podmuster.kinds import NAMESPACES
from podmuster.kube import Client
from podmuster.podgroups import new_pod_group, pod_group_kind
from podmuster.webhook.metrics import POD_GROUP_ERRORS
from podmuster.webhook.reviews import WantedGroup

log = logging.getLogger(__name__)

# Long enough for the pods of a gang to share one write, and short because a group goes with its last pod.
GROUP_MEMORY = 0.5
NAMESPACE_MEMORY = 2.0
# For the check and the write together. The API server waits 5 s for the review of a Spark executor.
_PATIENCE = 3.0
_LEAST_TIMEOUT = 0.1


class RecentCalls:
    """Lets callers with one key share a call: while it runs and, if it returned True, for a moment after."""

    def __init__(self, memory: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._memory = memory
        self._clock = clock
        self._lock = threading.Lock()
        self._running: dict[Hashable, Future[bool]] = {}
        self._good_until: dict[Hashable, float] = {}  # soonest first

    def share(self, key: Hashable, call: Callable[[], bool]) -> bool:
        with self._lock:
            now = self._clock()
            while self._good_until and self._good_until[oldest := next(iter(self._good_until))] <= now:
                del self._good_until[oldest]
            if key in self._good_until:
                return True
            running = self._running.get(key)
            if running is None:
                mine = self._running[key] = Future()
        if running is not None:
            return running.result()
        good = False
        try:
            good = call()
        finally:
            with self._lock:
                del self._running[key]
                if good:
                    self._good_until[key] = self._clock() + self._memory
            mine.set_result(good)
        return good


class GroupMaker:
    """Anyone who can reach the webhook can post a review, so this only creates, and only in a managed namespace."""

    def __init__(self, client: Client, own_namespace: str) -> None:
        self._client = client
        self._never_managed = (own_namespace, "kube-system")
        self._groups = RecentCalls(GROUP_MEMORY)
        self._namespaces = RecentCalls(NAMESPACE_MEMORY)

    def ensure(self, namespace: str, group: WantedGroup) -> None:
        """A failure is logged and the pod admitted: the controller makes the PodGroups that are missing."""
        if namespace not in self._never_managed:
            key = (pod_group_kind(group.holder), namespace, group.name)
            self._groups.share(key, lambda: self._create(namespace, group))

    def _create(self, namespace: str, group: WantedGroup) -> bool:
        deadline = time.monotonic() + _PATIENCE
        try:
            if not self._namespaces.share(namespace, lambda: self._is_managed(namespace)):
                return False
            body = new_pod_group(group.holder, namespace, group.name, group.spec)
            timeout = max(deadline - time.monotonic(), _LEAST_TIMEOUT)
            self._client.request("POST", pod_group_kind(group.holder).path(namespace), body, timeout=timeout)
        except Exception as error:  # Credentials that cannot be refreshed raise anything, and must not refuse the pod.
            if isinstance(error, ApiError) and error.status == 409:
                return True
            POD_GROUP_ERRORS.inc()
            fields = {"namespace": namespace, "group": group.name, "error": str(error)}
            log.warning("cannot create a PodGroup", extra=fields, exc_info=not isinstance(error, ApiError))
            return False
        return True

    def _is_managed(self, namespace: str) -> bool:
        answer = self._client.request("GET", NAMESPACES.path(name=namespace), timeout=_PATIENCE)
        labels: dict[str, str] = msgspec.json.decode(answer)["metadata"].get("labels", {})
        return labels.get(keys.MANAGED) == "true"
