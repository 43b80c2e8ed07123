# No image is published: build the Dockerfile, and name your copy here.
image:
  repository: decom
  # The default is the chart's appVersion. A digest (sha256:...) wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The machine APIs that decom gets permissions for, and so serves: cluster-api, openshift, gardener.
machineAPIs: [cluster-api]
# The Cluster API providers whose InfraMachines decom may pause. Drop those that you lack.
clouds: [aws, cloudstack, hetzner]

# An existing Temporal. The Secrets are in the release's namespace, and are read when a Pod starts.
temporal:
  # host:port. It is required, unless envSecret has TEMPORAL_ADDRESS.
  address: ""
  namespace: default
  # A Secret with the key api-key.
  apiKeySecret: ""
  # An API key, or any other setting here, also turns TLS on.
  tls:
    enabled: false
    serverName: ""
    # A Secret with the key ca.crt. Without one, the image's public authorities are trusted.
    caSecret: ""
    # For mTLS, a Secret with the keys tls.crt and tls.key.
    clientSecret: ""
  # A Secret whose keys are TEMPORAL_* variables.
  envSecret: ""

# decom's configuration file; see docs/configuration.md. The chart sets its addresses, leaderElect and systemNamespace,
# and gives helperImage the image above.
# With `namespace`, decom serves only that one, and may write and read Secrets only there and in its own namespace.
config:
  logFormat: json

starter:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

worker:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  # On OpenShift, workers with no nodeSelector run on the masters, since only those can reach etcd.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # Such as the one that gives the Pods an AWS role.
  serviceAccountAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

rbac:
  # InfraMachine or control-plane CRDs outside Cluster API's own groups, such as
  # vspheremachines.vmware.infrastructure.cluster.x-k8s.io. Without this, decom goes by the Machine's status.
  otherInfraMachines: []
  # With config.namespace, further namespaces that hold clouds' credentials, such as capa-system.
  secretNamespaces: []
  # The Secrets in openshift-machine-api that hold AWS credentials.
  openshiftSecrets: [aws-cloud-credentials, decom-aws-credentials]
  # RBAC subjects, such as {kind: Group, name: sre}. Operators may run every command, and planners those that write
  # nothing. Both can read what the worker can, Secrets included.
  operators: []
  planners: []

# decom's CRDs, which outlive the release, and with cluster-api the health check's role. Turn it off in all
# releases of a cluster but one.
crds:
  install: true

# Runs `decom uninstall` before the release is deleted. It is scheduled like a starter.
uninstallHook:
  enabled: true

monitoring:
  # These two need the Prometheus Operator. The labels are those that your Prometheus selects by.
  podMonitor:
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
