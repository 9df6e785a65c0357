"""A sky map in each format that can be asked for."""

from skylocator.io.products.alert import to_zip
from skylocator.io.products.fits import to_fits
from skylocator.io.products.sky_picture import to_png
from skylocator.io.products.source_picture import to_source_png
from skylocator.io.products.summary import summarize
from skylocator.io.schemas import Format, Query
from skylocator.sky.skymap import SkyMap


def render(sky_map: SkyMap, query: Query, kind: Format) -> bytes:
    match kind:
        case "fits":
            return to_fits(sky_map)
        case "json":
            return summarize(sky_map, query).model_dump_json().encode()
        case "png":
            return to_png(sky_map, summarize(sky_map, query))
        case "source_png":
            return to_source_png(sky_map)
        case "zip":
            return to_zip(sky_map, query)
        case "samples":
            from skylocator.io.products.samples import to_hdf5  # h5py takes as long to import as ten maps

            return to_hdf5(sky_map.require_source())
