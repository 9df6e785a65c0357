"""The files of a public alert, in one archive."""

import io
import json
import zipfile
from typing import Any

import numpy as np

from skylocator.io.products.fits import to_fits
from skylocator.io.products.sky_picture import to_png
from skylocator.io.products.summary import summarize
from skylocator.io.schemas import Query
from skylocator.sky.skymap import SkyMap

# The public alert's bins of source-frame chirp mass, in solar masses, as ligo-cgmi 1.0.5 has them.
CHIRP_MASS_EDGES = (0.1, 0.87, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.7, 1.9, 2.1, 2.3, 3, 5.5, 11, 22, 44, 88, 1000)


def to_zip(sky_map: SkyMap, query: Query) -> bytes:
    summary = summarize(sky_map, query)
    files = {
        "skymap.multiorder.fits": to_fits(sky_map),
        "skymap.png": to_png(sky_map, summary),
        "summary.json": summary.model_dump_json().encode(),
    }
    if sky_map.source and summary.source:
        from skylocator.io.products.samples import to_hdf5  # h5py takes as long to import as ten maps

        properties = summary.source.model_dump_json(include={"HasNS", "HasRemnant", "HasMassGap", "HasSSM"})
        files["posterior_samples.hdf5"] = to_hdf5(sky_map.source)
        files["em_bright.json"] = properties.encode()
        files["mchirp_source.json"] = json.dumps(bin_chirp_masses(sky_map.source.samples())).encode()
    buffer = io.BytesIO()
    # Compressing them would take longer than making them, and save a tenth.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def bin_chirp_masses(samples: np.ndarray) -> dict[str, Any]:
    """The end bins also take whatever lies beyond them."""
    masses = np.clip(samples["chirp_mass_source"], CHIRP_MASS_EDGES[0], CHIRP_MASS_EDGES[-1])
    shares = np.histogram(masses, CHIRP_MASS_EDGES)[0] / len(masses)
    return {"bin_edges": [float(edge) for edge in CHIRP_MASS_EDGES], "probabilities": shares.round(3).tolist()}
