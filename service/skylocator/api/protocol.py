"""What HTTP calls each format and each kind of bad input."""

import re

from skylocator.errors import InputError, TooLargeError, UnreadableError

# Each format's media type, and how the name of its download ends.
FORMATS = {
    "fits": ("application/fits", ".multiorder.fits"),
    "json": ("application/json", ".json"),
    "png": ("image/png", ".png"),
    "source_png": ("image/png", ".source.png"),
    "samples": ("application/x-hdf5", ".posterior_samples.hdf5"),
    "zip": ("application/zip", ".zip"),
}


def disposition(event_id: str, kind: str) -> str:
    """Name a download after its event, in letters that are safe in a header and on any file system."""
    stem = re.sub(r"[^A-Za-z0-9.+-]+", "_", event_id)[:100].lstrip("._-") or "skymap"
    return f'inline; filename="{stem}{FORMATS[kind][1]}"'


def status_of(error: InputError) -> int:
    return {UnreadableError: 400, TooLargeError: 413}.get(type(error), 422)
