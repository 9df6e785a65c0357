"""The SNR series as the detectors see them together from one direction: Stokes parameters at each arrival time.

The wave's axes are turned to the dominant polarization frame. There the detectors' plus and cross responses, as
vectors, are orthogonal, with the squared lengths `dominant >= subdominant`. With `y_plus` and `y_cross` the SNRs
projected on those two vectors, an arrival time enters the likelihood only through four Stokes parameters.
"""

from typing import NamedTuple

import numpy as np

from skylocator.data.detectors import antenna_pattern, arrival_delay, wave_axes
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.lagrange import cubic_weights
from skylocator.numerics.simd import WIDTH, Lanes, Number
from skylocator.signal.resampling import SnrTable

# The rows of `stokes`: |y_plus|^2, |y_cross|^2, the real and imaginary parts of 2 y_plus conj(y_cross), and the largest
# squared coherent SNR that any orientation reaches.
PLUS, CROSS, LINEAR, CIRCULAR, BEST = range(5)
# The rows of `responses` for each detector, after its PLUS and CROSS ones: where its four nearest samples start in the
# table, and then their cubic weights.
_TAPS, _WEIGHTS, _RESPONSE_ROWS = 2, 6, 10


class Detectors(NamedTuple):
    """Offsets (n, 3) in light seconds, response tensors (n, 3, 3) as SNRs at unit distance, and the series."""

    positions: Floats
    tensors: Floats
    snrs: SnrTable


class Workspace(NamedTuple):
    """Scratch arrays for `WIDTH` directions at a time.

    `stokes` is (direction, row, arrival time), and `times` lists some columns of one direction's. The other arrays
    have one direction a lane. `kept` is (time, row, direction), for the few times that count.
    """

    directions: Floats
    responses: Floats
    lengths: Floats
    stokes: Floats
    times: Integers
    kept: Floats
    spare: Floats


class View(NamedTuple):
    """A direction's squared response lengths, and its largest squared coherent SNRs over the arrival times.

    `best` is for any orientation, and `face_on` and `face_off` for inclinations of 0 and pi.
    """

    dominant: Number
    subdominant: Number
    best: Number
    face_on: Number
    face_off: Number


class Stokes(NamedTuple):
    plus: Number
    cross: Number
    linear: Number
    circular: Number


@kernel
def new_workspace(detectors: Detectors, blocks: int) -> Workspace:
    precision, times = detectors.snrs.samples.dtype, blocks * WIDTH
    return Workspace(
        np.empty((3, WIDTH), precision),
        np.empty((len(detectors.tensors), _RESPONSE_ROWS, WIDTH), precision),
        np.empty((2, WIDTH), precision),
        np.empty((WIDTH, 5, times), precision),
        np.empty(times, np.int64),
        np.empty((times, 5, WIDTH), precision),
        np.empty((8, WIDTH), precision),
    )


@inlined
def stokes_at(stokes: Floats, time: int) -> Stokes:
    return Stokes(stokes[PLUS, time], stokes[CROSS, time], stokes[LINEAR, time], stokes[CIRCULAR, time])


@inlined
def face(detectors: Detectors, directions: Floats, start: int, work: Workspace) -> None:
    """Work out the responses and delays of `WIDTH` directions, in their dominant polarization frames."""
    for lane in range(WIDTH):
        for axis in range(3):
            work.directions[axis, lane] = directions[min(start + lane, len(directions) - 1), axis]
    x, y, z = simd.load(work.directions, 0), simd.load(work.directions, WIDTH), simd.load(work.directions, 2 * WIDTH)
    east, north = wave_axes(x, y, z)
    coverage = detectors.snrs.coverage
    real = imag = zero = simd.like(work.lengths, 0.0)
    for k in range(len(detectors.tensors)):
        delay = arrival_delay(detectors.positions, k, x, y, z)
        _place_taps(delay, k, detectors.snrs, work.responses)
        seen = simd.where_positive(simd.maximum(coverage[k, 0] - delay, delay - coverage[k, 1]), coverage[k, 2], 1.0)
        plus, cross = antenna_pattern(detectors.tensors, k, east, north)
        plus, cross = plus * seen, cross * seen
        simd.store(work.responses, _place(k, PLUS), plus)
        simd.store(work.responses, _place(k, CROSS), cross)
        real += plus * plus - cross * cross
        imag += 2.0 * plus * cross

    # Turn by half the phase of (real, imag). This form of the half angle loses no precision in any quadrant.
    size = simd.sqrt(real * real + imag * imag)
    sign = simd.where_positive(imag, 1.0, -1.0)
    cos, sin = size + real + sign * imag + 1e-18, imag + sign * (size - real)
    inverse = 1.0 / simd.sqrt(cos * cos + sin * sin)
    cos, sin = cos * inverse, sin * inverse
    dominant = zero + 1e-20
    subdominant = zero
    for k in range(len(detectors.tensors)):
        plus, cross = simd.load(work.responses, _place(k, PLUS)), simd.load(work.responses, _place(k, CROSS))
        plus, cross = cos * plus + sin * cross, cos * cross - sin * plus
        simd.store(work.responses, _place(k, PLUS), plus)
        simd.store(work.responses, _place(k, CROSS), cross)
        dominant += plus * plus
        subdominant += cross * cross
    simd.store(work.lengths, 0, dominant)
    # One detector has no second polarization. This keeps the ratio of two rounding errors from standing in for one.
    simd.store(work.lengths, WIDTH, subdominant + (1e-8 if work.lengths.itemsize == 4 else 1e-16) * dominant)


