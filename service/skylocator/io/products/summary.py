"""A sky map in a few numbers."""

import math

from skylocator.data.detectors import to_angles
from skylocator.io.schemas import Summary
from skylocator.sky.skymap import SkyMap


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
        agreement=sky_map.agreement,
        flags=list(sky_map.flags),
        timings=sky_map.timings,
    )


def describe_map(sky_map: SkyMap) -> str:
    summary = summarize(sky_map)
    parts = [
        f"{summary.method}: peak at RA {summary.ra:.1f}, Dec {summary.dec:+.1f}",
        f"50% in {_figure(summary.area50)} and 90% in {_figure(summary.area90)} deg2",
    ]
    if distances := sky_map.distances:
        parts.append(f"{_figure(distances.mean)} +/- {_figure(distances.std)} Mpc")
    return "; ".join([*parts, *summary.flags])


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
