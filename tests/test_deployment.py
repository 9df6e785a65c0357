"""The monitoring, the manifests and the page, each against the real program where it is installed."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from harness.coinc_writer import to_json
from harness.events import read_fits
from harness.servers import free_port, wait_for

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


# Each alert, a series that it reads, and values of that series, a minute apart, that are fine and that are not.
ALERTS = [
    ("SkylocatorDown", 'up{job="skylocator"}', "1x5", "0x5"),
    ("SkylocatorNoWorkers", "skylocator_workers_ready", "0 2x4", "0x5"),
    ("SkylocatorRequestsLost", 'skylocator_requests_total{outcome="overloaded"}', "3x5", "0x3 1x1"),
    ("SkylocatorTriggersRefused", 'skylocator_requests_total{outcome="unusable"}', "3x5", "0x3 1x1"),
    ("SkylocatorSlow", 'skylocator_request_duration_seconds_bucket{le="0.1"}', "0+10x5", "0+1x5"),
    ("SkylocatorWorkerDied", "skylocator_worker_restarts_total", "1x5", "0x3 1x1"),
    ("SkylocatorGpuFailed", "skylocator_gpu_errors_total", "0x5", "0 1x4"),
    ("SkylocatorInconsistentTrigger", 'skylocator_flagged_triggers_total{flag="inconsistent"}', "2x5", "0x3 1x1"),
    ("SkylocatorNoMasses", 'skylocator_flagged_triggers_total{flag="no_masses"}', "2x5", "0x3 1x1"),
]


def test_each_alert_fires_only_when_it_should(tmp_path):
    rules = DEPLOY / "prometheus" / "rules.yml"
    assert [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]] == [
        row[0] for row in ALERTS
    ]
    buckets = [
        {"series": f'skylocator_request_duration_seconds_bucket{{le="{le}"}}', "values": "0+10x5"}
        for le in ("10", "+Inf")
    ]
    cases = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}, *buckets],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)',
                    "eval_time": "5m",
                    "exp_samples": [{"labels": "{}", "value": firing}],
                }
            ],
        }
        for alert, series, *histories in ALERTS
        for firing, values in enumerate(histories)
    ]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": cases}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "cases.yml"], check=True)


def test_prometheus_scrapes_the_service_and_answers_every_dashboard_query(service, event, tmp_path):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    config, port = tmp_path / "prometheus.yml", free_port()
    config.write_text(
        config.read_text().replace("skylocator:8000", f"127.0.0.1:{service.port}").replace(": 5s", ": 1s")
    )
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    panels = json.loads((DEPLOY / "grafana" / "dashboards" / "skylocator.json").read_text())["panels"]

    def has_data(expression):
        service.post(to_json(event), agreement=True)
        response = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression}, trust_env=False)
        assert response.status_code in (200, 503), response.text
        return response.is_success and any(row["value"][1] != "NaN" for row in response.json()["data"]["result"])

    with subprocess.Popen([program("prometheus"), *flags], stderr=subprocess.DEVNULL) as prometheus:
        try:
            for expression in ('up{job="skylocator"} == 1', *(t["expr"] for panel in panels for t in panel["targets"])):
                assert wait_for(lambda expression=expression: has_data(expression), 60, pause=0.3)
        finally:
            prometheus.terminate()


def test_kubernetes_manifests_follow_the_schema():
    manifests = list(yaml.safe_load_all((DEPLOY / "kubernetes" / "skylocator.yaml").read_text()))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    assert {manifest["kind"] for manifest in manifests} == {
        "Deployment",
        "Service",
        "PodDisruptionBudget",
        "HorizontalPodAutoscaler",
    }


@pytest.mark.parametrize(("files", "target"), [([], "cpu"), (["-f", "deploy/compose.gpu.yaml"], "gpu")])
def test_compose_publishes_only_on_loopback(files, target):
    compose = ["docker-compose"] if shutil.which("docker-compose") else [program("docker"), "compose"]
    if subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("docker has no compose plugin")
    output = subprocess.check_output([*compose, "-f", "compose.yaml", *files, "config", "--format", "json"], cwd=ROOT)
    services = json.loads(output)["services"]
    assert services["skylocator"]["build"]["target"] == target
    assert [port["host_ip"] for service in services.values() for port in service["ports"]] == ["127.0.0.1"] * 3
    mounts = [volume for service in services.values() for volume in service["volumes"] if volume["type"] == "bind"]
    assert all(Path(mount["source"]).is_dir() for mount in mounts)


def test_the_page_localizes_the_example_and_explains_a_bad_file(service, tmp_path):
    url, requested = f"http://127.0.0.1:{service.port}/", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        page.get_by_role("button", name="Example").click()
        expect(page.locator("#figures")).to_contain_text(
            re.compile(r"90% in \d\d\.\d deg².*\d{3} ± \d{3} Mpc"), timeout=60_000
        )
        expect(page.locator("#map")).to_have_js_property("naturalWidth", 1100)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert read_fits(Path(download.value.path()).read_bytes())[1]["METHOD"] == "joint"

        (tmp_path / "bad.json").write_text('{"<b>bold</b>": 1}')
        page.locator("#files").set_input_files(tmp_path / "bad.json")
        expect(page.get_by_role("status")).to_contain_text("<b>bold</b>: unknown name")
        expect(page.locator("#result")).to_be_hidden()
    assert all(address.removeprefix("blob:").startswith(url) for address in requested)
