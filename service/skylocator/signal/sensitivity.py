"""How a template's SNR is spread over frequency in a detector."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import lal
import lalsimulation
import numpy as np

from skylocator.data.event import Template
from skylocator.data.psd import Psd, nominal_psd
from skylocator.errors import InputError
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.options import DEFAULTS

DEFAULT_F_LOW = 20.0
_HIGHEST_FREQUENCY = 2048.0
_STEPS = np.linspace(0, 1, 201)


@dataclass(frozen=True, eq=False)
class Waveform:
    """A template of the approximant `name`, in a band of logarithmic bins between `edges` (Hz).

    It reaches its full strength at the frequency `full`, which is the first edge unless it fades in.
    """

    template: Template
    name: str
    edges: Floats
    full: float

    @classmethod
    def of(cls, template: Template, name: str = DEFAULTS.waveform, taper: bool = False) -> Self:
        total_mass = (template.mass1 + template.mass2) * lal.MTSUN_SI
        if name.endswith("-uberbank") and template.mass1 + template.mass2 < 4:
            name = "TaylorF2threePointFivePN"
        end = 1 / (6**1.5 * math.pi * total_mass) if _is_inspiral(name) else 0.199 / total_mass
        low, high = template.f_low or DEFAULT_F_LOW, min(template.f_final or math.inf, end, _HIGHEST_FREQUENCY)
        if high < low + 1:
            raise InputError(
                f"the template has no band: f_low is {low:g} Hz, and f_final or its masses end it at {high:g}"
            )
        start, full = _fade_in(template, low) if taper else (low, low)
        return cls(template, name, start * (high / start) ** _STEPS, full)

    @cached_property
    def centres(self) -> Floats:
        return np.sqrt(self.edges[1:] * self.edges[:-1])

    @cached_property
    def strain(self) -> Complexes:
        """The strain at the `centres`, for its amplitude. In that, waveforms differ mainly by reaching the merger."""
        return self._at(self.centres, lalsimulation.IMRPhenomD)

    @property
    def is_phenom_d(self) -> bool:
        return "IMRPhenomD" in self.name or "IMRPhenomPv" in self.name

    def pipeline_strain(self, frequencies: Floats) -> Complexes:
        """Return the strain with the pipeline's own phase. IMRPhenomXAS stands in for models that need data files."""
        return self._at(frequencies, lalsimulation.IMRPhenomD if self.is_phenom_d else lalsimulation.IMRPhenomXAS)

    def _at(self, frequencies: Floats, with_merger: int) -> Complexes:
        settings = lal.CreateDict()
        if _is_inspiral(self.name) and self.name.endswith("threePointFivePN"):
            lalsimulation.SimInspiralWaveformParamsInsertPNAmplitudeOrder(settings, 7)
        approximant = lalsimulation.TaylorF2 if _is_inspiral(self.name) else with_merger
        strain = strain_at(self.template, frequencies, approximant, settings, self.full)
        if self.full > self.edges[0]:
            strain *= (
                np.sin(np.pi / 2 * np.clip((frequencies - self.edges[0]) / (self.full - self.edges[0]), 0, 1)) ** 2
            )
        return strain


def _is_inspiral(name: str) -> bool:
    return "Taylor" in name or name == "SPAtmplt"


def _fade_in(template: Template, f_low: float) -> tuple[float, float]:
    """Return the frequencies between which LAL's SimInspiralFD, and so ligo.skymap, fades a template in.

    It reaches full strength by an orbit of 9 total masses, and starts a tenth of the chirp's length earlier.
    """
    mass1, mass2 = template.mass1 * lal.MSUN_SI, template.mass2 * lal.MSUN_SI
    full = min(f_low, 1 / (9**1.5 * math.pi * (template.mass1 + template.mass2) * lal.MTSUN_SI))
    chirp = lalsimulation.SimInspiralChirpTimeBound(full, mass1, mass2, template.spin1z, template.spin2z)
    return lalsimulation.SimInspiralChirpStartFrequencyBound(1.1 * chirp, mass1, mass2), full


