"""The monitoring, the manifests and the page, each against the real program where it is installed."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from harness.coinc_writer import to_json
from harness.servers import free_port, wait_for
from programs import program

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


# Each alert, a series that it reads, and values of that series, a minute apart, that are fine and that are not.
ALERTS = [
    ("SkylocatorDown", 'up{job="skylocator"}', "1x5", "0x5"),
    # Kubernetes gives the job another name.
    ("SkylocatorDown", 'skylocator_workers_ready{job="kubernetes-pods"}', "2x5", "2 stale"),
    ("SkylocatorNoWorkers", "skylocator_workers_ready", "0 2x4", "0x5"),
    ("SkylocatorRequestsLost", 'skylocator_requests_total{outcome="overloaded"}', "3x5", "0x3 1x1"),
    ("SkylocatorTriggersRefused", 'skylocator_requests_total{outcome="unusable"}', "3x5", "0x3 1x1"),
    ("SkylocatorSlow", 'skylocator_request_duration_seconds_bucket{le="0.1"}', "0+10x5", "0+1x5"),
    ("SkylocatorWorkerDied", "skylocator_worker_restarts_total", "1x5", "0x3 1x1"),
    ("SkylocatorGpuFailed", "skylocator_gpu_errors_total", "0x5", "0 1x4"),
    ("SkylocatorInconsistentTrigger", 'skylocator_flagged_triggers_total{flag="inconsistent"}', "2x5", "0x3 1x1"),
    ("SkylocatorDamagedData", 'skylocator_cautions_total{flag="gap",detector="V1"}', "2x5", "0x3 1x1"),
    ("SkylocatorDoubtfulRequest", 'skylocator_flagged_triggers_total{flag="wrong_band"}', "2x5", "0x3 1x1"),
    ("SkylocatorNoMasses", 'skylocator_flagged_triggers_total{flag="no_masses"}', "2x5", "0x3 1x1"),
]


def test_each_alert_fires_only_when_it_should(tmp_path):
    rules = DEPLOY / "prometheus" / "rules.yml"
    assert [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]] == list(
        dict.fromkeys(row[0] for row in ALERTS)
    )
    buckets = [
        {"series": f'skylocator_request_duration_seconds_bucket{{le="{le}"}}', "values": "0+10x5"}
        for le in ("10", "+Inf")
    ]
    ready = [{"series": "skylocator_workers_ready", "values": "2x5"}]
    cases = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}, *buckets, *ready * ("up{" in series)],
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
    pod = manifests[0]["spec"]["template"]["spec"]
    (copier,), (server,) = pod["initContainers"], pod["containers"]
    assert copier["image"] == server["image"]
    assert f"NUMBA_CACHE_DIR={copier['command'][-2]} " in (ROOT / "Dockerfile").read_text()
    assert {"name": "kernels", "mountPath": str(Path(copier["command"][-2]).parent)} in server["volumeMounts"]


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
