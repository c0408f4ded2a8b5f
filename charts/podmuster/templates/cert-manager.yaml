{{- if eq .Values.certificates.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podmuster.metadata" (list . "podmuster-webhook") }}
spec:
  secretName: {{ include "podmuster.secretName" . }}
  dnsNames: [podmuster-webhook.{{ .Release.Namespace }}.svc]
  issuerRef:
    {{- .Values.certificates.issuerRef | default (dict "name" "podmuster-ca") | toYaml | nindent 4 }}
{{- if not .Values.certificates.issuerRef }}
---
# A self-signed serving certificate would change caBundle at each renewal, before the pods have the new certificate.
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podmuster.metadata" (list . "podmuster-ca") }}
spec:
  ca: {secretName: podmuster-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podmuster.metadata" (list . "podmuster-ca") }}
spec:
  isCA: true
  commonName: podmuster CA
  secretName: podmuster-ca
  duration: 87600h
  # With the same key, a renewed CA still vouches for what the old one signed.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: podmuster-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podmuster.metadata" (list . "podmuster-self-signed") }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
