import gzip
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ligo.skymap.io import events as ligo_events

from harness.coinc_writer import document, psd_elements, table, to_json, to_request, to_xml
from harness.events import BNS, change, inject, rendered, sky_map
from skylocator.api.protocol import status_of
from skylocator.errors import InputError, TooLargeError, UnreadableError
from skylocator.io.triggers.bayestar import convert_event
from skylocator.io.triggers.reading import read_event
from skylocator.resources import EXAMPLE, EXAMPLE_JSON, EXAMPLE_XML
from skylocator_training.validation.scores import overlap


def assert_same_event(ours, expected, conjugated=False):
    assert vars(ours.template) == pytest.approx(vars(expected.template))
    theirs = {trigger.detector: trigger for trigger in expected.triggers}
    assert {trigger.detector for trigger in ours.triggers} == set(theirs)
    for trigger in ours.triggers:
        other = theirs[trigger.detector]
        assert abs(trigger.series.epoch_ns - other.series.epoch_ns) < 500
        assert trigger.series.sample_rate == pytest.approx(other.series.sample_rate)
        values = trigger.series.values.conj() if conjugated else trigger.series.values
        np.testing.assert_allclose(values, other.series.values, atol=1e-4)
        assert (trigger.psd.f0, trigger.psd.delta_f) == pytest.approx((other.psd.f0, other.psd.delta_f))
        np.testing.assert_allclose(trigger.psd.values, other.psd.values, rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"binary": True},
        {"old_ids": True},
        {"without": ["time_slide", "coinc_definer", "process"]},
        {"without": ["coinc_event", "coinc_event_map"]},
        {"slides": {"L1": 5.0, "V1": -10.0}},
        {"cells": {"f_final": 0.0, "sigmasq": 0.0}},
        {"cells": {"snr": None, "coa_phase": None}},
        {"program": "an-unheard-of-search"},
        {"program": "gstlal_inspiral", "conjugate": True},
    ],
    ids=str,
)
def test_every_style_of_xml_gives_the_event(event, options):
    assert_same_event(read_event(to_xml(event, **options)), event, options.get("conjugate", False))


@pytest.mark.parametrize(
    "rewrite",
    [
        gzip.compress,
        lambda xml: gzip.compress(xml[:999]) + gzip.compress(xml[999:]),
        lambda xml: b"\xef\xbb\xbf" + xml,
        lambda xml: xml.replace(b"\n", b"\r\n"),
        lambda xml: xml.decode().replace("utf-8", "utf-16").encode("utf-16"),
        lambda xml: xml.replace(b'"snr:array"', b'"H1:array"'),
        lambda xml: xml.replace(b"0.00048828125", b"0.00048828124"),
        lambda xml: xml.replace(b"\n</Stream></Table>", b",\n</Stream></Table>").replace(b",,,\n</", b",,\n</"),
        lambda xml: xml.replace(b'Name="Time" Unit', b'Name="Time,Real,Imaginary" Unit'),
        lambda xml: xml.replace(b"<LIGO_LW>", b'<!DOCTYPE LIGO_LW SYSTEM "ligolw_dtd.txt">\n<LIGO_LW>'),
    ],
)
def test_xml_as_it_is_really_saved_gives_the_event(event, rewrite):
    assert_same_event(read_event(rewrite(to_xml(event))), event)


@pytest.mark.parametrize("content", [EXAMPLE.read_bytes(), EXAMPLE_XML.read_bytes()], ids=["base64", "text"])
def test_arrays_match_igwn_ligolw(content):
    (theirs,) = ligo_events.ligolw.open(io.BytesIO(content), psd_file=io.BytesIO(content)).values()
    assert_same_event(read_event(content), convert_event(theirs))


def test_a_separate_psd_file_replaces_the_embedded_one(event):
    wrong = change(event, psd=lambda t: replace(t.psd, values=t.psd.values * 9))
    psds = document(f'<LIGO_LW Name="psd">{psd_elements(inject(detectors="H1 L1 V1 K1").event.triggers)}</LIGO_LW>')
    for trigger in (to_xml(wrong), to_xml(event, psd=False), to_json(event, psd=False)):
        assert_same_event(read_event(trigger, [psds]), event)


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"program": "pycbc", "series": False}, 0.92),
        ({"program": "bayestar-realize-coincs", "series": False}, 0.83),
        ({"program": "gstlal_inspiral", "conjugate": True, "series": False}, 0.83),
        ({"program": "sgnl-inspiral", "conjugate": True, "series": False}, 0.83),
        ({"program": "MBTAOnline", "conjugate": True, "series": False}, 0.83),
        ({"program": "new", "conjugate": True, "series": ["L1"]}, 0.83),
    ],
)
def test_peak_phases_come_out_linear_in_the_data(event, options, factor):
    ours = read_event(to_xml(event, **options))
    assert [t.peak for t in ours.triggers] == pytest.approx([t.peak for t in event.triggers])
    assert ours.snr_factor == factor


