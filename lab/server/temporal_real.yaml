{{- define "connection" -}}
pluginName: postgres12, connectProtocol: tcp, connectAddr: "127.0.0.1:{{.DatabasePort}}", user: {{.User}}, password: "{{.Password}}", maxConnLifetime: 1h
{{- end -}}
log: {stdout: true, level: warn}
persistence:
  # The shards and the connections are the defaults of Temporal's own image.
  numHistoryShards: 4
  defaultStore: runs
  visibilityStore: visibility
  datastores:
    runs:
      sql: { {{template "connection" .}}, databaseName: temporal, maxConns: 20, maxIdleConns: 20}
    visibility:
      sql: { {{template "connection" .}}, databaseName: temporal_visibility, maxConns: 10, maxIdleConns: 10}
global:
  membership: {maxJoinDuration: 30s, broadcastAddress: 127.0.0.1}
  metrics:
    prometheus: {timerType: histogram, listenAddress: "127.0.0.1:{{.MetricsPort}}"}
services:
  frontend:
    rpc: {bindOnLocalHost: true, grpcPort: {{.Port}}, membershipPort: {{index .Inner 0}}}
  matching:
    rpc: {bindOnLocalHost: true, grpcPort: {{index .Inner 1}}, membershipPort: {{index .Inner 2}}}
  history:
    rpc: {bindOnLocalHost: true, grpcPort: {{index .Inner 3}}, membershipPort: {{index .Inner 4}}}
  worker:
    rpc: {bindOnLocalHost: true, grpcPort: {{index .Inner 5}}, membershipPort: {{index .Inner 6}}}
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: lab
  currentClusterName: lab
  clusterInformation:
    lab: {enabled: true, initialFailoverVersion: 1, rpcName: frontend, rpcAddress: "127.0.0.1:{{.Port}}"}
dynamicConfigClient:
  filepath: {{printf "%q" .DynamicPath}}
  pollInterval: 60s
