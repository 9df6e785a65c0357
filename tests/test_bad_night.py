"""The service among stalled workers, clients that leave, floods of pictures and uploads that never end."""

import asyncio
import json
import select
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.coinc_writer import to_json
from harness.servers import serve, wait_for
from skylocator.api.dispatch import Dispatcher
from skylocator.api.metrics import Metrics
from skylocator.api.settings import Settings
from skylocator.resources import SHIPPED_MODEL


def send(service, body, query="", length=None):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=60)
    head = f"POST /localize?{query} HTTP/1.1\r\nHost: x\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def test_triggers_pass_pictures_and_clients_that_left_cost_nothing(event):
    body = to_json(event)
    with serve("--workers", 1, "--queue", 40) as service, ThreadPoolExecutor(21) as pool:
        (worker,) = service.workers()
        worker.suspend()
        pictures = [pool.submit(service.post, body, format="png", method="refined") for _ in range(21)]
        wait_for(lambda: service.metric("skylocator_queue_depth") == 20)
        assert service.post(body, format="png").status_code == 503
        leavers = [send(service, body) for _ in range(10)]
        with send(service, body, "event_id=live") as live:
            wait_for(lambda: service.metric("skylocator_queue_depth") == 31)
            for connection in leavers:
                connection.close()
            service.client.get("/healthz")
            worker.resume()
            assert live.recv(99).startswith(b"HTTP/1.1 200")
        assert {future.result().status_code for future in pictures} == {200}
        assert service.metric('skylocator_requests_total{outcome="abandoned"}') == 10
        made = [json.loads(line)["event_id"] for line in service.log.read_text().splitlines() if '"event_id"' in line]
        assert made.index("live") == 1


def test_a_stalled_worker_costs_no_request_and_its_successor_has_the_same_model(event, tmp_path):
    model = shutil.copy(SHIPPED_MODEL, tmp_path)
    with serve("--workers", 2, "--timeout", 5, "--model", model) as service:
        digest = service.client.get("/model").json()["sha256"]
        shutil.copy(Path(__file__).parent / "data" / "format-1.onnx", model)
        service.workers()[0].suspend()
        with ThreadPoolExecutor(2) as pool:
            assert {reply.status_code for reply in pool.map(service.post, [to_json(event)] * 6)} == {200}
        with socket.create_connection(("127.0.0.1", service.port), timeout=60) as half_sent:
            half_sent.sendall(b"POST /localize HTTP/1.1\r\nHo")
            assert half_sent.recv(99) == b""
        wait_for(
            lambda: service.metric("skylocator_worker_restarts") and service.metric("skylocator_workers_ready") == 2
        )
        wait_for(lambda: service.log.read_text().count("worker ready") == 3)
        assert service.log.read_text().count(digest) == 3


def test_stalled_uploads_give_way_to_a_trigger(service, event):
    size = 64 * 2**20
    with ExitStack() as stack:
        stalled = [stack.enter_context(send(service, bytes(size - 1), length=size)) for _ in range(8)]
        assert service.post(to_json(event)).status_code == 200
        wait_for(lambda: len(select.select(stalled, [], [], 0)[0]) >= 4)
        assert select.select(stalled, [], [], 0)[0][0].recv(99).startswith(b"HTTP/1.1 503")


def test_a_header_without_end_is_cut_off(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=20) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 2**25)


def test_any_printable_request_id_is_kept(service, event):
    for name in ("gracedb:G1/2 (retry #3)", "x" * 256):
        assert service.post(to_json(event), {"X-Request-ID": name}).headers["x-request-id"] == name
    assert len(service.post(to_json(event), {"X-Request-ID": "x" * 257}).headers["x-request-id"]) == 16


def test_warming_up_has_a_time_out():
    with serve("--workers", 1, "--warm-up-timeout", 0.05, ready=False) as service:
        assert service.process.wait(60) == 1
        assert "to warm up" in service.log.read_text()


def test_a_failed_respawn_is_tried_again(monkeypatch):
    async def night():
        pool, spawn, failures = Dispatcher(Settings(workers=1), Metrics()).pool, asyncio.create_subprocess_exec, []

        async def until_ready():
            while not (pool.is_ready or supervisor.done()):
                await asyncio.sleep(0.05)

        async def fail_once(*arguments, **options):
            if not failures:
                failures.append(OSError(12, "Cannot allocate memory"))
                raise failures[0]
            return await spawn(*arguments, **options)

        supervisor = asyncio.create_task(pool.supervise())
        await until_ready()
        monkeypatch.setattr(asyncio, "create_subprocess_exec", fail_once)
        pool.warm.pop().kill()
        await until_ready()
        assert (len(failures), pool.is_ready) == (1, True)
        supervisor.cancel()
        await asyncio.wait([supervisor])

    asyncio.run(night())
