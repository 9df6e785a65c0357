"""A real service on a loopback port."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil


def command(name):
    return str(Path(sys.executable).with_name(name))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=300, pause=0.02):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(f"waited {seconds} s for {condition}")


@dataclass
class Service:
    process: subprocess.Popen
    client: httpx.Client
    port: int
    log: Path

    def post(self, body, headers=None, **query):
        return self.client.post("/localize", content=body, params=query, headers=headers)

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def metric(self, prefix):
        lines = self.client.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.client.get("/readyz").status_code == 200


@contextmanager
def serve(*flags, environment=None, ready=True, launcher=None):
    port = free_port()
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, limits=limits) as client,
        subprocess.Popen(
            [*(launcher or [command("skylocator")]), "serve", "--port", str(port), *map(str, flags)],
            stdout=log, stderr=log, env=os.environ | (environment or {}),
        ) as process,
    ):  # fmt: skip
        try:
            service = Service(process, client, port, Path(log.name))
            if ready:
                wait_for(service.is_ready)
            yield service
        finally:
            process.terminate()
