"""Keeps the webhook's Secret, and the caBundle of its configurations, current.

Every controller replica runs a keeper, leader or not. Each write names the version that it was decided on, so the
loser of a race is refused and reads again.
"""

import base64
import logging
import threading
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from prometheus_client import Gauge

from podmuster import keys
from podmuster.certs.rotation import SETTLE, Certificates, advance, expiries
from podmuster.errors import ApiError
from podmuster.kinds import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS, Kind
from podmuster.kube import APPLY_PATCH, STRATEGIC_PATCH, Client

SECRET = "podmuster-webhook-tls"
CONFIGURATION = "podmuster"
ROTATE = keys.PREFIX + "rotate"

_SERVICE = "podmuster-webhook"
_IDLE_SECONDS = 60
_RETRY_SECONDS = 2
_WATCH_SECONDS = 300

_EXPIRY = Gauge(
    "podmuster_certificate_expiry_timestamp_seconds",
    "When the webhook's serving certificate and its CA expire.",
    ["certificate"],
)

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, client: Client, namespace: str, overlap: timedelta) -> None:
        self._client = client
        self._namespace = namespace
        self._overlap = overlap
        self._hosts = [f"{_SERVICE}.{namespace}.svc"]
        self._held = Certificates()
        self._published_at: datetime | None = None
        self._marks: dict[str, Any] = {}
        self._changed = threading.Event()

    def start(self) -> None:
        """Keep them until the process ends."""
        watched = [
            (SECRETS.path(self._namespace), SECRET),
            (MUTATING_WEBHOOKS.path(), CONFIGURATION),
            (VALIDATING_WEBHOOKS.path(), CONFIGURATION),
        ]
        for path, name in watched:
            threading.Thread(target=self._watch, args=(path, name), name="certificate-watch", daemon=True).start()
        threading.Thread(target=self._run, name="certificates", daemon=True).start()

    def reconcile(self, now: datetime) -> None:
        """Take one step. Raises ApiError, with status 409 if another replica took it first."""
        # Read before the Secret, so that a caBundle is never replaced with one older than itself.
        configurations = self._read_configurations()
        secret = self._read_secret()
        held = msgspec.convert(secret.get("data", {}), Certificates)
        stale = [(kind, found) for kind, found in configurations if _bundles(found) - {held.trusted}]
        if held != self._held or stale or self._published_at is None:
            self._published_at = now
        requested = secret["metadata"].get("annotations", {}).pop(ROTATE, None) is not None
        in_use = [bundle for _, found in configurations for bundle in sorted(_bundles(found))]
        wanted = advance(
            held,
            self._hosts,
            now,
            published_for=now - self._published_at,
            overlap=self._overlap,
            requested=requested,
            trusted_before=b"".join([self._held.trusted, *in_use]),
        )
        if wanted != held or requested:
            self._client.replace(SECRETS.path(self._namespace, SECRET), {**secret, "data": wanted})
            log.info(_step(held, wanted), extra={"secret": SECRET})
        self._held = wanted
        for certificate, expiry in expiries(wanted).items():
            _EXPIRY.labels(certificate).set(expiry.timestamp())
        for kind, found in configurations:
            if _bundles(found) - {wanted.trusted}:
                self._publish(kind, found, wanted.trusted)
        if wanted != held:
            self._published_at = now

    def _read_configurations(self) -> list[tuple[Kind, Any]]:
        found = []
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            try:
                found.append((kind, self._client.get(kind.path(name=CONFIGURATION))))
            except ApiError as error:
                if error.status != 404:
                    raise
        return found

    def _read_secret(self) -> Any:
        path = SECRETS.path(self._namespace, SECRET)
        try:
            secret = self._client.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            # Unlike a POST, an apply can be allowed by name. It gets Helm's marks back, or Helm would disown it.
            empty = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, **self._marks}}
            return self._client.patch(path, empty, APPLY_PATCH, {"fieldManager": "podmuster-certificates"})
        annotations = secret["metadata"].get("annotations", {})
        self._marks = {
            "labels": secret["metadata"].get("labels", {}),
            "annotations": {key: value for key, value in annotations.items() if key.startswith("meta.helm.sh/")},
        }
        return secret

    def _publish(self, kind: Kind, configuration: Any, trusted: bytes) -> None:
        patch = {
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": [
                {"name": webhook["name"], "clientConfig": {"caBundle": trusted}}
                for webhook in configuration["webhooks"]
            ],
        }
        self._client.patch(kind.path(name=CONFIGURATION), patch, STRATEGIC_PATCH)
        log.info("caBundle written", extra={"kind": kind.name})

    def _run(self) -> None:
        while True:
            self._changed.clear()
            try:
                self.reconcile(datetime.now(UTC))
                pause = SETTLE.total_seconds() if self._held.next_certificate else _IDLE_SECONDS
            except ApiError as error:
                level = logging.DEBUG if error.status == 409 else logging.WARNING
                log.log(level, "cannot keep the certificates", extra={"error": str(error)})
                pause = _RETRY_SECONDS
            except Exception:  # A dead thread would let the certificate expire unnoticed.
                log.exception("cannot keep the certificates")
                pause = _IDLE_SECONDS
            self._changed.wait(pause)

    def _watch(self, path: str, name: str) -> None:
        """Only wakes the keeper. With no version, each watch begins with the current state, so nothing is missed."""
        while True:
            try:
                for events in self._client.watch(path, "", _WATCH_SECONDS, {"fieldSelector": f"metadata.name={name}"}):
                    if any(event.type != "BOOKMARK" for event in events):
                        self._changed.set()
            except ApiError as error:
                log.debug("watch ended", extra={"path": path, "error": str(error)})
            time.sleep(_RETRY_SECONDS)


def _bundles(configuration: Any) -> set[bytes]:
    return {base64.b64decode(hook["clientConfig"].get("caBundle", "")) for hook in configuration.get("webhooks", [])}


def _step(held: Certificates, wanted: Certificates) -> str:
    if wanted.certificate != held.certificate:
        return "serving a new certificate"
    return "rotation started" if wanted.next_certificate else "old CA dropped"
