# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [../charts/gleaner/monitoring/alerts.yaml]
tests:
  - name: one slow give-back does not fire the alert, but repeated ones do
    interval: 1m
    input_series:
      - {series: 'gleaner_give_back_seconds_count', values: 0+0x29 1+0x29 2+1x30}
      - {series: 'gleaner_give_back_seconds_bucket{le="3.0"}', values: 0+0x90}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerSlowGiveBack", alertstate="firing"}) or vector(0)
        eval_time: 50m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerSlowGiveBack", alertstate="firing"}) or vector(0)
        eval_time: 70m
        exp_samples: [{labels: "{}", value: 1}]
  - name: a few slow give-backs among many do not fire the alert
    interval: 1m
    input_series:
      - {series: 'gleaner_give_back_seconds_count', values: 0+100x60}
      - {series: 'gleaner_give_back_seconds_bucket{le="3"}', values: 0+99x60}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerSlowGiveBack", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{labels: "{}", value: 0}]
  - name: desktops stay unknown
    interval: 1m
    input_series:
      - {series: 'gleaner_desktops{state="Unknown"}', values: 0 2+0x30}
      - {series: 'gleaner_desktops{state="Offline"}', values: 9+0x31}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerDesktopsUnknown", alertstate="firing"}) or vector(0)
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerDesktopsUnknown", alertstate="firing"}) or vector(0)
        eval_time: 17m
        exp_samples: [{labels: "{}", value: 1}]
  - name: a job gets later and later
    interval: 1m
    input_series:
      - {series: 'gleaner_queue_overdue_seconds', values: 0+60x40}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerQueueStalled", alertstate="firing"}) or vector(0)
        eval_time: 24m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerQueueStalled", alertstate="firing"}) or vector(0)
        eval_time: 27m
        exp_samples: [{labels: "{}", value: 1}]
  - name: the volume fills
    interval: 1m
    input_series:
      - {series: 'gleaner_store_size_bytes', values: 100+0x40}
      - {series: 'gleaner_store_free_bytes', values: 20+0x19 5+0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerStoreFilling", alertstate="firing"}) or vector(0)
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerStoreFilling", alertstate="firing"}) or vector(0)
        eval_time: 31m
        exp_samples: [{labels: "{}", value: 1}]
  - name: the store fails
    interval: 1m
    input_series:
      - {series: 'gleaner_store_works', values: 1+0x9 0+0x10}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerStoreFailing", alertstate="firing"}) or vector(0)
        eval_time: 12m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerStoreFailing", alertstate="firing"}) or vector(0)
        eval_time: 16m
        exp_samples: [{labels: "{}", value: 1}]
  - name: the operator disappears
    interval: 1m
    input_series:
      - {series: 'gleaner_granted_desktops', values: 0+0x19 stale}
    promql_expr_test:
      - expr: count(ALERTS{alertname="GleanerOperatorAbsent", alertstate="firing"}) or vector(0)
        eval_time: 19m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: count(ALERTS{alertname="GleanerOperatorAbsent", alertstate="firing"}) or vector(0)
        eval_time: 31m
        exp_samples: [{labels: "{}", value: 1}]
