{{- define "decom.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
{{- print $image.repository "@" $image.digest }}
{{- else }}
{{- print $image.repository ":" ($image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- define "decom.config" -}}
{{- $temporal := .Values.temporal }}
{{- if not (or $temporal.address $temporal.envSecret) }}
{{- fail "temporal.address is not set. Fix: set it to the host:port of your Temporal, or name a temporal.envSecret that has TEMPORAL_ADDRESS" }}
{{- end }}
{{- $config := dict "leaderElect" true "metricsAddress" ":8080" "probeAddress" ":8081" "temporalNamespace" $temporal.namespace "helperImage" (include "decom.image" .) }}
{{- with $temporal.address }}
{{- $_ := set $config "temporalAddress" . }}
{{- end }}
{{- /* Workers refuse the runs of other namespaces, so they may not share a queue. */}}
{{- with .Values.config.namespace }}
{{- $_ := set $config "taskQueue" (print "decom-" .) }}
{{- end }}
{{- mergeOverwrite $config .Values.config | toYaml }}
{{- end }}

{{/* What all of decom's Pods share. It takes a list of the root context, the component and its values. */}}
{{- define "decom.pod" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $values := index . 2 }}
{{- $image := $root.Values.image }}
{{- $serves := ne $component "uninstall" }}
{{- $temporal := $root.Values.temporal }}
{{- /* An uninstall needs Temporal only to delete the Schedule, so a Secret that is gone must not keep it from starting. */}}
{{- $optional := ternary "" ", optional: true" $serves -}}
serviceAccountName: {{ include "decom.nameOf" (list $root $component) }}
# The variables of a Service named decom or temporal would be taken for settings.
enableServiceLinks: false
terminationGracePeriodSeconds: 30
# The user is the image's, or the one that OpenShift assigns.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with $image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
containers:
  - name: {{ $component }}
    image: {{ include "decom.image" $root | quote }}
    imagePullPolicy: {{ $image.pullPolicy }}
    args: [{{ $component }}, {{ if not $serves }}--yes, {{ end }}--config, /etc/decom/config/config.yaml]
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    resources:
      {{- toYaml $values.resources | nindent 6 }}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- if $serves }}
    ports:
      - {name: metrics, containerPort: 8080}
      - {name: probes, containerPort: 8081}
    livenessProbe:
      httpGet: {path: /healthz, port: probes}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {path: /readyz, port: probes}
      timeoutSeconds: 5
    {{- end }}
    {{- with $temporal.envSecret }}
    envFrom:
      - secretRef: {name: {{ quote . }}{{ $optional }}}
    {{- end }}
    env:
      - name: POD_NAMESPACE
        valueFrom:
          fieldRef: {fieldPath: metadata.namespace}
      {{- with $temporal.apiKeySecret }}
      - name: TEMPORAL_API_KEY
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: api-key{{ $optional }}}
      {{- end }}
      {{- if $temporal.tls.enabled }}
      - {name: TEMPORAL_TLS, value: "true"}
      {{- end }}
      {{- with $temporal.tls.serverName }}
      - {name: TEMPORAL_TLS_SERVER_NAME, value: {{ quote . }}}
      {{- end }}
      {{- if $temporal.tls.caSecret }}
      - {name: TEMPORAL_TLS_SERVER_CA_CERT_PATH, value: /etc/decom/temporal-ca/ca.crt}
      {{- end }}
      {{- if $temporal.tls.clientSecret }}
      - {name: TEMPORAL_TLS_CLIENT_CERT_PATH, value: /etc/decom/temporal-client/tls.crt}
      - {name: TEMPORAL_TLS_CLIENT_KEY_PATH, value: /etc/decom/temporal-client/tls.key}
      {{- end }}
      {{- with $values.env }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    volumeMounts:
      - {name: config, mountPath: /etc/decom/config, readOnly: true}
      {{- if $temporal.tls.caSecret }}
      - {name: temporal-ca, mountPath: /etc/decom/temporal-ca, readOnly: true}
      {{- end }}
      {{- if $temporal.tls.clientSecret }}
      - {name: temporal-client, mountPath: /etc/decom/temporal-client, readOnly: true}
      {{- end }}
      {{- with $values.volumeMounts }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
volumes:
  - name: config
    configMap: {name: {{ include "decom.nameOf" (list $root "config") }}}
  {{- with $temporal.tls.caSecret }}
  - name: temporal-ca
    secret:
      secretName: {{ quote . }}
      items: [{key: ca.crt, path: ca.crt}]
      {{- if not $serves }}
      optional: true
      {{- end }}
  {{- end }}
  {{- with $temporal.tls.clientSecret }}
  - name: temporal-client
    secret: {secretName: {{ quote . }}{{ $optional }}}
  {{- end }}
  {{- with $values.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
