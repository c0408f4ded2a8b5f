"""Reviews as the API server sends them, with its defaults filled in, and a way to put them to the webhook."""

import base64
import copy
import json
from types import SimpleNamespace

import jsonpatch

from podmuster import keys
from podmuster.membership import Conventions
from podmuster.webhook.app import review_app

GATE = {"name": keys.GATE}
FROM_LABEL = {
    "name": "JOB_COMPLETIONS_INDEX",
    "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.labels['job-completions-index']"}},
}


def present(**fields):
    return {name: copy.deepcopy(value) for name, value in fields.items() if value is not None}


def owner(kind, name="train", api_version="batch/v1", controller=True):
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": "9d1c", "controller": controller}


def container(name="main", env=None):
    return present(name=name, image="busybox", resources={}, env=env, fieldOfTomorrow={"kept": [1, None]})


def template(annotations=None, labels=None, **spec):
    defaults = {"containers": [container()], "restartPolicy": "Never", "schedulerName": "default-scheduler"}
    return {"metadata": present(annotations=annotations, labels=labels), "spec": present(**defaults | spec)}


def pod(annotations=None, labels=None, owners=None, **spec):
    body = template(annotations, labels, **spec)
    body["metadata"] |= present(generateName="p-", namespace="team", ownerReferences=owners)
    return {"apiVersion": "v1", "kind": "Pod", **body, "status": {}}


def job_pod(annotations=None, labels=None, index=None, **spec):
    native = {} if index is None else {keys.NATIVE_INDEX: str(index)}
    labels = {"batch.kubernetes.io/job-name": "train", **(labels or {})}
    return pod({**native, **(annotations or {})} or None, labels, [owner("Job")], **spec)


def executor(annotations=None):
    labels = {keys.SPARK_APP: "spark-0a1b", keys.SPARK_ROLE: "executor", "spark-exec-id": "7"}
    env = [{"name": f"SPARK_JAVA_OPT_{number}", "value": f"-Dsetting={number}"} for number in range(25)]
    body = pod(annotations, labels, [owner("Pod", "driver", "v1")], containers=[container("executor", env)])
    fields = {"f:spec": {"f:containers": {f'k:{{"name":"{entry["name"]}"}}': {".": {}} for entry in env}}}
    body["metadata"]["managedFields"] = [{"manager": "fabric8", "operation": "Update", "fieldsV1": fields}]
    return body


def job(pods=None, metadata=None, **spec):
    defaults = {
        "parallelism": 3,
        "completions": 3,
        "completionMode": "NonIndexed",
        "podReplacementPolicy": "TerminatingOrFailed",
        "template": pods or template(),
    }
    metadata = present(**{"name": "train", "namespace": "team", **(metadata or {})})
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": present(**defaults | spec)}


def review(body, **request):
    group = "batch" if body["kind"] == "Job" else ""
    defaults = {
        "uid": "5e0f",
        "kind": {"group": group, "version": "v1", "kind": body["kind"]},
        "namespace": "team",
        "operation": "CREATE",
        "userInfo": {"username": "someone"},
        "object": body,
        "oldObject": None,
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": defaults | request}


class Webhook:
    """The Flask app, with a record of the PodGroups that it asks for."""

    def __init__(self, **settings):
        self._groups = []
        self.client = review_app(Conventions(**settings), lambda _, group: self._groups.append(group)).test_client()

    def __call__(self, body, action="mutate", **request):
        self._groups.clear()
        answer = self.client.post(f"/{action}/{body['kind'].lower()}s", json=review(body, **request))
        assert answer.status_code == 200, answer.text
        response = answer.json["response"]
        assert response["uid"] == "5e0f"
        patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
        return SimpleNamespace(
            refusal=None if response["allowed"] else response["status"]["message"],
            warnings=response.get("warnings", []),
            patch=patch,
            object=jsonpatch.apply_patch(body, patch),
            groups=list(self._groups),
        )


admit = Webhook()
