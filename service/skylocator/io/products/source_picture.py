"""A picture of the source's posterior: its masses, distance and viewing angle."""

import math

import numpy as np

from skylocator.io.products.canvas import BLACK, GREY, LINE_HEIGHT, MARGIN, SHADES, WIDTH, Canvas, round_step
from skylocator.io.products.summary import describe_properties, summarize_source, viewing_angles
from skylocator.numerics.arrays import Floats
from skylocator.sky.skymap import SkyMap

_PANEL_WIDTH, _PANEL_HEIGHT, _BARS_HEIGHT, _BINS = WIDTH // 2, 215, 115, 24


def to_source_png(sky_map: SkyMap) -> bytes:
    source = sky_map.require_source()
    samples = source.samples()
    panels = {
        "Heavier mass (M☉)": samples["mass_1_source"],
        "Lighter mass (M☉)": samples["mass_2_source"],
        "Chirp mass (M☉)": samples["chirp_mass_source"],
        "Effective spin": samples["chi_eff"],
        "Distance (Mpc)": samples["luminosity_distance"],
        "Viewing angle (°)": viewing_angles(samples),
    }
    headings = [
        f"{sky_map.name}   source frame; medians and 90% intervals",
        describe_properties(summarize_source(source)),
    ]
    canvas = Canvas(headings, _PANEL_HEIGHT * len(panels) // 2, list(map(str, sky_map.cautions)))
    for number, (title, values) in enumerate(panels.items()):
        row, column = divmod(number, 2)
        _add_histogram(canvas, column * _PANEL_WIDTH + 2 * MARGIN, canvas.top + row * _PANEL_HEIGHT, title, values)
    return canvas.to_png()


def _add_histogram(canvas: Canvas, left: int, top: int, title: str, values: Floats) -> None:
    first, low, median, high, last = np.percentile(values, [0.1, 5, 50, 95, 99.9])
    last = max(last, first + 1e-6)
    width, base = _PANEL_WIDTH - 4 * MARGIN, top + 2 * LINE_HEIGHT + _BARS_HEIGHT
    digits = max(1 - math.floor(math.log10(last - first) - 0.3), 0)
    canvas.write(left, top, title)
    canvas.write(left, top + LINE_HEIGHT - 3, f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})", GREY)

    def column(value: float) -> float:
        return float(left + width * (value - first) / (last - first))

    counts, edges = np.histogram(values, _BINS, (first, last))
    for count, start, end in zip(counts, edges, edges[1:], strict=False):
        shade = SHADES // 2 if low <= (start + end) / 2 <= high else SHADES // 5
        canvas.draw.rectangle((column(start), base - _BARS_HEIGHT * count / counts.max(), column(end), base), shade)
    canvas.draw.line((left, base, left + width, base), BLACK)
    step = round_step((last - first) / 4.6)
    for tick in step * np.arange(math.ceil(first / step), math.floor(last / step) + 1):
        canvas.draw.line((column(tick), base, column(tick), base + 5), BLACK)
        canvas.write(column(tick), base + 6, f"{tick:.6g}", GREY, "ma")
