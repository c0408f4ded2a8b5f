{{- if eq .Values.certificates.source "podmuster" }}
# The controller fills it. The webhook, which anyone can reach, only mounts it.
apiVersion: v1
kind: Secret
{{ include "podmuster.metadata" (list . (include "podmuster.secretName" .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podmuster.metadata" (list . "podmuster-certificates") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "podmuster.secretName" . }}]
    verbs: [get, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podmuster.metadata" (list . "podmuster-certificates") }}
{{ include "podmuster.binding" (list . "Role" "podmuster-certificates" "podmuster-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "podmuster.clusterMetadata" (list . "podmuster-certificates") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podmuster]
    verbs: [get, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "podmuster.clusterMetadata" (list . "podmuster-certificates") }}
{{ include "podmuster.binding" (list . "ClusterRole" "podmuster-certificates" "podmuster-controller") }}
{{- end }}
