{{- $_ := include "oxide-ccm.checkConfig" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: oxide-ccm
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "oxide-ccm.labels" . | nindent 4 }}
data:
  cloud.yaml: |
    {{- include "oxide-ccm.config" . | nindent 4 }}
