"""A steady stream of pod creations that must pass the webhook."""

import threading
import time

from e2e.harness import gated, name, pod
from podmuster.errors import ApiError
from podmuster.kinds import PODS

_LONGEST = 900


class Stream:
    """The pods join a gang that is never complete and fit no node, so the kubelet has nothing to do."""

    def __init__(self, namespace, clients=2, pause=0.1, keep=False):
        self.gated = 0
        self.not_gated = 0
        self.failures = []
        self._namespace, self._pause, self._keep = namespace, pause, keep
        self._stop = threading.Event()
        self._counting = threading.Lock()
        self._threads = [threading.Thread(target=self._create, args=[client]) for client in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        print(f"stream: {self.gated} gated, {self.not_gated} not gated, {len(self.failures)} failed")

    def _create(self, client):
        manifest = pod("", group=f"stream-{client}", min_member=100_000, spec={"nodeSelector": {"no": "node"}})
        manifest["metadata"]["generateName"] = f"stream-{client}-"
        deadline = time.monotonic() + _LONGEST
        while not self._stop.wait(self._pause):
            if time.monotonic() > deadline:
                self.failures.append("the stream ended before the test")
                return
            try:
                created = self._namespace.create(manifest)
                if not self._keep:
                    self._namespace.delete(PODS, name(created))
            except ApiError as error:
                self.failures.append(f"{time.strftime('%X')} {error}")
                continue
            with self._counting:
                self.gated += gated(created)
                self.not_gated += not gated(created)