def strain_at(
    template: Template,
    frequencies: Floats,
    approximant: int = lalsimulation.IMRPhenomD,
    settings: object = None,
    f_ref: float | None = None,
) -> Complexes:
    """Return the plus polarization of a face-on template at 1 Mpc, in 1/Hz.

    Its phase is set at `f_ref`, by default the first frequency. Detectors whose phases are compared must share one.
    """
    sequence = lal.CreateREAL8Vector(len(frequencies))
    sequence.data = frequencies
    masses = template.mass1 * lal.MSUN_SI, template.mass2 * lal.MSUN_SI
    spins = 0, 0, template.spin1z, 0, 0, template.spin2z
    try:
        plus, _ = lalsimulation.SimInspiralChooseFDWaveformSequence(
            0, *masses, *spins, f_ref or frequencies[0], 1e6 * lal.PC_SI, 0, settings, approximant, sequence
        )
    except RuntimeError as error:
        raise InputError(f"no waveform has mass1 {template.mass1:g} and mass2 {template.mass2:g}") from error
    return np.array(plus.data.data)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A template in one detector's noise.

    `horizon` is the distance in Mpc at which a face-on, overhead source has SNR 1. `shares` are the parts of the
    squared SNR in the waveform's bins, and the two frequencies (Hz) are their mean and standard deviation.
    """

    edges: Floats
    shares: Floats
    horizon: float
    mean_frequency: float
    bandwidth: float

    @classmethod
    def of(cls, waveform: Waveform, psd: Psd | None, f_high_truncate: float = DEFAULTS.f_high_truncate) -> Self:
        psd = psd or nominal_psd()
        integral = psd.inverse_integral(np.minimum(waveform.edges, f_high_truncate * psd.f_max))
        power = 4 * np.abs(waveform.strain) ** 2 * np.maximum(integral[1:] - integral[:-1], 0)
        sigmasq = float(power.sum())
        if not 1e-6 < sigmasq < 1e18:
            raise InputError(
                f"the PSD, from {psd.f0:g} to {psd.f_max:g} Hz, gives no usable sensitivity in the template's band, "
                f"{waveform.edges[0]:g} to {waveform.edges[-1]:g} Hz"
            )
        shares = power / sigmasq
        mean = float(shares @ waveform.centres)
        bandwidth = math.sqrt(shares @ (waveform.centres - mean) ** 2)
        return cls(waveform.edges, shares, math.sqrt(sigmasq), mean, max(bandwidth, 0.3))

    @cached_property
    def peak_density(self) -> float:
        """The largest share of the squared SNR in one hertz."""
        return float((self.shares / (self.edges[1:] - self.edges[:-1])).max())

    @property
    def reach(self) -> float:
        """The seconds each side of its peak over which a series tells of the source. More adds next to nothing."""
        return max(0.1, 2 / self.bandwidth)

    def quantile(self, share: float) -> float:
        """Return the frequency below which a share of the squared SNR lies."""
        return float(np.interp(share, np.append(0, np.cumsum(self.shares)), self.edges))

    def on_grid(self, delta_f: float, count: int) -> Floats:
        """Return the shares in `count` even bins centred on multiples of `delta_f`."""
        running = np.concatenate([[0], np.cumsum(self.shares)])
        return np.asarray(np.diff(np.interp((np.arange(count + 1) - 0.5) * delta_f, self.edges, running)))

    def autocorrelation(self) -> tuple[float, Complexes]:
        """Return a sample rate, and one second of the SNR series of a unit signal that peaks in its middle."""
        rate = 2 ** math.ceil(math.log2(max(2 * self.edges[-1], 256)))
        return rate, np.fft.fftshift(np.fft.ifft(self.on_grid(1, rate), norm="forward"))
