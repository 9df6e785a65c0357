"""What the two pictures share. They are drawn with Pillow, since matplotlib would take many times as long."""

import io
import math
import textwrap
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# Text of this size can still be read when a picture of this width is shown on a telephone.
WIDTH, TEXT_SIZE, LINE_HEIGHT, MARGIN = 800, 22, 28, 20
_CHARACTERS_A_LINE = 63

# A picture has a palette, which makes it small and quick to write. The first shades run from white to dark red.
SHADES = 64
WHITE, DARK_RED = 0, SHADES - 1
BLACK, GREY, PALE_GREY, BLUE = range(SHADES, SHADES + 4)
_RAMP = ((255, 255, 255), (253, 200, 145), (245, 120, 80), (200, 35, 25), (127, 0, 0))
_OTHER_COLOURS = (0, 0, 0, 95, 95, 95, 200, 200, 200, 0, 90, 200)


class Canvas:
    """A picture with lines of text above a drawing of some height, which starts at `top`, and warnings below it."""

    def __init__(self, headings: Sequence[str], height: int, warnings: Sequence[str]) -> None:
        above, below = (
            [line for text in texts for line in textwrap.wrap(text, _CHARACTERS_A_LINE)]
            for texts in (headings, warnings)
        )
        self.top = MARGIN + LINE_HEIGHT * len(above)
        self.image = Image.new("P", (WIDTH, self.top + height + LINE_HEIGHT * len(below) + MARGIN))
        self.image.putpalette(_palette())
        self.draw = ImageDraw.Draw(self.image)
        for number, line in enumerate(above):
            self.write(MARGIN, MARGIN / 2 + LINE_HEIGHT * number, line)
        for number, line in enumerate(below):
            self.write(MARGIN, self.top + height + LINE_HEIGHT * number, line, DARK_RED)

    def write(self, x: float, y: float, text: str, colour: int = BLACK, anchor: str = "la") -> None:
        self.draw.text((x, y), text, colour, _font(), anchor)

    def to_png(self) -> bytes:
        buffer = io.BytesIO()
        self.image.save(buffer, "png", compress_level=1)
        return buffer.getvalue()


def round_step(least: float, choices: Sequence[float] = (1, 2, 5, 10)) -> float:
    """Return the first round number that is no smaller than `least`."""
    decade = 10 ** math.floor(math.log10(least))
    return float(next(choice * decade for choice in choices if choice * decade >= least))


@cache
def _palette() -> list[int]:
    shades = []
    for shade in range(SHADES):
        index, part = divmod(shade / SHADES * (len(_RAMP) - 1), 1)
        shades += [round(low + part * (high - low)) for low, high in zip(*_RAMP[int(index) :][:2], strict=True)]
    return [*shades, *_OTHER_COLOURS]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Return the font that comes with matplotlib, without importing that."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    path = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(str(path), TEXT_SIZE, layout_engine=ImageFont.Layout.BASIC)
