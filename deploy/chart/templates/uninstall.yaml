{{- if .Values.uninstallHook.enabled }}
{{- $this := list . "uninstall" }}
{{- $starter := .Values.starter }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "decom.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- merge (include "decom.labels" $this | fromYaml) $starter.podLabels | toYaml | nindent 8 }}
      {{- with $starter.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "decom.pod" (list . "uninstall" $starter) | nindent 6 }}
---
# The Job leaves the stop switch on, which would keep a later installation idle. Helm replaces it with this one, and
# deletes that. By then the old Pods have lost their permissions.
apiVersion: v1
kind: ConfigMap
metadata:
  name: decom-stop
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  uninstall: "*"
{{- end }}
