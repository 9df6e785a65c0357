"""The sky as a grid round the timing ring of the two loudest detectors, and what the data say in each cell.

The grid's lines follow the SNR series: they crowd at the delays and azimuths where the detectors' peaks line up.
"""

import math
from dataclasses import dataclass

import numpy as np

from skylocator.data.detectors import geometry
from skylocator.network.frame import Frame
from skylocator.network.ring_likelihood import resample_for_ring, ring_likelihood
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.signal.observation import Observation

AZIMUTHS, DELAYS = 96, 16

_FINE_AZIMUTHS, _FINE_COSINES = 768, 2048
_FINE_TURNS = np.exp(2j * np.pi * (np.arange(_FINE_AZIMUTHS) + 0.5) / _FINE_AZIMUTHS)
# Sensitivities relative to a LIGO site, tried in turn when the true ones are unknown.
_GUESSES: tuple[dict[str, float], ...] = ({"V1": 0.5, "K1": 0.35, "I1": 0.7}, {}, {"V1": 0.27, "K1": 0.15, "I1": 0.4})
_DEAF = 0.02
# Phases can move a mode to the edge of the timing ring, and from there the next line is the pole. So the outermost
# lines are moved out by this many of their own steps, where there is room.
_OUTER_STEP = 2.0


@dataclass(frozen=True, eq=False)
class RingGrid:
    """`azimuths` (AZIMUTHS + 1) and `cosines` (DELAYS) are the grid's lines, and `directions` its crossings.

    `coherent` holds their log likelihoods under each of `sensitivities`. `timing` is the log likelihood of all but the
    loudest detector from arrival times alone.
    """

    frame: Frame
    azimuths: Floats
    cosines: Floats
    directions: Floats
    timing: Floats
    sensitivities: list[Floats]
    coherent: list[Floats]


def ring_grid(observation: Observation, is_second: bool) -> RingGrid:
    """In the second feature set the delays reach further, and a last guess has the quietest detector deaf."""
    snrs, frame = resample_for_ring(observation), _ring_frame(observation)
    offsets = observation.positions @ frame.axes.T / snrs.table.fine_step
    azimuths, cosines, directions, timing = _place_grid(
        snrs.power, snrs.centre, offsets, frame.axes, _OUTER_STEP * is_second
    )
    guesses = _sensitivity_guesses(observation)
    if is_second and observation.horizons is None and len(observation.detectors) > 1:
        hearing = guesses[0][:-1]
        guesses.append(np.append(hearing / hearing.max(), _DEAF))
    coherent = [ring_likelihood(observation, snrs, guess, directions) for guess in guesses]
    return RingGrid(frame, azimuths, cosines, directions, timing, guesses, coherent)


def _ring_frame(observation: Observation) -> Frame:
    """Return axes whose pole is the baseline. Where there is none, the loudest detector's vertical stands in."""
    site = observation.rotation @ geometry(observation.detectors[0].name)[0]
    has_baseline = len(observation.detectors) > 1 and math.hypot(*observation.positions[1]) > 1e-4
    baseline, towards = (observation.positions[1], site) if has_baseline else (site, observation.rotation[:, 2])
    pole = baseline / math.hypot(*baseline)
    first = towards - (towards @ pole) * pole
    first /= math.hypot(*first)
    second = pole[[1, 2, 0]] * first[[2, 0, 1]] - pole[[2, 0, 1]] * first[[1, 2, 0]]
    return Frame(np.array([first, second, pole]))


def _sensitivity_guesses(observation: Observation) -> list[Floats]:
    """Return the detectors' relative sensitivities: the known ones, or else several likely sets."""
    if observation.horizons is not None:
        guesses = [observation.horizons]
    else:
        names = [detector.name for detector in observation.detectors]
        distinct = 1 if len(names) == 1 or set(names) == {"H1", "L1"} else len(_GUESSES)
        guesses = [np.array([guess.get(name, 1.0) for name in names]) for guess in _GUESSES[:distinct]]
    return [guess / guess.max() for guess in guesses]


