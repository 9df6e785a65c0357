"""What `simd` buys: the likelihood's innermost loop and the KDE's, each beside the same sum in plain numba.

Run it again with NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma for a processor without AVX-512.
"""

import math
import timeit

import numba
import numpy as np

from common import heading, row
from skylocator.numerics import simd
from skylocator.numerics.simd import WIDTH

compiled = numba.njit(fastmath={"contract", "reassoc", "arcp", "nsz"}, error_model="numpy")


@compiled
def orientations_in_lanes(stokes, nodes):
    """Sum the likelihood over orientations and times, for groups of `WIDTH` directions."""
    sums = np.empty((len(stokes), WIDTH), np.float32)
    for group in range(len(stokes)):
        total = simd.spread(0.0)
        for node in nodes:
            for time in stokes[group]:
                snr_squared = simd.spread(0.0)
                for k in range(4):
                    snr_squared += simd.load(time, k * WIDTH) * node[k]
                total += simd.exp(snr_squared)
        simd.store(sums, group * WIDTH, total)
    return sums


@compiled
def orientations_plain(stokes, nodes):
    sums = np.zeros((len(stokes), WIDTH), np.float32)
    for group in range(len(stokes)):
        for node in nodes:
            for time in stokes[group]:
                for lane in range(WIDTH):
                    snr_squared = np.float32(0)
                    for k in range(4):
                        snr_squared += time[k, lane] * node[k]
                    sums[group, lane] += math.exp(snr_squared)
    return sums


@compiled
def kernels_in_lanes(directions, points):
    sums, count = np.empty(len(directions), np.float32), points.shape[1]
    for i in range(len(directions)):
        total = simd.spread(0.0)
        for start in range(0, count, WIDTH):
            x = simd.load(points, start) - directions[i, 0]
            y = simd.load(points, count + start) - directions[i, 1]
            z = simd.load(points, 2 * count + start) - directions[i, 2]
            total += simd.exp(0.0 - (x * x + y * y + z * z))
        sums[i] = simd.total(total)
    return sums


@compiled
def kernels_plain(directions, points):
    sums = np.empty(len(directions), np.float32)
    for i in range(len(directions)):
        total = np.float32(0)
        for j in range(points.shape[1]):
            x, y, z = points[0, j] - directions[i, 0], points[1, j] - directions[i, 1], points[2, j] - directions[i, 2]
            total += math.exp(-(x * x + y * y + z * z))
        sums[i] = total
    return sums


def main():
    def draw(*shape):
        return np.random.default_rng(0).random(shape, np.float32)

    heading("Lanes against plain numba", "Loop", "Lanes (ms)", "Plain (ms)", "Ratio")
    for name, pair, inputs in (
        ("Orientations and times", (orientations_in_lanes, orientations_plain), (draw(900, 5, 4, WIDTH), draw(36, 4))),
        ("The KDE's kernels", (kernels_in_lanes, kernels_plain), (draw(9000, 3), draw(3, 256))),
    ):
        np.testing.assert_allclose(*(function(*inputs) for function in pair), rtol=1e-3)
        ours, plain = (min(timeit.repeat(lambda f=f, x=inputs: f(*x), number=1, repeat=30)) for f in pair)
        row(name, f"{1e3 * ours:.2f}", f"{1e3 * plain:.2f}", f"{plain / ours:.1f}")


if __name__ == "__main__":
    main()
