# docs/operations.md has a runbook entry under the name of each alert.
groups:
  - name: sparsight
    rules:
      - alert: SparsightServiceDown
        expr: up{job=~"sparsight-.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}
      - alert: SparsightStoreDown
        expr: sparsight_detector_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write its queue or log."}
      - alert: SparsightQueueLagging
        expr: sparsight_detector_queue_oldest_frame_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A frame has waited over five minutes for detection."}
      - alert: SparsightQueueNearlyFull
        expr: sparsight_detector_queue_bytes / sparsight_detector_queue_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The queue is over 80% full."}
      - alert: SparsightFramesFailing
        expr: increase(sparsight_detector_frames_total{outcome=~"failed|refused|lost"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Frames were {{ $labels.outcome }}."}
      - alert: SparsightModelReloadFailed
        expr: sparsight_detector_model_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot load a model file."}
      - alert: SparsightSubscribersMissedEvents
        expr: increase(sparsight_detector_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A subscriber was told of a gap."}
      - alert: SparsightDeviceSilent
        expr: time() - max by (source) (sparsight_device_report_timestamp_seconds) > 1800
        labels: {severity: info}
        annotations: {summary: "{{ $labels.source }} has not reported for half an hour."}
      - alert: SparsightDeviceSpoolFilling
        expr: sparsight_device_spool_fill_ratio > 0.8 and on (instance, source) sparsight_device_connected == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The spool of {{ $labels.source }} is over 80% full."}
      - alert: SparsightDeviceRefusingImages
        expr: increase(sparsight_device_full_refusals_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} has refused images for want of room."}
      - alert: SparsightDeviceSetFramesAside
        expr: sparsight_device_set_aside_frames > 0 and on (instance, source) sparsight_device_connected == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} keeps refused or damaged frames."}
      - alert: SparsightLinkDown
        expr: sparsight_encoder_link_up == 0 and sparsight_encoder_spool_frames > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has frames and no link."}
      - alert: SparsightCertificateExpiring
        expr: sparsight_tls_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate of {{ $labels.instance }} expires within 30 days."}
      - alert: SparsightDeviceCertificateExpiring
        expr: max by (source) (sparsight_device_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.source }} expires within 30 days."}
      - alert: SparsightCertificateReloadFailed
        expr: sparsight_tls_reload_successful == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot load its TLS folder."}
