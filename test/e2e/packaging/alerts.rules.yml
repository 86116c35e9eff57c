# For `promtool test rules`. Each case names every alert that fires, so it also shows that the others do not.
rule_files: [../../../deploy/alerts.yml]

tests:
  - name: a busy sidecar with conflicts and old failures raises nothing, even when Prometheus first reaches it
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1x40 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="conflict"}', values: 0+50x40 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="failed"}', values: 7x40 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="unknown-base"}', values: 1x20 2x19 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="5"}', values: 0+95x40 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="10"}', values: 0+100x40 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="+Inf"}', values: 0+100x40 }
      - { series: 'specgate_queue_depth{instance="a"}', values: 100x40 }
      - { series: 'specgate_nomad_lost_edits_total{instance="a"}', values: 0x40 }
      - { series: 'specgate_nomad_overdue_writes{instance="a"}', values: 0x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 5m }
      - { expr: ALERTS, eval_time: 40m }

  - name: a sidecar is down after two minutes
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1 0x5 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 2m }
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="SpecgateDown"}', value: 1 }] }

  - name: so is one that discovery no longer lists
    interval: 1m
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="SpecgateDown"}', value: 1 }] }

  - name: the first failed write counts, as does a later refused one, for ten minutes
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1x40 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="failed"}', values: _x20 1x20 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="refused"}', values: 1x19 2x20 }
    alert_rule_test:
      - alertname: SpecgateWritesFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, outcome: failed }
            exp_annotations:
              summary: Writes got no reply from the upstream, and may have been applied. The sidecar's log has the cause.
          - exp_labels: { severity: warning, instance: a, outcome: refused }
            exp_annotations:
              summary: Writes were not sent, because of a limit or a lock. The sidecar's log has the cause.
    promql_expr_test:
      - { expr: ALERTS, eval_time: 31m }

  - name: unknown bases, long waits and a long queue
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1x15 }
      - { series: 'specgate_writes_total{job="specgate",instance="a",outcome="unknown-base"}', values: 0+1x15 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="5"}', values: 0+80x15 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="10"}', values: 0+100x15 }
      - { series: 'specgate_write_wait_duration_bucket{instance="a",le="+Inf"}', values: 0+100x15 }
      - { series: 'specgate_queue_depth{instance="a"}', values: 101x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="SpecgateBasesUnknown"}', value: 1 }
          - { labels: '{alertname="SpecgateWritesWaiting"}', value: 1 }
          - { labels: '{alertname="SpecgateQueueLong"}', value: 1 }

  - name: a lost edit counts for an hour, even one from before the first scrape
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1x90 }
      - { series: 'specgate_nomad_lost_edits_total{instance="a"}', values: 0x9 1x80 }
      - { series: 'specgate_nomad_lost_edits_total{instance="b"}', values: _x10 1x80 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - { expr: *firing, eval_time: 11m, exp_samples: [{ labels: '{alertname="SpecgateNomadEditLost"}', value: 2 }] }
      - { expr: *firing, eval_time: 75m }

  - name: a write is overdue for five minutes
    interval: 1m
    input_series:
      - { series: 'up{job="specgate",instance="a"}', values: 1x9 }
      - { series: 'specgate_nomad_overdue_writes{instance="a"}', values: 0 1x8 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m }
      - {
          expr: *firing,
          eval_time: 6m,
          exp_samples: [{ labels: '{alertname="SpecgateNomadWritesOverdue"}', value: 1 }],
        }
