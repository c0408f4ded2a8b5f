"""Requests to the API server. The Kubernetes client supplies configuration, credentials and connections only."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from podmuster import __version__
from podmuster.errors import ApiError, PodmusterError

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

Params = Mapping[str, str | int]

_PAGE = 500
_WATCH_GRACE = 5
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class _ListMeta(msgspec.Struct, rename={"next_page": "continue", "version": "resourceVersion"}):
    version: str = ""
    next_page: str = ""


class Page(msgspec.Struct):
    """Part of a list. Items stay undecoded, so that each reader takes only the fields it needs."""

    metadata: _ListMeta
    items: list[msgspec.Raw] = []


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Client:
    """Safe to share between threads. Every request has a timeout, and none is retried here."""

    def __init__(self, configuration: Configuration, namespace: str, user: str | None, timeout: float) -> None:
        self.namespace = namespace
        self.server: str = configuration.host.rstrip("/")
        self._configuration = configuration
        self._pool = RESTClientObject(configuration).pool_manager
        self._timeout = timeout
        self._headers = {"Accept": "application/json", "User-Agent": f"podmuster/{__version__}"}
        if user:
            self._headers["Impersonate-User"] = user

    def get(self, path: str, params: Params | None = None) -> Any:
        return msgspec.json.decode(self.request("GET", path, params=params))

    def find(self, path: str) -> Any:
        """Like get, but None if there is no such object."""
        raw = self.find_undecoded(path)
        return None if raw is None else msgspec.json.decode(raw)

    def find_undecoded(self, path: str) -> bytes | None:
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def create(self, path: str, body: object, params: Params | None = None) -> Any:
        return msgspec.json.decode(self.request("POST", path, body, params=params))

    def replace(self, path: str, body: object) -> Any:
        return msgspec.json.decode(self.request("PUT", path, body))

    def patch(self, path: str, body: object, patch_type: str = MERGE_PATCH, params: Params | None = None) -> Any:
        return msgspec.json.decode(self.request("PATCH", path, body, content_type=patch_type, params=params))

    def delete(self, path: str, options: object = None) -> None:
        self.request("DELETE", path, options)

    def items(self, path: str, params: Params | None = None) -> Iterator[Any]:
        for page in self.pages(path, params):
            yield from map(msgspec.json.decode, page.items)

    def pages(self, path: str, params: Params | None = None) -> Iterator[Page]:
        query = {**(params or {}), "limit": _PAGE}
        while True:
            page = msgspec.json.decode(self.request("GET", path, params=query, timeout=6 * self._timeout), type=Page)
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    def watch(self, path: str, version: str, seconds: int, params: Params | None = None) -> Iterator[list[WatchEvent]]:
        """Events after a resource version, in the batches that they arrive in, until the server ends the watch."""
        query = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": version, "timeoutSeconds": str(seconds)}
        response = self._open("GET", path, None, "", {**(params or {}), **query}, seconds + _WATCH_GRACE, stream=True)
        decoder = msgspec.json.Decoder(WatchEvent)
        pending = b""
        try:
            for chunk in response.stream(1 << 20):
                lines, _, pending = (pending + chunk).rpartition(b"\n")
                events = decoder.decode_lines(lines)
                if events and events[-1].type == "ERROR":
                    yield events[:-1]
                    status = msgspec.json.decode(events[-1].object)
                    raise ApiError(status.get("code", 500), status.get("message", "the watch failed"))
                yield events
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            raise self._unanswered(error) from error
        finally:
            response.close()
            response.release_conn()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        params: Params | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """The undecoded answer. Raises ApiError."""
        return self._open(method, path, body, content_type, params, timeout or self._timeout, stream=False).data

    def close(self) -> None:
        self._pool.clear()

    def _open(
        self, method: str, path: str, body: object, content_type: str, params: Params | None, wait: float, stream: bool
    ) -> urllib3.BaseHTTPResponse:
        headers = dict(self._headers)
        if token := self._configuration.auth_settings().get("BearerToken", {}).get("value"):
            headers["Authorization"] = token
        if body is not None:
            headers["Content-Type"] = content_type
        try:
            response: urllib3.BaseHTTPResponse = self._pool.urlopen(
                method,
                self.server + path + (f"?{urlencode(params)}" if params else ""),
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(wait, self._timeout), read=wait),
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
            if response.status >= 300:
                raise _refusal(response)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._unanswered(error) from error
        return response

    def _unanswered(self, error: Exception) -> ApiError:
        return ApiError(0, f"cannot reach the cluster at {self.server}: {error.__cause__ or error}")


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        message = str(msgspec.json.decode(response.data)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        message = f"HTTP {response.status}: {response.data[:200].decode(errors='replace').strip()}"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, int(retry_after) if retry_after.isdecimal() else 0)


def connect(
    kubeconfig: str | None = None, context: str | None = None, user: str | None = None, timeout: float = 10
) -> Client:
    """Find the cluster as kubectl does: the file given, KUBECONFIG, ~/.kube/config, then the pod's own account."""
    configuration = Configuration()
    files = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    paths = map(os.path.expanduser, files.split(os.pathsep))
    found = [path for path in paths if os.path.isfile(path) and os.path.getsize(path)]
    if not found and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise PodmusterError(f"no kubeconfig at {files}: pass --kubeconfig, or set KUBECONFIG")
    try:
        if found:
            merger = KubeConfigMerger(os.pathsep.join(found))
            # The client would take the last file's current context; kubectl takes the first's.
            current = (each.get("current-context") for each in merger.config_files.values())
            loader = KubeConfigLoader(
                merger.config, context or next(filter(None, current), None), config_base_path=None
            )
            loader.load_and_set(configuration)
            namespace = loader.current_context["context"].get("namespace") or "default"
        else:
            load_incluster_config(configuration)
            namespace = _OWN_NAMESPACE.read_text().strip()
    except Exception as error:  # The loader lets through whatever a broken file causes.
        raise PodmusterError(f"cannot use {files if found else 'the service account'}: {error}") from error
    configuration.connection_pool_maxsize = 32
    return Client(configuration, namespace, user, timeout)
