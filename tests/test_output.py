"""The FITS file and the Python table, as the tools downstream read them."""

import io
from dataclasses import replace
from importlib import import_module

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import QTable
from astropy.utils import iers
from ligo.skymap import io as ligo_io
from ligo.skymap.distance import parameters_to_marginal_moments
from ligo.skymap.postprocess import crossmatch
from matplotlib.image import imread
from mocpy import MOC

import skylocator
from harness.coinc_writer import to_xml
from harness.events import read_fits, rendered, sky_map
from skylocator.data.detectors import to_angles
from skylocator.resources import EXAMPLE
from skylocator_training.validation.rivals import to_bayestar_event, to_pixels
from skylocator_training.validation.scores import Score, overlap

CARDS = "PIXTYPE ORDERING COORDSYS MOC MOCORDER INDXSCHM OBJECT INSTRUME DATE-OBS MJD-OBS DATE CREATOR ORIGIN RUNTIME"
CARDS += " VCSVERS HISTORY METHOD FLAGS"


@pytest.fixture(autouse=True)
def offline():
    with iers.conf.set_temp("auto_download", False):
        yield


@pytest.fixture(scope="module")
def path(event, tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.fits"
    path.write_bytes(rendered(sky_map(replace(event, event_id="G1")), "fits"))
    return path


@pytest.mark.parametrize("method", ["kde", "flow", "refined", "joint"])
def test_the_file_is_valid_and_has_the_alert_columns_and_cards(event, method):
    with fits.open(io.BytesIO(rendered(sky_map(event, method=method), "fits"))) as hdus:
        hdus.verify("exception")
        header, columns = hdus[1].header, [(c.name, c.format, c.unit) for c in hdus[1].columns]
    layers = [("DISTMU", "D", "Mpc"), ("DISTSIGMA", "D", "Mpc"), ("DISTNORM", "D", "Mpc-2")] * (
        method in ("refined", "joint")
    )
    assert columns == [("UNIQ", "K", None), ("PROBDENSITY", "D", "sr-1"), *layers]
    extra = ["DISTMEAN", "DISTSTD", "LOGBCI", "LOGBSN"] * (method in ("refined", "joint")) + ["NEFF"] * (
        method == "joint"
    )
    assert set(CARDS.split() + extra) <= set(header)
    assert (header["METHOD"], header["CREATOR"], header["INSTRUME"]) == (method, "skylocator", "H1,L1,V1")


def test_the_python_table_writes_the_same_file(event, path, tmp_path):
    ligo_io.write_sky_map(tmp_path / "table.fits", skylocator.localize(replace(event, event_id="G1")))
    (ours, header), (theirs, expected) = (fits.getdata(p, 1, header=True) for p in (path, tmp_path / "table.fits"))
    np.testing.assert_array_equal(ours.tolist(), theirs.tolist())
    assert set(header) == set(expected)
    for card in set(header) - {"DATE", "RUNTIME", "DATE-OBS"}:
        assert header[card] == (pytest.approx(expected[card]) if isinstance(header[card], float) else expected[card])
    assert header["DATE-OBS"][:-2] == expected["DATE-OBS"][:-2]


def test_crossmatch_and_mocpy_agree_with_our_figures(injection, path):
    ra, dec = to_angles(injection.direction)
    result = crossmatch(
        ligo_io.read_sky_map(path, moc=True), SkyCoord(ra * u.rad, dec * u.rad, injection.distance * u.Mpc), [0.9]
    )
    ours = Score.of(injection, read_fits(path.read_bytes())[0], 0)
    assert result.searched_prob == pytest.approx(ours.searched_probability, abs=0.01)
    assert result.contour_areas[0] == pytest.approx(ours.area90, rel=0.01)
    assert 0 < result.searched_prob_vol < 0.99
    region = MOC.from_multiordermap_fits_file(path, cumul_to=0.9)
    assert region.sky_fraction * 41253 == pytest.approx(ours.area90, rel=0.02)
    assert QTable.read(path)["PROBDENSITY"].unit == 1 / u.sr


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("plot", "{map} -o {out}.png --annotate --contour 50 90"),
        ("plot_volume", "{map} -o {out}.png --annotate --figure-width 1 --dpi 60"),
        ("stats", "{map} -o {out}.tsv --contour 90"),
        ("contour", "{map} -o {out}.json --contour 90"),
    ],
)
def test_ligo_skymaps_tools_read_the_file(path, tmp_path, tool, arguments):
    run_tool(tool, arguments.format(map=path, out=tmp_path / "out"))
    (output,) = tmp_path.iterdir()
    assert output.stat().st_size > 100


def test_the_distance_survives_flattening(path, tmp_path):
    run_tool("flatten", f"{path} {tmp_path / 'flat.fits'} --nside 64")
    (probability, mu, sigma, _), meta = ligo_io.read_sky_map(tmp_path / "flat.fits", distances=True)
    assert probability.sum() == pytest.approx(1)
    mean, deviation = parameters_to_marginal_moments(probability, mu, sigma)
    assert (mean, deviation) == pytest.approx((meta["distmean"], meta["diststd"]), rel=0.01)


def run_tool(name, arguments):
    import_module(f"ligo.skymap.tool.ligo_skymap_{name}").main(arguments.split())


@pytest.mark.parametrize(
    ("name", "written"),
    [("it's / = $x^", "it's / = $x^"), ("a\r\nEND", "a\\r\\nEND"), ("GW✓é", "GW\\u2713\\xe9"), ("x" * 200, "x" * 200)],
)
def test_an_event_id_stays_text(event, name, written):
    result = sky_map(replace(event, event_id=name))
    assert read_fits(rendered(result, "fits"))[1]["OBJECT"] == written
    assert imread(io.BytesIO(rendered(result, "png"))).shape >= (800, 800)


def test_a_ligo_skymap_event_gets_bayestars_defaults_and_keywords(event):
    content = to_xml(event, program="gstlal_inspiral", conjugate=True)
    (theirs,) = ligo_io.events.ligolw.open(io.BytesIO(content), psd_file=io.BytesIO(content)).values()
    table = skylocator.localize(
        theirs, f_low=15, mcmc=False, chain_dump=None, min_distance=None, enable_snr_series=True
    )
    expected = sky_map(event, method="refined", taper=True, f_low=15, rescale_loglikelihood=0.83)
    assert overlap(to_pixels(table), expected.pixels) > 0.995
    assert table.meta["distmean"] == pytest.approx(expected.distances.mean, rel=1e-3)
    assert "f_low=30.0" in skylocator.localize(theirs).meta["history"]
    assert skylocator.localize(theirs, enable_snr_series=False).meta["FLAGS"] == "no_series"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mcmc": True}, "mcmc"), ({"flow": 15}, "flow: unknown name"), ({"waveform": "Phenom"}, "waveform")],
)
def test_a_keyword_that_does_not_apply_is_refused(event, options, cause):
    with pytest.raises(ValueError, match=cause):
        skylocator.localize(to_bayestar_event(event), **options)


def test_the_example_is_gw170814():
    table = skylocator.localize(skylocator.read_event(EXAMPLE))
    assert np.degrees(to_angles(to_pixels(table).peak())) == pytest.approx([46, -46], abs=1.5)
    assert table.meta["distmean"] == pytest.approx(600, rel=0.05)
    assert table.meta["gps_time"] == pytest.approx(1186741861.526, abs=0.001)
