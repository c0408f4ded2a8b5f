"""Names of the labels, annotations and variables that podmuster reads or writes."""

PREFIX = "podmuster.io/"

MANAGED = "podmuster.io/managed"
GATE = "podmuster.io/admission"

# What users declare.
GROUP = "podmuster.io/group"
MIN_MEMBER = "podmuster.io/min-member"
MIN_RESOURCES = "podmuster.io/min-resources"
QUEUE = "podmuster.io/queue"
MAX_RUNTIME = "podmuster.io/max-runtime"
PREEMPTIBLE = "podmuster.io/preemptible"
INDEX = "podmuster.io/index"
INDEX_BASE = "podmuster.io/index-base"

# What podmuster writes.
RUN = "podmuster.io/run"
BACKFILLED = "scheduling.k8s.io/backfilled-task"
INDEX_LABEL = "job-completions-index"
INDEX_ENV = "JOB_COMPLETIONS_INDEX"
TOTAL_ENV = "JOB_COMPLETIONS_TOTAL"
MANAGED_BY = "app.kubernetes.io/managed-by"
OURS = {MANAGED_BY: "podmuster"}

# Other systems' keys.
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
KUBE_BATCH_MIN_MEMBER = "scheduling.k8s.io/group-min-member"
VOLCANO_MIN_RESOURCES = "scheduling.volcano.sh/group-min-resources"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
COSCHEDULING_GROUP = "scheduling.x-k8s.io/pod-group"
OLD_COSCHEDULING_GROUP = "pod-group.scheduling.sigs.k8s.io"
SPARK_APP = "spark-app-selector"
SPARK_ROLE = "spark-role"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
NATIVE_INDEX = "batch.kubernetes.io/job-completion-index"
