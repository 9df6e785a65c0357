"""Series that hold more than a signal and noise of unit variance, and what is to blame.

A wrong template leaves a share of the signal, and leaves the same shape in every detector. A glitch, a line or a wrong
PSD belongs to one detector. A wrong normalization raises them all alike, with no shape in common.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from skylocator.errors import InputError
from skylocator.signal.detector_data import DetectorData
from skylocator.signal.resampling import resample
from skylocator.signal.residual import Residual, Stretch, noise_floor

# Real noise runs this far above its PSD's variance, and a stand-in for a missing PSD is off by this factor more.
_REAL_NOISE, _WITHOUT_PSD = 1.3, 1.3
# A bank's templates leave up to this share of the squared SNR. One precessing source in ten leaves more.
USUAL_MISMATCH = 0.1
# No source that a template found leaves more than the template took.
_WORST_MISMATCH = 1.0
# Variances from thirty modes or more, of the same noise, nearly always lie within the first factor. Two of them
# usually lie within the second.
_ALIKE, _EQUAL = 2.2, 1.35
# A signal that its template barely matches can raise every variance to 4, or further but unequally.
_GROSS = 6.0


@dataclass(frozen=True, eq=False)
class Fit:
    """One detector's series beside its model."""

    data: DetectorData
    stretch: Stretch
    residual: Residual

    @classmethod
    def of(cls, data: DetectorData, stretch: Stretch) -> Self:
        return cls(data, stretch, stretch.residual(data))

    @property
    def variance(self) -> float:
        return self.residual.variance / (1 if self.data.psd else _WITHOUT_PSD)

    @property
    def mismatch(self) -> float:
        """The share of its peak's squared SNR that is left beyond five standard deviations of noise."""
        return self.share_above(_REAL_NOISE + 5 / math.sqrt(self.residual.modes)) / (1 if self.data.psd else 2)

    def share_above(self, variance: float) -> float:
        return (self.variance - variance) * 2 * self.residual.modes / max(self.residual.snr_squared, 1)

    def shares_its_excess(self, fits: Sequence["Fit"]) -> bool:
        return any(self._resembles(other) for other in fits if other is not self and other.variance > _REAL_NOISE)

    @property
    def is_like_noise(self) -> bool:
        """Whether a large excess fills the band evenly, where a signal's would follow the template's power."""
        if self.variance < 4 or self.mismatch < USUAL_MISMATCH / 10:
            return False
        variance, modes = self.at_high_frequencies()
        return modes > 10 and abs(math.log(variance / self.residual.variance)) < 0.25

    def is_damaged(self, fits: Sequence["Fit"]) -> bool:
        """Tell whether more is left than any template could leave, or three times what a loud neighbour allows."""
        seen = (other.share_above(1 - 2 / math.sqrt(other.residual.modes)) for other in fits if other is not self)
        return self.mismatch > min([_WORST_MISMATCH, *(USUAL_MISMATCH + 3 * max(share, 0) for share in seen)])

    def _resembles(self, other: "Fit") -> bool:
        """Compare the residuals at every lag, since a poor template's series has several peaks."""
        own, stretch = self.residual, self.stretch
        values = resample(
            other.data, other.stretch.peak_time - stretch.peak * stretch.step, stretch.step, len(own.values)
        )
        theirs = replace(stretch, values=values).residual(self.data).values
        spectra = np.fft.fft([own.values, theirs], 2 * len(theirs))
        # Padding the product's spectrum gives the lags between samples too.
        common = np.abs(np.fft.ifft(spectra[0] * spectra[1].conj(), 8 * len(theirs))).max() * 4
        norms = np.vdot(own.values, own.values).real * np.vdot(theirs, theirs).real
        # This is the squared correlation if all of both excesses is the one signal.
        expected = (1 - 1 / own.variance) * (1 - 1 / other.residual.variance)
        # Unrelated residuals pass this at some lag about once in a hundred times.
        by_chance = 1 - math.exp(-(math.log(own.modes) + 5.5) / own.modes)
        return bool(common**2 > max(0.3 * expected, by_chance) * norms)

    def at_high_frequencies(self) -> tuple[float, float]:
        """Return the variance in the top quarter of the template's power, and its modes."""
        spectrum, values, step = self.data.spectrum, self.residual.values, self.stretch.step
        frequencies = np.arange(len(values)) / (len(values) * step)
        density = np.interp(frequencies, spectrum.edges[1:], spectrum.shares / np.diff(spectrum.edges), right=0)
        expected = (density / (density + noise_floor(self.data)))[high := frequencies > spectrum.quantile(0.75)]
        modes = float(expected.sum()) + 1e-9
        return float(np.sum(np.abs(np.fft.fft(values, norm="ortho")[high]) ** 2)) / (2 * modes), modes


