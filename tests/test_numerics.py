"""The lanes of `simd` against NumPy, and the interpolator against sums of pure tones."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest
from scipy import special

from skylocator.numerics import simd
from skylocator.numerics.bessel import scaled_i0
from skylocator.signal.resampling import resample

PRECISIONS = pytest.mark.parametrize("precision", [np.float32, np.float64])


def on_lanes(function, values):
    """Apply a function of lanes to an array whose length is a multiple of the width."""
    inner = numba.njit(function)

    @numba.njit
    def apply(values):
        results = np.empty_like(values)
        for start in range(0, len(values), simd.WIDTH):
            simd.store(results, start, inner(simd.load(values, start)))
        return results

    return apply(values)


@PRECISIONS
@pytest.mark.parametrize(
    ("ours", "theirs", "values", "rtol", "atol"),
    [
        (lambda x: simd.exp(x), np.exp, np.linspace(-44, 44, 4000), 1e-5, 0),
        (lambda x: simd.log(x), np.log, np.geomspace(1e-30, 1e30, 4000), 2e-7, 3e-7),
        (lambda x: simd.cos_sin(x)[0], lambda x: np.cos(2 * np.pi * x), np.linspace(-3, 3, 4000), 0, 2e-6),
        (lambda x: simd.cos_sin(x)[1], lambda x: np.sin(2 * np.pi * x), np.linspace(-3, 3, 4000), 0, 2e-6),
        (lambda x: simd.linear_log2(x), np.log2, 2.0 ** np.arange(-40, 40), 0, 0),
        (lambda x: simd.floor(x), np.floor, np.linspace(-9, 9, 160), 0, 0),
        (lambda x: simd.clip(x, -1.0, 2.0), lambda x: x.clip(-1, 2), np.linspace(-9, 9, 160), 0, 0),
        (lambda x: simd.where_positive(x, x, 7.0), lambda x: np.where(x > 0, x, 7), np.arange(-8.0, 8), 0, 0),
        (lambda x: scaled_i0(x), special.i0e, np.geomspace(1e-3, 1e9, 4000), 3e-4, 0),
    ],
    ids=["exp", "log", "cos", "sin", "linear_log2", "floor", "clip", "where_positive", "scaled_i0"],
)
def test_functions_match_numpy(ours, theirs, values, rtol, atol, precision):
    values = values.astype(precision)
    np.testing.assert_allclose(on_lanes(ours, values), theirs(values.astype(float)), rtol=rtol, atol=atol)


@PRECISIONS
def test_arithmetic_keeps_the_precision_of_its_array(precision):
    values = np.random.default_rng(0).uniform(1, 2, 160).astype(precision)
    ours = on_lanes(lambda x: simd.sqrt(0.1 + x * x) / (3.0 - x) + simd.indices(), values)
    expected = np.sqrt(0.1 + values.astype(float) ** 2) / (3 - values) + np.arange(160) % 16
    np.testing.assert_allclose(ours, expected, rtol=4 * np.finfo(precision).eps)


@PRECISIONS
def test_reductions_masks_and_gathers(precision):
    @numba.njit
    def measure(values, table, rows):
        lanes, gathered = simd.load(values, 1), np.empty((3, simd.WIDTH))
        for column, entries in enumerate(simd.gather_rows(table, simd.load(rows, 0))):
            simd.store(gathered[column], 0, entries)
        marked = simd.at_least(lanes, 0.5)
        return simd.total(lanes), simd.largest(lanes), marked, simd.lowest_bit(marked), gathered

    rng = np.random.default_rng(0)
    values, table, rows = (
        rng.standard_normal(17).astype(precision),
        rng.random((50, 4), np.float32),
        rng.integers(50, size=16),
    )
    total, largest, marked, first, gathered = measure(values, table, rows.astype(precision))
    reached = np.flatnonzero(values[1:] >= 0.5)
    assert (total, largest) == pytest.approx((values[1:].sum(), values[1:].max()), rel=1e-5)
    assert (marked, first) == (np.sum(2**reached), reached[0])
    np.testing.assert_array_equal(gathered, table[rows, :3].T)


@pytest.mark.parametrize(("rate", "band"), [(2048, (20, 1000)), (16384, (20, 1000)), (128, (10, 50))])
def test_the_interpolator_follows_any_tones_in_the_band(rate, band):
    rng = np.random.default_rng(0)
    frequencies, amplitudes = rng.uniform(*band, 30), rng.standard_normal((30, 2)).view(complex)[:, 0] / 8

    def tones(times):
        return np.exp(2j * np.pi * np.outer(times, frequencies)) @ amplitudes

    spectrum = SimpleNamespace(mean_frequency=frequencies.mean())
    data = SimpleNamespace(values=tones(0.3 + np.arange(200) / rate), start=0.3, sample_rate=rate, spectrum=spectrum)
    positions = -20.1 + 0.377 * np.arange(650)
    ours = resample(data, 0.3 + positions[0] / rate, 0.377 / rate, len(positions))
    inside = (positions > 16) & (positions < 183)
    np.testing.assert_allclose(ours[inside], tones(0.3 + positions[inside] / rate), atol=3e-6)
    assert not ours[(positions < 0) | (positions > 199)].any()
