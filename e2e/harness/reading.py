"""Fields of API objects."""

from podmuster import keys


def name(found):
    return found["metadata"]["name"]


def labels(found):
    return found["metadata"].get("labels", {})


def annotations(found):
    return found["metadata"].get("annotations", {})


def phase(found):
    return found.get("status", {}).get("phase")


def node_name(pod):
    return pod["spec"].get("nodeName")


def gated(pod):
    return {"name": keys.GATE} in pod["spec"].get("schedulingGates", [])


def index(pod):
    label = labels(pod).get(keys.INDEX_LABEL)
    return None if label is None else int(label)
