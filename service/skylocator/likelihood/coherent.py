"""The coherent likelihood of a direction, integrated over time, phase, orientation and distance.

The model is BAYESTAR's: Singer & Price 2016, Phys. Rev. D 93, 024013. docs/methods.md has the derivation.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.distance_table import distance_table
from skylocator.likelihood.integration import Model, ceilings, integrate
from skylocator.likelihood.prior import DistancePrior
from skylocator.likelihood.projection import Detectors
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import ResampledSnr
from skylocator.sky.mesh import Density

# The trapezoid rule's error on a Gaussian is 2 exp(-2 pi^2 / step^2): 0.2% at this step, in standard deviations.
_TIME_STEP = 1.7


class Marginals(NamedTuple):
    """For each direction: the log likelihood ratio, and the mean and standard deviation of distance in Mpc."""

    log_density: Floats
    distance_mean: Floats
    distance_std: Floats


class CoherentLikelihood(Density[Marginals]):
    """The likelihood of one template in one set of detectors. `factor` multiplies both the SNRs and the horizons."""

    heeds_floor = True

    def __init__(self, observation: Observation, prior: DistancePrior, factor: float) -> None:
        assert observation.horizons is not None
        self.prior = prior
        self._observation, self._factor = observation, factor
        self.is_noisy = not observation.stands_out
        time_step = min(_TIME_STEP * observation.timing_error, observation.half_window / 8)
        # Cubic interpolation changes the log likelihood by (angle per sample)^4 snr^2 / 40, or 0.016 at this rate.
        fine_rate = observation.fastest_rotation * math.sqrt(max(observation.network_snr, 4)) / 0.9
        self.snrs = ResampledSnr.of(
            observation, time_step, math.ceil(time_step * fine_rate), factor, _precision(observation, prior)
        )
        sensitivities = factor * observation.horizons / prior.reach
        self.model = Model(
            Detectors(observation.positions, observation.tensors * sensitivities[:, None, None], self.snrs.table),
            prior.terms,
            distance_table(prior),
            prior.is_default,
            prior.has_own_limits,
            factor * observation.network_snr,
            math.log(time_step / (2 * observation.half_window)),
            float(sensitivities @ sensitivities),
        )

    @cached_property
    def resolution(self) -> float:  # type: ignore[override]
        return self._observation.resolution / self._factor

    def __call__(self, directions: Floats, floor: float = -math.inf) -> Marginals:
        log_density, mean, deviation = integrate(self.model, directions, floor)
        return Marginals(log_density, mean * self.prior.reach, deviation * self.prior.reach)

    def ceiling(self, directions: Floats, radii: Floats, floor: float) -> Floats:
        """Limit the log likelihood as if any direction could make coherent use of all of the SNR at its delays."""
        return ceilings(self.model, directions, radii, floor)


def _precision(observation: Observation, prior: DistancePrior) -> type[np.floating]:
    """Return double precision where single's rounding of 3e-7 could move a likelihood by a few percent."""
    assert observation.horizons is not None
    is_narrow = prior.minimum > 0.97 * prior.maximum
    # Where the sensitive detectors are blind, the rounding grows by the square of the ratio of sensitivities.
    is_lopsided = observation.snrs @ (observation.horizons.max() / observation.horizons) > 600
    return np.float64 if is_narrow or is_lopsided else observation.precision
