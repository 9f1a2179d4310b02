# Every server reports the whole fleet, so each rule takes the max across servers before it adds anything up.
groups:
  - name: treeyard
    rules:
      - alert: TreeyardUnreachable
        expr: max by (job) (up{job=~"treeyard.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server of {{ $labels.job }} answers, or its Redis is away.

      - alert: TreeyardNoWorkers
        expr: max by (job, queue) (treeyard_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker serves the {{ $labels.queue }} queue.

      # A long queue behind busy slots is no fault. One that nothing is taken from is.
      - alert: TreeyardQueueStalled
        expr: |
          (
            max by (job) (treeyard_oldest_queued_age_seconds) > 600
            and max by (job) (treeyard_slots_in_use) == 0
          or
            max by (job) (treeyard_oldest_queued_age_seconds) > 7200
            and max by (job) (increase(treeyard_stage_duration_seconds_count[2h])) == 0
          )
          unless max by (job) (treeyard_paused{queue="tasks"}) == 1
          unless max by (job) (treeyard_slots_limit) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tasks are ready and none is moving. `treeyard status` says what blocks.

      - alert: TreeyardSweepBlocked
        expr: |
          max by (job, repo) (treeyard_sweep_blocked) == 1
          unless on (job) max by (job) (treeyard_paused{queue="sweep"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nothing can land in {{ $labels.repo }}. `treeyard status` says what blocks.

      # A pause is somebody's choice, and a budget or an unmerged branch may rightly last all night.
      - alert: TreeyardBlocked
        expr: max by (job, reason) (treeyard_blocked{reason!~"paused|budget|waiting_for|notify_failing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work is held up by {{ $labels.reason }}. `treeyard status` says what to do.

      - alert: TreeyardNotificationsFailing
        expr: max by (job, destination) (treeyard_notify_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Notifications are not reaching {{ $labels.destination }}. `treeyard status` says why.

      - alert: TreeyardDiskUnderFloor
        expr: max by (job, host) (treeyard_disk_free_bytes) < max by (job, host) (treeyard_disk_floor_bytes)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Host {{ $labels.host }} is under its disk floor, and eviction has not made room.

      - alert: TreeyardFailuresRising
        expr: |
          sum by (job, repo) (
            max by (job, repo, outcome) (increase(treeyard_tasks_finished_total{outcome="failed"}[30m]))
          ) >= 5
          and
          sum by (job, repo) (
            max by (job, repo, outcome) (increase(treeyard_tasks_finished_total{outcome="failed"}[30m]))
          ) > 0.3 * sum by (job, repo) (
            max by (job, repo, outcome) (increase(treeyard_tasks_finished_total{outcome!~"cancelled|done"}[30m]))
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 30% of the tasks in {{ $labels.repo }} fail. `treeyard list --state failed` says why.

      - alert: TreeyardWorkersDying
        expr: sum by (job) (max by (job, cause) (increase(treeyard_lease_expiries_total[30m]))) >= 5
        labels: {severity: warning}
        annotations:
          summary: Tasks keep losing their workers. Look for a host that is out of memory or cut off.
