{{- define "decom.name" -}}
{{ contains "decom" .Release.Name | ternary .Release.Name (print .Release.Name "-decom") | trunc 53 | trimSuffix "-" }}
{{- end }}

{{/* These take a list of the root context and a component. */}}

{{- define "decom.nameOf" -}}
{{ print (include "decom.name" (first .)) "-" (last .) | quote }}
{{- end }}

{{- define "decom.labels" -}}
app.kubernetes.io/name: decom
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "decom.metadata" -}}
name: {{ include "decom.nameOf" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "decom.labels" . | nindent 2 }}
{{- end }}
