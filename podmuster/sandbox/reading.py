"""Fields of API objects, as the demo and the tests read them."""

from podmuster import keys
from podmuster.sandbox.manifests import Manifest


def name(found: Manifest) -> str:
    return str(found["metadata"]["name"])


def labels(found: Manifest) -> dict[str, str]:
    return dict(found["metadata"].get("labels", {}))


def annotations(found: Manifest) -> dict[str, str]:
    return dict(found["metadata"].get("annotations", {}))


def phase(found: Manifest) -> str | None:
    return found.get("status", {}).get("phase") or None


def node_name(pod: Manifest) -> str | None:
    return pod["spec"].get("nodeName") or None


def gated(pod: Manifest) -> bool:
    return {"name": keys.GATE} in pod["spec"].get("schedulingGates", [])


def index(pod: Manifest) -> int | None:
    label = labels(pod).get(keys.INDEX_LABEL)
    return None if label is None else int(label)
