# Each alert fires once however many servers are scraped, and stays quiet in the case that looks like it.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: unreachable only when the last server is
    interval: 1m
    input_series:
      - {series: 'up{job="treeyard", instance="a"}', values: 0x30}
      - {series: 'up{job="treeyard", instance="b"}', values: 1x10 0x20}
      - {series: 'up{job="other", instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: TreeyardUnreachable, eval_time: 9m}
      - alertname: TreeyardUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: treeyard, severity: critical}
            exp_annotations: {summary: "No server of treeyard answers, or its Redis is away."}

  - name: no workers, but not during a restart
    interval: 1m
    input_series:
      - {series: 'treeyard_workers{job="t", instance="a", queue="tasks"}', values: 4 0 0 4 0x20}
      - {series: 'treeyard_workers{job="t", instance="b", queue="tasks"}', values: 4 0 0 4 0x20}
      - {series: 'treeyard_workers{job="t", instance="a", queue="sweep"}', values: 1x24}
    alert_rule_test:
      - {alertname: TreeyardNoWorkers, eval_time: 2m}
      - alertname: TreeyardNoWorkers
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: t, queue: tasks, severity: critical}
            exp_annotations: {summary: No worker serves the tasks queue.}

  - name: stalled when idle or stuck, not when busy, paused or capped at zero
    interval: 1m
    input_series:
      - {series: 'treeyard_oldest_queued_age_seconds{job="idle", instance="a"}', values: 0+60x140}
      - {series: 'treeyard_oldest_queued_age_seconds{job="idle", instance="b"}', values: 0+60x140}
      - {series: 'treeyard_slots_in_use{job="idle"}', values: 0x140}
      - {series: 'treeyard_oldest_queued_age_seconds{job="stuck"}', values: 0+60x140}
      - {series: 'treeyard_slots_in_use{job="stuck"}', values: 4x140}
      - {series: 'treeyard_stage_duration_seconds_count{job="stuck", stage="agent"}', values: 7x140}
      - {series: 'treeyard_oldest_queued_age_seconds{job="busy"}', values: 0+60x140}
      - {series: 'treeyard_slots_in_use{job="busy"}', values: 4x140}
      - {series: 'treeyard_stage_duration_seconds_count{job="busy", stage="agent"}', values: 7x60 8x80}
      - {series: 'treeyard_stage_duration_seconds_count{job="busy", stage="review"}', values: 0x140}
      - {series: 'treeyard_oldest_queued_age_seconds{job="paused"}', values: 0+60x140}
      - {series: 'treeyard_slots_in_use{job="paused"}', values: 0x140}
      - {series: 'treeyard_paused{job="paused", queue="tasks"}', values: 1x140}
      - {series: 'treeyard_oldest_queued_age_seconds{job="capped"}', values: 0+60x140}
      - {series: 'treeyard_slots_in_use{job="capped"}', values: 0x140}
      - {series: 'treeyard_slots_limit{job="capped"}', values: 0x140}
    alert_rule_test:
      - {alertname: TreeyardQueueStalled, eval_time: 10m}
      - alertname: TreeyardQueueStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: idle, severity: critical}
            exp_annotations: &stalled
              summary: Tasks are ready and none is moving. `treeyard status` says what blocks.
      - alertname: TreeyardQueueStalled
        eval_time: 130m
        exp_alerts:
          - {exp_labels: {job: idle, severity: critical}, exp_annotations: *stalled}
          - {exp_labels: {job: stuck, severity: critical}, exp_annotations: *stalled}

  - name: a blocked sweep, but not a paused one
    interval: 1m
    input_series:
      - {series: 'treeyard_sweep_blocked{job="t", instance="a", repo="app"}', values: 1x20}
      - {series: 'treeyard_sweep_blocked{job="t", instance="b", repo="app"}', values: 1x20}
      - {series: 'treeyard_sweep_blocked{job="t", instance="a", repo="web"}', values: 0x20}
      - {series: 'treeyard_sweep_blocked{job="paused", repo="app"}', values: 1x20}
      - {series: 'treeyard_paused{job="paused", queue="sweep"}', values: 1x20}
    alert_rule_test:
      - {alertname: TreeyardSweepBlocked, eval_time: 10m}
      - alertname: TreeyardSweepBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: t, repo: app, severity: warning}
            exp_annotations: {summary: Nothing can land in app. `treeyard status` says what blocks.}

  - name: each host against its own floor
    interval: 1m
    input_series:
      - {series: 'treeyard_disk_free_bytes{job="t", instance="a", host="big"}', values: 50x20}
      - {series: 'treeyard_disk_free_bytes{job="t", instance="b", host="big"}', values: 50x20}
      - {series: 'treeyard_disk_floor_bytes{job="t", instance="a", host="big"}', values: 60x20}
      - {series: 'treeyard_disk_free_bytes{job="t", instance="a", host="small"}', values: 20x20}
      - {series: 'treeyard_disk_floor_bytes{job="t", instance="a", host="small"}', values: 10x20}
    alert_rule_test:
      - {alertname: TreeyardDiskUnderFloor, eval_time: 5m}
      - alertname: TreeyardDiskUnderFloor
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: t, host: big, severity: warning}
            exp_annotations: {summary: "Host big is under its disk floor, and eviction has not made room."}

  - name: many failures, but not a small share, nor a few that two servers both report
    interval: 1m
    input_series:
      - {series: 'treeyard_tasks_finished_total{job="t", repo="bad", outcome="failed"}', values: 0+1x40}
      - {series: 'treeyard_tasks_finished_total{job="t", repo="bad", outcome="landed"}', values: 0+1x40}
      - {series: 'treeyard_tasks_finished_total{job="t", repo="busy", outcome="failed"}', values: 0+1x40}
      - {series: 'treeyard_tasks_finished_total{job="t", repo="busy", outcome="landed"}', values: 0+9x40}
      - {series: 'treeyard_tasks_finished_total{job="t", instance="a", repo="few", outcome="failed"}', values: 0x20 3x20}
      - {series: 'treeyard_tasks_finished_total{job="t", instance="b", repo="few", outcome="failed"}', values: 0x20 3x20}
    alert_rule_test:
      - alertname: TreeyardFailuresRising
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: t, repo: bad, severity: warning}
            exp_annotations:
              summary: Over 30% of the tasks in bad fail. `treeyard list --state failed` says why.

  - name: workers that keep dying, but not three that two servers both report
    interval: 1m
    input_series:
      - {series: 'treeyard_lease_expiries_total{job="t", instance="a", cause="died"}', values: 0x30 3x9 9x9}
      - {series: 'treeyard_lease_expiries_total{job="t", instance="b", cause="died"}', values: 0x30 3x9 9x9}
    alert_rule_test:
      - {alertname: TreeyardWorkersDying, eval_time: 35m}
      - alertname: TreeyardWorkersDying
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Tasks keep losing their workers. Look for a host that is out of memory or cut off.

  - name: a reason that lasts, but not a pause or one that passes
    interval: 1m
    input_series:
      - {series: 'treeyard_blocked{job="t", instance="a", reason="config_pending"}', values: 1x20}
      - {series: 'treeyard_blocked{job="t", instance="b", reason="config_pending"}', values: 1x20}
      - {series: 'treeyard_blocked{job="t", reason="paused"}', values: 1x20}
      - {series: 'treeyard_blocked{job="t", reason="rate_limited"}', values: 1x5 0x15}
    alert_rule_test:
      - {alertname: TreeyardBlocked, eval_time: 10m}
      - alertname: TreeyardBlocked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: t, reason: config_pending, severity: warning}
            exp_annotations:
              summary: Work is held up by config_pending. `treeyard status` says what to do.

  - name: a destination that stays down, but not one that is back soon
    interval: 1m
    input_series:
      - {series: 'treeyard_notify_failing{job="t", destination="team"}', values: 1x20}
      - {series: 'treeyard_notify_failing{job="t", destination="ci"}', values: 1x5 0x15}
    alert_rule_test:
      - {alertname: TreeyardNotificationsFailing, eval_time: 5m}
      - alertname: TreeyardNotificationsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: t, destination: team, severity: warning}
            exp_annotations:
              summary: Notifications are not reaching team. `treeyard status` says why.
