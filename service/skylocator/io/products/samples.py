"""Posterior samples as an HDF5 file."""

import io

import h5py

from skylocator.sky.skymap import SourcePosterior


def to_hdf5(source: SourcePosterior) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        # Without time stamps, the same request gives the same bytes.
        dataset = file.create_dataset("posterior_samples", data=source.samples(), track_times=False)
        dataset.attrs["effective_sample_size"] = source.effective_size
    return buffer.getvalue()
