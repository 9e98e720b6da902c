# promtool test rules alerts_test.yml. Each alert is quiet at 15 minutes, and fires at 45.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sparsight-detector",instance="a"}', values: '1x19 0x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightServiceDown",alertstate="firing",severity="critical",job="sparsight-detector",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_store_up{instance="a"}', values: '1x19 0x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightStoreDown",alertstate="firing",severity="critical",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_queue_oldest_frame_age_seconds{instance="a"}', values: '1x19 400x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightQueueLagging",alertstate="firing",severity="warning",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_queue_bytes{instance="a"}', values: '10x19 90x40'}
      - {series: 'sparsight_detector_queue_limit_bytes{instance="a"}', values: '100x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightQueueNearlyFull",alertstate="firing",severity="warning",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_frames_total{instance="a",outcome="failed"}', values: '0x19 1+1x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightFramesFailing",alertstate="firing",severity="warning",instance="a",outcome="failed"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_model_reload_successful{instance="a"}', values: '1x19 0x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightModelReloadFailed",alertstate="firing",severity="warning",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_detector_gaps_total{instance="a"}', values: '0x19 1+1x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightSubscribersMissedEvents",alertstate="firing",severity="warning",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_device_report_timestamp_seconds{instance="a",source="d"}', values: '0x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightDeviceSilent",alertstate="firing",severity="info",source="d"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_device_spool_fill_ratio{instance="a",source="d"}', values: '0.1x19 0.9x40'}
      - {series: 'sparsight_device_connected{instance="a",source="d"}', values: '1x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightDeviceSpoolFilling",alertstate="firing",severity="warning",instance="a",source="d"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_device_full_refusals_total{instance="a",source="d"}', values: '0x19 1+1x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightDeviceRefusingImages",alertstate="firing",severity="critical",instance="a",source="d"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_device_set_aside_frames{instance="a",source="d"}', values: '0x19 1x40'}
      - {series: 'sparsight_device_connected{instance="a",source="d"}', values: '1x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightDeviceSetFramesAside",alertstate="firing",severity="warning",instance="a",source="d"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_encoder_link_up{instance="a"}', values: '1x19 0x40'}
      - {series: 'sparsight_encoder_spool_frames{instance="a"}', values: '3x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightLinkDown",alertstate="firing",severity="warning",instance="a"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_tls_certificate_expiry_timestamp_seconds{instance="a",certificate="own"}', values: '2593200x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightCertificateExpiring",alertstate="firing",severity="warning",instance="a",certificate="own"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_device_certificate_expiry_timestamp_seconds{instance="a",source="d"}', values: '2593200x60'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightDeviceCertificateExpiring",alertstate="firing",severity="warning",source="d"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'sparsight_tls_reload_successful{instance="a"}', values: '1x19 0x40'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="SparsightCertificateReloadFailed",alertstate="firing",severity="critical",instance="a"}', value: 1}
