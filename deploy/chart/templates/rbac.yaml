{{- /* Turns the table in _permissions.tpl into a ClusterRole, or a Role, for each role and namespace. */}}
{{- $permissions := include "decom.permissions" . | fromYamlArray }}
{{- $people := dict "operator" .Values.rbac.operators "planner" .Values.rbac.planners }}
{{- $roles := list "starter" "worker" "operator" "planner" }}
{{- if .Values.uninstallHook.enabled }}
{{- $roles = append $roles "uninstall" }}
{{- end }}

{{- range $role := $roles }}
{{- $this := list $ $role }}
{{- $subjects := get $people $role }}
{{- if not (hasKey $people $role) }}
{{- $subjects = list (dict "kind" "ServiceAccount" "namespace" $.Release.Namespace "name" (print (include "decom.name" $) "-" $role)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "decom.metadata" $this | nindent 2 }}
  {{- with dig $role "serviceAccountAnnotations" nil $.Values.AsMap }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $byNamespace := dict }}
{{- range $permissions }}
{{- if has $role .to }}
{{- $_ := set $byNamespace .in (append (get $byNamespace .in | default list) .) }}
{{- end }}
{{- end }}

{{- range $namespace, $rules := $byNamespace }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "decom.nameOf" $this }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "decom.labels" $this | nindent 4 }}
rules:
  {{- range $rules }}
  - apiGroups: [{{ quote .group }}]
    resources: {{ toJson .resources }}
    {{- with .names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: {{ toJson .verbs }}
  {{- end }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "decom.nameOf" $this }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "decom.labels" $this | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "decom.nameOf" $this }}
subjects:
  {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
