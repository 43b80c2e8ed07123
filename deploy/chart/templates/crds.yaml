{{- if and .Values.crds.install (has "cluster-api" .Values.machineAPIs) }}
{{- /* As templates, unlike in crds/, they are upgraded. They are kept, since deleting one deletes users' policies. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
---
{{ .Files.Get "files/health-check-role.yaml" }}
{{- end }}
