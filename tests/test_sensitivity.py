from dataclasses import replace

import lal
import numpy as np
import pytest
from ligo.skymap.bayestar import filter

from harness.events import BBH, BNS, EARLY
from skylocator.data.event import Template
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.signal.sensitivity import Spectrum, Waveform
from skylocator_training.curves import DESIGN, lal_curve

FREQUENCIES = np.arange(0, 1024.1, 0.125)
CLEAN = Psd(0, 0.125, np.interp(FREQUENCIES, np.arange(9, 1081), lal_curve(DESIGN).values[9:]))


def spectrum(psd, template=BNS):
    return Spectrum.of(Waveform.of(template), psd)


@pytest.mark.parametrize(
    ("template", "waveform"),
    [(BNS, "IMRPhenomD"), (BNS, "TaylorF2threePointFivePN"), (BBH, "IMRPhenomD"), (EARLY, "IMRPhenomD"),
     (Template(25, 1.2, 0.6), "IMRPhenomD"), (Template(150, 120), "IMRPhenomD")],
)  # fmt: skip
def test_horizon_and_band_match_ligo_skymap(template, waveform):
    template = replace(template, f_low=template.f_low or 25)
    signal = filter.sngl_inspiral_psd(waveform, f_min=template.f_low, **vars(template))
    # ligo.skymap's template fades in below f_min, where a matched filter has nothing.
    signal.data.data = signal.data.data * (filter.abscissa(signal) >= template.f_low)
    model = filter.SignalModel(
        filter.signal_psd_series(signal, filter.InterpolatedPSD(FREQUENCIES, CLEAN.values, 0.95))
    )
    ours = Spectrum.of(Waveform.of(template, waveform), CLEAN)
    assert ours.horizon == pytest.approx(model.get_horizon_distance(), rel=0.012)
    assert ours.mean_frequency == pytest.approx(model.get_sn_moment(1) / lal.TWOPI, rel=0.01)
    assert ours.bandwidth == pytest.approx(1 / (lal.TWOPI * model.get_crb_toa_uncert(1)), rel=0.015)


@pytest.mark.parametrize("template", [BNS, BBH, Template(150, 120), Template(300, 40, 0.5)])
@pytest.mark.parametrize(("curve", "f_low"), [("EinsteinTelescopeP1600143", 12), (DESIGN, 30)])
def test_a_tapered_template_has_ligo_skymaps_horizon(template, curve, f_low):
    frequencies = np.arange(9, 1024, 0.125)
    psd = Psd(9, 0.125, np.interp(frequencies, np.arange(1081), lal_curve(curve).values))
    template = replace(template, f_low=f_low)
    signal = filter.sngl_inspiral_psd("IMRPhenomD", f_min=f_low, **vars(template))
    noise = filter.InterpolatedPSD(frequencies, psd.values, 0.95)
    expected = filter.SignalModel(filter.signal_psd_series(signal, noise)).get_horizon_distance()
    assert Spectrum.of(Waveform.of(template, taper=True), psd).horizon == pytest.approx(expected, rel=0.01)


def damaged(factor):
    return replace(CLEAN, values=CLEAN.values * factor)


@pytest.mark.parametrize(
    "psd",
    [
        damaged(FREQUENCIES > 0),
        damaged(FREQUENCIES >= 15),
        damaged(np.where(FREQUENCIES < 15, np.inf, 1)),
        damaged(np.where(FREQUENCIES > 900, 0, 1)),
        damaged(np.where(FREQUENCIES == 60, 1e6, 1)),
        damaged(10 ** -np.clip((FREQUENCIES - 980) / 6, 0, None)),
        Psd(18, 0.125, CLEAN.values[144:]),
    ],
    ids=["zero at DC", "zeros below", "infinite below", "zeros above", "a line", "roll-off", "late start"],
)
def test_flaws_outside_the_useful_band_change_nothing(psd):
    ours, clean = spectrum(psd), spectrum(CLEAN)
    assert ours.horizon == pytest.approx(clean.horizon, rel=0.003)
    assert ours.bandwidth == pytest.approx(clean.bandwidth, rel=0.03)


def test_an_early_roll_off_only_ends_the_band():
    ours = spectrum(damaged(10 ** -np.clip((FREQUENCIES - 820) / 20, 0, None)))
    assert ours.horizon == pytest.approx(spectrum(CLEAN).horizon, rel=0.003)
    assert spectrum(damaged(FREQUENCIES < 820)).bandwidth <= ours.bandwidth <= spectrum(CLEAN).bandwidth


def test_a_high_pass_filter_adds_no_sensitivity():
    template = replace(BNS, f_low=10)
    filtered = damaged(10 ** -np.clip(2 * (16 - FREQUENCIES), 0, 12))
    assert spectrum(filtered, template).horizon == pytest.approx(spectrum(CLEAN, template).horizon, rel=0.02)


@pytest.mark.parametrize(
    ("psd", "cause"),
    [
        (replace(CLEAN, values=np.sqrt(CLEAN.values)), "ASD"),
        (damaged(5.9029581035870565e20**2), "dynamic-range"),
        (damaged(0), "zero or infinite everywhere"),
        (damaged(np.where(FREQUENCIES == 100, np.nan, 1)), "NaN at 100 Hz"),
        (damaged(np.where(FREQUENCIES == 100, -1, 1)), "negative"),
        (replace(CLEAN, f0=3000), "band"),
        (replace(CLEAN, delta_f=0), "delta_f"),
        (replace(CLEAN, values=np.ones(1)), "has 1 values"),
    ],
)
def test_an_unusable_psd_is_refused_by_name(psd, cause):
    with pytest.raises(InputError, match=cause):
        spectrum(psd)
