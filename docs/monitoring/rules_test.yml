# Run with: promtool test rules rules_test.yml
# As a rule, instance a is in trouble and b is not.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a built-in alert fires once, however many nodes tell of it, and clears
    interval: 1m
    input_series:
      - {series: 'highwater_alert_places{job="hw", instance="a", kind="consumer_stalled", severity="warning", topic="orders", group="billing"}', values: _ _ 3 3 stale}
      - {series: 'highwater_alert_places{job="hw", instance="b", kind="consumer_stalled", severity="warning", topic="orders", group="billing"}', values: _ _ 3 3 stale}
    alert_rule_test:
      - {alertname: HighwaterAlert, eval_time: 1m}
      - {alertname: HighwaterAlert, eval_time: 4m}
      - alertname: HighwaterAlert
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: hw, kind: consumer_stalled, severity: warning, topic: orders, group: billing}
            exp_annotations:
              summary: consumer_stalled is firing. `highwater cluster health` gives the cause and the next step.
              runbook: docs/alerts.md#consumer_stalled

  - name: the last node goes
    interval: 1m
    input_series:
      - {series: 'highwater_ready{job="hw", instance="a"}', values: 1 stale}
      - {series: 'highwater_ready{job="hw", instance="b"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: HighwaterAbsent, eval_time: 6m}
      - alertname: HighwaterAbsent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node is being scraped. All are down, or Prometheus cannot reach them.

  - name: a node's scrapes fail, and so do those of another program
    interval: 1m
    input_series:
      - {series: 'up{job="hw", instance="a"}', values: 1 0x20}
      - {series: 'highwater_ready{job="hw", instance="a"}', values: 1 stale}
      - {series: 'up{job="hw", instance="b"}', values: 1x20}
      - {series: 'highwater_ready{job="hw", instance="b"}', values: 1x20}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: HighwaterScrapeFailing, eval_time: 2m}
      - alertname: HighwaterScrapeFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a does not answer scrapes.

  - name: one node never gets ready, and one does
    interval: 1m
    input_series:
      - {series: 'highwater_ready{job="hw", instance="a"}', values: 0x10}
      - {series: 'highwater_ready{job="hw", instance="b"}', values: 0x3 1x10}
    alert_rule_test:
      - {alertname: HighwaterNotReady, eval_time: 4m}
      - alertname: HighwaterNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a runs, but serves no clients. Its log says what it waits for.

  - name: the judge goes, and nobody takes over
    interval: 1m
    input_series:
      - {series: 'highwater_alerts_judge{job="hw", instance="a"}', values: 1x4 stale}
      - {series: 'highwater_alerts_judge{job="hw", instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: HighwaterAlertsNotJudged, eval_time: 6m}
      - alertname: HighwaterAlertsNotJudged
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: hw, severity: warning}
            exp_annotations:
              summary: No node that is scraped decides the built-in alerts, so they may be out of date.

  - name: three restarts, and one
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="hw", instance="a"}', values: 1 2 3 4x40}
      - {series: 'highwater_ready{job="hw", instance="a"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="hw", instance="b"}', values: 1 2x40}
      - {series: 'highwater_ready{job="hw", instance="b"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="other", instance="c"}', values: 1+1x40}
    alert_rule_test:
      - {alertname: HighwaterRestarting, eval_time: 2m}
      - {alertname: HighwaterRestarting, eval_time: 35m}
      - alertname: HighwaterRestarting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a keeps restarting.

  - name: one sync in twenty is slow
    interval: 1m
    input_series:
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="a", le="0.5", file="journal"}', values: 0+95x20}
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="a", le="1", file="journal"}', values: 0+100x20}
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="a", le="+Inf", file="journal"}', values: 0+100x20}
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="b", le="0.5", file="journal"}', values: 0+100x20}
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="b", le="1", file="journal"}', values: 0+100x20}
      - {series: 'highwater_fsync_duration_seconds_bucket{job="hw", instance="b", le="+Inf", file="journal"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: HighwaterSlowSyncs, eval_time: 9m}
      - alertname: HighwaterSlowSyncs
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: The disk of a takes over 0.5 s for one sync in a hundred.

  - name: one commit in twenty is slow
    interval: 1m
    input_series:
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="a", le="1"}', values: 0+95x20}
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="a", le="2.5"}', values: 0+100x20}
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="b", le="1"}', values: 0+100x20}
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="b", le="2.5"}', values: 0+100x20}
      - {series: 'highwater_commit_duration_seconds_bucket{job="hw", instance="b", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: HighwaterSlowCommits, eval_time: 9m}
      - alertname: HighwaterSlowCommits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a takes over 1 s for one commit in a hundred. Look at every node's disk, and the network.

  - name: steady elections, and one failover
    interval: 1m
    input_series:
      - {series: 'highwater_elections_won_total{job="hw", instance="a"}', values: 0+10x30}
      - {series: 'highwater_replicas{job="hw", instance="a", role="leader"}', values: 10x30}
      - {series: 'highwater_replicas{job="hw", instance="a", role="follower"}', values: 20x30}
      - {series: 'highwater_elections_won_total{job="hw", instance="b"}', values: 10x9 30x20}
      - {series: 'highwater_replicas{job="hw", instance="b", role="leader"}', values: 30x30}
    alert_rule_test:
      - {alertname: HighwaterFrequentElections, eval_time: 10m}
      - alertname: HighwaterFrequentElections
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a keeps winning elections. On slow machines, raise raft.election.timeout.ms.

  - name: a disk that fills, and one that is as full but steady
    interval: 1m
    input_series:
      - {series: 'highwater_disk_free_bytes{job="hw", instance="a"}', values: 300-1x90}
      - {series: 'highwater_disk_size_bytes{job="hw", instance="a"}', values: 1000x90}
      - {series: 'highwater_disk_free_bytes{job="hw", instance="b"}', values: 200x90}
      - {series: 'highwater_disk_size_bytes{job="hw", instance="b"}', values: 1000x90}
    alert_rule_test:
      - {alertname: HighwaterDiskFillingUp, eval_time: 20m}
      - alertname: HighwaterDiskFillingUp
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: At this rate the disk of a is full within six hours.

  - name: the cleaner keeps failing, or fails once
    interval: 1m
    input_series:
      - {series: 'highwater_cleaner_failures_total{job="hw", instance="a"}', values: 0+1x30}
      - {series: 'highwater_cleaner_failures_total{job="hw", instance="b"}', values: 0x4 1x30}
    alert_rule_test:
      - {alertname: HighwaterCleanerFailing, eval_time: 14m}
      - alertname: HighwaterCleanerFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a keeps failing to clean a log. Its own log says why.

  - name: an event is dropped
    interval: 1m
    input_series:
      - {series: 'highwater_webhook_dropped_total{job="hw", instance="a"}', values: 0x4 1x30}
      - {series: 'highwater_webhook_dropped_total{job="hw", instance="b"}', values: 7x30}
    alert_rule_test:
      - {alertname: HighwaterWebhookDropping, eval_time: 4m}
      - {alertname: HighwaterWebhookDropping, eval_time: 25m}
      - alertname: HighwaterWebhookDropping
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a has given up on telling the webhook of an alert.

  - name: a node is short of descriptors, and so is another program
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="hw", instance="a"}', values: 500 900x10}
      - {series: 'process_max_fds{job="hw", instance="a"}', values: 1000x10}
      - {series: 'highwater_ready{job="hw", instance="a"}', values: 1x10}
      - {series: 'process_open_fds{job="other", instance="c"}', values: 900x10}
      - {series: 'process_max_fds{job="other", instance="c"}', values: 1000x10}
    alert_rule_test:
      - {alertname: HighwaterFileDescriptorsLow, eval_time: 5m}
      - alertname: HighwaterFileDescriptorsLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a is near its limit on open files.

  - name: a certificate has 14 days and 10 minutes left, and the files are spoilt
    interval: 1m
    input_series:
      - {series: 'highwater_tls_certificate_expiry_timestamp_seconds{job="hw", instance="a"}', values: 1210200x20}
      - {series: 'highwater_tls_reload_failing{job="hw", instance="a"}', values: 0 1x20}
    alert_rule_test:
      - {alertname: HighwaterCertificateExpiring, eval_time: 10m}
      - {alertname: HighwaterTLSReloadFailing, eval_time: 5m}
      - alertname: HighwaterCertificateExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: The certificate of a expires within 14 days.
      - alertname: HighwaterTLSReloadFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: hw, instance: a, severity: warning}
            exp_annotations:
              summary: a cannot load its TLS files, and would not start again. Its log says why.
