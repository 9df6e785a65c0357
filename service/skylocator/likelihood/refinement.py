"""The refined method: the likelihood under a request's prior, and what it gives beyond a map."""

import math

import numpy as np

from skylocator.errors import InputError
from skylocator.likelihood.coherence import log_coherence
from skylocator.likelihood.coherent import CoherentLikelihood, default_prior
from skylocator.likelihood.distance import DistancePrior
from skylocator.numerics.arrays import Floats
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.sky.ansatz import ansatz_parameters
from skylocator.sky.mesh import Mesh
from skylocator.sky.skymap import Pixels, Refinement


class Refiner:
    def __init__(self, observation: Observation, options: Options) -> None:
        assert observation.horizons is not None and options.rescale_loglikelihood is not None
        self._observation, self._horizons, self._factor = (
            observation,
            observation.horizons,
            options.rescale_loglikelihood,
        )
        furthest = options.max_distance or default_prior(self._horizons).maximum
        self._prior = DistancePrior(options.min_distance, furthest, options.prior_distance_power, options.cosmology)
        self.likelihood = CoherentLikelihood(observation, self._horizons, self._factor, self._prior)

    def finish(self, mesh: Mesh) -> tuple[Pixels, Refinement]:
        """Read off a mesh of `likelihood`."""
        uniq, (log_likelihood, means, deviations) = mesh.leaves()
        if log_likelihood.max() == -np.inf:
            raise InputError("no source between min_distance and max_distance can give these SNRs")
        pixels, log_evidence = Pixels.normalized(uniq, log_likelihood)
        coherence = log_coherence(self._observation, self._horizons, log_evidence, self._factor, self._prior)
        # Thresholds downstream rely on BAYESTAR's norm. It divides each evidence by 2 pi once more than its priors
        # call for, and by the Euclidean volume even under a cosmological prior.
        log_norm = math.log(2 * math.pi / self._prior.comoving_share)
        return pixels, Refinement(
            ansatz_parameters(means, deviations),
            *_overall_distance(pixels, means, deviations),
            log_coherence=coherence,
            log_bci=coherence + (len(self._horizons) - 1) * log_norm,
            log_bsn=log_evidence - log_norm,
            agreement=float(np.mean(pixels.at(mesh.samples) >= pixels.level(0.9))) if len(mesh.samples) else None,
        )


def _overall_distance(pixels: Pixels, means: Floats, deviations: Floats) -> tuple[float, float]:
    known = np.isfinite(means)
    weights, means, deviations = (pixels.density * pixels.areas)[known], means[known], deviations[known]
    # These are not dot products, because BLAS would wake its threads for them and leave them spinning.
    mean = np.sum(weights * means) / weights.sum()
    return float(mean), math.sqrt(np.sum(weights * (deviations**2 + (means - mean) ** 2)) / weights.sum())
