# Alerting rules for Prometheus. They take one job for one cluster. docs/metrics.md explains them.
groups:
  - name: highwater
    rules:
      # The nodes have already waited out each threshold, and any of them tells of the whole cluster.
      - alert: HighwaterAlert
        expr: max by (job, kind, severity, node_id, topic, group) (highwater_alert_places) > 0
        annotations:
          summary: "{{ $labels.kind }} is firing. `highwater cluster health` gives the cause and the next step."
          runbook: "docs/alerts.md#{{ $labels.kind }}"

      # What the nodes cannot say of themselves.
      - alert: HighwaterAbsent
        expr: absent(highwater_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node is being scraped. All are down, or Prometheus cannot reach them.
      - alert: HighwaterScrapeFailing
        expr: up == 0 and on (job, instance) last_over_time(highwater_ready[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: HighwaterNotReady
        expr: highwater_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but serves no clients. Its log says what it waits for."
      - alert: HighwaterAlertsNotJudged
        expr: max by (job) (highwater_alerts_judge) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No node that is scraped decides the built-in alerts, so they may be out of date.
      - alert: HighwaterRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) highwater_ready
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      # Trends that no built-in alert covers.
      - alert: HighwaterSlowSyncs
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(highwater_fsync_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} takes over 0.5 s for one sync in a hundred."
      - alert: HighwaterSlowCommits
        expr: histogram_quantile(0.99, rate(highwater_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 1 s for one commit in a hundred. Look at every node's disk, and the network."
      - alert: HighwaterFrequentElections
        expr: increase(highwater_elections_won_total[15m]) > 3 * sum without (role) (highwater_replicas)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps winning elections. On slow machines, raise raft.election.timeout.ms."
      - alert: HighwaterDiskFillingUp
        expr: highwater_disk_free_bytes < 0.4 * highwater_disk_size_bytes and predict_linear(highwater_disk_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within six hours."
      - alert: HighwaterCleanerFailing
        expr: increase(highwater_cleaner_failures_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to clean a log. Its own log says why."
      - alert: HighwaterWebhookDropping
        expr: increase(highwater_webhook_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has given up on telling the webhook of an alert."
      - alert: HighwaterCertificateExpiring
        expr: highwater_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 14 days."
      - alert: HighwaterTLSReloadFailing
        expr: highwater_tls_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load its TLS files, and would not start again. Its log says why."
      - alert: HighwaterFileDescriptorsLow
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) highwater_ready
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on open files."
