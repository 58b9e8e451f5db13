groups:
  - name: kiln
    rules:
      - alert: KilnGatewayDown
        expr: absent(up{job="kiln"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers. Builds go on, but their reports stay on the builders.
      - alert: KilnServiceDown
        expr: max by (service) (kiln_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of kiln-{{ $labels.service }} answers.
      - alert: KilnReplicaDown
        expr: kiln_up == 0 and on (service) max by (service) (kiln_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: kiln-{{ $labels.service }} at {{ $labels.replica }} does not answer.
      # A pod that is not ready leaves its service's name, and so has no series at all.
      - alert: KilnLastReplica
        expr: sum by (service) (kiln_up) == 1 and max_over_time(sum by (service) (kiln_up)[1d:1m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: kiln-{{ $labels.service }} is down to one replica.
      - alert: KilnCertificateEnds
        expr: kiln_certificate_expiry_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate ends within 30 days. Run k8s/make-secrets again.
      - alert: KilnReplicaRestarts
        expr: resets(kiln_server_uptime_seconds[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: kiln-{{ $labels.service }} at {{ $labels.replica }} keeps restarting. Is it out of memory?
      - alert: KilnCallsRefused
        expr: >-
          sum by (service) (rate(kiln_server_refused_calls_total[5m]) - rate(kiln_server_denied_calls_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: kiln-{{ $labels.service }} is at its limit of calls. Add replicas.
      - alert: KilnTokensDenied
        expr: sum by (service) (rate(kiln_server_denied_calls_total[5m])) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some clients of kiln-{{ $labels.service }} have a wrong token.
      - alert: KilnBucketFails
        expr: sum(rate(kiln_store_s3_errors_total[5m])) / sum(rate(kiln_store_s3_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the store's requests to S3 fail.
      - alert: KilnStoreSlow
        expr: >-
          histogram_quantile(0.9, sum by (le) (rate(kiln_call_duration_seconds_bucket{method=~".*/GetActionResult"}[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the store's look-ups take over 0.5 s. Builders give up on it at about 1 s.
      - alert: KilnObjectsDamaged
        expr: increase(kiln_store_damaged_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The store at {{ $labels.replica }} has removed damaged objects. Check its disk.
      - alert: KilnImportsFail
        expr: sum(increase(kiln_trace_failed_imports_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Runs fail to be stored. See the log of kiln-trace.
      - alert: KilnGpuLost
        expr: increase(kiln_gpu_device_losses_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The GPU at {{ $labels.replica }} was lost, and the work on it failed.
