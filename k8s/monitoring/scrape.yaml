# For Prometheus's own settings, with the Secret kiln-viewer mounted at /etc/kiln.
# Every gateway gives all replicas' series, so one target is enough.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kiln
    scheme: https
    tls_config: {ca_file: /etc/kiln/ca.crt}
    authorization: {credentials_file: /etc/kiln/token}
    static_configs: [{targets: ["kiln-ui.kiln.svc:8990"]}]
