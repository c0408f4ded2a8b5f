"""The webhook's Prometheus metrics."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_registry = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "podmuster_webhook_request_seconds",
    "Time to answer a review, with any PodGroup write.",
    ["route"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
    registry=_registry,
)
REVIEWS = Counter("podmuster_webhook_reviews_total", "Reviews answered.", ["route", "outcome"], registry=_registry)
POD_GROUP_ERRORS = Counter(
    "podmuster_webhook_podgroup_errors_total",
    "PodGroups left to the controller because a request failed.",
    registry=_registry,
)
OUTCOMES = ("patched", "allowed", "refused", "malformed")


def exposition() -> bytes:
    """With several workers, each counts into a file of its own, and any of them can add those up."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_registry)
    workers = CollectorRegistry()
    MultiProcessCollector(workers)  # type: ignore[no-untyped-call]
    return generate_latest(workers)
