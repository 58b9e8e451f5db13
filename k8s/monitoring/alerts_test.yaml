# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy farm, with a rolling restart, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="kiln"}', values: 1x20 0 1x20}
      - {series: 'kiln_up{service="store",replica="a"}', values: 1x20 0 0 stale}
      - {series: 'kiln_up{service="store",replica="new"}', values: _x24 1x16}
      - {series: kiln_certificate_expiry_seconds, values: 31536000x40}
      - {series: 'kiln_up{service="store",replica="b"}', values: 1x40}
      - {series: 'kiln_server_uptime_seconds{service="store",replica="b"}', values: 0+60x20 0+60x20}
      - {series: 'kiln_server_refused_calls_total{service="store",replica="b"}', values: 0+6x40}
      - {series: 'kiln_server_denied_calls_total{service="store",replica="b"}', values: 0+6x40}
      - {series: 'kiln_store_s3_requests_total{replica="b"}', values: 0+6000x40}
      - {series: 'kiln_store_s3_errors_total{replica="b"}', values: 0+6x40}
      - {series: 'kiln_store_damaged_total{replica="b"}', values: 3x40}
      - {series: 'kiln_trace_failed_imports_total{replica="c"}', values: 0x20 2x20}
      - {series: 'kiln_gpu_device_losses_total{replica="d"}', values: 1x40}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="0.1"}', values: 0+95x40}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="2"}', values: 0+100x40}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}
  - name: each kind of trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="kiln"}', values: 0x40}
      - {series: 'kiln_up{service="store",replica="a"}', values: 0x40}
      - {series: 'kiln_up{service="store",replica="b"}', values: 1x40}
      - {series: 'kiln_up{service="trace",replica="c"}', values: 0x40}
      - {series: 'kiln_up{service="heap",replica="e"}', values: 1x40}
      - {series: 'kiln_up{service="heap",replica="gone"}', values: 1x10 stale}
      - {series: kiln_certificate_expiry_seconds, values: 864000x40}
      - {series: 'kiln_server_uptime_seconds{service="store",replica="b"}', values: 0+60x9 0+60x9 0+60x9 0+60x10}
      - {series: 'kiln_server_refused_calls_total{service="store",replica="b"}', values: 0+600x40}
      - {series: 'kiln_server_denied_calls_total{service="store",replica="b"}', values: 0x40}
      - {series: 'kiln_server_refused_calls_total{service="heap",replica="e"}', values: 0+600x40}
      - {series: 'kiln_server_denied_calls_total{service="heap",replica="e"}', values: 0+600x40}
      - {series: 'kiln_store_s3_requests_total{replica="b"}', values: 0+6000x40}
      - {series: 'kiln_store_s3_errors_total{replica="b"}', values: 0+600x40}
      - {series: 'kiln_store_damaged_total{replica="b"}', values: 0x20 1x20}
      - {series: 'kiln_trace_failed_imports_total{replica="c"}', values: 0+1x40}
      - {series: 'kiln_gpu_device_losses_total{replica="d"}', values: 0x20 1x20}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="0.1"}', values: 0+50x40}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="2"}', values: 0+100x40}
      - {series: 'kiln_call_duration_seconds_bucket{method="/x/GetActionResult",le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - expr: sum by (alertname, service, replica) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="KilnGatewayDown"}', value: 1}
          - {labels: '{alertname="KilnServiceDown",service="trace"}', value: 1}
          - {labels: '{alertname="KilnReplicaDown",service="store",replica="a"}', value: 1}
          - {labels: '{alertname="KilnLastReplica",service="heap"}', value: 1}
          - {labels: '{alertname="KilnCertificateEnds"}', value: 1}
          - {labels: '{alertname="KilnReplicaRestarts",service="store",replica="b"}', value: 1}
          - {labels: '{alertname="KilnCallsRefused",service="store"}', value: 1}
          - {labels: '{alertname="KilnTokensDenied",service="heap"}', value: 1}
          - {labels: '{alertname="KilnBucketFails"}', value: 1}
          - {labels: '{alertname="KilnStoreSlow"}', value: 1}
          - {labels: '{alertname="KilnObjectsDamaged",replica="b"}', value: 1}
          - {labels: '{alertname="KilnImportsFail"}', value: 1}
          - {labels: '{alertname="KilnGpuLost",replica="d"}', value: 1}
