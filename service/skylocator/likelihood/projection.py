"""The SNR series as the network sees them from one direction: Stokes parameters at each arrival time.

`stokes` has the four parameters that `orientation` defines, and a fifth row with the largest `x` that any
orientation reaches.
"""

import numpy as np

from skylocator.data.detectors import antenna_pattern, arrival_delay, wave_axes
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes
from skylocator.signal.resampling import SnrTable

# The rows of `network`, for each detector: its two responses, then where its four nearest samples start in the trace
# table, then their cubic weights. The last axis has one direction a lane.
_PLUS, _CROSS, _TAPS, _WEIGHTS = 0, 1, 2, 6
NETWORK_ROWS = 10


@inlined
def face_network(
    vectors: Floats, positions: Floats, tensors: Floats, traces: SnrTable, network: Floats, lengths: Floats
) -> None:
    """Fill `network` for the directions in `vectors` (3, WIDTH), with responses turned to be orthogonal.

    `lengths` (2, WIDTH) gets their squared lengths over the detectors, `strong` and `weak`.
    """
    x, y, z = simd.load(vectors, 0), simd.load(vectors, WIDTH), simd.load(vectors, 2 * WIDTH)
    east, north = wave_axes(x, y, z)
    real = imag = zero = simd.spread(0.0)
    for k in range(len(tensors)):
        delay = arrival_delay(positions, k, x, y, z)
        _place_taps(delay, k, traces, network)
        missed = simd.step(simd.maximum(traces.coverage[k, 0] - delay, delay - traces.coverage[k, 1]))
        seen = 1.0 + missed * (traces.coverage[k, 2] - 1)
        plus, cross = antenna_pattern(tensors, k, east, north)
        plus, cross = plus * seen, cross * seen
        simd.store(network, _place(k, _PLUS), plus)
        simd.store(network, _place(k, _CROSS), cross)
        real, imag = real + (plus * plus - cross * cross), imag + 2.0 * plus * cross
    # Turn by half the phase of (real, imag). This form of the half angle loses no precision in any quadrant.
    size, sign = simd.sqrt(real * real + imag * imag), 2.0 * simd.step(imag) - 1.0
    cos, sin = size + real + sign * imag + 1e-18, imag + sign * (size - real)
    inverse = 1.0 / simd.sqrt(cos * cos + sin * sin)
    cos, sin, strong, weak = cos * inverse, sin * inverse, zero + 1e-20, zero
    for k in range(len(tensors)):
        plus, cross = simd.load(network, _place(k, _PLUS)), simd.load(network, _place(k, _CROSS))
        plus, cross = cos * plus + sin * cross, cos * cross - sin * plus
        simd.store(network, _place(k, _PLUS), plus)
        simd.store(network, _place(k, _CROSS), cross)
        strong, weak = strong + plus * plus, weak + cross * cross
    simd.store(lengths, 0, strong)
    simd.store(lengths, WIDTH, weak + 1e-8 * strong)


@inlined
def _place(detector: int, row: int) -> int:
    return (detector * NETWORK_ROWS + row) * WIDTH


@inlined
def _place_taps(delay: Lanes, k: int, traces: SnrTable, network: Floats) -> None:
    phases, rows = float(traces.samples.shape[1]), float(traces.samples.shape[3])
    position = delay * (1 / traces.fine_step) + (traces.margin - 1.0)
    first = simd.floor(position)
    t = position - first
    inner, outer = t * (t - 1.0), (t + 1.0) * (t - 2.0)
    weights = inner * (2.0 - t) * (1 / 6), outer * (t - 1.0) * 0.5, outer * t * -0.5, inner * (t + 1.0) * (1 / 6)
    for tap in range(4):
        row = simd.floor((first + (tap + 0.5)) * (1 / phases))
        simd.store(network, _place(k, _TAPS + tap), (first + float(tap) - row * phases) * (2 * rows) + row)
        simd.store(network, _place(k, _WEIGHTS + tap), weights[tap])


@kernel
def live_blocks(ceiling: Floats, threshold: float) -> Integers:
    """Return where the blocks of `WIDTH` arrival times start that take in every ceiling above a threshold."""
    starts, count, threshold = np.empty(len(ceiling) // WIDTH + 1, np.int64), 0, min(threshold, ceiling.max())
    for time in range(len(ceiling)):
        if ceiling[time] >= threshold and (count == 0 or time >= starts[count - 1] + WIDTH):
            starts[count] = time
            count += 1
    return starts[:count]


@inlined
def scan_times(
    traces: SnrTable,
    network: Floats,
    lane: int,
    blocks: Integers,
    factor: float,
    strong: float,
    weak: float,
    stokes: Floats,
) -> float:
    """Fill `stokes` for one lane's direction at the times in `blocks`, and return the largest `x` at any of them."""
    samples, width = traces.samples, stokes.shape[1]
    rows, per_detector = samples.shape[3], 2 * samples.shape[1] * samples.shape[3]
    best = simd.spread(0.0)
    for number in range(len(blocks)):
        plus_real = plus_imag = cross_real = cross_imag = simd.spread(0.0)
        for k in range(len(network)):
            real = imag = simd.spread(0.0)
            for tap in range(4):
                start = k * per_detector + int(network[k, _TAPS + tap, lane]) + blocks[number]
                real += simd.load(samples, start) * network[k, _WEIGHTS + tap, lane]
                imag += simd.load(samples, start + rows) * network[k, _WEIGHTS + tap, lane]
            plus, cross = network[k, _PLUS, lane], network[k, _CROSS, lane]
            plus_real, plus_imag = plus_real + real * plus, plus_imag + imag * plus
            cross_real, cross_imag = cross_real + real * cross, cross_imag + imag * cross
        plus_real, plus_imag = plus_real * factor, plus_imag * factor
        cross_real, cross_imag, block = cross_real * factor, cross_imag * factor, number * WIDTH
        plus_power = plus_real * plus_real + plus_imag * plus_imag
        cross_power = cross_real * cross_real + cross_imag * cross_imag
        simd.store(stokes, block, plus_power)
        simd.store(stokes, width + block, cross_power)
        simd.store(stokes, 2 * width + block, 2.0 * (plus_real * cross_real + plus_imag * cross_imag))
        simd.store(stokes, 3 * width + block, 2.0 * (plus_imag * cross_real - plus_real * cross_imag))
        # Lanes past the last time get a negative x.
        x = simd.minimum(
            plus_power * (1 / strong) + cross_power * (1 / weak),
            (len(traces.ceiling) - blocks[number] - 0.5 - simd.indices()) * 1e9,
        )
        simd.store(stokes, 4 * width + block, x)
        best = simd.maximum(x, best)
    return float(simd.largest(best))


@inlined
def first_time_at(stokes: Floats, count: int, x: float) -> int:
    """Return the first time that reaches `x`."""
    for block in range(0, count, WIDTH):
        reached = simd.at_least(simd.load(stokes, 4 * stokes.shape[1] + block), x)
        if reached:
            return block + int(simd.lowest_bit(reached))
    return 0


@inlined
def keep_times(stokes: Floats, count: int, level: float) -> int:
    """Move the times whose largest `x` reaches a level to the front, and return their number."""
    kept = 0
    for block in range(0, count, WIDTH):
        reached = simd.at_least(simd.load(stokes, 4 * stokes.shape[1] + block), level)
        while reached:
            for row in range(4):
                stokes[row, kept] = stokes[row, block + simd.lowest_bit(reached)]
            kept, reached = kept + 1, reached & reached - 1
    return max(kept, 1)
