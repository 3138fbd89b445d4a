groups:
  - name: gleaner
    rules:
      - alert: GleanerSlowGiveBack
        # A single slow give-back does not fire the alert.
        expr: >-
          sum(increase(gleaner_give_back_seconds_count[1h]))
          - sum(increase(gleaner_give_back_seconds_bucket{le=~"3|3.0"}[1h]))
          > clamp_min(0.05 * sum(increase(gleaner_give_back_seconds_count[1h])), 1.5)
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the last hour's give-backs took more than 3 s. The IdleHosts' status.giveBackSeconds shows where.
      - alert: GleanerDesktopsUnknown
        expr: max(gleaner_desktops{state="Unknown"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nobody can tell whether some desktops are in use, so they are not lent. Run gleaner doctor.
      - alert: GleanerQueueStalled
        expr: max(gleaner_queue_overdue_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job is long past its planned start, or has had no answer. See gleaner queue -A, and the operator's log.
      - alert: GleanerStoreFilling
        expr: min(gleaner_store_free_bytes / gleaner_store_size_bytes) < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of the store's volume is free. Enlarge it, or lower the quotas.
      - alert: GleanerStoreFailing
        expr: max(gleaner_store_works) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The store cannot be written. Run gleaner doctor.
      - alert: GleanerOperatorAbsent
        expr: absent(gleaner_granted_desktops)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so no job starts. Desktops still protect their users.
