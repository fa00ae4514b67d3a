# Every admin reports the same figures, so each rule takes the maximum over them.
groups:
  - name: cronhop
    rules:
      - alert: CronhopNotScheduling
        expr: >-
          time() - max(cronhop_scheduler_last_pass_timestamp_seconds) > 60
          or absent(cronhop_scheduler_last_pass_timestamp_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No admin is scheduling, or none can be scraped.
      - alert: CronhopNoHealthyAdmin
        expr: max(cronhop_admins) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Every admin has a problem. /healthz names it.
      - alert: CronhopRunsWithoutExecutors
        expr: max by (app) (cronhop_backlog) > 0 and max by (app) (cronhop_executors) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} has runs waiting, and no executor."
      - alert: CronhopFiresMissedOrLost
        expr: max by (app, state) (increase(cronhop_runs_total{state=~"missed|lost"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} has {{ $labels.state }} runs."
      - alert: CronhopStartsLate
        expr: histogram_quantile(0.99, max by (app, le) (rate(cronhop_start_lag_seconds_bucket[10m]))) > 15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.app }} start over 15 s late."
      - alert: CronhopBadMessages
        expr: max by (app) (increase(cronhop_bad_messages_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} sends messages that admins cannot read."
