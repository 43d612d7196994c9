# Prometheus alert rules to start from. They expect a scrape job named "klamm" for each cluster's brokers.
groups:
  - name: klamm
    rules:
      - alert: KlammBrokerDown
        expr: up{job="klamm"} == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer. Start it, then run `klamm health`."}

      - alert: KlammNoSingleController
        expr: sum by (job) (klamm_active_controller) != 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Leaders cannot be elected. Check ZooKeeper."}

      - alert: KlammPartitionsOffline
        expr: klamm_offline_partitions > 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions have no leader. `klamm health` names them."}

      - alert: KlammWritesRefused
        expr: klamm_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} are below min.insync.replicas."}

      - alert: KlammUnderReplicated
        expr: klamm_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} have a replica out of sync."}

      - alert: KlammISRFlapping
        expr: increase(klamm_isr_changes_total{change="shrink"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Followers of {{ $labels.instance }} keep falling behind."}

      - alert: KlammUncleanElection
        expr: increase(klamm_leader_elections_total{reason="unclean election"}[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "A replica that was not in sync was elected. The controller's log names the partition."}

      - alert: KlammZooKeeperUnreachable
        expr: klamm_zookeeper_connected == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach ZooKeeper."}

      - alert: KlammDiskFailed
        expr: klamm_log_dir_online == 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed."}

      - alert: KlammDiskFull
        expr: klamm_log_dir_full == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} is full and refuses appends."}

      - alert: KlammLogFailed
        expr: klamm_log_dir_failed_logs > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} has a failed log that is not being copied afresh."}

      - alert: KlammDiskNearlyFull
        expr: klamm_log_dir_free_bytes / klamm_log_dir_capacity_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.dir }} on {{ $labels.instance }} is over 90% full."}

      - alert: KlammJobStuck
        expr: klamm_job_moves{state="copying"} > 0 and on (job, id) changes(klamm_job_moves{state="ended"}[2h]) == 0
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "Job {{ $labels.id }} has finished no move for hours. `klamm reassign --list` says why."}

      - alert: KlammGroupFallingBehind
        expr: sum by (job, group) (deriv(klamm_group_lag_records[15m])) > 0 and sum by (job, group) (klamm_group_lag_records) > 100000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Group {{ $labels.group }} is far behind and losing ground."}
