{{/*
Every permission that decom has. `to` names the roles, and `in` the namespace, which is empty for the whole cluster.
The end-to-end tests run under these rules, and fail on any request that they refuse.
*/}}
{{- define "decom.permissions" -}}
{{- $own := .Release.Namespace | quote }}
{{- $served := .Values.config.namespace | default "" | quote }}
{{- $capi := has "cluster-api" .Values.machineAPIs }}
{{- $gardener := has "gardener" .Values.machineAPIs }}
{{- $everyone := "[starter, worker, uninstall, operator, planner]" }}
{{- $editors := "[starter, worker, uninstall, operator]" }}
{{- $readers := "[starter, worker, operator, planner]" }}
{{- $steps := "[worker, operator, planner]" }}
{{- $infra := "infrastructure.cluster.x-k8s.io" }}

# The stop switch, and the starter's leader election. RBAC cannot limit a create to one name.
- {to: {{ $everyone }}, in: {{ $own }}, group: "", resources: [configmaps], names: [decom-stop], verbs: [get]}
- {to: [uninstall, operator], in: {{ $own }}, group: "", resources: [configmaps], verbs: [create]}
- {to: [uninstall], in: {{ $own }}, group: "", resources: [configmaps], names: [decom-stop], verbs: [update]}
- {to: [operator], in: {{ $own }}, group: "", resources: [configmaps], names: [decom-stop], verbs: [update, delete]}
- {to: [starter], in: {{ $own }}, group: coordination.k8s.io, resources: [leases], verbs: [create]}
- {to: [starter], in: {{ $own }}, group: coordination.k8s.io, resources: [leases], names: [decom-starter], verbs: [update]}
# The authority of each open run.
- {to: {{ $everyone }}, in: {{ $own }}, group: coordination.k8s.io, resources: [leases], verbs: [get]}
- {to: [worker], in: {{ $own }}, group: coordination.k8s.io, resources: [leases], verbs: [create, patch, delete]}
- {to: [starter, operator, uninstall], in: {{ $own }}, group: coordination.k8s.io, resources: [leases], verbs: [list, delete]}
# The installation's identity, and whether another one still exists. The list finds what a mistyped -n meant.
- {to: [uninstall], in: "", group: "", resources: [namespaces], verbs: [get, list]}
# The opt-in label.
- {to: {{ $readers }}, in: "", group: "", resources: [namespaces], verbs: [get, list, watch]}
# CustomSteps, and the Secrets of those and of the receivers of notifications.
- {to: {{ $steps }}, in: "", group: decom.dev, resources: [customsteps], verbs: [get, list, watch]}
- {to: {{ $steps }}, in: {{ $own }}, group: "", resources: [secrets], verbs: [get]}
# `decom check` asks what the service accounts may do.
- {to: [operator], in: "", group: authorization.k8s.io, resources: [subjectaccessreviews], verbs: [create]}

{{- if or $capi $gardener }}
# The clusters' kubeconfigs, etcd's authority and the clouds' credentials have no fixed names.
- {to: {{ ternary $everyone $steps $capi }}, in: {{ $served }}, group: "", resources: [secrets], verbs: [get]}
{{- range .Values.rbac.secretNamespaces }}
- {to: {{ $steps }}, in: {{ quote . }}, group: "", resources: [secrets], verbs: [get]}
{{- end }}
- {to: [worker], in: {{ $served }}, group: "", resources: [events], verbs: [get, create, patch]}
{{- end }}

{{- if $capi }}
- {to: {{ $everyone }}, in: {{ $served }}, group: cluster.x-k8s.io, resources: [machines, clusters], verbs: [get, list, watch]}
- {to: {{ $editors }}, in: {{ $served }}, group: cluster.x-k8s.io, resources: [machines], verbs: [patch]}
{{- if .Values.config.namespace }}
# A VM that a Machine of any namespace uses is never destroyed.
- {to: {{ $steps }}, in: "", group: cluster.x-k8s.io, resources: [machines], verbs: [list]}
{{- end }}
- {to: {{ $steps }}, in: {{ $served }}, group: cluster.x-k8s.io, resources: [machinedrainrules], verbs: [list]}
- {to: {{ $readers }}, in: {{ $served }}, group: controlplane.cluster.x-k8s.io, resources: ["*"], verbs: [get]}
# The claim on a Cluster, its slot and its reboot permits.
- {to: {{ $everyone }}, in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [get, list]}
- {to: [starter, worker], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [create, update, delete]}
- {to: [uninstall, operator], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [delete]}
# Remediation. A Machine is deleted only under the policy deleteOwnerless, or by a Maintenance that replaces it.
- {to: {{ $readers }}, in: {{ $served }}, group: decom.dev, resources: [machineremediations], verbs: [get, list, watch]}
- {to: [worker], in: {{ $served }}, group: decom.dev, resources: [machineremediations/status], verbs: [update]}
- {to: [starter, worker], in: {{ $served }}, group: cluster.x-k8s.io, resources: [machines/status], verbs: [patch]}
- {to: [worker], in: {{ $served }}, group: cluster.x-k8s.io, resources: [machines], verbs: [delete]}
# Planned maintenance.
- {to: {{ $everyone }}, in: {{ $served }}, group: decom.dev, resources: [maintenances], verbs: [get, list, watch]}
- {to: [worker, uninstall, operator], in: {{ $served }}, group: decom.dev, resources: [maintenances], verbs: [patch]}
- {to: [worker, uninstall, operator], in: {{ $served }}, group: decom.dev, resources: [maintenances/status], verbs: [update]}
- {to: [operator], in: {{ $served }}, group: decom.dev, resources: [maintenances], verbs: [create, delete]}
- {to: [worker, uninstall, operator, planner], in: {{ $served }}, group: cluster.x-k8s.io, resources: [machinesets, machinedeployments], verbs: [get]}
# `decom check` and `decom uninstall` name the health checks that count on decom.
- {to: [uninstall, operator, planner], in: {{ $served }}, group: cluster.x-k8s.io, resources: [machinehealthchecks], verbs: [list]}

