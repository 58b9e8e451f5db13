"""The rules for Prometheus, and the dashboard."""

import json
import re

import yaml
from gateway_harness import SERVICES
from harness import RUNFILES
from machine import installed


def test_each_alert_fires_when_it_should(w):
    monitoring = RUNFILES / "k8s/monitoring"
    w.must([installed("promtool"), "test", "rules", monitoring / "alerts_test.yaml"])
    w.must([installed("promtool"), "check", "config", "--syntax-only", monitoring / "scrape.yaml"])
    (group,) = yaml.safe_load((monitoring / "alerts.yaml").read_text())["groups"]
    fired = set(re.findall(r'alertname="(\w+)"', (monitoring / "alerts_test.yaml").read_text()))
    assert fired == {rule["alert"] for rule in group["rules"]}


def test_the_dashboard_and_the_alerts_ask_for_what_is_served(w, farm):
    monitoring = RUNFILES / "k8s/monitoring"
    panels = json.loads((monitoring / "dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "5m") for p in panels for t in p["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    w.write("rules.yaml", json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    w.must([installed("promtool"), "check", "rules", "rules.yaml"])
    used = set(
        re.findall(r"\bkiln_\w+", " ".join(queries) + (monitoring / "alerts.yaml").read_text())
    )
    for service in SERVICES:
        farm.add(service)
    site = farm.gateway().site
    site.overview()
    served = set(re.findall(r"^\w+", site.get("/metrics").body.decode(), re.M))
    # The drill has TLS, and sees that one too.
    assert len(used) > 20 and used - served == {"kiln_certificate_expiry_seconds"}
