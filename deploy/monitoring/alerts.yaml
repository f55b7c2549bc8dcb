# For Prometheus. They take one `job` label for each release, as the chart's PodMonitor gives.
groups:
  - name: monolith
    rules:
      - alert: MonolithStaleReplica
        # Of a model's versions, only the newest is trained. The second part leaves out batch jobs.
        expr: |
          min by (namespace, job, instance, model) (monolith_replica_age_seconds) > 600
          and on (namespace, job) max by (namespace, job) (max_over_time(monolith_sync_replicas[1d])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} serves {{ $labels.model }} as it was {{ $value | humanizeDuration }} ago."
          description: See whether sync is held, training is down, or this replica cannot reach the shards.

      - alert: MonolithConsumerLag
        expr: |
          max by (namespace, job) (monolith_stream_lag)
          > 1000 + 120 * sum by (namespace, job) (rate(monolith_examples_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} offsets behind, which is over 2 minutes of training."
          description: Add workers, raise train.batch_size, or lower the joiner's --negative-rate.

      - alert: MonolithSyncHeld
        expr: max by (namespace, job) (monolith_sync_held) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} sends nothing to serving."
          description: "`monolith sync status` says why. Then resume, or roll back."

      - alert: MonolithSnapshotOld
        expr: |
          time() - max by (namespace, job) (monolith_snapshot_time_seconds) > 3600
          and sum by (namespace, job) (rate(monolith_examples_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} trains, and saves no snapshot."
          description: A shard that dies loses all since the last one. See the chief's log, and the storage.

      - alert: MonolithTableNearLimit
        expr: monolith_table_rows / monolith_table_max_rows > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} of max_rows."
          description: At the limit its coldest rows are evicted. Raise max_rows or admit_after, or shorten ttl.

      - alert: MonolithUndertrainedVersion
        expr: max by (namespace, job, model, version) (monolith_version_undertrained) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} takes traffic with far less data than the one before."
          description: "`monolith promote` can give the users back to that one."
