"""Whole maps, from events in memory."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness.events import BBH, BNS, EARLY, change, cut, delayed, holds, inject, sky_map
from skylocator.data import gpstime
from skylocator.data.detectors import earth_to_sky
from skylocator.data.event import Template
from skylocator.errors import InputError
from skylocator.network.model import load_model
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator_training.config import Population
from skylocator_training.dataset import draw_example
from skylocator_training.validation.cases import simulated
from skylocator_training.validation.scores import Score, overlap, summarize

METHODS = ["kde", "flow", "refined"]
refined_map = partial(sky_map, method="refined")
Sound = partial(Population, deaf_share=0, calibration_error=0)


@pytest.mark.parametrize(
    ("method", "bare", "population"),
    [
        *[(method, False, Sound(snr=(8, 40))) for method in METHODS],
        *[(method, True, Sound(snr=(8, 40))) for method in METHODS[:2]],
        *[(method, False, Sound(snr=(40, 100))) for method in METHODS],
        *[(method, False, Sound(early_warning_share=1)) for method in METHODS],
    ],
)
def test_regions_hold_their_share_of_sources(method, bare, population):
    cases = [case.bare() if bare else case for case in simulated(population, 240, seed=7)[:240]]
    maps = [sky_map(case.event, method=method) for case in cases]
    figures = summarize([Score.of(case, result.pixels, 0) for case, result in zip(cases, maps, strict=True)])
    # The KDE is wider than a loud event's posterior, so it holds every source.
    assert 0.85 <= figures["inside90"] <= (1 if method == "kde" else 0.98)
    assert sum(bool(result.flags) for result in maps) <= 2


@pytest.mark.parametrize(
    "population",
    [Population(snr=(8, 40), deaf_share=1), Population(snr=(8, 40), no_series_share=1), Population(merger_share=1)],
    ids=["a deaf detector", "no series", "precession, higher modes and calibration"],
)
def test_the_network_is_honest_without_psds(population):
    rng = np.random.default_rng(7)
    cases = [draw_example(rng, population).bare() for _ in range(150)]
    cases = [case for case in cases if not load_model().manifest.domain.objection(Observation.of(case.event))]
    assert 0.83 <= np.mean([holds(sky_map(case.event, method="flow").pixels, case.direction) for case in cases]) <= 0.98


@pytest.mark.parametrize("method", METHODS)
def test_a_map_is_normalized_and_repeatable(event, method):
    first, again, reseeded = (sky_map(event, method=method, seed=seed).pixels for seed in (0, 0, 1))
    assert first.density @ first.areas == pytest.approx(1)
    np.testing.assert_array_equal(first.density, again.density)
    assert overlap(first, reseeded) > 0.97


def test_auto_goes_as_far_as_the_psds_allow(event):
    lacking, bare = change(event, "V1", psd=None), change(event, psd=None)
    assert [sky_map(each).method for each in (event, lacking, bare)] == ["joint", "refined", "kde"]
    assert sky_map(lacking, disable_detector=["v1"]).method == "joint"
    with pytest.raises(InputError, match="psd or sigmasq for H1, L1, V1"):
        sky_map(bare, method="refined")


def test_sigmasq_stands_in_for_a_psd(event):
    horizons = {detector.name: detector.horizon for detector in Observation.of(event).detectors}
    ours, expected = sky_map(change(event, psd=None, sigmasq=lambda t: horizons[t.detector] ** 2)), refined_map(event)
    assert overlap(ours.pixels, expected.pixels) > 0.99
    assert ours.distances.mean == pytest.approx(expected.distances.mean, rel=0.002)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seconds", [100, 1_000_043_210, 3_000_000_000])
def test_the_map_turns_with_the_earth(injection, method, seconds):
    event, origin_ns = injection.event, injection.event.triggers[0].time_ns
    shift = seconds - origin_ns // 10**9
    for trigger in event.triggers:
        event = delayed(event, trigger.detector, shift)
    turn = gpstime.sidereal_angle(origin_ns + shift * 10**9) - gpstime.sidereal_angle(origin_ns)
    before, after = sky_map(injection.event, method=method).pixels, sky_map(event, method=method).pixels
    assert after.area(0.9) == pytest.approx(before.area(0.9), rel=0.04)
    assert holds(after, earth_to_sky(turn) @ before.peak(), 0.2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "alter",
    [
        lambda e: change(e, series=lambda t: replace(t.series, values=t.series.values.conj())),
        lambda e: change(e, series=lambda t: replace(t.series, values=t.series.values * np.exp(2j))),
        lambda e: change(e, "L1", series=lambda t: cut(t.series, 0, -1)),
        lambda e: change(e, "H1", series=lambda t: cut(t.series, 113, None)),
        lambda e: change(e, "V1", series=lambda t: replace(t.series, sample_rate=1024, values=t.series.values[::2])),
        lambda e: change(e, time_ns=None),
        lambda e: replace(e, triggers=e.triggers[::-1]),
        lambda e: replace(e, template=Template(29, 36, -0.2, 0.3)),
    ],
    ids=["conjugated", "turned", "even length", "off centre", "mixed rates", "no times", "reordered", "swapped masses"],
)
def test_the_same_event_written_otherwise_gives_the_same_map(event, method, alter):
    assert overlap(sky_map(alter(event), method=method).pixels, sky_map(event, method=method).pixels) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_a_louder_peak_away_from_the_trigger_does_not_count(event, method):
    def add_glitch(trigger):
        values = trigger.series.values.copy()
        values[:20] += 40 * np.hanning(20) * np.exp(0.3j * np.arange(20))
        return replace(trigger.series, values=values)

    result = sky_map(change(event, "V1", series=add_glitch), method=method)
    assert overlap(result.pixels, sky_map(event, method=method).pixels) > 0.999
    assert result.flags == ()


def test_a_series_cut_at_a_segment_edge_is_used_as_far_as_it_goes(injection):
    short = change(injection.event, "L1", series=lambda t: cut(t.series, 0, 205 + 12))
    assert overlap(sky_map(short).pixels, sky_map(injection.event).pixels) > 0.97


def test_a_detector_says_nothing_where_its_series_does_not_reach():
    event = inject(8, 12, "H1 L1 K1").event
    stub = change(event, "K1", series=lambda t: cut(t.series, 0, 60))
    assert overlap(sky_map(stub).pixels, sky_map(event, disable_detector=["K1"]).pixels) > 0.9


@pytest.mark.parametrize("detector", [None, "V1"])
def test_peak_values_stand_in_for_missing_series(detector):
    injection = inject(9, 30, template=BNS, sample_rate=16384)
    result = sky_map(change(injection.event, detector, series=None))
    assert result.flags == ("no_series",)
    assert "rescale_loglikelihood=0.83" in result.history
    assert overlap(result.pixels, sky_map(injection.event, rescale_loglikelihood=0.83).pixels) > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seconds", [0.025, 0.06, 5])
def test_impossible_delays_are_flagged_on_a_valid_map(method, seconds):
    event = delayed(inject(10, 14, "H1 L1", BNS).event, "L1", seconds)
    for variant in (event, change(event, time_ns=None)) + (change(event, psd=None),) * (method != "refined"):
        result = sky_map(variant, method=method)
        assert result.flags == ("inconsistent",)
        assert result.pixels.density @ result.pixels.areas == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_a_glitch_in_one_detector_is_flagged(method):
    quiet, loud = (inject(11, snr, "H1 L1").event for snr in (0.1, 150))
    glitch = change(loud, "L1", series=lambda t: replace(t.series, values=quiet.triggers[1].series.values))
    assert sky_map(glitch, method=method).flags == ("inconsistent",)


def test_the_network_agrees_with_the_likelihood(event):
    assert 0.8 < sky_map(event, agreement=True).agreement < 0.99
    assert sky_map(event).agreement is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"detectors": "E1 E2 E3"}, "detector E"),
        ({"detectors": "E1 E2 E3 L1"}, "detector E"),
        ({"template": Template(700, 300, f_low=10)}, "mass1"),
        ({"template": Template(0.15, 0.12)}, "mass1"),
        ({"snr": 600}, "network SNR"),
        ({"snr": 2, "detectors": "L1"}, "network SNR"),
    ],
)
def test_outside_the_models_domain_only_the_likelihood_serves(arguments, cause):
    injection = inject(12, **arguments)
    result = sky_map(injection.event, agreement=True)
    assert (result.method, result.agreement, result.flags) == ("joint", None, ("ignored_option",))
    assert holds(result.pixels, injection.direction, 0.999)
    with pytest.raises(InputError, match=f"domain: .*{cause}"):
        sky_map(injection.event, method="kde")


def test_f_final_and_f_low_set_the_distance():
    injection = inject(13, 25, template=EARLY, half_length=0.2)
    distances = refined_map(injection.event).distances
    assert abs(distances.mean - injection.distance) < 3 * distances.std
    assert refined_map(injection.event, f_low=30).distances.mean < 0.85 * distances.mean


def test_the_distance_stays_inside_its_prior(event):
    free = sky_map(event).distances.mean
    assert sky_map(event, max_distance=0.7 * free).distances.mean < 0.7 * free
    assert sky_map(event, min_distance=1.2 * free).distances.mean > 1.2 * free
    with pytest.raises(InputError, match="min_distance"):
        sky_map(event, min_distance=1e6)


def test_a_very_loud_event_stops_at_order_11():
    assert healpix.orders(sky_map(inject(14, 900, "H1 L1 V1 K1 I1", BBH).event).pixels.uniq).max() == 11


@pytest.mark.parametrize(
    ("nearest", "furthest", "flags"),
    [
        (0.95, 1.05, ()),
        (0.999, 1.001, ()),
        (0, 3000, ()),
        (2.5, 4, ("prior_excludes_source",)),
        (0, 0.1, ("prior_excludes_source",)),
    ],
)
def test_a_prior_that_excludes_the_source_is_flagged(event, nearest, furthest, flags):
    free = sky_map(event).distances.mean
    assert sky_map(event, min_distance=nearest * free, max_distance=furthest * free).flags == flags


THREAD_SCRIPT = """
import threading, skylocator
from skylocator.resources import EXAMPLE
event = skylocator.read_event(EXAMPLE)
skylocator.localize(event, agreement=True)
def late():
    threading.main_thread().join()
    print(skylocator.localize(event, agreement=True).meta["METHOD"])
threading.Thread(target=late).start()
"""


def test_a_thread_that_outlives_the_main_one_can_localize():
    assert subprocess.check_output([sys.executable, "-c", THREAD_SCRIPT], text=True).strip() == "joint"