# Any provider's InfraMachines. RBAC cannot select kinds by a part of their name.
- {to: {{ $everyone }}, in: {{ $served }}, group: {{ $infra }}, resources: ["*"], verbs: [get, list, watch]}
# An InfraMachine that has an adapter can be paused, if only while its control-plane machine reboots.
{{- $infraMachines := dict "aws" "[awsmachines]" "cloudstack" "[cloudstackmachines]" "hetzner" "[hcloudmachines, hetznerbaremetalmachines]" }}
{{- range .Values.clouds }}
- {to: {{ $editors }}, in: {{ $served }}, group: {{ $infra }}, resources: {{ get $infraMachines . }}, verbs: [patch]}
{{- end }}

{{- if has "aws" .Values.clouds }}
# AWS's identities have no namespace.
- {to: {{ $steps }}, in: "", group: {{ $infra }}, verbs: [get],
   resources: [awsclustercontrolleridentities, awsclusterroleidentities, awsclusterstaticidentities]}
{{- end }}

{{- range .Values.rbac.otherInfraMachines }}
{{- $crd := splitn "." 2 . }}
- {to: {{ $everyone }}, in: {{ $served }}, group: {{ quote $crd._1 }}, resources: [{{ quote $crd._0 }}], verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{- if $gardener }}
- {to: {{ $everyone }}, in: {{ $served }}, group: machine.sapcloud.io, resources: [machines], verbs: [get, list, watch]}
- {to: {{ $editors }}, in: {{ $served }}, group: machine.sapcloud.io, resources: [machines], verbs: [patch]}
{{- if .Values.config.namespace }}
- {to: {{ $steps }}, in: "", group: machine.sapcloud.io, resources: [machines], verbs: [list]}
{{- end }}
- {to: {{ $readers }}, in: {{ $served }}, group: machine.sapcloud.io, resources: [machineclasses], verbs: [get]}
# Before the starter takes the finalizer off a Machine, it adds to the authority what the Machine and its class say.
- {to: [starter], in: {{ $own }}, group: coordination.k8s.io, resources: [leases], verbs: [patch]}
# The claim on a shoot.
- {to: {{ $everyone }}, in: {{ $served }}, group: coordination.k8s.io, resources: [leases], names: [decom-claim], verbs: [get]}
- {to: [starter, uninstall, operator], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [list]}
- {to: [starter], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [create]}
- {to: [starter], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], names: [decom-claim], verbs: [update]}
- {to: [starter, uninstall, operator], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], names: [decom-claim], verbs: [delete]}
{{- end }}

{{- if has "openshift" .Values.machineAPIs }}
{{- $mapi := "openshift-machine-api" }}
- {to: {{ $everyone }}, in: {{ $mapi }}, group: machine.openshift.io, resources: [machines], verbs: [get, list, watch]}
- {to: {{ $editors }}, in: {{ $mapi }}, group: machine.openshift.io, resources: [machines], verbs: [patch]}
# Where a cluster has several machine APIs, decom serves those whose Machines it may list.
- {to: {{ $everyone }}, in: "", group: machine.openshift.io, resources: [machines], verbs: [list]}
- {to: {{ $readers }}, in: "", group: "", resources: [nodes], verbs: [get, list, watch]}
- {to: {{ $steps }}, in: {{ $mapi }}, group: "", resources: [secrets], names: {{ toJson .Values.rbac.openshiftSecrets }}, verbs: [get]}
- {to: [worker], in: {{ $mapi }}, group: "", resources: [events], verbs: [get, create, patch]}
- {to: {{ $everyone }}, in: {{ $mapi }}, group: coordination.k8s.io, resources: [leases], verbs: [get, list]}
- {to: [starter], in: {{ $mapi }}, group: coordination.k8s.io, resources: [leases], verbs: [create]}
- {to: [starter], in: {{ $mapi }}, group: coordination.k8s.io, resources: [leases], names: [decom-claim], verbs: [update, delete]}
- {to: [worker], in: {{ $mapi }}, group: coordination.k8s.io, resources: [leases], verbs: [create, update, delete]}
- {to: [uninstall, operator], in: {{ $mapi }}, group: coordination.k8s.io, resources: [leases], verbs: [delete]}
# The starter and an uninstall look for Leases wherever they look for Machines.
- {to: [starter, uninstall, operator], in: {{ $served }}, group: coordination.k8s.io, resources: [leases], verbs: [list]}
# Whether etcd may be changed, where it is, and its client certificate.
- {to: {{ $readers }}, in: "", group: operator.openshift.io, resources: [etcds], names: [cluster], verbs: [get]}
- {to: {{ $readers }}, in: kube-system, group: "", resources: [configmaps], names: [bootstrap], verbs: [get]}
- {to: {{ $readers }}, in: openshift-etcd, group: "", resources: [configmaps], names: [etcd-endpoints, etcd-ca-bundle], verbs: [get]}
- {to: {{ $steps }}, in: openshift-etcd, group: "", resources: [secrets], names: [etcd-client], verbs: [get]}
{{- end }}
{{- end }}
