"""One map from the maps of several hypotheses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.sky import healpix
from skylocator.sky.layers import mixed_moments, with_distances
from skylocator.sky.skymap import Localization, Pixels, SourcePosterior


def blend(parts: Sequence[Localization], weights: Floats) -> Localization:
    """Return the weighted mean of some localizations. The first, the likeliest, gives the Bayes factors."""
    if len(parts) == 1:
        return parts[0]
    uniq, corners = _finest_mesh([part.pixels.uniq for part in parts])
    rows = [healpix.locate(part.pixels.uniq, corners) for part in parts]
    densities = np.array([part.pixels.density[at] for part, at in zip(parts, rows, strict=True)]) * weights[:, None]
    total = densities.sum(axis=0)
    detectors = sorted({name for part in parts for name in part.detection.detectors})
    first = replace(parts[0], detection=parts[0].detection._replace(detectors=tuple(detectors)))
    if first.distances is None:
        return replace(first, pixels=Pixels.normalized(uniq, np.log(total)))
    moments = np.array([part.distances.moments[:, at] for part, at in zip(parts, rows, strict=True) if part.distances])
    pixels, distances = with_distances(uniq, np.log(total), *mixed_moments(densities / total, *moments.swapaxes(0, 1)))
    sources = [(part.source, weight) for part, weight in zip(parts, weights, strict=True) if part.source]
    source = first.source and replace(first.source, samples=cache(partial(_blend_samples, sources)))
    return replace(first, pixels=pixels, distances=distances, source=source)


def _finest_mesh(meshes: Sequence[Integers]) -> tuple[Integers, Integers]:
    """Return the smallest pixel that any mesh has at each place, and its first pixel of the finest order."""
    uniq = np.unique(np.concatenate(meshes))[::-1].copy()
    corners = uniq << 2 * (healpix.MAX_ORDER - healpix.orders(uniq))
    kept = np.sort(np.unique(corners, return_index=True)[1])[::-1]
    return uniq[kept], corners[kept]


def _blend_samples(sources: Sequence[tuple[SourcePosterior, float]]) -> np.ndarray:
    samples, weights = sources[0][0].samples().copy(), np.array([weight for _, weight in sources])
    owners = np.random.default_rng(0).choice(len(sources), len(samples), p=weights / weights.sum())
    for index, (source, _) in enumerate(sources):
        samples[owners == index] = source.samples()[owners == index]
    return samples
