{{- define "podmuster.monitoringMetadata" -}}
{{ include "podmuster.metadata" . }}
    {{- with (first .).Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
{{ include "podmuster.metadata" (list . "podmuster-metrics") }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: podmuster}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "podmuster.monitoringMetadata" (list . "podmuster") }}
spec:
  selector:
    matchLabels:
      {{- include "podmuster.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "podmuster.monitoringMetadata" (list . "podmuster") }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "podmuster.monitoringMetadata" (list . "podmuster-dashboard") }}
    grafana_dashboard: "1"
data:
  podmuster.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