@kernel
def _place_grid(
    power: Floats, centre: int, offsets: Floats, axes: Floats, outer_step: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the grid's lines, its directions, and the log likelihood there from arrival times alone.

    `power` is the squared SNR, and `offsets` are the detectors' positions in the ring's frame, in samples of it.
    """
    peak = _summit(power[0], centre)
    along = np.zeros(_FINE_COSINES)
    for i in range(_FINE_COSINES):
        along[i] = _timing(power[:2], peak, offsets, 0j, (2 * i + 1) / _FINE_COSINES - 1)
    cosines = 2 * _quantiles(along, 4.5, 0.04, DELAYS) - 1
    for last, inner, pole in ((1, 2, 0), (DELAYS - 2, DELAYS - 3, DELAYS - 1)):
        step, room = cosines[last] - cosines[inner], cosines[pole] - cosines[last]
        cosines[last] += step * min(outer_step, max(room / step - 1, 0.0) / 3)
    sines = np.sqrt(1 - cosines**2)

    around = np.full(_FINE_AZIMUTHS, 0.0)
    if len(power) > 2:
        for i in range(_FINE_AZIMUTHS):
            for j in range(DELAYS):
                around[i] = max(around[i], _timing(power, peak, offsets, sines[j] * _FINE_TURNS[i], cosines[j]))
    azimuths = _quantiles(around, 3.5, 0.3, AZIMUTHS + 1)

    directions, timing = np.empty((AZIMUTHS * DELAYS, 3)), np.empty(AZIMUTHS * DELAYS)
    for i in range(AZIMUTHS):
        turn = complex(math.cos(2 * math.pi * azimuths[i]), math.sin(2 * math.pi * azimuths[i]))
        for j in range(DELAYS):
            across = sines[j] * turn
            timing[i * DELAYS + j] = _timing(power, peak, offsets, across, cosines[j])
            for axis in range(3):
                in_plane = across.real * axes[0, axis] + across.imag * axes[1, axis]
                directions[i * DELAYS + j, axis] = in_plane + cosines[j] * axes[2, axis]
    return azimuths, cosines, directions, timing


@inlined
def _summit(power: Floats, index: int) -> float:
    """Return where the peak nearest to a sample lies, between samples, so that their spacing does not show."""
    while 1 < index < len(power) - 2 and max(power[index - 1], power[index + 1]) > power[index]:
        index += 1 if power[index + 1] > power[index - 1] else -1
    bend = 2 * power[index] - power[index - 1] - power[index + 1]
    return float(index + (min(max((power[index + 1] - power[index - 1]) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0))


@inlined
def _timing(power: Floats, peak: float, offsets: Floats, across: complex, cosine: float) -> float:
    """Return half the squared SNR of all but the loudest detector, at one direction's delays."""
    total = 0.0
    for k in range(1, len(power)):
        position = peak - (offsets[k, 0] * across.real + offsets[k, 1] * across.imag + offsets[k, 2] * cosine)
        index = min(max(int(position), 0), power.shape[1] - 2)
        total += power[k, index] + (position - index) * (power[k, index + 1] - power[k, index])
    return total / 2


@kernel
def _quantiles(log_weight: Floats, temperature: float, even_share: float, count: int) -> Floats:
    """Return rising points from 0 to 1, spaced by a tempered and widened weight, with a share spread evenly."""
    size, top = len(log_weight), log_weight.max()
    weight = np.empty(size)
    for i in range(size):
        depth = (top - max(log_weight[max(i - 1, 0)], log_weight[i], log_weight[min(i + 1, size - 1)])) / temperature
        weight[i] = math.exp(-depth) if depth < 12 else 0.0
    weight = weight * ((1 - even_share) / weight.sum()) + even_share / size
    points, i, below = np.ones(count), 0, 0.0
    for point in range(count - 1):
        while below + weight[i] < point / (count - 1):
            below += weight[i]
            i += 1
        points[point] = (i + (point / (count - 1) - below) / weight[i]) / size
    return points
