"""What HTTP calls each format and each kind of bad input."""

from skylocator.errors import InputError, TooLargeError, UnreadableError

MEDIA_TYPES = {
    "fits": "application/fits",
    "json": "application/json",
    "png": "image/png",
    "samples": "application/x-hdf5",
}


def status_of(error: InputError) -> int:
    return {UnreadableError: 400, TooLargeError: 413}.get(type(error), 422)
