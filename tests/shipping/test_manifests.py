"""What can be checked of the deployment files without a container engine or a cluster."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from stream_app.settings import Settings

pytestmark = pytest.mark.shipping

ROOT = Path(__file__).parents[2]
CHART = ["deploy/helm", "--set", "image=registry/minanswers:1,kafka=broker:9092,secret=minanswers,certificates=ca"]


def output(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True)


def compose():
    return json.loads(output("docker-compose", "--profile", "*", "config", "--format", "json"))["services"]


def test_compose_publishes_on_loopback_only_and_keeps_the_data():
    services = compose()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert [services[name]["volumes"][0]["type"] for name in ("kafka", "redis")] == ["volume", "volume"]
    assert "--appendonly yes --maxmemory-policy noeviction" in " ".join(services["redis"]["command"])


def test_the_chart_renders_a_locked_down_deployment():
    output("helm", "lint", "--strict", *CHART)
    rendered = output("helm", "template", "labels", *CHART, "--set", "replicas=3,settings.MINANSWERS_PARTITIONS=16")
    manifests = {manifest["kind"]: manifest["spec"] for manifest in yaml.safe_load_all(rendered)}
    pod = manifests["Deployment"]["template"]
    (container,) = pod["spec"]["containers"]
    assert manifests["Deployment"]["replicas"] == 3
    assert manifests["Service"]["selector"] == pod["metadata"]["labels"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["envFrom"] == [{"secretRef": {"name": "minanswers"}}]
    assert {"name": "MINANSWERS_PARTITIONS", "value": "16"} in container["env"]


def test_the_chart_takes_a_list_of_brokers_and_labels_its_service_for_a_service_monitor():
    rendered = output("helm", "template", "labels", *CHART, "--set", "kafka={a:9092,b:9092}")
    manifests = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(rendered)}
    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "MINANSWERS_KAFKA", "value": "a:9092,b:9092"} in container["env"]
    assert manifests["Service"]["metadata"]["labels"]["app.kubernetes.io/name"] == "minanswers"


def test_the_chart_says_what_it_lacks():
    run = subprocess.run(["helm", "template", *CHART, "--set", "kafka="], cwd=ROOT, capture_output=True, text=True)
    assert "name the brokers" in run.stderr


def test_the_alert_rules_fire_when_they_should():
    assert "SUCCESS" in output("promtool", "test", "rules", "deploy/prometheus/rules.test.yml")


def test_prometheus_accepts_each_query_of_the_grafana_dashboard(tmp_path):
    panels = json.loads((ROOT / "deploy/prometheus/grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "grafana", "rules": rules}]}))
    assert f"{len(queries)} rules found" in output("promtool", "check", "rules", tmp_path / "rules.yml")


def test_every_setting_that_is_named_exists():
    files = [ROOT / "docker-compose.yml", *(path for path in (ROOT / "deploy").rglob("*") if path.is_file())]
    named = {name.lower() for file in files for name in re.findall(r"MINANSWERS_([A-Z_]+)", file.read_text())}
    assert {"kafka", "http_token"} <= named <= set(Settings.model_fields)
