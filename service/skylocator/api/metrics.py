"""Prometheus metrics. Only the front end records them, so they are right for any number of workers."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from skylocator.api.messages import Reply
from skylocator.cautions import Flag
from skylocator.options import METHODS

_SECONDS = (
    0.0005, 0.001, 0.002, 0.003, 0.004, 0.005, 0.0065, 0.008, 0.01, 0.0125, 0.015, 0.02, 0.03, 0.05, 0.1, 0.25, 0.5,
    1, 2.5, 10,
)  # fmt: skip
_OUTCOMES = {
    200: "ok", 400: "unreadable", 401: "unauthorized", 408: "timeout", 413: "too_large", 422: "unusable",
    499: "abandoned", 503: "overloaded", 500: "error",
}  # fmt: skip


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.duration = Histogram(
            "skylocator_request_duration_seconds", "From a request's arrival to its map", ["method"],
            buckets=_SECONDS, registry=registry,
        )  # fmt: skip
        self.stages = Histogram(
            "skylocator_stage_duration_seconds", "Each stage of a request", ["method", "stage"],
            buckets=_SECONDS, registry=registry,
        )  # fmt: skip
        self.agreement = Histogram(
            "skylocator_network_agreement", "Share of the network's samples in the map's 90% region",
            buckets=(0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95), registry=registry,
        )  # fmt: skip
        self.requests = Counter("skylocator_requests", "Requests to /localize", ["outcome"], registry=registry)
        self.flags = Counter("skylocator_flagged_triggers", "Maps that carry a flag", ["flag"], registry=registry)
        self.cautions = Counter(
            "skylocator_cautions", "Cautions about one detector", ["flag", "detector"], registry=registry
        )
        self.gpu_errors = Counter("skylocator_gpu_errors", "GPU failures that moved to the CPU", registry=registry)
        self.restarts = Counter("skylocator_worker_restarts", "Workers that died", registry=registry)
        self.queue_depth = Gauge("skylocator_queue_depth", "Requests waiting for a worker", registry=registry)
        self.workers = Gauge("skylocator_workers_ready", "Workers that are warm", registry=registry)
        self.model = Info("skylocator_model", "The model's hash and execution provider", registry=registry)
        # A series that starts at its first event hides that event from increase(), and alerts are rare.
        for outcome in _OUTCOMES.values():
            self.requests.labels(outcome)
        for flag in get_args(Flag):
            self.flags.labels(flag)
            for detector in ("H1", "L1", "V1", "K1"):
                self.cautions.labels(flag, detector)
        for method in METHODS:
            self.duration.labels(method)
            for stage in ("queue", "read", "prepare", "features", "network", "sampler", "mesh", "finish", "write"):
                self.stages.labels(method, stage)

    def count(self, status: int) -> None:
        self.requests.labels(_OUTCOMES.get(status, "error")).inc()

    def record_map(self, reply: Reply, seconds: float) -> None:
        self.duration.labels(reply.method).observe(seconds)
        for stage, spent in reply.timings.items():
            self.stages.labels(reply.method, stage).observe(spent)
        for flag in reply.flags:
            self.flags.labels(flag).inc()
        for flag, detector, _ in reply.cautions:
            if detector:
                self.cautions.labels(flag, detector).inc()
        if reply.agreement is not None:
            self.agreement.observe(reply.agreement)
