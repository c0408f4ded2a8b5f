{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "podmuster.metadata" (list . "podmuster") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: podmuster}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8443}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
