"""Scenes of what podmuster adds to ordinary work: indexes, PodGroups and JobQuotas."""

from podmuster import keys
from podmuster.kinds import JOB_QUOTAS, JOBS, POD_GROUPS, PODS
from podmuster.report.terminal import resources
from podmuster.sandbox import manifests
from podmuster.sandbox.demo.stage import Stage
from podmuster.sandbox.manifests import Manifest
from podmuster.sandbox.reading import index, name, node_name, phase

Row = tuple[object, ...]


def indexes(stage: Stage) -> None:
    stage.scene("An ordinary Job gets indexes")
    stage.say("The Job `render` asks for 4 completions and says nothing of podmuster. Only its namespace has a label.")
    namespace = stage.namespace("indexes")
    namespace.create(manifests.job("render", 4))

    def rows() -> list[Row]:
        pods = sorted(namespace.pods(phase="Running"), key=name)
        return [(name(p), node_name(p), index(p), _env(p, keys.INDEX_ENV), _env(p, keys.TOTAL_ENV)) for p in pods]

    stage.show(
        "Each pod runs with an index of its own, as a label and in its environment.",
        ("POD", "NODE", keys.INDEX_LABEL, keys.INDEX_ENV, keys.TOTAL_ENV),
        rows,
        lambda seen: [row[2:] for row in seen] == [(number, str(number), "4") for number in range(4)],
    )
    namespace.finish(*namespace.running())


def pod_group(stage: Stage) -> None:
    stage.scene("Spark executors get a PodGroup")
    declared = {1: "cpu=2,memory=8Gi", 2: "cpu=4,memory=4Gi", 3: "cpu=3,memory=6Gi"}
    stage.say(f"Three executors of `etl` declare min-resources: {'; '.join(declared.values())}.")
    namespace = stage.namespace("spark")
    pods = [name(namespace.create(manifests.executor("etl", n, min_resources=each))) for n, each in declared.items()]

    def state() -> Row:
        if not namespace.exists(POD_GROUPS, "etl"):
            return "gone", None, None
        group = namespace.pod_group("etl")
        owners = sorted(owner["name"] for owner in group["metadata"]["ownerReferences"])
        return name(group), resources(group["spec"]["minResources"]), ", ".join(owners)

    claim = "The PodGroup has the maximum of each resource, outlives its first pod and goes with its last."
    whole = stage.expect(claim, state, lambda row: row == ("etl", "cpu=4,memory=8Gi", ", ".join(pods)))
    namespace.delete(PODS, pods[0])
    less = stage.expect(claim, state, lambda row: (row[0], row[2]) == ("etl", ", ".join(pods[1:])))
    for pod in pods[1:]:
        namespace.delete(PODS, pod)
    gone = stage.expect(claim, state, lambda row: row[0] == "gone")
    stage.table(
        ("AFTER", "PODGROUP", "MIN RESOURCES", "OWNERS"),
        [("creating three pods", *whole), ("deleting the first", *less), ("deleting the others", *gone)],
    )
    stage.passed(claim)


def job_quota(stage: Stage) -> None:
    stage.scene("A JobQuota follows its Job")
    stage.say("The Job `crunch` runs pods of 1 CPU. Nobody writes a quota for it.")
    namespace = stage.namespace("quotas")

    def state() -> Row:
        if not namespace.exists(JOB_QUOTAS, "job-crunch"):
            return "gone", None, None, None
        quota = namespace.job_quota("job-crunch")
        return name(quota), phase(quota), quota["spec"]["replicas"], quota["status"].get("used", {}).get("cpu", "0")

    claim = "The JobQuota is made, scaled, finished and deleted with the Job."
    namespace.create(manifests.job("crunch", 4, parallelism=2))
    made = stage.expect(claim, state, lambda row: row[1:] == ("Admitted", 2, "2"))
    namespace.patch(JOBS, "crunch", {"spec": {"parallelism": 4}})
    scaled = stage.expect(claim, state, lambda row: row[1:] == ("Admitted", 4, "4"))
    namespace.finish(*namespace.pods())
    done = stage.expect(claim, state, lambda row: (row[1], row[3]) == ("Finished", "0"))
    namespace.delete(JOBS, "crunch")
    gone = stage.expect(claim, state, lambda row: row[0] == "gone")
    stage.table(
        ("AFTER", "JOBQUOTA", "PHASE", "REPLICAS", "CPUS USED"),
        [("creating the Job", *made), ("scaling it to 4", *scaled), ("its last pod", *done), ("deleting it", *gone)],
    )
    stage.passed(claim)


def _env(pod: Manifest, variable: str) -> str:
    return str({entry["name"]: entry for entry in pod["spec"]["containers"][0]["env"]}[variable]["value"])
