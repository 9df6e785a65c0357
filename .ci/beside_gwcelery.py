"""Run in an environment that holds GWCelery: its own tasks, given skylocator's maps and files."""

import io
import json
import sys
import tempfile
import zipfile
from importlib import resources
from pathlib import Path
from unittest.mock import MagicMock

import fastavro
import numpy as np
from gwcelery.tasks import bayestar, mchirp_estimates
from ligo.skymap.io import read_sky_map
from scipy.stats import norm

import skylocator
from skylocator.resources import EXAMPLE
from skylocator.source.classification import classify


def check_localization_task():
    bayestar._bayestar = skylocator
    for disabled, instruments in ((None, {"H1", "L1", "V1"}), (["V1"], {"H1", "L1"})):
        with tempfile.NamedTemporaryFile(suffix=".fits") as file:
            Path(file.name).write_bytes(bayestar.localize(EXAMPLE.read_bytes(), "G1", disabled))
            meta = read_sky_map(file.name, moc=True).meta
        assert (meta["creator"], meta["objid"], meta["instruments"]) == ("skylocator", "G1", instruments), meta
        assert 500 < meta["distmean"] < 750


def check_alert_files(archive):
    files = {name: json.loads(archive.read(name)) for name in ("em_bright.json", "mchirp_source.json")}
    theirs = json.loads(mchirp_estimates.binned_mchirp_pe(archive.read("posterior_samples.hdf5")))
    assert files["mchirp_source.json"] == theirs, theirs
    schema = json.loads(resources.files("igwn_gwalert_schema").joinpath("igwn.alerts.Alert.avsc").read_text())
    event = next(field for field in schema["fields"] if field["name"] == "event")["type"][1]
    kinds = {field["name"]: field["type"] for field in event["fields"]}
    fastavro.validate(files["em_bright.json"], kinds["properties"])
    fastavro.validate(files["mchirp_source.json"], kinds["mchirp_source"])


def check_source_properties(archive):
    """ligo.em-bright downloads its equations of state. Here it is given the ones that skylocator assumes."""
    deviations = norm.ppf((np.arange(144) + 0.5) / 144) / 1.645
    heaviest = 2.21 + deviations * np.where(deviations < 0, 0.21, 0.31)
    radii = np.random.default_rng(0).permutation(12.56 + deviations * np.where(deviations < 0, 1.07, 1.0))
    draws = np.zeros((len(radii), 20), [("M", float), ("R", float)])
    draws["M"], draws["R"] = np.linspace(0.5, heaviest, 20).T, radii[:, None]
    sys.modules["ligo.em_bright.data"] = MagicMock(EOS_BAYES_FACTORS={})
    sys.modules["ligo.em_bright.utils"] = MagicMock(load_eos_posterior=lambda: draws)
    from ligo.em_bright.em_bright import source_classification_pe, source_classification_pe_from_table

    names = ("HasSSM", "HasNS", "HasRemnant", "HasMassGap")
    theirs = source_classification_pe(io.BytesIO(archive.read("posterior_samples.hdf5")))
    assert json.loads(archive.read("em_bright.json")) == dict(zip(names, theirs, strict=True))
    rng = np.random.default_rng(1)
    for heavier, lighter in ((1.5, 1.0), (2.3, 1.3), (3.2, 2.2), (4, 1.4), (7, 1.2), (2.2, 0.8)):
        masses = np.sort(rng.lognormal(np.log([lighter, heavier]), 0.1, (200, 2)))
        spins = rng.uniform(-0.3, 0.9, (200, 2)) * (masses > 3)
        samples = {"mass_2_source": masses[:, 0], "mass_1_source": masses[:, 1]}
        samples |= {"spin_2z": spins[:, 0], "spin_1z": spins[:, 1]}
        ours, theirs = classify(samples), source_classification_pe_from_table(samples)
        np.testing.assert_allclose([ours[name] for name in names], theirs, atol=0.02)


if __name__ == "__main__":
    alert = zipfile.ZipFile(io.BytesIO(skylocator.alert(skylocator.read_event(EXAMPLE))))
    check_localization_task()
    check_alert_files(alert)
    check_source_properties(alert)
    print("GWCelery's tasks run on skylocator")
