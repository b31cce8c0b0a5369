# Each runbook_url is relative to klamm's source. Put the address of your copy before it.
groups:
  - name: klamm
    rules:
      - alert: KlammNodeUnreachable
        expr: up{job=~"klamm.*"} == 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
          runbook_url: docs/monitoring.md#klammnodeunreachable

      - alert: KlammBrokerDown
        expr: min by (job, broker) (klamm_cluster_broker_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Broker {{ $labels.broker }} is fenced, and serves nothing."
          runbook_url: docs/monitoring.md#klammbrokerdown

      - alert: KlammNoController
        expr: max by (job) (klamm_controller_connected) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node reaches an active controller."
          runbook_url: docs/monitoring.md#klammnocontroller

      - alert: KlammControllerBehind
        expr: klamm_raft_member_silence_seconds > 30 or klamm_raft_member_lag_entries > 1000
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Controller {{ $labels.member }} does not keep up with the metadata."
          runbook_url: docs/monitoring.md#klammcontrollerbehind

      - alert: KlammRecordsLost
        expr: max by (job) (klamm_cluster_data_loss_partitions) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have lost acknowledged records, or may have."
          runbook_url: docs/monitoring.md#klammrecordslost

      - alert: KlammClockSkew
        expr: klamm_clock_doubted > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is in doubt, so it deletes nothing by age."
          runbook_url: docs/monitoring.md#klammclockskew

      - alert: KlammPartitionsOffline
        expr: max by (job) (klamm_cluster_offline_partitions) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
          runbook_url: docs/monitoring.md#klammpartitionsoffline

      - alert: KlammPartitionsUnderMinIsr
        expr: max by (job) (klamm_cluster_under_min_isr_partitions) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few in-sync replicas to commit records."
          runbook_url: docs/monitoring.md#klammpartitionsunderminisr

      - alert: KlammPartitionsUnderReplicated
        expr: max by (job) (klamm_cluster_under_replicated_partitions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions lack an in-sync replica."
          runbook_url: docs/monitoring.md#klammpartitionsunderreplicated

      - alert: KlammDirectoryOffline
        expr: klamm_log_dir_online == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed."
          runbook_url: docs/monitoring.md#klammdirectoryoffline

      - alert: KlammDirectoryStalled
        expr: klamm_log_dir_stalled == 1
        labels: {severity: critical}
        annotations:
          summary: "Writes to {{ $labels.dir }} on {{ $labels.instance }} do not finish."
          runbook_url: docs/monitoring.md#klammdirectorystalled

      - alert: KlammDiskFull
        expr: klamm_log_dir_full == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} takes no records."
          runbook_url: docs/monitoring.md#klammdiskfull

      - alert: KlammDiskFilling
        expr: klamm_log_dir_free_bytes / klamm_log_dir_capacity_bytes < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
          runbook_url: docs/monitoring.md#klammdiskfilling

      - alert: KlammDamagedRecords
        expr: increase(klamm_log_read_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records in {{ $labels.dir }} on {{ $labels.instance }} cannot be read."
          runbook_url: docs/monitoring.md#klammdamagedrecords

      - alert: KlammSlowSyncs
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, dir, le) (rate(klamm_log_sync_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the syncs in {{ $labels.dir }} on {{ $labels.instance }} take more than 250 ms."
          runbook_url: docs/monitoring.md#klammslowsyncs

      - alert: KlammWriteStalls
        expr: rate(klamm_rocksdb_stall_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "RocksDB in {{ $labels.dir }} on {{ $labels.instance }} holds writes back {{ $value | humanizePercentage }} of the time."
          runbook_url: docs/monitoring.md#klammwritestalls

      - alert: KlammProduceErrors
        expr: |
          sum by (job) (rate(klamm_request_errors_total{api="Produce"}[5m]))
          / sum by (job) (rate(klamm_request_duration_seconds_count{api="Produce"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of Produce requests fail."
          runbook_url: docs/monitoring.md#klammproduceerrors

      - alert: KlammConsumerLag
        expr: |
          max by (job, group, topic) (klamm_group_lag_seconds) > 300
          and on (job, group) klamm_group_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}."
          runbook_url: docs/monitoring.md#klammconsumerlag

      - alert: KlammConsumerGone
        expr: |
          max by (job, group, topic) (klamm_group_lag_seconds{group!~".*[.]klamm-redrive"}) > 300
          and on (job, group) klamm_group_members == 0
          and on (job, group, topic) changes(klamm_group_partition_committed_offset[1h]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has no members, and is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}."
          runbook_url: docs/monitoring.md#klammconsumergone

      # If records wait for a retry or for their time, the oldest may be one of them. Then its age
      # counts only while other records are ready and no consumer has them.
      - alert: KlammQueueStale
        expr: |
          max by (job, group, topic) (klamm_queue_oldest_age_seconds) > 300
          and (
            sum by (job, group, topic) (klamm_queue_waiting_records) == 0
            or sum by (job, group, topic) (
              klamm_queue_depth_records - klamm_queue_waiting_records - klamm_queue_in_flight_records
            ) > 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The oldest record that share group {{ $labels.group }} has left in {{ $labels.topic }} is {{ $value | humanizeDuration }} old."
          runbook_url: docs/monitoring.md#klammqueuestale

      # Not increase(): the count falls when offsets are reset, and moves between brokers with
      # its share coordinator. Neither is a new dead letter.
      - alert: KlammDeadLetters
        expr: |
          sum by (job, group, topic) (klamm_queue_dead_letters_total)
          - sum by (job, group, topic) (klamm_queue_dead_letters_total offset 15m) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Share group {{ $labels.group }} has given up on {{ $value }} records of {{ $labels.topic }} in 15 minutes."
          runbook_url: docs/monitoring.md#klammdeadletters

      - alert: KlammDeadLettersBlocked
        expr: |
          sum by (job, group, topic) (klamm_queue_pending_dead_letters) > 0
          unless sum by (job, group, topic) (changes(klamm_queue_dead_letters_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Share group {{ $labels.group }} cannot write the dead letters of {{ $value }} records of {{ $labels.topic }}."
          runbook_url: docs/monitoring.md#klammdeadlettersblocked

      - alert: KlammMirrorStopped
        expr: |
          sum by (job, mirror) (klamm_mirror_stopped_partitions) > 0
          or sum by (job, mirror) (klamm_mirror_sync_problems) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Mirror {{ $labels.mirror }} does not copy everything from its source."
          runbook_url: docs/monitoring.md#klammmirrorstopped

      # A lag in records means little by itself, so this asks whether it keeps growing.
      - alert: KlammMirrorFallingBehind
        expr: |
          sum by (job, mirror) (min_over_time(klamm_mirror_lag_records[5m]))
          > sum by (job, mirror) (max_over_time(klamm_mirror_lag_records[5m] offset 10m))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Mirror {{ $labels.mirror }} is {{ $value | humanize }} records behind, and falling further."
          runbook_url: docs/monitoring.md#klammmirrorfallingbehind

      - alert: KlammBucketFailing
        expr: klamm_remote_failing{kind!="damage"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tiered storage fails on {{ $labels.instance }}: {{ $labels.kind }}."
          runbook_url: docs/monitoring.md#klammbucketfailing

      - alert: KlammObjectDamaged
        expr: klamm_remote_failing{kind="damage"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has found a damaged or missing object in the bucket."
          runbook_url: docs/monitoring.md#klammobjectdamaged

      - alert: KlammTransactionStuck
        expr: klamm_transactions_oldest_age_seconds > 960
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A transaction on {{ $labels.instance }} has been open for {{ $value | humanizeDuration }}."
          runbook_url: docs/monitoring.md#klammtransactionstuck

      - alert: KlammFailedLogins
        expr: sum by (job, listener) (rate(klamm_failed_logins_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins on {{ $labels.listener }} keep failing."
          runbook_url: docs/monitoring.md#klammfailedlogins

      - alert: KlammCertificateExpiring
        expr: klamm_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} has less than 14 days left."
          runbook_url: docs/monitoring.md#klammcertificateexpiring

      - alert: KlammFilesRunningOut
        expr: process_open_fds{job=~"klamm.*"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          runbook_url: docs/monitoring.md#klammfilesrunningout

      - alert: KlammMetricsIncomplete
        expr: |
          klamm_scrape_omitted_series{detail=~"topic|group"} > 0
          or klamm_scrape_unmeasured_offsets > 0
          or klamm_scrape_unanswered_coordinators > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The metrics of {{ $labels.instance }} lack topics, groups or lag."
          runbook_url: docs/monitoring.md#klammmetricsincomplete
