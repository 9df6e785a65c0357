"""A sky map in each format that can be asked for."""

from skylocator.errors import InputError
from skylocator.io.products.fits import to_fits
from skylocator.io.products.summary import summarize
from skylocator.io.schemas import Format
from skylocator.sky.skymap import SkyMap


def render(sky_map: SkyMap, kind: Format) -> bytes:
    if kind == "fits":
        return to_fits(sky_map)
    if kind == "json":
        return summarize(sky_map).model_dump_json().encode()
    if kind == "samples":
        from skylocator.io.products.samples import to_hdf5  # h5py takes as long to import as ten maps

        return to_hdf5(sky_map.require_source())
    try:
        from skylocator.io.products.plot import to_png  # matplotlib takes half a second to import
    except OSError:
        raise InputError("format png is unavailable: matplotlib needs a writable MPLCONFIGDIR or /tmp") from None
    return to_png(sky_map)
