"""Maps from ligo.skymap, for comparison: BAYESTAR's, and its clustered KDE of the network's samples."""

from types import SimpleNamespace
from typing import Any

import lal
import numpy as np

from skylocator.data.detectors import to_angles
from skylocator.data.event import Event, Trigger
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator.signal.sensitivity import DEFAULT_F_LOW
from skylocator.sky.skymap import Pixels


def to_bayestar_event(event: Event) -> Any:
    """Return an object with the attributes of a `ligo.skymap.io.events.Event`."""
    template = {name: value for name, value in vars(event.template).items() if name != "f_low"}
    return SimpleNamespace(singles=[_to_single(trigger) for trigger in event.triggers], template_args=template)


def _to_single(trigger: Trigger) -> SimpleNamespace:
    if trigger.psd is None or trigger.peak is None:
        raise InputError(f"{trigger.detector}: BAYESTAR needs a PSD, and the trigger's SNR and phase")
    psd = lal.CreateREAL8FrequencySeries(
        "", 0, trigger.psd.f0, trigger.psd.delta_f, lal.SecondUnit, len(trigger.psd.values)
    )
    psd.data.data = np.where(trigger.psd.values > 0, trigger.psd.values, 1)
    series = None
    if given := trigger.series:
        epoch = lal.LIGOTimeGPS(0, given.epoch_ns)
        series = lal.CreateCOMPLEX8TimeSeries(
            "", epoch, 0, 1 / given.sample_rate, lal.DimensionlessUnit, len(given.values)
        )
        series.data.data = given.values.conj() if given.is_conjugated else given.values
    time = lal.LIGOTimeGPS(0, trigger.time_ns)
    return SimpleNamespace(
        detector=trigger.detector, snr=abs(trigger.peak), phase=np.angle(trigger.peak), time=time, zerolag_time=time,
        psd=psd, snr_series=series,
    )  # fmt: skip


def run_bayestar(event: Event, **options: Any) -> Any:
    """Return BAYESTAR's table, with the waveform and band that skylocator uses by default."""
    from ligo.skymap.bayestar import localize

    return localize(to_bayestar_event(event), "IMRPhenomD", event.template.f_low or DEFAULT_F_LOW, **options)


def run_clustered_kde(directions: Floats) -> Any:
    from ligo.skymap.kde import Clustered2DSkyKDE

    return Clustered2DSkyKDE(np.column_stack(to_angles(directions)), trials=1, jobs=1).as_healpix()


def to_pixels(table: Any) -> Pixels:
    ranks = np.argsort(table["UNIQ"])
    pixels = Pixels(np.array(table["UNIQ"][ranks], np.int64), np.array(table["PROBDENSITY"][ranks], float))
    return Pixels(pixels.uniq, pixels.density / (pixels.density @ pixels.areas))
