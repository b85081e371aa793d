# Prometheus alert rules for what "gpusensor metrics" prints. Name this file, or your copy, in rule_files.
groups:
  - name: gpusensor
    rules:
      - alert: GPUFailed
        expr: gpusensor_card_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has failed; gpusensor status there says why."

      - alert: GPUSlow
        expr: gpusensor_card_slow_info == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is slow: {{ $labels.cause }}."

      - alert: GPUMissing
        expr: gpusensor_missing_cards > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The driver of {{ $labels.instance }} no longer lists {{ $value }} of its GPUs."

      - alert: GPUDriverUnreadable
        expr: gpusensor_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The driver of {{ $labels.instance }} cannot be read; run gpusensor doctor there."

      # The second half is for a sensor that has not run since the host booted.
      - alert: GPUSensorSilent
        expr: >-
          time() - gpusensor_last_report_timestamp_seconds > 600
          or (gpusensor_up unless gpusensor_last_report_timestamp_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The load sensor of {{ $labels.instance }} is not reporting, or gpusensor metrics is no longer run there."

      - alert: GPUHeldIdle
        expr: gpusensor_holder_idle_seconds > 3600
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.sge_job }} of {{ $labels.user }} has been idle on GPU {{ $labels.gpu }} of {{ $labels.instance }} for over an hour."

      - alert: GPUJobUnconfined
        expr: gpusensor_unconfined_jobs > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.instance }} can open other jobs' GPUs; gpusensor status there names it."
