"""What the API server accepts as a Queue or a JobQuota."""

import subprocess

import pytest

from e2e.harness import eventually, queue
from podmuster.errors import ApiError
from podmuster.quantity import parse_quantity
from podmuster.sandbox import install, manifests


def job_quota(name="etl", **spec):
    spec = {field: value for field, value in {"replicas": 2, "requestUnit": {}, **spec}.items() if value is not None}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "podmuster.io/v1alpha1", "kind": "JobQuota", "metadata": metadata, "spec": spec}


def with_quantity(amount):
    listed = {"cpu": amount}
    return [queue("q", limit=listed), job_quota(requestUnit=listed), job_quota(minResources=listed)]


@pytest.fixture
def try_out(plane):
    return lambda manifest: manifests.create(plane.client, manifest, dry_run=True)


def test_a_quantity_is_accepted_however_it_is_typed_and_podmuster_can_read_it(try_out):
    for amount in (0, 2, 0.5, 1e-05, 1e30, "2", "0.5", ".5", "500m", "12Gi", "1e3", "+1", "1k"):
        for manifest in with_quantity(amount):
            [stored] = [
                value["cpu"] for value in try_out(manifest)["spec"].values() if isinstance(value, dict) and value
            ]
            assert parse_quantity(str(stored)) == parse_quantity(str(amount))


@pytest.mark.parametrize(
    "amount", [-1, -0.5, "-1", "", "1K", "8GB", "NaN", "1_000", "1\n", "9" * 65, True, [], [1], {}, {"a": 1}], ids=repr
)
def test_what_is_no_quantity_is_refused_with_its_place(try_out, amount):
    for manifest in with_quantity(amount):
        with pytest.raises(ApiError, match=r"spec\.\w+\.cpu"):
            try_out(manifest)


REFUSED = [
    ("spec.weight", queue("q", weight=0)),
    ("spec.weight", queue("q", weight=-1)),
    ("spec.weight", queue("q", weight="heavy")),
    ("spec.namespaces", queue("q", namespaces=["Team A"])),
    ("metadata.name", queue("q" * 64)),
    ("metadata.name", job_quota("j" * 64)),
    ("spec.replicas", job_quota(replicas=None)),
    ("spec.replicas", job_quota(replicas=-1)),
    ("spec.replicas", job_quota(replicas=2**31)),
    ("spec.requestUnit", job_quota(requestUnit=None)),
    ("spec.minReplicas", job_quota(minReplicas=-1)),
    ("spec.maxRuntimeSeconds", job_quota(maxRuntimeSeconds=0)),
    ("spec.maxRuntimeSeconds", job_quota(maxRuntimeSeconds=10**12)),
    ("spec.priority", job_quota(priority=2**31)),
    ("spec.queue", job_quota(queue="Not a name")),
]


@pytest.mark.parametrize(("field", "manifest"), REFUSED, ids=[field for field, _ in REFUSED])
def test_a_bad_field_is_refused_by_name(try_out, field, manifest):
    with pytest.raises(ApiError, match=field):
        try_out(manifest)


def test_a_queue_needs_only_a_name(try_out):
    assert try_out({**queue("q"), "spec": None})["spec"] == {"weight": 1}
    assert try_out(queue("q", weight=0.5))["spec"] == {"weight": 0.5}


def test_kubectl_explains_every_field(plane, kubectl, tmp_path):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if name not in ("apiVersion", "kind", "metadata"):
                yield from [] if "description" in field else [f"{path}.{name}"]
                yield from undescribed(field, f"{path}.{name}")

    for crd in install.chart_crds():
        assert list(undescribed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "")) == []

    command = [kubectl, f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path}", "explain", "jobquota.spec"]
    eventually(lambda: "The requests of one pod" in subprocess.run(command, capture_output=True, text=True).stdout)
