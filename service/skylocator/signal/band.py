"""The low cut-off that the series were really filtered from.

A coinc.xml does not say, and pipelines use 10 to 30 Hz. A cut-off that is taken too low costs little. One that is taken
too high is ruinous: power where the covariance allows none is read as a fine detail of the waveform.
"""

from typing import NamedTuple

from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.source.refiltering import WhitenedSeries

# No detector that LAL knows hears below this, in Hz.
_LOWEST = 5.0
# Trial cut-offs are this factor apart.
_STEP = 0.75


class _Trial(NamedTuple):
    observation: Observation
    series: list[WhitenedSeries]
    log_likelihood: float


def whiten(observation: Observation, options: Options) -> tuple[Observation, list[WhitenedSeries]]:
    """Return the observation with a cut-off that takes in all of its series' power, and those series."""

    def trial(other: Observation) -> _Trial:
        # The stated band picks the samples for every trial, so that their likelihoods compare.
        pairs = zip(observation.detectors, observation.peaks, strict=True)
        series = [WhitenedSeries.of(data, peak.time, other.waveform, options.f_high_truncate) for data, peak in pairs]
        return _Trial(other, series, sum(one.log_likelihood for one in series))

    best = trial(observation)
    # A wider band also fits a little of what a wrong template leaves of a loud signal.
    needed = 8 + 0.002 * observation.network_snr**2
    while (f_low := best.observation.waveform.full * _STEP) > _LOWEST:
        lower = trial(observation.with_f_low(f_low, options))
        if lower.log_likelihood < best.log_likelihood + needed:
            break
        best = lower
    return best.observation, best.series
