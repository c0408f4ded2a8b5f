{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "podmuster.clusterMetadata" (list . "podmuster") }}
description: For podmuster's own pods, which the batch work that depends on them must not displace.
value: 1000000000
{{- end }}
