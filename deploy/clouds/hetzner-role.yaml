# What the Hetzner adapter reads in the management cluster. Watching and pausing an InfraMachine, which decom
# does on every cloud, is not part of it. Bind it in the namespaces of your clusters, since it reads Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: decom-hetzner
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hcloudmachines, hetznerbaremetalmachines, hetznerclusters]
    verbs: [get]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hetznerbaremetalhosts]
    verbs: [get, list]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hcloudremediations, hetznerbaremetalremediations]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
