"""The service under faults: lost workers, overload, shutdown, and settings."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import onnxruntime
import psutil
import pytest

from harness.coinc_writer import to_json, to_xml
from harness.events import inject
from harness.servers import serve, wait_for


def test_readiness_overload_and_shutdown(event):
    body = to_json(event)
    with serve("--workers", 1, "--queue", 2, ready=False) as service, ThreadPoolExecutor(3) as pool:
        wait_for(lambda: service.client.get("/healthz").status_code == 200)
        (worker,) = wait_for(service.workers)
        wait_for(service.is_ready)
        assert "worker ready" in service.log.read_text()
        assert [c.laddr.ip for c in psutil.Process(service.process.pid).net_connections() if c.status == "LISTEN"] == [
            "127.0.0.1"
        ]

        worker.suspend()
        accepted = [pool.submit(service.post, body) for _ in range(3)]
        wait_for(lambda: service.metric("skylocator_queue_depth") == 2)
        refused = service.post(body)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert service.client.get("/healthz").status_code == 200

        # A supervisor such as systemd signals every process at once.
        worker.terminate()
        service.process.terminate()
        wait_for(lambda: "Shutting down" in service.log.read_text())
        worker.resume()
        assert [future.result().status_code for future in accepted] == [200] * 3
        assert service.process.wait(60) == 0
        assert not worker.is_running()


def test_a_lost_or_stuck_worker_is_replaced_and_a_slow_client_holds_nothing_up(event):
    body = to_json(event)
    with serve("--workers", 1, "--queue", 0, "--timeout", 8) as service:
        with socket.create_connection(("127.0.0.1", service.port)) as slow:
            slow.sendall(b"POST /localize HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
            assert slow.recv(999).startswith(b"HTTP/1.1 100")
            assert service.post(body).status_code == 200
            service.workers()[0].suspend()
            assert "more than 8 s" in service.post(body).json()["detail"]
            assert slow.recv(999).startswith(b"HTTP/1.1 408")
        wait_for(lambda: service.metric("skylocator_worker_restarts_total") == 1 and service.is_ready())
        assert service.post(body).status_code == 200


def test_a_request_outlives_its_worker(event):
    with serve("--workers", 1) as service, ThreadPoolExecutor(2) as pool:
        (worker,) = service.workers()
        worker.suspend()
        pending = [pool.submit(service.post, to_json(event)) for _ in range(2)]
        wait_for(lambda: service.metric("skylocator_queue_depth") == 1)
        worker.kill()
        assert [future.result().status_code for future in pending] == [200, 200]
        (worker,) = service.workers()
        service.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_the_token_guards_maps_and_stays_out_of_the_log(event):
    token, body = "correct-horse-battery", to_json(event)
    with serve(environment={"SKYLOCATOR_TOKEN": token, "SKYLOCATOR_WORKERS": "1"}) as service:
        assert len(service.workers()) == 1
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            {"Authorization": token},
            {"Authorization": b"Bearer \xe9"},
        ):
            assert service.post(body, headers).status_code == 401
        assert [service.client.get(path).status_code for path in ("/model", "/healthz", "/metrics")] == [401, 200, 200]
        allowed = {"Authorization": f"Bearer {token}"}
        assert service.post(body, allowed | {"X-Request-ID": token}, **{token: 1}).status_code == 422
        assert service.post(body, allowed | {"X-Request-ID": "G1"}).headers["x-request-id"] == "G1"
        wait_for(lambda: '"G1"' in service.log.read_text())
        log = service.log.read_text()
    assert token not in log
    assert json.loads(log.splitlines()[-1]).items() >= {"request_id": "G1", "status": 200, "method": "joint"}.items()


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--provider", "cuda"], "CUDA"), (["--model", __file__], "not an ONNX model")]
)
def test_start_up_fails_on_what_cannot_be_used(flags, cause):
    if cause == "CUDA" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("CUDA may work here")
    with serve(*flags, ready=False) as service:
        assert service.process.wait(120) == 1
        assert cause in service.log.read_text()
        with pytest.raises(httpx.TransportError):
            service.client.get("/readyz")


WARM_UP_SCRIPT = """
import sys, numba.core.dispatcher as d
from skylocator.api import worker
from skylocator.api.messages import Job
from skylocator.io.schemas import Query
from skylocator.network.model import load_model
model = load_model()
worker.warm_up(model)
d.Dispatcher.compile = None
for path in sys.argv[1:]:
    for options in ({}, {"method": "kde", "bandwidth": 0.5}, {"method": "flow"}, {"cosmology": 1, "format": "zip"},
                    {"min_distance": 999, "max_distance": 1000, "agreement": 1}):
        assert worker.answer(Job(open(path, "rb").read(), "", Query(**options)), model).status == 200
assert not {"tensorflow", "keras", "skylocator_training", "matplotlib"} & set(sys.modules)
"""


def test_no_request_compiles_anything_or_imports_tensorflow(tmp_path):
    (tmp_path / "one").write_bytes(to_json(inject(detectors="L1").event))
    (tmp_path / "peaks").write_bytes(to_xml(inject(detectors="H1 L1 V1 K1 I1").event, series=False, binary=True))
    subprocess.run([sys.executable, "-c", WARM_UP_SCRIPT, *tmp_path.iterdir()], check=True)
