"""AdmissionReview on the wire: the request that comes in, and the verdict that goes out."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from podmuster.membership import Holder
from podmuster.terms import Problem
from podmuster.webhook.objects import Job, Pod
from podmuster.webhook.patches import Patch

# The API server takes objects of up to 3 MiB, and the review of an update holds two.
LARGEST_REVIEW = 8 << 20

T = TypeVar("T", Pod, Job)


class MalformedReview(Exception):
    """Not something that an API server would send to this route."""


class _Kind(Struct):
    kind: str


class Request(Struct, Generic[T], rename="camel"):
    uid: Annotated[str, Meta(min_length=1, max_length=128)]
    kind: _Kind
    namespace: Annotated[str, Meta(pattern=r"\A[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")]
    operation: Literal["CREATE", "UPDATE"]
    object: T
    old_object: T | None = None
    dry_run: bool = False


class _Review(Struct, Generic[T], rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request[T]


class WantedGroup(Struct, frozen=True):
    """A PodGroup that should exist before the pod's creation returns."""

    holder: Holder
    name: str
    spec: dict[str, Any]


class Verdict(Struct, frozen=True):
    problems: Sequence[Problem] = ()
    warnings: Sequence[str] = ()
    patch: Patch | None = None
    group: WantedGroup | None = None

    @property
    def outcome(self) -> str:
        return "refused" if self.problems else "patched" if self.patch else "allowed"


_PODS = msgspec.json.Decoder(_Review[Pod])
_JOBS = msgspec.json.Decoder(_Review[Job])


def read_pod_request(body: bytes) -> Request[Pod]:
    return _read(_PODS, "Pod", body)


def read_job_request(body: bytes) -> Request[Job]:
    return _read(_JOBS, "Job", body)


def _read(decoder: "msgspec.json.Decoder[_Review[T]]", kind: str, body: bytes) -> Request[T]:
    try:
        request = decoder.decode(body).request
    except RecursionError:
        raise MalformedReview("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MalformedReview(str(error)[:300]) from None
    if request.kind.kind != kind:
        raise MalformedReview(f"expected the review of a {kind}, not of {request.kind.kind[:80]!r}")
    return request


def write_response(uid: str, verdict: Verdict) -> bytes:
    response: dict[str, object] = {"uid": uid, "allowed": not verdict.problems}
    if verdict.problems:
        response["status"] = {"code": 400, "reason": "BadRequest", "message": "; ".join(map(str, verdict.problems))}
    elif verdict.patch:
        # msgspec writes bytes as base64, which is what this field holds.
        response |= {"patchType": "JSONPatch", "patch": verdict.patch.encode()}
    if verdict.warnings:
        response["warnings"] = verdict.warnings
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
