{{- range .Values.extraObjects }}
---
{{- /* Only a string is a template, so that braces in an object, such as an alert's, stay text. */}}
{{ if kindIs "string" . }}{{ tpl . $ }}{{ else }}{{ toYaml . }}{{ end }}
{{- end }}
