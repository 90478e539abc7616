{{- if .Values.admissionPolicy.enabled }}
{{- $labels := include "oxide-ccm.labels" . | fromYaml | toJson }}
{{- $policy := .Files.Get "files/admission-policy.yaml" | replace "labels: {app.kubernetes.io/name: oxide-ccm}" (print "labels: " $labels) }}
{{- $requireClass := include "oxide-ccm.config" . | fromYaml | dig "loadBalancer" "requireClass" false }}
{{- if has (toString $requireClass | lower) (list "true" "yes" "on") }}
  {{- /* A Service with no class is then another load balancer's. */}}
  {{- $policy = replace "orValue('oxide.computer/load-balancer')" "orValue('')" $policy }}
{{- end }}
{{- $policy }}
{{- end }}
