# docs/kubernetes.md explains how these work together.

# The job file's text: --set-file job=job.yaml
job: ""
# In place of the job's data.path: an absolute path under /shared, or a URL.
data: ""
# Likewise, for the job's `items` and `users`.
items: ""
users: ""
# Python files for a tower of your own, by module name: --set-file modules.tower=tower.py
modules: {}
# `batch` trains the files and ends. `online` goes on with the job's stream.
mode: batch

# One of the two is needed, and for the joiner `claim`. With both, runs go to the URL.
storage:
  url: ""     # Like s3://bucket/runs/shop or webhdfs://namenode:9870/runs/shop.
  claim: ""   # A ReadWriteMany PersistentVolumeClaim, mounted at /shared.

# Build and push these yourself, from deploy/images.
images:
  monolith: monolith:0.1.0
  shard: ""   # The small one, for shards and replicas. With none they use the one above.
  flink: monolith-flink:0.1.0
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  brokers: ""

# For every Pod. Credentials for Kafka, HDFS and S3 go here.
env: {}
envFromSecrets: []
mountSecrets: []   # Each at /secrets/NAME.
serviceAccount: ""
# Over the Pods' own. It must let them write the volume, like {runAsUser: 2000, fsGroup: 2000}.
securityContext: {}
nodeSelector: {}
tolerations: []
bind: 0.0.0.0      # With IPv6, "::".

tls:
  enabled: true
  # Has tls.crt, tls.key, ca.crt and token. With none, the chart makes RELEASE-tls.
  secret: ""

training:
  saveSeconds: 120       # The longest that a snapshot takes.
  restoreSeconds: 1800   # The longest that a shard takes to load one.
  shards:
    count: 2
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 8Gi}
  workers:
    count: 2   # A job with `recommend`, a history or a count gets 1.
    resources:
      requests: {cpu: "2", memory: 2Gi}
      limits: {memory: 4Gi}

serving:
  enabled: true
  shards: 1
  previousShards: 0   # While you change `shards`, its old value keeps the old set serving.
  replicas: 2
  encoding: float32
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 8Gi}

rankers:
  minReplicas: 2
  maxReplicas: 10
  targetCpuPercent: 70
  labels: {}        # Like {stable: 1}.
  logFeatures: ""   # A topic. With one, rankers also take events and give served figures.
  itemInput: item   # As it is, it follows the job's recommend.item.
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 4Gi}

joiner:
  # `operator` makes a FlinkDeployment, and `application` a plain application cluster.
  cluster: none
  flags: {}   # Those of `monolith-stream join`, like {kinds: "click,buy", window: 10m}.
  parallelism: 1
  jobManager: {cpu: 1, memoryMi: 2048}
  taskManager: {cpu: 2, memoryMi: 4096}
  # Each task manager's volume for RocksDB, like 500Gi. With no size it uses its node's disk.
  disk: {size: "", storageClass: ""}
  flink: {}   # Flink's settings.
  operatorServiceAccount: flink

dump:
  url: ""   # Or a path under /shared. With none there is no dump.
  every: 1h
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# Each list has NetworkPolicy peers. Nobody else reaches the release's Pods.
networkPolicy:
  enabled: true
  clients:
    - podSelector: {}
  monitoring:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  flinkOperator:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: flink-kubernetes-operator}}

# For the Prometheus operator.
podMonitor: false
podMonitorLabels: {}   # kube-prometheus-stack looks for {release: ITS_RELEASE}.
