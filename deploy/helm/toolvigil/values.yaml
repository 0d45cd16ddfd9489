# all-in-one is one pod, with ClickHouse inside it unless clickhouse.dsn is set.
# split is collectors and detectors that scale apart. It needs clickhouse.dsn.
mode: all-in-one

# Required. No image is published: build deploy/Dockerfile, and push it to your registry.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required. The name of a Secret that you made, with the keys ingest-token,
# read-token, act-token and fingerprint-key. The settings below name its other keys.
existingSecret: ""

clickhouse:
  # Such as clickhouse://toolvigil@clickhouse.example.com:9440/toolvigil?secure=true
  dsn: ""
  # Whether to log in with the key clickhouse-password.
  password: true
  # The cluster to shard over, as named in the server's remote_servers.
  cluster: ""
  # Whether that cluster has replicas. This is untested: see docs/operate/scaling.md.
  replicated: false
  # A Secret with ca.crt, if the server's certificate is from your own authority.
  caSecret: ""
  # A Secret with tls.crt and tls.key, if the server asks for a client's certificate.
  clientSecret: ""

notify:
  # Every peer's own URL, not that of a Service in front of them.
  alertmanagers: []
  # Whether to use the key slack-url.
  slack: false
  # Whether to use the key pagerduty-key.
  pagerduty: false
  # URLs to post incidents to, signed with the key webhook-secret.
  webhooks: []
  # The URL of a dead-man's switch.
  heartbeat: ""

# The URL under which people reach the console, for links in notifications.
externalURL: ""
# Wait for the disk before acknowledging. With false, a node's loss of power loses the last seconds.
fsync: true

# The texts of files, best given with --set-file. The pods follow a change of the
# first two without a restart.
policy: "" # toolvigil.yaml
lock: "" # toolvigil.lock
config: "" # An edited copy of `toolvigil serve --print-config`.

allInOne:
  # The embedded ClickHouse may take 4 GiB of the limit.
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 6Gi}
  # For the queue and the embedded store. An empty className is the cluster's default.
  storage: {size: 50Gi, className: ""}

collector:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  # For each collector's queue of 1 GiB, with room to compact it.
  storage: {size: 5Gi, className: ""}

detector:
  # One is active, and the rest stand by.
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 2Gi}

# These need the Prometheus Operator.
monitoring:
  podMonitor: false
  # For a PrometheusRule: --set-file monitoring.rules=deploy/prometheus/rules.yml
  rules: ""
  # The labels by which your Prometheus selects both.
  labels: {}

# For every pod.
extraArgs: []
extraEnv: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# By default, the pods of one role prefer different nodes.
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
