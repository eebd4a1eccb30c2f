import re
import runpy
import subprocess

import pytest
import yaml

from nowcast.cli.shipped import DEPLOY

RULES = [
    rule for group in yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"] for rule in group["rules"]
]


def test_the_rules_pass_their_unit_tests():
    subprocess.run(["promtool", "test", "rules", DEPLOY / "alerts.test.yml"], check=True)


def test_every_rule_is_seen_to_fire_and_has_a_runbook_entry():
    tests = yaml.safe_load((DEPLOY / "alerts.test.yml").read_text())["tests"]
    fired = {
        case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")
    }
    entries = re.findall(r"^### (\w+)$", (DEPLOY.parent / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert [rule["alert"] for rule in RULES] == entries
    assert fired == set(entries)
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # older Grafanas cannot read that format
def test_the_dashboards_are_what_their_generator_makes():
    generator = runpy.run_path(str(DEPLOY / "grafana" / "generate.py"))
    written = {path.name: path.read_text() for path in generator["FOLDER"].iterdir()}
    assert written == generator["dashboards"](), "run: python deploy/grafana/generate.py"
