"""The HTTP interface, through a real server."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.coinc_writer import document, psd_elements, to_json, to_xml
from harness.events import delayed, inject, read_fits, sky_map
from skylocator.io.schemas import MAX_BODY_BYTES
from skylocator.io.triggers.reading import read_event
from skylocator.network.model import load_model


@pytest.mark.parametrize(
    ("encode", "content_type"),
    [
        (to_json, "application/json"),
        (to_xml, "application/x-www-form-urlencoded"),
        (lambda event: gzip.compress(to_xml(event, binary=True)), "application/octet-stream"),
    ],
)
def test_each_body_gives_the_map_that_python_gives(service, event, encode, content_type):
    response = service.post(encode(event), {"Content-Type": content_type})
    assert (response.status_code, response.headers["content-type"]) == (200, "application/fits")
    assert (response.headers["x-skylocator-method"], response.headers["x-skylocator-flags"]) == ("joint", "")
    assert "mesh;dur=" in response.headers["server-timing"]
    expected = sky_map(read_event(encode(event))).pixels
    np.testing.assert_allclose(read_fits(response.content)[0].density, expected.density, rtol=1e-3, atol=1e-9)


def test_a_form_carries_a_separate_psd(service, event):
    files = {"coinc": to_xml(event, psd=False), "psd": gzip.compress(document(psd_elements(event.triggers)))}
    assert service.client.post("/localize", files=files).headers["x-skylocator-method"] == "joint"
    assert service.client.post("/localize", files={"coinc": files["coinc"]}).headers["x-skylocator-method"] == "kde"
    for wrong in ({"psd": files["psd"]}, {"coinc": files["coinc"], "pds": files["psd"]}):
        response = service.client.post("/localize", files=wrong)
        assert (response.status_code, "coinc" in response.json()["detail"]) == (422, True)


def test_options_and_formats(service, event):
    summary = service.post(to_json(event), format="json", disable_detector=["V1", "k1"], rescale_loglikelihood=1).json()
    expected = sky_map(read_event(to_json(event)), disable_detector=["V1"], rescale_loglikelihood=1)
    assert summary["area90"] == pytest.approx(expected.pixels.area(0.9), rel=0.01)
    assert summary["distance_mean"] == pytest.approx(expected.distances.mean, rel=0.001)
    assert summary["agreement"] == pytest.approx(expected.agreement, abs=0.01)
    assert service.post(to_json(event), format="png").content.startswith(b"\x89PNG")


def test_an_inconsistent_trigger_is_flagged_everywhere(service, event):
    counter = 'skylocator_flagged_triggers_total{flag="inconsistent"}'
    before, body = service.metric(counter), to_json(delayed(event, "L1", 0.04))
    response = service.post(body)
    assert response.headers["x-skylocator-flags"] == read_fits(response.content)[1]["FLAGS"] == "inconsistent"
    assert service.post(body, format="json").json()["flags"] == ["inconsistent"]
    assert service.metric(counter) == before + 2


@pytest.mark.parametrize(
    ("body", "query", "status", "cause"),
    [
        (b"{", {}, 400, "JSON"),
        (b"", {}, 400, "empty"),
        (b"{}", {}, 422, "template"),
        (b'{"\\ud800": 1}', {}, 400, "JSON"),
        (gzip.compress(mtime=0, data=bytes(2**24)) * 8, {}, 413, "64 MiB"),
        (None, {"methd": "kde"}, 422, "methd: unknown name"),
        (None, {"method": "mcmc"}, 422, "method"),
        (None, {"samples": 10**9}, 422, "samples"),
        (None, {"bandwidth": "nan"}, 422, "bandwidth"),
        (None, {"disable_detector": "Virgo"}, 422, "unknown detector 'VIRGO'"),
        (None, {"prior_distance_power": -1}, 422, "min_distance"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_names_its_cause(service, event, body, query, status, cause):
    response = service.post(to_json(event) if body is None else body, **query)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_an_oversized_body_is_refused_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", service.port)) as link:
        link.sendall(f"POST /localize HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
        assert link.recv(999).startswith(b"HTTP/1.1 413")
    assert service.post(iter([b" " * 2**20] * 65)).status_code == 413


def test_a_burst_gives_each_trigger_its_own_map_and_counts_them_all(service):
    bodies = [to_json(inject(seed, 9 + seed).event) for seed in range(24)]
    alone = [read_fits(service.post(body).content)[0] for body in bodies]
    counters = ["skylocator_request_duration_seconds_count", 'skylocator_requests_total{outcome="ok"}']
    before = [service.metric(name) for name in counters]
    with ThreadPoolExecutor(len(bodies)) as pool:
        together = [read_fits(response.content)[0] for response in pool.map(service.post, bodies)]
    for first, second in zip(alone, together, strict=True):
        np.testing.assert_array_equal(first.density, second.density)
    assert [service.metric(name) - len(bodies) for name in counters] == before


def test_the_model_is_described(service):
    model = service.client.get("/model").json()
    assert (model["sha256"], model["provider"]) == (load_model().sha256, load_model().provider)
    assert service.metric(f'skylocator_model_info{{provider="{model["provider"]}"') == 1
    assert model["provider"] in service.log.read_text()


def test_the_openapi_examples_work(service):
    bodies = service.client.get("/openapi.json").json()["paths"]["/localize"]["post"]["requestBody"]["content"]
    responses = [
        service.post(json.dumps(bodies["application/json"]["example"])),
        service.post(bodies["application/xml"]["example"]),
        service.post(service.client.get("/example").content),
        service.client.post(
            "/localize", files={k: v.encode() for k, v in bodies["multipart/form-data"]["example"].items()}
        ),
    ]
    assert [response.status_code for response in responses] == [200] * len(bodies)


@settings(max_examples=300)
@given(st.data())
def test_any_query_from_the_schema_gives_a_map_or_a_refusal(service, event, data):
    def values(schema):
        if "anyOf" in schema:
            return values(schema["anyOf"][0])
        limits = schema.get("minimum", schema.get("exclusiveMinimum")), schema.get("maximum")
        return {
            "integer": lambda: st.integers(*(limit and int(limit) for limit in limits)),
            "number": lambda: st.floats(*limits),
            "boolean": st.booleans,
            "array": lambda: st.lists(st.sampled_from(["H1", "l1", "V1", "K1", ""])),
            "string": lambda: st.sampled_from(schema.get("enum", ["TaylorF2", "SEOBNRv4_ROM", "x"])),
        }[schema["type"]]()

    parameters = service.client.get("/openapi.json").json()["paths"]["/localize"]["post"]["parameters"]
    chosen = data.draw(st.lists(st.sampled_from(parameters), max_size=4))
    query = {item["name"]: data.draw(values(item["schema"])) for item in chosen}
    response = service.post(to_json(event), **query | {"format": "fits"})
    assert response.status_code in (200, 422), response.text
    if response.status_code == 200:
        pixels, _ = read_fits(response.content)
        assert pixels.density @ pixels.areas == pytest.approx(1)


@settings(max_examples=200)
@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"{", b"<", b"\x1f\x8b\x08", b"--x\r\n", b"--x\r\nContent-Disposition: form-data; "]),
    st.sampled_from(["", "multipart/form-data", "multipart/form-data; boundary=x"]),
)
def test_arbitrary_bytes_are_refused(service, noise, start, content_type):
    assert service.post(start + noise, {"Content-Type": content_type}).status_code in (400, 422)
