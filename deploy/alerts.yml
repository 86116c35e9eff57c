# Prometheus alert rules, for a scrape job named specgate. Conflicts raise none: refusing those is the sidecar's job.
groups:
  - name: specgate
    rules:
      - alert: SpecgateDown
        expr: up{job="specgate"} == 0 or absent(up{job="specgate"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A sidecar does not answer, or Prometheus finds none. Its clients cannot reach the cluster.

      # An outcome has no series until its first write, and increase() does not see that one. Hence the second half,
      # which skips a sidecar that Prometheus did not reach before.
      - alert: SpecgateWritesFailing
        expr: |
          sum by (instance, front, outcome) (
            increase(specgate_writes_total{outcome=~"failed|refused"}[10m]) > 0
            or (
              (specgate_writes_total{outcome=~"failed|refused"} > 0 unless specgate_writes_total offset 10m)
              and on (job, instance) up offset 10m == 1
            )
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if eq $labels.outcome "failed" }}Writes got no reply from the upstream, and may have been applied.
            {{- else }}Writes were not sent, because of a limit or a lock.{{ end }} The sidecar's log has the cause.

      # A loss comes just after a restart, perhaps before the first scrape. Hence the second half.
      - alert: SpecgateNomadEditLost
        expr: |
          increase(specgate_nomad_lost_edits_total[1h]) > 0
          or (specgate_nomad_lost_edits_total > 0 unless specgate_nomad_lost_edits_total offset 1h)
        labels:
          severity: critical
        annotations:
          summary: >-
            Nomad accepted two writes to a job at once, and one edit was overwritten. The sidecar's log names the job
            and both versions.

      - alert: SpecgateNomadWritesOverdue
        expr: specgate_nomad_overdue_writes > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Nomad has not answered a write, and its job takes no other until it does. Mend Nomad first: restarting the
            sidecar now can lose an edit.

      - alert: SpecgateBasesUnknown
        expr: |
          sum by (instance, front) (increase(specgate_writes_total{outcome="unknown-base"}[30m])) > 3
        labels:
          severity: warning
        annotations:
          summary: >-
            Stale writes are refused because their base is unknown. Have clients read through this sidecar, and on
            Swarm raise --ledger-size.

      - alert: SpecgateWritesWaiting
        expr: |
          histogram_quantile(0.9, sum by (instance, front, le) (rate(specgate_write_wait_duration_bucket[5m]))) > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One write in ten waits more than 5 s for its turn. The upstream is slow, or an object has many writers.

      - alert: SpecgateQueueLong
        expr: specgate_queue_depth > 100
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: More than 100 writes are queued. Past --max-queue or --max-wait they are refused.
