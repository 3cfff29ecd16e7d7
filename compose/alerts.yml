# Every API replica reports the whole ledger, so its gauges are read with max().
# Each worker counts only for itself, so its counters are read with sum().
groups:
  - name: holdover
    rules:
      # increase() misses what a new worker counted before its first scrape, which is just when a
      # replacement takes over. So for a young process these two take the counter as it stands.
      - record: holdover:unknown_outcomes:increase15m
        expr: >-
          sum by (agent, cause) (
            (holdover_unknown_outcomes_total and on (job, instance) time() - process_start_time_seconds < 900)
            or increase(holdover_unknown_outcomes_total[15m]))
      - record: holdover:workers_lost:increase15m
        expr: >-
          sum(
            (holdover_workers_lost_total and on (job, instance) time() - process_start_time_seconds < 900)
            or increase(holdover_workers_lost_total[15m]))

      - alert: HoldoverLedgerDown
        expr: max(holdover_ledger_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No API replica can read the ledger
          runbook: docs/how-to/runbook.md#holdoverledgerdown

      - alert: HoldoverApiDown
        expr: absent(up{job="holdover-api"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No API replica answers, so the alerts on the ledger are blind too
          runbook: docs/how-to/runbook.md#holdoverapidown

      - alert: HoldoverNoWorkers
        expr: max(holdover_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is alive
          runbook: docs/how-to/runbook.md#holdovernoworkers

      - alert: HoldoverProcessNotReady
        expr: >-
          (holdover_ready == 0 or up{job=~"holdover-(worker|api)"} == 0)
          unless on () max(holdover_ledger_up) == 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} takes no work, or cannot be scraped"
          runbook: docs/how-to/runbook.md#holdoverprocessnotready

      - alert: HoldoverJobsWaiting
        expr: max by (agent) (holdover_oldest_due_job_age_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A job of {{ $labels.agent }} has waited over five minutes for a worker"
          runbook: docs/how-to/runbook.md#holdoverjobswaiting

      - alert: HoldoverLimitHolding
        expr: max by (limit) (holdover_held_by_limit) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "The limit on {{ $labels.limit }} has held work back for an hour"
          runbook: docs/how-to/runbook.md#holdoverlimitholding

      - alert: HoldoverReconcileNeeded
        expr: max(holdover_open_questions{type="reconcile"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A person must find out whether a tool call had its effect
          runbook: docs/how-to/runbook.md#holdoverreconcileneeded

      - alert: HoldoverQuestionUnanswered
        expr: max by (type) (holdover_oldest_question_age_seconds{type!="reconcile"}) > 86400
        labels: { severity: warning }
        annotations:
          summary: "A question ({{ $labels.type }}) has been open for a day"
          runbook: docs/how-to/runbook.md#holdoverquestionunanswered

      - alert: HoldoverUnknownOutcomes
        expr: holdover:unknown_outcomes:increase15m > 0
        labels: { severity: warning }
        annotations:
          summary: "Calls of {{ $labels.agent }} were cut off by the {{ $labels.cause }}"
          runbook: docs/how-to/runbook.md#holdoverunknownoutcomes

      - alert: HoldoverWorkersDying
        expr: holdover:workers_lost:increase15m >= 2
        labels: { severity: warning }
        annotations:
          summary: Several workers were lost within 15 minutes
          runbook: docs/how-to/runbook.md#holdoverworkersdying

      - alert: HoldoverJobsFailing
        expr: >-
          sum by (agent) (rate(holdover_attempts_total{outcome="failed"}[15m]))
          / sum by (agent) (rate(holdover_attempts_total{outcome=~"failed|completed"}[15m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the jobs of {{ $labels.agent }} fail"
          runbook: docs/how-to/runbook.md#holdoverjobsfailing

      - alert: HoldoverJobsBackingOff
        expr: >-
          sum by (agent) (rate(holdover_attempts_total{outcome="backed off"}[5m]))
          / sum by (agent) (rate(holdover_attempts_total[5m])) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A model or a server of {{ $labels.agent }} is down or busy"
          runbook: docs/how-to/runbook.md#holdoverjobsbackingoff
