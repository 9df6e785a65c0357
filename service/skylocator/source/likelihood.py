"""The likelihood of masses and spins, relative to a reference waveform's.

A few dozen sets of direction and orientation are drawn from the reference's posterior. At one set, a binary's
likelihood is integrated over arrival time, phase and distance, and divided by the reference's there. The mean of that
ratio over the sets is the ratio of the two waveforms' evidences. Where other masses favour other parts of the sky, the
sets come from the posteriors of several anchors, and the mean of their likelihoods stands in for the reference's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.distance import allowed_snrs, best_exponent, integrate_distance
from skylocator.likelihood.draws import draw
from skylocator.likelihood.prior import DistancePrior, PriorTerms
from skylocator.numerics import simd
from skylocator.numerics.arrays import Complexes, Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH
from skylocator.signal.observation import Observation
from skylocator.signal.sensitivity import strain_at
from skylocator.sky.mesh import FOR_AN_INTEGRAL, resolve
from skylocator.source.prior import Binaries
from skylocator.source.ratios import Nodes, Reference
from skylocator.source.refiltering import Refilter, WhitenedSeries
from skylocator.source.waveform import SIGNAL_MODEL

# There are more sets for several anchors, and for a given range of distance. The second count divides among anchors.
_SETS, _MORE_SETS = 32, 96
# Within a given range of distance, a louder waveform needs another inclination. So the sets are then drawn for a range
# this much wider at each end.
_WIDER = 1.3
# The step between a set's sixteen arrival times, in timing errors. The trapezoid rule is then good to 1e-4.
_TIME_STEP = 1.4
# At this factor, 90% intervals hold 87% of simulated sources at SNR 9 to 40 with precession and higher modes.
_MASS_FACTOR = 0.8


def mass_factor(factor: float) -> float:
    """Return the factor on the SNR for masses and spins, which precession biases more than it does the sky."""
    return min(factor, max(factor**3, _MASS_FACTOR))


class Fits(NamedTuple):
    """Logs of the likelihood and of the SNR at unit distance, each over the reference's, and the squared coherent SNR.

    `log_widened` is `log_ratio` with room for the signal model's errors. `merger_delay` is how long after the
    template's arrival time a binary merges, in seconds.
    """

    log_ratio: Floats
    log_widened: Floats
    log_loudness: Floats
    snr_squared: Floats
    merger_delay: Floats


class _Sets(NamedTuple):
    """What the kernel reads, in units of the prior's reach, with real and imaginary parts on an axis of two.

    `overlaps` (sets, nodes, 2, times) give (d|h), and `norms` (detectors, nodes, 2, nodes) each detector's (h|h), which
    counts with the squared responses `powers` (sets, detectors).
    """

    overlaps: Floats
    norms: Floats
    powers: Floats


class SourceLikelihood:
    """The first of the `anchors` is the reference, whose own `log_evidence` the ratios are relative to.

    Its `merger_delay` is the one at which it was found to fit. With None, it is lined up with the template.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        observation: Observation,
        series: Sequence[WhitenedSeries],
        nodes: Nodes,
        anchors: Binaries,
        merger_delay: float | None,
        prior: DistancePrior,
        factor: float,
    ) -> None:
        self._observation, self._prior, self._factor = observation, prior, factor
        self._reference = Reference.of(nodes, anchors.take([0]))
        strains = [
            strain_at(anchors.template(), one.frequencies, SIGNAL_MODEL, f_ref=observation.waveform.full)
            for one in series
        ]
        self._delay = -_lag_behind_template(series[0], strains[0]) if merger_delay is None else merger_delay
        self._refilters = [
            Refilter(one, strain * np.exp(-2j * np.pi * one.frequencies * self._delay), nodes.frequencies)
            for one, strain in zip(series, strains, strict=True)
        ]

        count = len(anchors.chirp_mass)
        self.sets = _MORE_SETS if count > 1 or prior.has_own_limits else _SETS
        if prior.has_own_limits:
            prior = replace(prior, minimum=prior.minimum / _WIDER, maximum=prior.maximum * _WIDER)
        drawn = [_draw_from(rng, anchor, prior, factor, self.sets // count) for anchor in self.observations(anchors)]
        log_evidences, arrivals, responses = zip(*drawn, strict=True)
        self._sets = self._tabulate(np.concatenate(arrivals), np.concatenate(responses))
        ratios = self._reference.ratios(anchors, observation.precision)[0]
        logs, log_loudness, _ = self._evaluate(prior, ratios, np.tile(np.arange(self.sets), (count, 1)))
        self.log_evidence: float = log_evidences[0]
        normalized = logs - np.array(log_evidences)[:, None] + self.log_evidence
        self._log_drawn = np.logaddexp.reduce(normalized) - math.log(count)
        self._log_loudness = log_loudness[0]

    def __call__(self, binaries: Binaries, sets: Integers) -> Fits:
        """Return each binary's fits at its own row of `sets` (binaries, n). Every array has that shape."""
        ratios, delays = self._reference.ratios(binaries, self._observation.precision)
        logs, log_loudness, snr_squared = self._evaluate(self._prior, ratios, sets)
        log_ratio, log_loudness = logs - self._log_drawn[sets], log_loudness - self._log_loudness[sets]
        # The volume in which a binary can be seen is no part of its fit, and is not widened.
        log_volume = self._prior.terms.slope * log_loudness
        log_widened = log_volume + (mass_factor(self._factor) / self._factor) ** 2 * (log_ratio - log_volume)
        merger_delay = np.broadcast_to((delays + self._delay)[:, None], sets.shape)
        return Fits(log_ratio, log_widened, log_loudness, snr_squared, merger_delay)

    def observations(self, binaries: Binaries) -> list[Observation]:
        """Return what would have been observed with each binary as the template."""
        return [
            self._observation.with_detectors([refilter.refiltered(real + 1j * imag) for refilter in self._refilters])
            for real, imag in self._reference.ratios(binaries, np.float64)[0]
        ]

    def _evaluate(self, prior: DistancePrior, ratios: Floats, sets: Integers) -> Floats:
        order, values = np.argsort(sets.astype(np.uint8), axis=None, kind="stable"), np.empty((3, sets.size))
        values[:, order] = _integrate_pairs(
            self._sets, prior.terms, ratios, order // sets.shape[1], sets.ravel()[order]
        )
        return values.reshape(3, *sets.shape)

    def _tabulate(self, arrivals: Floats, responses: Complexes) -> _Sets:
        """Tabulate sets from their arrival times and responses (sets, detectors), as `_draw_from` gives them."""
        steps = (np.arange(WIDTH) - (WIDTH - 1) / 2) * _TIME_STEP * self._observation.timing_error / self._factor
        overlaps = sum(
            refilter.overlaps((times[:, None] + steps).ravel()).reshape(-1, self.sets, WIDTH) * response.conj()[:, None]
            for refilter, times, response in zip(self._refilters, arrivals.T, responses.T, strict=True)
        )
        norms = np.array([refilter.norm_matrix for refilter in self._refilters])
        return _Sets(
            self._in_parts(self._factor * np.swapaxes(overlaps, 0, 1)),
            self._in_parts(norms / self._prior.reach**2),
            np.abs(responses * self._prior.reach) ** 2,
        )

    def _in_parts(self, values: Complexes) -> Floats:
        parts = np.stack([values.real, values.imag], axis=-2)
        # Tiny values would be subnormal, and slow, in the kernel's products.
        return np.ascontiguousarray(np.where(np.abs(parts) > 1e-15, parts, 0), self._observation.precision)


def _draw_from(
    rng: np.random.Generator, observation: Observation, prior: DistancePrior, factor: float, count: int
) -> tuple[float, Floats, Complexes]:
    """Return a template's log evidence, and draws (count, detectors) of the arrival times and the responses.

    The inner products hold the horizons, so the responses are antenna patterns times the factor over the prior's reach.
    """
    assert observation.horizons is not None
    likelihood = CoherentLikelihood(observation, prior, factor)
    mesh = resolve(likelihood, FOR_AN_INTEGRAL)
    draws = draw(rng, likelihood, mesh.uniq, mesh.values.log_density, count)
    arrivals = observation.peaks[0].time + draws.time[:, None] - draws.directions @ observation.positions.T
    return mesh.log_mean, arrivals, draws.responses / observation.horizons


def _lag_behind_template(series: WhitenedSeries, strain: Complexes) -> float:
    """Return the seconds after which a waveform that merges at 0 peaks in the template's series."""
    values, rate = series.to_times(strain * series.template, 4)
    power = np.abs(values) ** 2
    peak = int(power.argmax())
    before, top, after = power.take([peak - 1, peak, peak + 1], mode="wrap")
    summit = peak + (after - before) / (2 * (2 * top - before - after))
    return float((summit + len(values) / 2) % len(values) - len(values) / 2) / rate


@kernel
def _integrate_pairs(sets: _Sets, prior: PriorTerms, ratios: Floats, rows: Integers, chosen: Integers) -> Floats:
    """Return rows of the log likelihood, the log of `p` and `s^2`, for pairs of a ratio and a set, sorted by set."""
    values = np.ones((3, len(rows) + WIDTH))
    norm = np.empty_like(sets.norms[0])
    for pair in range(len(rows)):
        if pair == 0 or chosen[pair] != chosen[pair - 1]:
            _sum_norms(sets.norms, sets.powers[chosen[pair]], norm)
        p_squared = max(_quadratic_form(norm, ratios[rows[pair]]), 1e-30)
        snr_squared = _overlap_squared(sets.overlaps[chosen[pair]], ratios[rows[pair]]) * (1 / p_squared)
        best = simd.largest(snr_squared)
        weights = simd.exp(0.5 * (snr_squared - best))
        total = simd.total(weights)
        # The times share one distance integral, at their mean coherent SNR.
        shortfall = simd.total(weights * (best - snr_squared)) / total
        values[0, pair] = math.log(total) + shortfall / 2
        values[1, pair] = p_squared
        values[2, pair] = max(1.0 * best - shortfall, 0.0)
    for start in range(0, len(rows), WIDTH):
        p, s = simd.sqrt(simd.load(values[1], start)), simd.sqrt(simd.load(values[2], start))
        faintest, loudest = allowed_snrs(prior, p)
        log = best_exponent(s, faintest, loudest) + integrate_distance(prior, s, p).log_weight + prior.log_norm
        simd.store(values[0], start, simd.load(values[0], start) + log)
        simd.store(values[1], start, simd.log(p))
    return values[:, :-WIDTH]


@inlined
def _sum_norms(norms: Floats, powers: Floats, norm: Floats) -> None:
    for start in range(0, norm.size, WIDTH):
        total = simd.like(norm, 0.0)
        for k in range(len(norms)):
            total += simd.load(norms, k * norm.size + start) * powers[k]
        simd.store(norm, start, total)


@inlined
def _quadratic_form(matrix: Floats, ratio: Floats) -> float:
    """Return `r^H Q r` for a Hermitian `Q`. The rows above a block of columns stand for those below it too."""
    nodes, total = ratio.shape[1], simd.like(matrix, 0.0)
    for start in range(0, nodes, WIDTH):
        for first, last, copies in ((0, start, 2.0), (start, start + WIDTH, 1.0)):
            # Four running sums keep the processor's pipelines full.
            a = b = c = d = simd.like(matrix, 0.0)
            for row in range(first, last):
                real, imag = (
                    simd.load(matrix, 2 * row * nodes + start),
                    simd.load(matrix, (2 * row + 1) * nodes + start),
                )
                a += real * ratio[0, row]
                b += imag * ratio[1, row]
                c += imag * ratio[0, row]
                d += real * ratio[1, row]
            total += ((a + b) * simd.load(ratio, start) - (c - d) * simd.load(ratio, nodes + start)) * copies
    return float(1.0 * simd.total(total))


@inlined
def _overlap_squared(overlaps: Floats, ratio: Floats) -> simd.Lanes:
    """Return `|(d|h)|^2` with one arrival time in each lane."""
    a = b = c = d = simd.like(overlaps, 0.0)
    for node in range(ratio.shape[1]):
        real, imag = simd.load(overlaps, 2 * node * WIDTH), simd.load(overlaps, (2 * node + 1) * WIDTH)
        a += real * ratio[0, node]
        b += imag * ratio[1, node]
        c += imag * ratio[0, node]
        d += real * ratio[1, node]
    return (a + b) * (a + b) + (c - d) * (c - d)
