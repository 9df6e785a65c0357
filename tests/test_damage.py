"""Damaged data: each kind is caught, is named, and leaves a map that holds the source."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import linalg

from harness.coinc_writer import to_json, to_xml
from harness.events import BBH, BNS, EARLY, change, cut, holds, inject, read_fits, rendered, sky_map
from skylocator.data.event import Template
from skylocator.errors import InputError
from skylocator.io.triggers.reading import read_event
from skylocator.resources import EXAMPLE
from skylocator.signal.observation import Observation
from skylocator.signal.whitening import autocorrelations, whiten
from skylocator.sky import healpix
from skylocator.sky.blend import blend
from skylocator_training.validation.scores import overlap

refined_map = partial(sky_map, method="refined")
TEMPLATES = [BNS, Template(12, 1.5, 0.3), BBH, Template(70, 60)]


def edited(event, detector, edit):
    return change(event, detector, series=lambda t: replace(t.series, values=edit(t.series.values.copy())))


def of(event, detector):
    return next(trigger for trigger in event.triggers if trigger.detector == detector)


def filled(start, stop, value=0):
    def edit(values):
        values[start:stop] = value
        return values

    return edit


def noise_like(event, detector, seed):
    return of(inject(1000 + seed, 1e-3, template=event.template, half_length=0.3).event, detector).series.values[:411]


def named(result):
    return [(caution.flag, caution.detector) for caution in result.cautions]


def test_whitening_is_that_of_the_dense_covariance(event):
    spectrum, rng, step = Observation.of(event).detectors[0].spectrum, np.random.default_rng(0), 1 / 512
    frequencies = (np.arange(200_000) + 0.5) / 100
    shares = spectrum.on_grid(0.005, 400_001)[1:].reshape(-1, 2).sum(axis=1)
    expected = np.array([shares @ np.exp(2j * np.pi * frequencies * lag * step) for lag in range(40)])
    shape = autocorrelations(spectrum.edges, spectrum.shares, step, 40)[0]
    np.testing.assert_allclose(shape, expected, atol=2e-3)
    covariance, values = linalg.toeplitz(shape) + 0.05 * np.eye(40), rng.normal(size=(2, 80)).view(complex)
    white = whiten(shape, 0.05, values)
    np.testing.assert_allclose(white.rows.T, linalg.solve(linalg.cholesky(covariance, lower=True), values.T), atol=1e-8)
    assert white.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])
    assert white.modes == pytest.approx(np.trace(linalg.solve(covariance, linalg.toeplitz(shape))).real)


def test_sound_events_are_left_as_they_are():
    flagged = 0
    for seed in range(120):
        event = inject(seed, 9 + seed % 30, template=TEMPLATES[seed % 4], mismatch=0.03).event
        checked, trusted = refined_map(event), refined_map(event, check_data=False)
        flagged += bool(checked.flags)
        assert checked.flags or overlap(checked.pixels, trusted.pixels) > 0.7
    assert flagged <= 2


def test_a_simulation_without_noise_is_not_damage(event):
    def noiseless(trigger):
        rate, shape = next(
            d for d in Observation.of(event).detectors if d.name == trigger.detector
        ).spectrum.autocorrelation()
        epoch_ns = trigger.time_ns - round(200e9 / rate)
        return replace(
            trigger.series,
            epoch_ns=epoch_ns,
            sample_rate=rate,
            values=trigger.peak * shape[rate // 2 - 200 : rate // 2 + 201],
        )

    assert refined_map(change(event, series=noiseless)).flags == ()


TIMES = np.arange(411) / 2048
LEFT_OUT = {
    "gate": ("gap", filled(150, 260)),
    "zero": ("gap", filled(0, None)),
    "stuck": ("gap", filled(190, None, 1 + 2j)),
    "tapered gate": ("gap", lambda values: values * np.clip(np.abs(TIMES - 0.1) / 0.02 - 1, 1e-4, 1)),
    "scaled down": ("gap", lambda values: values / 5),
    "line": ("excess_noise", lambda values: values + 6 * np.exp(2j * np.pi * 60 * TIMES)),
    "white noise": (
        "excess_noise",
        lambda values: values + 3 * np.random.default_rng(0).normal(size=822).view(complex),
    ),
}


@pytest.mark.parametrize(("flag", "edit"), LEFT_OUT.values(), ids=LEFT_OUT)
@pytest.mark.parametrize("method", ["joint", "refined", "flow"])
def test_a_detector_with_no_usable_data_is_left_out(event, method, flag, edit):
    damaged = edited(event, "V1", edit)
    result = sky_map(damaged, method=method)
    assert (named(result), result.detection.detectors) == ([(flag, "V1")], ("H1", "L1"))
    assert overlap(result.pixels, sky_map(event, method=method, disable_detector=["V1"]).pixels) > 0.97


def test_the_checks_can_be_turned_off(event):
    result = refined_map(edited(event, "V1", filled(150, 260)), check_data=False)
    assert "gap" not in result.flags
    assert result.detection.detectors == ("H1", "L1", "V1")


@pytest.mark.parametrize("method", ["joint", "refined"])
def test_the_good_part_of_a_padded_series_is_used(event, method):
    result = sky_map(edited(edited(event, "V1", filled(290, None)), "L1", filled(0, 100)), method=method)
    assert sorted(named(result)) == [("gap", "L1"), ("gap", "V1")]
    assert overlap(result.pixels, sky_map(event, method=method).pixels) > 0.9


def test_with_no_data_left_the_event_is_refused(event):
    for edit in (filled(0, None), filled(150, 260)):
        with pytest.raises(InputError, match=r"no data are left.*H1, L1, V1"):
            sky_map(edited(event, None, edit))


@pytest.mark.parametrize("template", TEMPLATES[:3])
@pytest.mark.parametrize("scale", [0.5, 3])
def test_a_gross_normalization_is_refused(template, scale):
    with pytest.raises(InputError, match="normalization"):
        sky_map(edited(inject(2, 15, template=template).event, None, lambda values: values * scale))


def test_a_real_trigger_at_three_times_its_size_is_refused():
    with pytest.raises(InputError, match="normalization"):
        sky_map(edited(read_event(EXAMPLE.read_bytes()), None, lambda values: 3 * values))


@pytest.mark.parametrize("template", TEMPLATES[:3])
@pytest.mark.parametrize("method", ["refined", "flow"])
def test_doubled_series_give_the_map_of_the_true_ones(template, method):
    event = inject(2, 15, template=template).event
    result, right = (sky_map(each, method=method) for each in (edited(event, None, lambda values: 2 * values), event))
    assert "normalization" in result.cautions[0].cause
    assert overlap(result.pixels, right.pixels) > 0.8
    assert method == "flow" or result.distances.mean == pytest.approx(right.distances.mean, rel=0.2)


def test_the_network_takes_an_event_that_mending_has_left_faint():
    case = inject(4, 7.5, "H1 L1")
    loudest = max(case.event.triggers, key=lambda trigger: abs(trigger.peak)).detector
    result = sky_map(edited(change(case.event, psd=None), loudest, filled(150, 260)))
    assert result.detection.snr < 6
    assert holds(result.pixels, case.direction, 0.99)


def test_noise_that_is_too_loud_in_every_detector_but_unevenly_is_scaled_down():
    case = inject(2, 15)
    event = case.event
    for name, scale in (("H1", 4), ("L1", 3), ("V1", 2)):
        event = edited(event, name, partial(np.multiply, scale))
    result = refined_map(event)
    assert sorted(named(result)) == [("excess_noise", name) for name in ("H1", "L1", "V1")]
    assert holds(result.pixels, case.direction, 0.99)


def loud_noise(rng, event, name):
    return edited(event, name, lambda values: values + 2.3 * noise_like(event, name, rng.integers(999)))


def scaled_up(rng, event, name):
    return edited(event, name, lambda values: 3 * values)


def template_shaped_glitch(rng, event, name):
    rate, shape = next(d for d in Observation.of(event).detectors if d.name == name).spectrum.autocorrelation()
    lags = TIMES - 0.1 - rng.uniform(-0.02, 0.02)
    glitch = np.fft.fft(np.fft.ifftshift(shape), norm="forward") @ np.exp(2j * np.pi * np.outer(np.arange(rate), lags))
    return edited(event, name, lambda values: values + rng.uniform(9, 15) * np.exp(7j * rng.random()) * glitch)


def eleven_samples(rng, event, name):
    return change(event, series=lambda t: cut(t.series, 200, 211))


def no_psd(rng, event, name):
    return change(event, name, psd=None)


def count_outcomes(damage, **options):
    """Of 40 damaged events, return how many lie in the 90% region, and how many outside the 99% one with no flag."""
    rng, inside, misled = np.random.default_rng(1), 0, 0
    for seed in range(40):
        case = inject(seed, 14, template=TEMPLATES[seed % 4])
        quietest = min(case.event.triggers, key=lambda t: abs(t.peak)).detector
        result = refined_map(damage(rng, case.event, quietest), **options)
        inside += holds(result.pixels, case.direction)
        misled += not (result.flags or holds(result.pixels, case.direction, 0.99))
        assert result.distances
    return inside, misled


@pytest.mark.parametrize("damage", [loud_noise, scaled_up, eleven_samples, no_psd])
def test_regions_still_hold_their_sources(damage):
    inside, misled = count_outcomes(damage)
    assert inside >= 32
    assert misled <= 2


def test_most_glitches_of_the_templates_own_shape_are_caught():
    """One in seven fits the other detectors as well as a source would, and so cannot be told from one."""
    inside, misled = count_outcomes(template_shaped_glitch)
    assert inside >= 28
    assert misled <= 40 / 7
    assert count_outcomes(template_shaped_glitch, check_data=False)[0] <= 10


def test_a_loud_detector_with_too_much_noise_is_kept_for_what_it_is_worth():
    case = inject(3, 60, template=BNS)
    name = max(case.event.triggers, key=lambda trigger: abs(trigger.peak)).detector
    result = sky_map(loud_noise(np.random.default_rng(0), case.event, name))
    assert (named(result), result.method) == ([("excess_noise", name)], "joint")
    assert holds(result.pixels, case.direction, 0.99)
    assert result.pixels.area(0.9) < sky_map(case.event, disable_detector=[name]).pixels.area(0.9) / 3


def test_a_blend_is_the_weighted_mean_of_its_maps(event):
    parts = [sky_map(event), sky_map(event, disable_detector=["V1"])]
    both = blend(parts, np.array([0.7, 0.3]))
    places = np.random.default_rng(0).integers(4 * 4**11, 16 * 4**11, 20_000)
    np.testing.assert_allclose(
        both.pixels.at(places), 0.7 * parts[0].pixels.at(places) + 0.3 * parts[1].pixels.at(places)
    )
    assert healpix.areas(both.pixels.uniq).sum() == pytest.approx(4 * math.pi)
    assert both.distances.mean == pytest.approx(0.7 * parts[0].distances.mean + 0.3 * parts[1].distances.mean)
    assert np.isin(
        both.source.samples()["luminosity_distance"], parts[1].source.samples()["luminosity_distance"]
    ).mean() == pytest.approx(0.3, abs=0.03)


def test_a_short_series_widens_the_map_and_gives_no_masses():
    event = inject(4, 16, template=Template(150, 120)).event
    result = sky_map(eleven_samples(None, event, None))
    assert set(result.flags) == {"short_series", "no_masses"}
    assert result.pixels.area(0.9) > 0.95 * refined_map(event).pixels.area(0.9)


@pytest.mark.parametrize(
    ("true", "stated"),
    [
        (EARLY, {"f_final": None}),
        (BNS, {"f_final": 60}),
        (replace(BBH, f_low=20), {"f_low": 55}),
        (replace(BBH, f_low=55), {"f_low": 20}),
    ],
)
@pytest.mark.parametrize("method", ["joint", "refined"])
def test_the_series_own_band_replaces_a_wrong_one(true, stated, method):
    event = inject(5, 20, template=true).event
    result, expected = (sky_map(replace(event, template=t), method=method) for t in (replace(true, **stated), true))
    assert named(result) == [("wrong_band", None)]
    assert result.distances.mean == pytest.approx(expected.distances.mean, rel=0.12)


def test_the_option_f_low_is_kept_but_flagged(event):
    result = refined_map(event, f_low=60)
    assert named(result) == [("wrong_band", None)]
    assert result.distances.mean < 0.9 * refined_map(event).distances.mean


def test_a_missing_psd_costs_little(event):
    result, whole = sky_map(change(event, "V1", psd=None)), refined_map(event)
    assert (result.method, named(result)) == ("refined", [("no_sensitivity", "V1")])
    assert overlap(result.pixels, whole.pixels) > 0.7
    assert abs(result.distances.mean - whole.distances.mean) < 0.5 * whole.distances.std
    assert named(sky_map(change(event, psd=None))) == [("no_distance", None)]


@pytest.mark.parametrize("sigmasq", [1, 1e-300, 1e30, -5, math.nan])
def test_a_sigmasq_that_no_detector_has_is_not_used(event, sigmasq):
    assert named(sky_map(change(event, "H1", psd=None, sigmasq=sigmasq))) == [("no_sensitivity", "H1")]


@pytest.mark.parametrize(("program", "trusted"), [("pycbc", True), ("gstlal_inspiral", False), ("other", False)])
def test_sigmasq_is_a_horizon_only_from_some_pipelines(event, program, trusted):
    content = to_xml(change(event, sigmasq=4e8), psd=False, program=program)
    assert bool(sky_map(read_event(content)).distances) == trusted


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("kde", {"max_distance": 900}),
        ("flow", {"bandwidth": 0.1}),
        ("refined", {"min_mass": 5}),
        ("flow", {"agreement": 1}),
    ],
)
def test_an_option_that_the_method_ignores_is_flagged(event, method, option):
    (caution,) = sky_map(event, method=method, **option).cautions
    assert (caution.flag, caution.cause.split()[-1]) == ("ignored_option", *option)


def test_another_events_file_is_no_psd_file(event):
    for trigger in (to_json(event), to_xml(event)):
        assert read_event(trigger, [to_xml(event)]).triggers[0].psd
        with pytest.raises(InputError, match="holds another event"):
            read_event(trigger, [to_xml(inject(1).event)])


def test_a_caution_reaches_the_summary_the_file_the_picture_the_log_and_the_metrics(service, event):
    damaged, metric = edited(event, "V1", filled(150, 260)), 'skylocator_cautions_total{detector="V1",flag="gap"}'
    before = service.metric(metric)
    (caution,) = service.post(to_json(damaged), {"X-Request-ID": "gated"}, format="json").json()["cautions"]
    assert (caution["flag"], caution["detector"]) == ("gap", "V1")
    assert caution["cause"] in "".join(read_fits(service.post(to_json(damaged)).content)[1]["HISTORY"])
    assert service.metric(metric) == before + 2
    line = next(line for line in service.log.read_text().splitlines() if '"gated"' in line)
    assert json.loads(line)["cautions"] == [caution]
    result = refined_map(damaged)
    assert rendered(result, "png") != rendered(replace(result, cautions=()), "png")
