"""A sky map in a few numbers."""

import math

import numpy as np

from skylocator.data.detectors import to_angles
from skylocator.io.schemas import Interval, Source, Summary
from skylocator.sky.skymap import SkyMap, SourcePosterior
from skylocator.source.classification import classify


def summarize(sky_map: SkyMap) -> Summary:
    ra, dec = to_angles(sky_map.pixels.peak())
    distances = sky_map.distances
    return Summary(
        method=sky_map.method,
        ra=math.degrees(ra),
        dec=math.degrees(dec),
        area50=sky_map.pixels.area(0.5),
        area90=sky_map.pixels.area(0.9),
        distance_mean=distances.mean if distances else None,
        distance_std=distances.std if distances else None,
        source=sky_map.source and summarize_source(sky_map.source),
        agreement=sky_map.agreement,
        flags=list(sky_map.flags),
        timings=sky_map.timings,
    )


def summarize_source(source: SourcePosterior) -> Source:
    samples = source.samples()
    columns = {name: samples[name] for name in ("chirp_mass", "chirp_mass_source", "mass_ratio", "chi_eff")}
    columns["viewing_angle"] = np.degrees(np.minimum(samples["theta_jn"], np.pi - samples["theta_jn"]))
    points = np.percentile(list(columns.values()), [5, 50, 95], axis=1).T
    intervals = {
        name: Interval(low=low, median=median, high=high)
        for name, (low, median, high) in zip(columns, points, strict=True)
    }
    return Source.model_validate(intervals | classify(samples) | {"effective_sample_size": source.effective_size})


def describe_map(sky_map: SkyMap) -> str:
    summary = summarize(sky_map)
    parts = [
        f"{summary.method}: peak at RA {summary.ra:.1f}, Dec {summary.dec:+.1f}",
        f"50% in {_figure(summary.area50)} and 90% in {_figure(summary.area90)} deg2",
    ]
    if distances := sky_map.distances:
        parts.append(f"{_figure(distances.mean)} +/- {_figure(distances.std)} Mpc")
    if source := summary.source:
        parts.append(f"chirp mass {source.chirp_mass_source.median:.3g} in the source frame, HasNS {source.HasNS:.2f}")
    return "; ".join([*parts, *summary.flags])


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
