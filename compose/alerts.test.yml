# promtool test rules compose/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: all is well, though an old worker has counted losses long ago
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-api", instance="a"}', values: 1x70 }
      - { series: 'holdover_ledger_up{instance="a"}', values: 1x70 }
      - { series: 'holdover_ready{instance="a"}', values: 1x70 }
      - { series: 'holdover_workers{instance="a"}', values: 2x70 }
      - { series: 'holdover_oldest_due_job_age_seconds{instance="a", agent="x"}', values: 200x70 }
      - { series: 'holdover_oldest_due_job_age_seconds{instance="b", agent="x"}', values: 200x70 }
      - { series: 'holdover_open_questions{type="form"}', values: 9x70 }
      - { series: 'holdover_held_by_limit{limit="user"}', values: 5x30 0 5x40 }
      - { series: 'process_start_time_seconds{job="holdover-worker", instance="w"}', values: 0x70 }
      - { series: 'holdover_workers_lost_total{job="holdover-worker", instance="w"}', values: 7x70 }
      - { series: 'holdover_unknown_outcomes_total{job="holdover-worker", instance="w"}', values: 7x70 }
      - { series: 'holdover_attempts_total{agent="x", outcome="completed"}', values: 0+20x70 }
      - { series: 'holdover_attempts_total{agent="x", outcome="failed"}', values: 0+1x70 }
      - { series: 'holdover_attempts_total{agent="x", outcome="backed off"}', values: 0+5x70 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 70m, exp_samples: [] }

  - name: a database that is down is one alert
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-api", instance="a"}', values: 1x10 }
      - { series: 'holdover_ledger_up{instance="a"}', values: 0x10 }
      - { series: 'holdover_ready{instance="w"}', values: 0x10 }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="HoldoverLedgerDown"}', value: 1 }

  - name: the API has vanished from DNS, and two workers are stuck
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-worker", instance="v"}', values: 0x10 }
      - { series: 'holdover_ready{job="holdover-worker", instance="w"}', values: 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="HoldoverApiDown"}', value: 1 }
          - { labels: '{alertname="HoldoverProcessNotReady"}', value: 2 }

  - name: two API replicas raise each alert on the ledger once
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-api", instance="a"}', values: 1x70 }
      - { series: 'holdover_workers{instance="a"}', values: 0x70 }
      - { series: 'holdover_workers{instance="b"}', values: 0x70 }
      - { series: 'holdover_oldest_due_job_age_seconds{instance="a", agent="x"}', values: 0+60x70 }
      - { series: 'holdover_oldest_due_job_age_seconds{instance="b", agent="x"}', values: 0+60x70 }
      - { series: 'holdover_held_by_limit{instance="a", limit="user"}', values: 3x70 }
      - { series: 'holdover_held_by_limit{instance="b", limit="user"}', values: 3x70 }
      - { series: 'holdover_open_questions{instance="a", type="reconcile"}', values: 1x70 }
      - { series: 'holdover_open_questions{instance="b", type="reconcile"}', values: 1x70 }
      - { series: 'holdover_oldest_question_age_seconds{instance="a", type="reconcile"}', values: 90000x70 }
      - { series: 'holdover_oldest_question_age_seconds{instance="a", type="form"}', values: 90000x70 }
      - { series: 'holdover_oldest_question_age_seconds{instance="b", type="form"}', values: 90000x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="HoldoverNoWorkers"}', value: 1 }
          - { labels: '{alertname="HoldoverJobsWaiting"}', value: 1 }
          - { labels: '{alertname="HoldoverLimitHolding"}', value: 1 }
          - { labels: '{alertname="HoldoverReconcileNeeded"}', value: 1 }
          - { labels: '{alertname="HoldoverQuestionUnanswered"}', value: 1 }

  - name: counts from an old worker add to those that a new one had at its first scrape
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-api", instance="a"}', values: 1x60 }
      - { series: 'process_start_time_seconds{job="w", instance="old"}', values: 0x60 }
      - { series: 'holdover_workers_lost_total{job="w", instance="old"}', values: 0x29 1x30 }
      - { series: 'process_start_time_seconds{job="w", instance="new"}', values: _x30 1790x30 }
      - { series: 'holdover_workers_lost_total{job="w", instance="new"}', values: _x30 1x30 }
      - { series: 'holdover_unknown_outcomes_total{job="w", instance="new"}', values: _x30 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - { labels: '{alertname="HoldoverWorkersDying"}', value: 1 }
          - { labels: '{alertname="HoldoverUnknownOutcomes"}', value: 1 }
      - { expr: *firing, eval_time: 55m, exp_samples: [] }

  - name: jobs fail and back off
    interval: 1m
    input_series:
      - { series: 'up{job="holdover-api", instance="a"}', values: 1x20 }
      - { series: 'holdover_attempts_total{agent="x", outcome="completed"}', values: 0+4x20 }
      - { series: 'holdover_attempts_total{agent="x", outcome="failed"}', values: 0+1x20 }
      - { series: 'holdover_attempts_total{agent="x", outcome="backed off"}', values: 0+9x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="HoldoverJobsFailing"}', value: 1 }
          - { labels: '{alertname="HoldoverJobsBackingOff"}', value: 1 }