def test_one_event_is_picked_from_many(event):
    other = inject(1, template=BNS).event
    content = to_xml(event, other)
    assert_same_event(read_event(content, coinc_event_id=1), other)
    with pytest.raises(InputError, match="2 events; pick one with coinc_event_id: 0, 1"):
        read_event(content)
    with pytest.raises(InputError, match="coinc_event_id 7 is not in the file"):
        read_event(content, coinc_event_id=7)


ENTITY = b"<!DOCTYPE LIGO_LW [<!ENTITY a %s>]><LIGO_LW>&a;</LIGO_LW>"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda e: to_xml(e).replace(b'"int_8s">0<', b'"int_8s">3<'), "ids do not match"),
        (lambda e: to_xml(e).replace(b'"int_8s">0<', b'"int_8s">1<'), "two SNR series"),
        (lambda e: to_xml(e).replace(b'"event_id:param"', b'"other:param"'), "no event_id"),
        (lambda e: to_xml(e).replace(b">411<", b">412<"), "Dim elements"),
        (lambda e: to_xml(e).replace(b"36.0", b"37.0", 1), "templates differ"),
        (lambda e: to_xml(e, cells={"mass1": "heavy"}), "mass1 is 'heavy'"),
        (lambda e: to_xml(e, series=False, without=["process"]), "no SNR series"),
        (lambda e: to_xml(e, series=False, program="new"), "phase convention"),
        (lambda e: to_xml(e)[:5000], "XML cannot be read"),
        (lambda e: gzip.compress(to_xml(e))[:5000], "gzip"),
        (lambda e: document(psd_elements(e.triggers)), "no sngl_inspiral"),
        (lambda e: document(table("process", [{"program": "pycbc"}])), "no sngl_inspiral"),
        (lambda e: b"<html></html>", "not LIGO-LW"),
        (lambda e: ENTITY % b'"text"', "never expanded"),
        (lambda e: ENTITY % b'SYSTEM "neighbour.txt"', "never expanded"),
        (lambda e: b"", "empty"),
        (lambda e: b"H1,1.4,1.4", "neither JSON nor"),
    ],
)
def test_unusable_xml_is_refused_by_name(event, make, cause):
    with pytest.raises(InputError, match=cause):
        sky_map(read_event(make(event)))


def test_json_as_people_write_it(event):
    request = to_request(event) | {"event_id": None}
    request["template"] = {"mass1": "29", "mass2": "36.0", "spin1z": -0.2, "spin2z": 0.3, "f_low": None, "f_final": 0}
    request["detectors"] = {
        name.lower(): body | {"sigmasq": None, "time": None} for name, body in request["detectors"].items()
    }
    first = request["detectors"]["h1"]
    first |= {"epoch": float(first["epoch"]), "sample_rate": "2048", "snr_real": list(map(str, first["snr_real"]))}
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert_same_event(read_event(("\r\n" + json.dumps(request, indent=1)).encode(encoding)), event)


def edited(request, path, value):
    *parents, last = path.split(".")
    for key in parents:
        request = request[key]
    if value is ...:
        del request[last]
    else:
        request[last] = value(request) if callable(value) else value


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("template.spin1", 0.1, "template.spin1: unknown name"),
        ("detectors.H1.snr_imag", ..., "detectors.H1.snr_imag: Field required"),
        ("template.mass1", -3, "mass1 is -3"),
        ("template.mass2", float("nan"), "mass2 is nan"),
        ("template.mass1", 7e31, "solar masses"),
        ("template.spin1z", 1.5, "spin1z"),
        ("template.f_final", 10, "no band"),
        ("detectors", {}, "number of detectors"),
        ("detectors.Z9", lambda d: d["H1"], "unknown detector 'Z9'"),
        ("detectors.h1", lambda d: d["H1"], "H1 appears more than once"),
        ("detectors.H1.snr_real", [0.5], "H1: snr_real has 1 samples and snr_imag has 411"),
        ("detectors.H1", lambda d: d["H1"] | {"snr_real": [], "snr_imag": []}, "H1: the SNR series' length is 0"),
        ("detectors.H1.snr_imag", [0] * 411, "H1: the SNR series is not complex"),
        ("detectors.H1.snr_real", [float("nan")] * 411, "H1: the SNR series holds NaN"),
        ("detectors.H1.snr_real", [1e300] * 411, "H1: the SNR series' largest"),
        ("detectors.H1.sample_rate", 1 / 2048, "H1: sample_rate"),
        ("detectors.H1.epoch", "2017-08-17T12:41:04", "H1: epoch"),
        ("detectors.H1.time", "1000", "outside its SNR series"),
        ("detectors.H1.psd.values", [1e-23] * 999, "H1: .*ASD"),
    ],
)
def test_unusable_json_is_refused_by_name(event, path, value, cause):
    request = to_request(event)
    edited(request, path, value)
    with pytest.raises(InputError, match=cause) as caught:
        sky_map(read_event(json.dumps(request).encode()))
    assert status_of(caught.value) == 422