@inlined
def _place(detector: int, row: int) -> int:
    return (detector * _RESPONSE_ROWS + row) * WIDTH


@inlined
def _place_taps(delay: Lanes, k: int, snrs: SnrTable, responses: Floats) -> None:
    oversampling, rows = float(snrs.samples.shape[1]), float(snrs.samples.shape[3])
    position = delay * (1 / snrs.fine_step) + (snrs.margin - 1.0)
    first = simd.floor(position)
    weights = cubic_weights(position - first)
    for tap in range(4):
        row = simd.floor((first + (tap + 0.5)) * (1 / oversampling))
        phase = first + float(tap) - row * oversampling
        simd.store(responses, _place(k, _TAPS + tap), phase * (2 * rows) + row)
        simd.store(responses, _place(k, _WEIGHTS + tap), weights[tap])


@kernel
def live_blocks(ceiling: Floats, threshold: float) -> Integers:
    """Return where the blocks of `WIDTH` arrival times start that take in every ceiling above a threshold."""
    threshold = min(threshold, ceiling.max())
    starts, count = np.empty(len(ceiling) // WIDTH + 1, np.int64), 0
    for time in range(len(ceiling)):
        if ceiling[time] >= threshold and (count == 0 or time >= starts[count - 1] + WIDTH):
            starts[count] = time
            count += 1
    return starts[:count]


@inlined
def scan_times(snrs: SnrTable, blocks: Integers, lane: int, work: Workspace) -> View:
    """Fill `stokes` for one lane's direction, at the arrival times in `blocks`."""
    samples, responses, stokes, width = snrs.samples, work.responses, work.stokes[lane], work.stokes.shape[2]
    rows, per_detector = samples.shape[3], 2 * samples.shape[1] * samples.shape[3]
    dominant, subdominant = 1.0 * work.lengths[0, lane], 1.0 * work.lengths[1, lane]
    best = face_on = face_off = zero = simd.like(stokes, 0.0)
    for number in range(len(blocks)):
        plus_real = plus_imag = cross_real = cross_imag = zero
        for k in range(len(responses)):
            real = imag = zero
            for tap in range(4):
                start = k * per_detector + int(responses[k, _TAPS + tap, lane]) + blocks[number]
                real += simd.load(samples, start) * responses[k, _WEIGHTS + tap, lane]
                imag += simd.load(samples, start + rows) * responses[k, _WEIGHTS + tap, lane]
            plus_real += real * responses[k, PLUS, lane]
            plus_imag += imag * responses[k, PLUS, lane]
            cross_real += real * responses[k, CROSS, lane]
            cross_imag += imag * responses[k, CROSS, lane]
        plus = plus_real * plus_real + plus_imag * plus_imag
        cross = cross_real * cross_real + cross_imag * cross_imag
        circular = 2.0 * (plus_imag * cross_real - plus_real * cross_imag)
        # Lanes past the last time get a coherent SNR that no level reaches.
        times_left = float(len(snrs.ceiling) - blocks[number]) - simd.indices()
        snr_squared = simd.where_positive(times_left, plus * (1 / dominant) + cross * (1 / subdominant), -1e9)
        block = number * WIDTH
        simd.store(stokes, PLUS * width + block, plus)
        simd.store(stokes, CROSS * width + block, cross)
        simd.store(stokes, LINEAR * width + block, 2.0 * (plus_real * cross_real + plus_imag * cross_imag))
        simd.store(stokes, CIRCULAR * width + block, circular)
        simd.store(stokes, BEST * width + block, snr_squared)
        best = simd.maximum(snr_squared, best)
        face_on = simd.maximum(simd.where_positive(times_left, plus + cross - circular, 0.0), face_on)
        face_off = simd.maximum(simd.where_positive(times_left, plus + cross + circular, 0.0), face_off)
    both = dominant + subdominant
    return View(
        dominant, subdominant, 1.0 * simd.largest(best), simd.largest(face_on) / both, simd.largest(face_off) / both
    )


@inlined
def first_time_at(stokes: Floats, blocks: int, level: float) -> int:
    """Return the first column of one direction's `stokes` whose squared coherent SNR reaches a level."""
    for block in range(0, blocks * WIDTH, WIDTH):
        reached = simd.at_least(simd.load(stokes[BEST], block), level)
        if reached:
            return block + int(simd.lowest_bit(reached))
    return 0


@inlined
def keep_times(stokes: Floats, blocks: int, level: float, times: Integers) -> int:
    """List in `times` the columns whose squared coherent SNR reaches a level, and return their number."""
    kept = 0
    for block in range(0, blocks * WIDTH, WIDTH):
        reached = simd.at_least(simd.load(stokes[BEST], block), level)
        while reached:
            times[kept] = block + simd.lowest_bit(reached)
            kept += 1
            reached &= reached - 1
    return kept


@inlined
def effective_times(stokes: Floats, blocks: int, best: float, steepness: float) -> float:
    """Return the sum over arrival times of `exp(steepness (x - best))`, for their squared coherent SNRs `x`."""
    count = simd.spread(0.0)
    for block in range(0, blocks * WIDTH, WIDTH):
        count += simd.exp(steepness * (simd.load(stokes[BEST], block) - best))
    return float(simd.total(count))