def excess_in_all(fits: Sequence[Fit]) -> list[float] | None:
    """Return the variances to divide out if the noise is too loud in every detector. Refuse a gross normalization."""
    variances = [fit.variance for fit in fits]
    has_psds = all(fit.data.psd for fit in fits)
    if len(fits) > 1 and _are_all_too_loud(fits):
        if has_psds and any(low > _GROSS and high < _EQUAL * low for low, high in pairwise(sorted(variances))):
            raise _misnormalized(fits)
        if max(variances) > _ALIKE * min(variances):
            return [fit.residual.variance for fit in fits]
        variance, _ = _pooled([(fit.residual.variance, fit.residual.modes) for fit in fits])
        return [variance] * len(fits)
    if max(variances) < 0.75 and has_psds:
        variance, error = _pooled([(fit.variance, fit.residual.modes) for fit in fits])
        # A simulation without noise is no fault, and leaves only a little of its signal.
        has_noise = all(fit.share_above(0.02) > 0.05 for fit in fits)
        if variance < 0.85 * math.exp(-5 * error) and has_noise:
            raise _misnormalized(fits)
    return None


def _are_all_too_loud(fits: Sequence[Fit]) -> bool:
    # The worst is set aside, so that one glitch cannot condemn the rest.
    rest = sorted(fits, key=lambda fit: fit.variance)[:-1]
    variance, error = _pooled([(fit.variance, fit.residual.modes) for fit in rest])
    if rest[0].variance <= 1.25 or variance <= 1.25 + 3.5 * error or _follow_their_signals(fits):
        return False
    # A precessing signal leaves its excess where the template is strongest, and noise fills the band.
    high, error = _pooled([fit.at_high_frequencies() for fit in fits])
    fills_band = high > variance * 0.85 * math.exp(-2.5 * error)
    return fills_band and not any(fit.shares_its_excess(fits) for fit in fits)


def _follow_their_signals(fits: Sequence[Fit]) -> bool:
    """Tell whether a mismatch, which leaves most in the loudest, explains the variances as well as one for all."""
    variances, modes, snrs_squared = np.array(
        [(fit.variance, fit.residual.modes, fit.residual.snr_squared) for fit in fits]
    ).T
    mismatches = np.geomspace(1e-5, _WORST_MISMATCH, 70)[:, None]
    models = np.vstack(
        [np.full(len(fits), variances @ modes / modes.sum()), 1 + mismatches * snrs_squared / (2 * modes)]
    )
    # A mismatch differs between detectors by a fifth or so, which is as if each had at most 25 modes.
    log_likelihoods = -np.sum(np.minimum(modes, 25) * (variances / models + np.log(models)), axis=1)
    # An ordinary mismatch gets the benefit of the doubt, and a gross one must fit clearly better.
    log_odds = np.where(mismatches[:, 0] < 1.5 * USUAL_MISMATCH, 5, -5)
    return bool((log_likelihoods[1:] + log_odds).max() > log_likelihoods[0])


def _pooled(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return the mean of variances that are paired with their modes, and its standard deviation for true noise."""
    total = sum(modes for _, modes in parts)
    return sum(variance * modes for variance, modes in parts) / total, 1 / math.sqrt(total)


def _misnormalized(fits: Sequence[Fit]) -> InputError:
    found = ", ".join(f"{fit.residual.variance:.2g} in {fit.data.name}" for fit in fits)
    return InputError(
        f"the SNR series' normalization is wrong, or every detector's data are bad: the noise's variance should be 1 "
        f"in each part, and is {found}"
    )
