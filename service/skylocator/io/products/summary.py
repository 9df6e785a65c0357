"""A sky map in a few numbers."""

import math

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import to_angles, to_directions
from skylocator.io.schemas import CautionBody, Interval, Position, Query, Source, Summary
from skylocator.numerics.arrays import Floats
from skylocator.sky.lookup import look_up
from skylocator.sky.skymap import SkyMap, SourcePosterior
from skylocator.source.classification import classify


def summarize(sky_map: SkyMap, query: Query) -> Summary:
    ra, dec = to_angles(sky_map.pixels.peak())
    distances, detection = sky_map.distances, sky_map.detection
    return Summary(
        event_id=sky_map.event_id,
        gps_time=detection.gps_ns / gpstime.SECOND,
        snr=detection.snr,
        detectors=list(detection.detectors),
        method=sky_map.method,
        ra=math.degrees(ra),
        dec=math.degrees(dec),
        area50=sky_map.pixels.area(0.5),
        area90=sky_map.pixels.area(0.9),
        distance_mean=distances.mean if distances else None,
        distance_std=distances.std if distances else None,
        source=summarize_source(sky_map.source) if sky_map.source else _summarize_masses(sky_map.masses()),
        positions=_positions(sky_map, query) if query.ra else [],
        agreement=sky_map.agreement,
        flags=list(sky_map.flags),
        cautions=[CautionBody(**caution._asdict()) for caution in sky_map.cautions],
        timings=sky_map.timings,
    )


def _positions(sky_map: SkyMap, query: Query) -> list[Position]:
    found = look_up(sky_map.pixels, sky_map.distances, to_directions(*np.radians([query.ra, query.dec])))
    columns = {"ra": query.ra, "dec": query.dec} | {name: values.tolist() for name, values in found.items()}
    return [Position(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def viewing_angles(samples: np.ndarray) -> Floats:
    return np.asarray(np.degrees(np.minimum(samples["theta_jn"], np.pi - samples["theta_jn"])))


def summarize_source(source: SourcePosterior) -> Source:
    samples = source.samples()
    columns = {name: samples[name] for name in ("chirp_mass", "chirp_mass_source", "mass_ratio", "chi_eff")}
    columns["viewing_angle"] = viewing_angles(samples)
    figures = classify(samples) | {"effective_sample_size": source.effective_size}
    return Source.model_validate(_intervals(columns) | figures)


def _summarize_masses(samples: np.ndarray | None) -> Source | None:
    if samples is None:
        return None
    return Source.model_validate(_intervals({name: samples[name] for name in ("chirp_mass", "mass_ratio")}))


def _intervals(columns: dict[str, Floats]) -> dict[str, Interval]:
    points = np.percentile(list(columns.values()), [5, 50, 95], axis=1).T
    return {
        name: Interval(low=low, median=median, high=high)
        for name, (low, median, high) in zip(columns, points, strict=True)
    }


def describe(summary: Summary) -> str:
    """Return a line for the map, and one for each position and each caution."""
    lines = ["; ".join(filter(None, [describe_position(summary), describe_source(summary)]))]
    for place in summary.positions:
        lines.append(
            f"RA {place.ra:g}, Dec {place.dec:+g}: at the {place.credible_level:.1%} credible level, after "
            f"{_figure(place.searched_area)} deg2{_distance(place.distance_mean, place.distance_std)}"
        )
    return "\n".join([*lines, *map(str, summary.cautions)])


def describe_position(summary: Summary) -> str:
    return (
        f"{summary.method}: peak at RA {summary.ra:.1f}, Dec {summary.dec:+.1f}; 50% in {_figure(summary.area50)} and "
        f"90% in {_figure(summary.area90)} deg2{_distance(summary.distance_mean, summary.distance_std)}"
    )


def describe_source(summary: Summary) -> str:
    if not (source := summary.source):
        return ""
    if source.chirp_mass_source is None:
        return f"chirp mass {source.chirp_mass.median:.3g} in the detector frame"
    return f"chirp mass {source.chirp_mass_source.median:.3g} in the source frame, HasNS {source.HasNS:.2f}"


def describe_properties(source: Source) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in source if name.startswith("Has"))


def _distance(mean: float | None, deviation: float | None) -> str:
    return "" if mean is None or deviation is None else f"; {_figure(mean)} +/- {_figure(deviation)} Mpc"


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