def test_a_repeated_detector_is_not_dropped(event):
    with pytest.raises(InputError, match="more than once"):
        read_event(to_json(event).replace(b'"L1"', b'"H1"'))


def test_broken_json_is_unreadable(event):
    with pytest.raises(UnreadableError, match="Invalid JSON"):
        read_event(to_json(event)[:-9])


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(bytes(2**24)) * 64,
        lambda: b"[" + b"0," * 3_100_000,
        lambda: b"<LIGO_LW>" + b"<a/>" * 1_000_000,
        lambda: document(table("sngl_inspiral", [{"ifo": ";" * 1_100_000}]).replace('","', '";"')),
        lambda: EXAMPLE_XML.read_bytes().replace(b">195<", b">30000000<"),
    ],
    ids=["gzip", "values", "tags", "cells", "samples"],
)
def test_bombs_are_too_large(make):
    with pytest.raises(TooLargeError):
        read_event(make())


def test_the_three_examples_are_one_event():
    full, *others = (sky_map(read_event(path.read_bytes())) for path in (EXAMPLE, EXAMPLE_JSON, EXAMPLE_XML))
    assert 50 < full.pixels.area(0.9) < 120
    assert all(overlap(full.pixels, other.pixels) > 0.98 for other in others)


def assert_map_or_refusal(content):
    try:
        result = sky_map(read_event(content))
    except InputError as error:
        assert str(error)
        return
    assert result.pixels.density @ result.pixels.areas == pytest.approx(1)
    assert result.distances is None or not np.isnan(result.distances.layers).any()
    assert rendered(result, "fits")
    assert b"null" not in rendered(result, "json").split(b'"distance_mean"')[0]


TOKENS = [b"", b"0", b"-1", b"1e308", b"1e-320", b"nan", b"inf", b'"', b",", b"<", b"H1", b"9" * 30, b"\xff", b"0.001"]


@settings(max_examples=600)
@given(st.data())
def test_damaged_xml_gives_a_map_or_a_refusal(data):
    content = EXAMPLE_XML.read_bytes()
    # The numbers inside the arrays are most of the file, and the least likely place for a fault.
    places = [match.span() for match in re.finditer(rb"[\w.+-]+(?=[\",<])|(?<=,)(?=,)", content)]
    chosen = data.draw(st.lists(st.sampled_from(places), min_size=1, max_size=2, unique=True))
    for start, stop in sorted(chosen, reverse=True):
        content = content[:start] + data.draw(st.sampled_from(TOKENS)) + content[stop:]
    assert_map_or_refusal(content)


PATHS = [
    "event_id",
    *(f"template.{name}" for name in ("mass1", "mass2", "spin1z", "spin2z", "f_low", "f_final")),
    *(f"detectors.{d}.{name}" for d in ("L1", "V1") for name in ("epoch", "time", "sample_rate", "sigmasq")),
    *(f"detectors.L1.{name}" for name in ("psd.f0", "psd.delta_f", "psd.values", "snr_real")),
]


@settings(max_examples=600)
@given(
    st.dictionaries(
        st.sampled_from(PATHS), st.floats() | st.floats(0, 3000) | st.floats(-1, 1) | st.text() | st.none(), max_size=3
    ),
    st.booleans(),
)
def test_odd_json_gives_a_map_or_a_refusal(edits, bare):
    request = json.loads(EXAMPLE_JSON.read_bytes())
    for path, value in edits.items():
        is_list = path.endswith(("values", "snr_real"))
        edited(request, path, [value] * 195 if is_list else value)
    if bare:
        del request["detectors"]["V1"]["psd"]
    assert_map_or_refusal(json.dumps(request).encode())
