apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "decom.metadata" (list . "config") | nindent 2 }}
data:
  {{- dict "config.yaml" (print (include "decom.config" .) "\n") | toYaml | nindent 2 }}
