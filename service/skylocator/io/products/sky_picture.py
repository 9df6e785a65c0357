"""A picture of a sky map: the whole sky, and close-ups of its likeliest lobes, with 50% and 90% contours."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from skylocator.data.detectors import to_angles, to_directions
from skylocator.io.products.canvas import BLACK, BLUE, GREY, LINE_HEIGHT, MARGIN, PALE_GREY, SHADES, WIDTH, Canvas
from skylocator.io.products.summary import describe_position, describe_source
from skylocator.io.schemas import Summary
from skylocator.numerics.arrays import Floats
from skylocator.sky.skymap import Pixels, SkyMap
from skylocator.sky.views import View, WholeSky, close_ups

_WHOLE_SKY = WholeSky(WIDTH - 2 * MARGIN)
# Each close-up has this much room on its left for declinations.
_CLOSE_UP, _LABELS = 300, 80
_STEPS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 45, 60, 90)
_Line = tuple[float, Floats]


def to_png(sky_map: SkyMap, summary: Summary, compare: Pixels | None = None) -> bytes:
    """Draw a map, and mark the summary's positions. The contours of `compare` are blue."""
    headings = [f"{sky_map.name}   {' '.join(summary.detectors)}   SNR {summary.snr:.1f}"]
    headings += [text for text in (describe_position(summary), describe_source(summary)) if text]
    headings = [text.replace("deg2", "deg²").replace("+/-", "±") for text in headings]
    second_row = _WHOLE_SKY.width // 2 + MARGIN
    canvas = Canvas(headings, second_row + _CLOSE_UP + 2 * LINE_HEIGHT + MARGIN, list(map(str, sky_map.cautions)))
    marks = to_directions(*np.radians([[place.ra, place.dec] for place in summary.positions]).reshape(-1, 2).T)

    meridians, parallels = list(_meridians(np.arange(0, 361, 45), -90, 90)), list(_parallels(np.arange(-60, 61, 30)))
    canvas.image.paste(_draw(_WHOLE_SKY, sky_map.pixels, compare, meridians + parallels, marks), (MARGIN, canvas.top))
    for ra, _ in meridians[1:-1]:
        x, y = _WHOLE_SKY.place(to_directions(np.radians([ra]), np.zeros(1)))[0]
        canvas.write(MARGIN + x, canvas.top + y, f"{ra:.0f}°", GREY, "md")
    for dec, line in parallels:
        x, y = _WHOLE_SKY.place(line[-1:])[0]
        canvas.write(MARGIN + x + 12, canvas.top + y, f"{dec:+.0f}°" * bool(dec), GREY, "ld" if dec < 0 else "la")

    views = close_ups(sky_map.pixels, _CLOSE_UP, 2)
    for number, view in enumerate(views):
        left = (WIDTH - len(views) * (_CLOSE_UP + _LABELS)) // 2 + number * (_CLOSE_UP + _LABELS) + _LABELS - 8
        _add_close_up(canvas, view, left, canvas.top + second_row, sky_map.pixels, compare, marks)
    caption = "Right ascension and declination; 50% and 90% contours"
    canvas.write(WIDTH / 2, canvas.top + second_row + _CLOSE_UP + LINE_HEIGHT + 4, caption, GREY, "ma")
    return canvas.to_png()


