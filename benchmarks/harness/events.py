"""Seeded events, and measures of maps."""

import io
from dataclasses import replace

import numpy as np
from astropy.io import fits

from skylocator.data.event import Template
from skylocator.io.products.formats import render
from skylocator.io.schemas import Query
from skylocator.network.model import load_model
from skylocator.options import Options
from skylocator.pipeline import make_sky_map
from skylocator.sky import healpix
from skylocator.sky.skymap import Pixels
from skylocator_training.curves import lal_curve
from skylocator_training.simulator import simulate

CURVES = {
    "H1": "aLIGO175MpcT1800545",
    "L1": "aLIGO140MpcT1800545",
    "V1": "AdVO4T1800545",
    "K1": "KAGRA80MpcT1800545",
    "I1": "aLIGOO3LowT1800545",
    **dict.fromkeys(["E1", "E2", "E3"], "EinsteinTelescopeP1600143"),
}
BNS = Template(1.5, 1.3, 0.02, -0.01)
BBH = Template(36, 29, 0.3, -0.2)
EARLY = Template(1.4, 1.4, f_low=12, f_final=38)


def inject(seed=0, snr=18, detectors="H1 L1 V1", template=BBH, half_length=0.1, **options):
    psds = {name: lal_curve(CURVES[name]) for name in detectors.split()}
    return simulate(np.random.default_rng(seed), template, psds, snr, half_length=half_length, **options)


def sky_map(event, **options):
    return make_sky_map(event, Options.parse(options), load_model())


def rendered(result, kind, **query):
    return render(result, Query.parse(query), kind)


def change(event, detector=None, **fields):
    """Replace fields in one trigger or in all. A callable is given the trigger."""

    def changed(trigger):
        return replace(
            trigger, **{name: value(trigger) if callable(value) else value for name, value in fields.items()}
        )

    return replace(event, triggers=tuple(changed(t) if detector in (None, t.detector) else t for t in event.triggers))


def cut(series, start, stop):
    epoch_ns = series.epoch_ns + round(start * 1e9 / series.sample_rate)
    return replace(series, epoch_ns=epoch_ns, values=series.values[start:stop])


def delayed(event, detector, seconds):
    shift = round(seconds * 1e9)
    return change(
        event, detector, time_ns=lambda t: t.time_ns + shift,
        series=lambda t: replace(t.series, epoch_ns=t.series.epoch_ns + shift),
    )  # fmt: skip


def deafened(event, detector, ratio):
    """Return the same series, with one detector's PSD saying that it is so many times less sensitive."""
    return change(event, detector, psd=lambda t: replace(t.psd, values=t.psd.values * ratio**2))


def holds(pixels, direction, probability=0.9):
    return pixels.at(healpix.finest_pixels(direction[None]))[0] >= pixels.level(probability)


def read_fits(content):
    table, header = fits.getdata(io.BytesIO(content), 1, header=True)
    return Pixels(table["UNIQ"].astype(np.int64), table["PROBDENSITY"].astype(float)), header
