"""The integral over phase and distance, for one orientation and arrival time.

A source at distance `r` has the optimal SNR `a = p / r`, where `p` is its SNR at unit distance. If the data match it
with the coherent SNR `s`, then its likelihood ratio, averaged over phase, is

    exp(-a^2 / 2) I0(a s) = exp(s^2 / 2) exp(-(a - s)^2 / 2) scaled_i0(a s).

Sources with `a` below `QUIET` are left out here. They cannot be told from noise, and `distance_table` counts them.
"""

from typing import NamedTuple

from skylocator.likelihood.prior import PriorTerms, log_shape
from skylocator.numerics import simd
from skylocator.numerics.bessel import scaled_i0
from skylocator.numerics.compiled import inlined
from skylocator.numerics.gauss import gauss_legendre
from skylocator.numerics.simd import Lanes

QUIET = 1.0
# Ten nodes give a Gaussian's integral over ten standard deviations to 0.1%.
_NODES, _WEIGHTS = gauss_legendre(10)
# The window of optimal SNR ends where the likelihood has fallen by these logs. The prior lifts its faint end.
_FAINT_END, _LOUD_END = 15.0, 8.0
# The log that stands for a probability of zero, so that differences stay finite.
IMPOSSIBLE = -1e30


class DistanceIntegral(NamedTuple):
    """The integral is `exp(log_norm + best_exponent(s) + log_weight)`. The variance is relative to the mean squared."""

    log_weight: Lanes
    mean: Lanes
    relative_variance: Lanes


@inlined
def allowed_snrs(prior: PriorTerms, p: Lanes) -> tuple[Lanes, Lanes]:
    """Return the range of optimal SNR that the prior allows. It is empty for a source that is quiet at any distance."""
    return simd.maximum(p * (1 / prior.furthest), QUIET), p * (1 / max(prior.nearest, 1e-20))


@inlined
def best_exponent(s: Lanes, faintest: Lanes, loudest: Lanes) -> Lanes:
    """Return the largest `a s - a^2 / 2` in a range of `a`."""
    a = simd.clip(s, faintest, loudest)
    return a * (s - 0.5 * a)


@inlined
def snr_window(s: Lanes, faintest: Lanes, loudest: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the best allowed optimal SNR, and the two ends of the window round it that holds the integral."""
    best = simd.clip(s, faintest, loudest)
    gap = simd.maximum(s - best, best - s)
    below = 2 * _FAINT_END / (simd.sqrt(gap * gap + 2 * _FAINT_END) + gap)
    above = 2 * _LOUD_END / (simd.sqrt(gap * gap + 2 * _LOUD_END) + gap)
    return best, simd.maximum(best - below, faintest), simd.minimum(best + above, loudest)


@inlined
def snr_density(prior: PriorTerms, s: Lanes, p: Lanes, a: Lanes, best: Lanes, log_shape_at_best: Lanes) -> Lanes:
    """Return the integrand per unit of optimal SNR `a`, with its exponential factors relative to those at `best`."""
    misfit = (a - best) * (0.5 * (a + best) - s)
    inverse = 1.0 / a
    return (
        simd.exp(log_shape(prior, p * inverse) - log_shape_at_best - misfit) * inverse * scaled_i0(simd.spread(a * s))
    )


@inlined
def integrate_distance(prior: PriorTerms, s: Lanes, p: Lanes) -> DistanceIntegral:
    faintest, loudest = allowed_snrs(prior, p)
    best, low, high = snr_window(s, faintest, loudest)
    log_shape_at_best = log_shape(prior, p / best)
    total = first = second = 0.0 * s
    for node in range(len(_NODES)):
        a = simd.maximum(low + (high - low) * _NODES[node], QUIET)
        weight = snr_density(prior, s, p, a, best, log_shape_at_best) * _WEIGHTS[node]
        # Moments are taken about the best distance, which keeps a narrow prior's variance in single precision.
        excess = (best - a) / a
        total += weight
        first += weight * excess
        second += weight * excess * excess
    first, second = first / total, second / total
    log_weight = log_shape_at_best + simd.log(total) + simd.log(high - low)
    return DistanceIntegral(
        simd.where_positive(high - low, log_weight, IMPOSSIBLE),
        simd.where_positive(high - low, p / best * (1.0 + first), prior.nearest),
        simd.clip((second - first * first) / ((1.0 + first) * (1.0 + first)), 0.0, 1.0),
    )


@inlined
def log_upper_limit(prior: PriorTerms, snr_squared: Lanes, p_squared: Lanes, log_time_share: Lanes) -> Lanes:
    """Return a log that the integral, times a share of the arrival times, cannot pass for any `s` and `p` up to these.

    The prior's density is at most its power law without ends, and `scaled_i0(y)` is below `1.18 / sqrt(2 pi y)`. That
    leaves a Gaussian in `a` times `a^-m`. From `a = 1` to `s`, that power lies below the exponential through its ends,
    and beyond `s` below its value there. Apart from this, no source fits better than the best one that is allowed.
    """
    # The integral rises with `s`, and the limit is tight only where `s` is well above 1.
    s = simd.sqrt(simd.maximum(snr_squared, 9.0))
    log_s, m = simd.log(s), prior.slope + 1.5
    steepness = m * log_s / (s - 1.0)
    log_gaussian = simd.log(1.18 * (simd.exp(0.5 * steepness * steepness) + 0.5))
    log_volume = prior.log_norm + 0.5 * prior.slope * simd.log(p_squared) - (m + 0.5) * log_s
    best_allowed = best_exponent(s, 0.0, allowed_snrs(prior, simd.sqrt(p_squared))[1])
    if prior.slope < 0:
        # The power law then rises without limit as `p` falls.
        return best_allowed
    return simd.minimum(0.5 * s * s + (log_volume + log_gaussian + log_time_share), best_allowed)
