"""A computing process. It warms up, then answers jobs on a socket until the front end closes it."""

import gc
import logging
import pickle
import select
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO, cast

from skylocator.api.logs import configure_logging
from skylocator.api.messages import LENGTH, Greeting, Job, Reply, pack
from skylocator.api.multipart import split_upload
from skylocator.api.protocol import status_of
from skylocator.errors import InputError, ModelError
from skylocator.io.products.formats import render
from skylocator.io.schemas import Query
from skylocator.io.triggers.reading import read_event
from skylocator.network.model import Model
from skylocator.options import Provider
from skylocator.pipeline import make_sky_map
from skylocator.rehearsal import warm_up
from skylocator.resources import EXAMPLE_JSON
from skylocator.sky.skymap import Stopwatch

_log = logging.getLogger("skylocator.worker")
# An idle worker localizes the example this often, so that its code and memory are still warm when an alert comes.
_REHEARSAL_SECONDS = 2.0


def answer(job: Job, model: Model) -> Reply:
    stopwatch = Stopwatch()
    try:
        trigger, psds = split_upload(job.body, job.content_type)
        event = read_event(trigger, psds, job.query.coinc_event_id)
        stopwatch.lap("read")
        sky_map = make_sky_map(event, job.query, model, stopwatch)
        content = render(sky_map, job.query, job.query.format)
        stopwatch.lap("write")
        reply = Reply(
            200, content, "", sky_map.method, str(sky_map.event_id), sky_map.cautions, sky_map.agreement,
            stopwatch.timings,
        )  # fmt: skip
    except InputError as error:
        reply = Reply(status_of(error), detail=str(error))
    except Exception:
        _log.exception("a request failed")
        reply = Reply(500, detail="skylocator failed on this request; its log has the cause")
    return replace(reply, provider=model.provider)


def main(descriptor: str, provider: str) -> None:
    # A signal to the whole process group is for the front end, which finishes its requests and then hangs up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    configure_logging()
    with socket.socket(fileno=int(descriptor)) as link, link.makefile("rb") as incoming, suppress(ConnectionError):
        if (file := _receive(incoming)) is None:
            return
        try:
            model = Model(file.path, cast(Provider, provider), file.content)
            warm_up(model)
        except ModelError as error:
            link.sendall(pack(Greeting(error=str(error))))
            return
        # What has been loaded stays for good. Out of the collector's sight, it cannot stall a request.
        gc.freeze()
        link.sendall(
            pack(Greeting({"provider": model.provider, "sha256": model.sha256, **model.manifest.model_dump()}))
        )
        _answer_jobs(link, incoming, model)


def _receive(incoming: BinaryIO) -> Any:
    """Return the next message, or None once the front end has hung up."""
    header = incoming.read(LENGTH.size)
    return pickle.loads(incoming.read(*LENGTH.unpack(header))) if header else None


def _answer_jobs(link: socket.socket, incoming: BinaryIO, model: Model) -> None:
    rehearsal, counted = Job(EXAMPLE_JSON.read_bytes(), "", Query(method="refined")), 0
    while True:
        while not select.select([link], [], [], _REHEARSAL_SECONDS)[0]:
            answer(rehearsal, model)
        if (job := _receive(incoming)) is None:
            return
        reply = answer(job, model)
        del job
        link.sendall(pack(replace(reply, gpu_errors=model.gpu_errors - counted)))
        counted = model.gpu_errors


if __name__ == "__main__":
    main(*sys.argv[1:])
