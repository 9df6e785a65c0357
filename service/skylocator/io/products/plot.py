"""A picture of a sky map: the whole sky, and a closer look at the peak."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from healpy.projector import GnomonicProj, MollweideProj
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skylocator.data.detectors import to_angles, to_directions
from skylocator.io.products.summary import describe_map
from skylocator.numerics.arrays import Floats
from skylocator.sky import healpix
from skylocator.sky.skymap import Pixels, SkyMap

_CLOSE_UP_PIXELS = 360


def to_png(sky_map: SkyMap, compare: Pixels | None = None) -> bytes:
    """Draw a map with its 50% and 90% contours. Those of `compare` are dashed."""
    figure = Figure(figsize=(11, 4.4), dpi=100)
    whole, close = figure.add_axes((0.02, 0.02, 0.62, 0.8)), figure.add_axes((0.66, 0.08, 0.32, 0.74))
    ra, dec = (math.degrees(angle) for angle in to_angles(sky_map.pixels.peak()))
    half = _half_width(sky_map.pixels)
    views = (
        (whole, MollweideProj(rot=(180, 0), xsize=900)),
        (close, GnomonicProj(rot=(ra, dec), xsize=_CLOSE_UP_PIXELS, reso=120 * half / _CLOSE_UP_PIXELS)),
    )
    for axes, projection in views:
        _draw_map(axes, projection, sky_map.pixels, compare)
    _draw_graticule(*views[0])
    close.set(xticks=[], yticks=[])
    close.set_xlabel(f"{2 * half:.2g}° across, centred on the peak; north up, east left", fontsize=9)
    name = "" if sky_map.event_id is None else f"event {ascii(str(sky_map.event_id))[1:-1][:60]}   "
    figure.text(0.02, 0.93, f"{name}{' '.join(sky_map.detectors)}", fontsize=13, parse_math=False)
    figure.text(0.02, 0.87, describe_map(sky_map).replace("deg2", "deg²").replace("+/-", "±"), fontsize=10)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi="figure")
    return buffer.getvalue()


def _half_width(pixels: Pixels) -> float:
    """Return the degrees from the peak that take in the part of the 90% region near it."""
    inside = healpix.centres(pixels.uniq[pixels.density >= pixels.level(0.9)])
    apart = np.degrees(np.arccos(np.clip(inside @ pixels.peak(), -1, 1)))
    return float(np.clip(1.3 * apart[apart < 30].max(), 0.3, 30))


def _draw_map(axes: Axes, projection: Any, pixels: Pixels, compare: Pixels | None) -> None:
    x, y = projection.ij2xy()
    outside, extent = np.ma.getmaskarray(x), projection.get_extent()
    vectors = projection.xy2vec(np.asarray(x[~outside]), np.asarray(y[~outside]))
    finest = healpix.finest_pixels(np.stack(vectors, axis=1) / np.linalg.norm(vectors, axis=0)[:, None])
    for layer, style, colour in ((pixels, "solid", "black"), (compare, "dashed", "tab:blue")):
        if layer is None:
            continue
        image = np.full(x.shape, np.nan)
        image[~outside] = layer.at(finest)
        if layer is pixels:
            axes.imshow(image, "OrRd", origin="lower", extent=extent, vmin=0, vmax=pixels.density.max())
        levels = sorted({layer.level(0.9), layer.level(0.5)})
        axes.contour(image, levels, colors=colour, linewidths=0.7, linestyles=style, origin="lower", extent=extent)


def _draw_graticule(axes: Axes, projection: Any) -> None:
    def project(ra: Floats | float, dec: Floats | float) -> Sequence[Floats]:
        directions = to_directions(*np.radians(np.broadcast_arrays(np.atleast_1d(ra), dec)))
        return projection.vec2xy(*directions.T)  # type: ignore[no-any-return]

    for ra in (0.001, *range(45, 360, 45), 359.999):
        axes.plot(*project(ra, np.linspace(-90, 90, 91)), color="0.7", linewidth=0.4)
    for ra in range(45, 360, 45):
        axes.annotate(f"{ra // 15}h", np.ravel(project(ra, 2)), color="0.4", fontsize=8, ha="center")  # type: ignore[arg-type]
    for dec in range(-60, 90, 30):
        axes.plot(*project(np.array([0.001, 359.999]), dec), color="0.7", linewidth=0.4)
        axes.annotate(f" {dec}°", np.ravel(project(359.999, dec + 1)), color="0.4", fontsize=8)  # type: ignore[arg-type]
    axes.set_axis_off()