def _add_close_up(
    canvas: Canvas, view: View, left: int, top: int, pixels: Pixels, compare: Pixels | None, marks: Floats
) -> None:
    ra, dec = (math.degrees(angle) for angle in to_angles(view.centre))
    # The corners lie further out than the radius.
    reach = min(1.6 * math.degrees(view.radius), 180)
    low, high = max(dec - reach, -90), min(dec + reach, 90)
    across = min(reach / max(math.cos(math.radians(max(-low, high))), 1e-3), 180)
    meridians = list(
        _meridians(_round_values(ra, across, reach / math.cos(math.radians(min(abs(dec), 80)))), low, high)
    )
    decs = _round_values(dec, reach, 0.7 * reach)
    parallels = list(_parallels(decs[np.abs(decs) < 90], ra - across, ra + across))
    canvas.image.paste(_draw(view, pixels, compare, meridians + parallels, marks), (left, top))
    canvas.draw.rectangle((left, top, left + view.size, top + view.size), outline=GREY)
    for value, place in _crossings(view, meridians, 1, view.size, 75):
        canvas.write(left + place, top + view.size + 3, f"{round(value, 2) % 360:g}°", GREY, "ma")
    for value, place in _crossings(view, parallels, 0, 0, LINE_HEIGHT):
        canvas.write(left - 4, top + place, f"{round(value, 2) + 0:g}°", GREY, "rm")


def _round_values(centre: float, reach: float, span: float) -> Floats:
    """Return the round numbers within reach of a centre, at about three steps to a span."""
    step = next((step for step in _STEPS if step > span / 3), _STEPS[-1])
    first, last = math.ceil((centre - reach) / step), math.floor((centre + reach) / step)
    return np.linspace(first * step, last * step, last - first + 1)


def _meridians(ras: np.ndarray, low: float, high: float) -> Iterator[_Line]:
    decs = np.radians(np.linspace(low, high, 61))
    for ra in ras:
        yield ra, to_directions(np.full(len(decs), math.radians(ra) * (1 - 1e-9)), decs)


def _parallels(decs: np.ndarray, first: float = 0.0, last: float = 360 - 1e-6) -> Iterator[_Line]:
    ras = np.radians(np.linspace(first, last, 91))
    for dec in decs:
        yield dec, to_directions(ras, np.full(len(ras), math.radians(dec)))


def _crossings(view: View, lines: list[_Line], axis: int, edge: int, spacing: int) -> list[tuple[float, float]]:
    """Return the values of the lines that cross one edge of a view, and where, leaving room between their labels."""
    found: list[tuple[float, float]] = []
    for value, directions in lines:
        places = view.place(directions)
        beyond, along = places[:, axis] - edge, places[:, 1 - axis]
        for i in np.flatnonzero(beyond[:-1] * beyond[1:] < 0):
            place = along[i] + (along[i + 1] - along[i]) * beyond[i] / (beyond[i] - beyond[i + 1])
            if 0 <= place <= view.size and all(abs(place - other) > spacing for _, other in found):
                found.append((value, place))
    return found


def _draw(
    view: View | WholeSky, pixels: Pixels, compare: Pixels | None, lines: list[_Line], marks: Floats
) -> Image.Image:
    on_sky = view.finest > 0
    finest, colours = view.finest[on_sky], np.zeros(on_sky.shape, np.uint8)
    densities = pixels.at(finest)
    colours[on_sky] = densities * ((SHADES - 1) / pixels.density.max())
    image = Image.fromarray(colours)
    for _, directions in lines:
        ImageDraw.Draw(image).line(view.place(directions).ravel().tolist(), PALE_GREY)
    for layer, colour in ((compare, BLUE), (pixels, BLACK)):
        if layer is not None:
            values, regions = densities if layer is pixels else layer.at(finest), np.zeros(on_sky.shape, np.uint8)
            regions[on_sky] = 1 + (values >= layer.level(0.9)) + (values >= layer.level(0.5)).astype(np.uint8)
            edges = (regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1))
            # A region that runs off the sky's rim has no contour there.
            image.paste(colour, mask=Image.fromarray(edges & on_sky & np.roll(on_sky, 1, 0) & np.roll(on_sky, 1, 1)))
    for x, y in view.place(marks):
        for right, down in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            ImageDraw.Draw(image).line((x + 5 * right, y + 5 * down, x + 14 * right, y + 14 * down), BLUE, 3)
    return Image.frombytes("P", image.size, image.tobytes())
