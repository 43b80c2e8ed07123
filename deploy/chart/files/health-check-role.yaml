# Lets Cluster API's MachineHealthCheck controller create and withdraw decom's remediation requests.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: decom-health-check
  labels:
    cluster.x-k8s.io/aggregate-to-manager: "true"
rules:
  - apiGroups: [decom.dev]
    resources: [machineremediationtemplates]
    verbs: [get, list, watch]
  - apiGroups: [decom.dev]
    resources: [machineremediations]
    verbs: [get, list, watch, create, delete]
