"""The coherent likelihood of a direction, integrated over time, phase, orientation and distance.

The model is BAYESTAR's: Singer & Price 2016, Phys. Rev. D 93, 024013.
"""

import math

import numpy as np

from skylocator.likelihood.distance import DistancePrior
from skylocator.likelihood.envelope import envelope
from skylocator.likelihood.orientation import (
    best_face_on,
    bounding_box,
    cut_level,
    integrate_orientations,
    spokes_needed,
)
from skylocator.likelihood.projection import (
    NETWORK_ROWS,
    face_network,
    first_time_at,
    keep_times,
    live_blocks,
    scan_times,
)
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import kernel
from skylocator.numerics.simd import WIDTH
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import SnrTable
from skylocator.sky.mesh import Density

# A direction whose best x is this far below the leader's is only estimated. That is exp(-15) in likelihood.
_NEGLIGIBLE = 30.0
# One that is further below than these gets at most four spokes, or two.
_MINOR, _SLIGHT = 14.0, 20.0
# An arrival time is kept down to this far below the leader, or else nearer to the direction's own best.
_WORTH_A_TIME = 24.0
# Below this x the distance integral varies too much for all of the arrival times to share it,
# and times a little further down still count. The likelihood is then smooth enough for three spokes.
_FAINT = 36.0
# Runs of directions are visited in steps of this prime, so that a good leader turns up early.
_SCRAMBLE = 2_147_483_647


class CoherentLikelihood(Density):
    """Maps directions (n, 3) to three rows: log likelihood ratio, mean distance and its standard deviation in Mpc.

    `factor` multiplies both the SNRs and the `horizons`. The default prior is uniform in volume, out to where the
    most sensitive detector sees a face-on, overhead source at SNR 4. Negligible directions have infinite distance.
    `spokes` is the most values of the polarization angle to use.
    """

    def __init__(
        self,
        observation: Observation,
        horizons: Floats,
        factor: float = 1.0,
        prior: DistancePrior | None = None,
        spokes: int = 10,
    ) -> None:
        self.prior = prior or default_prior(horizons)
        self.resolution = observation.resolution / factor
        if not observation.stands_out:
            # Every arrival time then counts in every direction, and the map's fine detail is all noise.
            self.max_splits //= 3
        self._positions, self._traces, self._factor = observation.positions, observation.traces.table, float(factor)
        self._log_time_share = math.log(observation.traces.time_step / (2 * observation.half_window))
        tensors = observation.tensors * (factor * horizons / self.prior.maximum)[:, None, None]
        faint = (factor * observation.network_snr) ** 2 < _FAINT
        spokes = min(spokes, 3) if faint else spokes
        smooth = not faint and self.prior == default_prior(horizons)
        self._arguments = (
            self._positions,
            tensors,
            self._traces,
            self._factor,
            faint,
            spokes,
            self.prior.table(),
            smooth,
        )
        # The log likelihood and mean x of the best direction so far.
        self._leader = (-math.inf, -math.inf)

    def __call__(self, directions: Floats) -> Floats:
        values, self._leader = _evaluate(directions, *self._arguments, self._leader)
        values[0] += self._log_time_share
        values[1:] *= self.prior.maximum
        return values

    def ceiling(self, directions: Floats, radii: Floats) -> Floats:
        """Limit the log likelihood as if any direction could make coherent use of all of the SNR at its delays."""
        log_likelihood, x = self._leader
        blocks = live_blocks(self._traces.ceiling, (x - _WORTH_A_TIME) / self._factor**2)
        limits = self._factor**2 * envelope(directions, radii, self._positions, self._traces, blocks)
        return np.asarray(log_likelihood + self._log_time_share + (limits - max(x, 0)) / 2)


def default_prior(horizons: Floats) -> DistancePrior:
    return DistancePrior(0, float(horizons.max()) / 4)


@kernel
def _evaluate(
    directions: Floats,
    positions: Floats,
    tensors: Floats,
    traces: SnrTable,
    factor: float,
    faint: bool,
    spokes: int,
    table: Floats,
    smooth_prior: bool,
    leader: tuple[float, float],
) -> tuple[Floats, tuple[float, float]]:
    """Return the directions' values, and the new leader."""
    values = np.empty((3, len(directions)))
    vectors, lengths = np.empty((3, WIDTH), np.float32), np.empty((2, WIDTH), np.float32)
    network = np.empty((len(tensors), NETWORK_ROWS, WIDTH), np.float32)
    stokes = np.empty((5, len(traces.ceiling) + WIDTH), np.float32)
    blocks = live_blocks(traces.ceiling, (leader[1] - _WORTH_A_TIME) / factor**2)
    runs = math.ceil(len(directions) / WIDTH)
    for turn in range(runs):
        start = turn * _SCRAMBLE % runs * WIDTH
        for lane in range(WIDTH):
            for axis in range(3):
                vectors[axis, lane] = directions[min(start + lane, len(directions) - 1), axis]
        face_network(vectors, positions, tensors, traces, network, lengths)
        for lane in range(min(WIDTH, len(directions) - start)):
            i, count = start + lane, len(blocks) * WIDTH
            strong, weak = 1.0 * lengths[0, lane], 1.0 * lengths[1, lane]
            best_x = scan_times(traces, network, lane, blocks, factor, strong, weak, stokes)
            values[0, i], values[1, i], values[2, i] = leader[0] + (best_x - leader[1]) / 2 - 4, np.inf, 1.0
            if best_x < leader[1] - _NEGLIGIBLE:
                continue
            best = first_time_at(stokes, count, best_x)
            face_on = best_face_on(stokes, best, strong, weak)
            level = cut_level(best_x, face_on)
            box = bounding_box(stokes, best, strong, weak, level)
            kept = keep_times(stokes, count, max(level - 2 * faint, min(leader[1] - _WORTH_A_TIME, level + 5)))
            group = max(3, kept // 6) if faint else kept
            allowed = 2 if best_x < leader[1] - _SLIGHT else 4 if best_x < leader[1] - _MINOR else spokes
            needed = min(spokes, allowed, spokes_needed(best_x, face_on, box[3]))
            likelihood, mean, square, mean_x = integrate_orientations(
                stokes, kept, group, strong, weak, box, best_x, needed, table, smooth_prior
            )
            if not mean > 0:
                values[0, i] = -np.inf
                continue
            values[0, i] = best_x / 2 + math.log(likelihood)
            values[1, i], values[2, i] = mean, math.sqrt(max(square - mean**2, 1e-6 * square))
            if values[0, i] > leader[0]:
                leader = values[0, i], mean_x
                blocks = live_blocks(traces.ceiling, (mean_x - _WORTH_A_TIME) / factor**2)
    return values, leader
