{{- if .Values.admissionPolicy.enabled }}
{{- $labels := include "oxide-ccm.labels" . | fromYaml | toJson }}
{{- .Files.Get "files/admission-policy.yaml" | replace "labels: {app.kubernetes.io/name: oxide-ccm}" (print "labels: " $labels) }}
{{- end }}
