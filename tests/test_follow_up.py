"""An alert's files, and where to point, against ligo.skymap and mocpy."""

import io
import json
import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import healpy
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck15
from astropy.table import MaskedColumn, Table
from ligo.skymap import distance
from ligo.skymap.io import read_samples, read_sky_map
from ligo.skymap.moc import rasterize
from ligo.skymap.postprocess import crossmatch
from ligo.skymap.tool import ligo_skymap_flatten, ligo_skymap_plot_stats
from mocpy import MOC
from PIL import Image

import skylocator
from harness.coinc_writer import table, to_json, to_xml
from harness.events import BNS, change, inject, read_fits, rendered, sky_map
from harness.servers import command
from skylocator.cli import localize_coincs as batch
from skylocator.cli import main as cli
from skylocator.data.detectors import to_angles, to_directions
from skylocator.io.products.canvas import BLUE
from skylocator.io.triggers.reading import read_event
from skylocator.sky import healpix
from skylocator.sky.views import WholeSky, close_ups

MAP_FILES = {"skymap.multiorder.fits", "skymap.png", "summary.json"}


def run(main, *arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def stored(event, tmp_path_factory):
    (path := tmp_path_factory.mktemp("maps") / "map.fits").write_bytes(rendered(sky_map(event), "fits"))
    return path


@pytest.fixture(scope="module")
def galaxies(injection):
    rng, (ra, dec) = np.random.default_rng(0), np.degrees(to_angles(injection.direction))
    places = {"ra": rng.normal(ra, 4, 2000) % 360, "dec": np.clip(rng.normal(dec, 4, 2000), -90, 90)}
    return Table({"name": np.arange(2000), **places, "distance": injection.distance * rng.uniform(0.3, 1.8, 2000)})


def coordinates(rows):
    return SkyCoord(rows["ra"] * units.deg, rows["dec"] * units.deg, rows["distance"] * units.Mpc)


def test_one_call_gives_an_alerts_files(service, tmp_path):
    response = service.post(
        to_json(inject(1, 25, template=BNS).event), format="zip", event_id="S1/../é\n", ra=[1, 2], dec=[3, 4]
    )
    assert response.headers["content-disposition"] == 'inline; filename="S1_.._.zip"'
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    assert set(archive.namelist()) == MAP_FILES | {"posterior_samples.hdf5", "em_bright.json", "mchirp_source.json"}
    summary, bright, masses = (
        json.loads(archive.read(f"{name}.json")) for name in ("summary", "em_bright", "mchirp_source")
    )
    assert (summary["event_id"], [place["dec"] for place in summary["positions"]]) == ("S1/../é\n", [3, 4])
    assert bright == {name: summary["source"][name] for name in ("HasNS", "HasRemnant", "HasMassGap", "HasSSM")}
    assert masses["probabilities"][masses["bin_edges"].index(1.1)] > 0.9
    assert read_fits(archive.read("skymap.multiorder.fits"))[1]["DISTMEAN"] == pytest.approx(summary["distance_mean"])
    samples = read_samples(archive.extract("posterior_samples.hdf5", tmp_path))
    assert np.mean(samples["dist"]) == pytest.approx(summary["distance_mean"], rel=0.03)
    assert {"ra", "dec", "time"} <= set(samples.colnames)


def test_an_archive_leaves_out_what_the_method_cannot_give(event):
    assert (
        set(zipfile.ZipFile(io.BytesIO(skylocator.alert(change(event, psd=None), ra=[1], dec=[2]))).namelist())
        == MAP_FILES
    )


def test_an_event_is_named_by_the_option_its_own_id_or_its_time(event):
    name = sky_map(read_event(to_xml(event)), method="refined").event_id
    assert abs(float(name.removeprefix("GPS")) - event.triggers[0].time_ns / 1e9) < 0.05
    assert sky_map(read_event(to_xml(event, event), coinc_event_id=0), method="refined").event_id == 0
    assert sky_map(replace(event, event_id="G1"), method="refined").event_id == "G1"
    assert sky_map(replace(event, event_id="G1"), method="refined", event_id="S2").event_id == "S2"


@pytest.mark.parametrize("query", [{"ra": 1}, {"ra": 1, "dec": 91}, {"ra": "nan", "dec": 0}])
def test_a_position_that_is_none_is_refused(service, event, query):
    assert service.post(to_json(event), **query).status_code == 422


def test_positions_and_ranks_agree_with_crossmatch(event, stored, galaxies):
    theirs = crossmatch(read_sky_map(stored, moc=True), coordinates(galaxies))
    ranked = skylocator.rank(stored, galaxies)
    rows = ranked["name"]
    np.testing.assert_allclose(ranked["credible_level"], theirs.searched_prob[rows], atol=1e-6)
    near = ranked["credible_level"] < 0.999
    np.testing.assert_allclose(ranked["searched_area"][near], theirs.searched_area[rows][near], rtol=1e-6)
    # crossmatch reads its densities from a grid of distances.
    np.testing.assert_allclose(
        ranked["probability"], theirs.probdensity_vol[rows] / theirs.probdensity_vol.sum(), rtol=0.1, atol=1e-5
    )
    assert (np.diff(ranked["probability"]) <= 0).all()
    best = ranked[0]
    (place,) = json.loads(rendered(sky_map(event), "json", ra=[best["ra"]], dec=[best["dec"]]))["positions"]
    flat = rasterize(read_sky_map(stored, moc=True), order=9)
    pixel = flat[healpy.ang2pix(512, best["ra"], best["dec"], nest=True, lonlat=True)]
    moments = distance.parameters_to_moments(pixel["DISTMU"], pixel["DISTSIGMA"])[:2]
    assert (place["distance_mean"], place["distance_std"]) == pytest.approx(moments, rel=0.02)
    assert skylocator.look_up(stored, best["ra"], best["dec"])["credible_level"][0] == pytest.approx(
        place["credible_level"]
    )


def test_redshifts_units_sexagesimal_and_missing_distances(stored, galaxies):
    few = galaxies[:300]
    expected, places = skylocator.rank(stored, few), coordinates(few)
    grid = np.linspace(0, 2, 5000)
    redshifts = np.interp(few["distance"], Planck15.luminosity_distance(grid).value, grid)
    for columns in (
        {
            "RAJ2000": places.ra.to_string(units.hourangle, sep=":"),
            "DEJ2000": places.dec.to_string(sep=":"),
            "z": redshifts,
        },
        {"RA": places.ra.to(units.rad), "Dec": places.dec, "D_L": places.distance.to(units.Gpc)},
    ):
        ranked = skylocator.rank(stored, Table({"name": few["name"], **columns}))
        np.testing.assert_allclose(ranked["probability"], expected["probability"], atol=3e-4)
    few = few.copy()
    few["distance"] = MaskedColumn(few["distance"], mask=few["name"] == expected["name"][0])
    ranked = skylocator.rank(stored, few)
    assert ranked["name"][0] == expected["name"][1]
    assert np.isnan(ranked["probability"][ranked["name"] == expected["name"][0]]).all()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": [1], "y": [2]}, "no columns are called ra and dec.*x, y"),
        ({"ra": [1, 2], "dec": [2, 120]}, "row 2 has dec = 120"),
        ({"ra": [1], "dec": [2], "z": [18.5]}, "not a redshift"),
        ({"ra": ["north"], "dec": [2]}, "column ra"),
    ],
)
def test_a_table_that_cannot_be_ranked_says_why(stored, columns, cause):
    with pytest.raises(skylocator.InputError, match=cause):
        skylocator.rank(stored, Table(columns))


def test_fields_get_the_probability_inside_them(stored, galaxies):
    flat = rasterize(read_sky_map(stored, moc=True), order=9)["PROBDENSITY"] * healpy.nside2pixarea(512)
    for row in skylocator.rank(stored, galaxies[:12], radius=2.5):
        disc = healpy.query_disc(512, healpy.ang2vec(row["ra"], row["dec"], lonlat=True), np.radians(2.5), nest=True)
        assert row["probability"] == pytest.approx(flat[disc].sum(), abs=0.004)


@pytest.mark.parametrize(("name", "output"), [("g.csv", "r.ecsv"), ("g.fits", "r.csv"), ("g.ecsv", "r.fits")])
def test_the_command_ranks_any_table_by_a_flat_map_too(stored, galaxies, tmp_path, name, output):
    galaxies.write(tmp_path / name)
    ligo_skymap_flatten.main([str(stored), str(flat := tmp_path / "flat.fits"), "--nside", "64"])
    run(cli.main, "rank", flat if name == "g.csv" else stored, tmp_path / name, "-o", tmp_path / output, "--top", 40)
    assert len(set(Table.read(tmp_path / output)["name"]) & set(skylocator.rank(stored, galaxies)["name"][:40])) > 20


@pytest.mark.parametrize("percent", [50, 90])
def test_a_region_is_mocpys_own(stored, tmp_path, percent):
    run(cli.main, "region", stored, "-o", tmp_path / "region.fits", "--percent", percent)
    ours, theirs = MOC.load(tmp_path / "region.fits"), MOC.from_multiordermap_fits_file(stored, cumul_to=percent / 100)
    assert ours.symmetric_difference(theirs).sky_fraction < 0.02 * theirs.sky_fraction


@pytest.mark.parametrize("detectors", ["H1 L1 V1", "H1 L1", "L1"])
def test_close_ups_crop_no_lobe_and_show_what_they_say(detectors):
    for seed in range(4):
        pixels = sky_map(inject(seed, 12, detectors).event, method="refined").pixels
        views = close_ups(pixels, 300, 2)
        for view in views:
            border = np.concatenate([view.finest[[0, -1]].ravel(), view.finest[:, [0, -1]].ravel()])
            assert view.radius == np.pi or (pixels.at(border[border > 0]) < pixels.level(0.9)).all()
        for view in (*views, WholeSky(760)):
            rows, columns = np.nonzero(view.finest)
            middle = np.argsort(np.hypot(rows - rows.mean(), columns - columns.mean()))[: len(rows) // 3 : 97]
            places = view.place(healpix.centres(view.finest[rows[middle], columns[middle]]))
            np.testing.assert_allclose(places, np.column_stack([columns, rows])[middle] + 0.5, atol=1)


def test_east_is_left_and_north_is_up(event):
    (view,) = close_ups(sky_map(event).pixels, 300, 1)
    ra, dec = to_angles(view.centre)
    for each in (view, WholeSky(760)):
        centre, north_east = each.place(to_directions(np.array([ra, ra + 0.05]), np.array([dec, dec + 0.01])))
        assert (north_east < centre).all()


def test_pictures_mark_positions_and_show_the_source(event):
    result = sky_map(event)
    ra, dec = np.degrees(to_angles(result.pixels.peak()))
    plain, marked = (
        np.array(Image.open(io.BytesIO(rendered(result, "png", **q)))) for q in ({}, {"ra": [ra], "dec": [dec]})
    )
    assert ((plain == BLUE).sum(), (marked == BLUE).sum() > 200) == (0, True)
    assert Image.open(io.BytesIO(rendered(result, "source_png"))).width == 800


def test_a_suffix_picks_the_format_and_links_and_pipes_are_written_through(event, tmp_path):
    (trigger := tmp_path / "event.json").write_bytes(to_json(event))
    for name, start in {
        "a.json": b"{",
        "a.PNG": b"\x89PNG",
        "a.hdf5": b"\x89HDF",
        "a.zip": b"PK",
        "a": b"SIMPLE",
    }.items():
        run(cli.main, "localize", trigger, "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    (link := tmp_path / "link.json").symlink_to(tmp_path / "a")
    run(cli.main, "localize", trigger, "-o", link)
    assert link.is_symlink()
    assert (tmp_path / "a").read_bytes().startswith(b"{")
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(pipe.read_bytes)
        run(cli.main, "localize", trigger, "-o", pipe)
        assert (read_fits(content.result())[1]["METHOD"], pipe.is_fifo()) == ("joint", True)
    piped = subprocess.check_output(
        [command("skylocator"), "localize", "-", "-o", "-", "--format", "json"], input=to_json(event)
    )
    assert json.loads(piped)["method"] == "joint"


def test_a_batchs_table_agrees_with_ligo_skymap(tmp_path):
    cases = [inject(seed, 15) for seed in range(4)]
    sources, links = [], []
    for number, case in enumerate(cases[:3]):
        ra, dec = map(float, to_angles(case.direction))
        sources.append({"simulation_id": 7 + number, "longitude": ra, "latitude": dec, "distance": case.distance})
        links += [
            {"coinc_event:coinc_event_id": 100 + number, "table_name": name, "event_id": key}
            for name, key in (("sim_inspiral", 7 + number), ("coinc_event", number))
        ]
    extra = table("sim_inspiral", sources) + table("coinc_event_map", links)
    (coinc := tmp_path / "coinc.xml").write_bytes(to_xml(*(case.event for case in cases), extra=extra))
    run(batch.main, coinc, "-o", tmp_path, "--table", tmp_path / "stats.tsv")
    rows = Table.read(tmp_path / "stats.tsv", format="ascii")
    assert (list(rows["coinc_event_id"]), np.isnan(rows["searched_prob"][3]), rows["flags"][3]) == (
        [0, 1, 2, 3],
        True,
        "none",
    )
    for row, source in zip(rows[:2], sources, strict=False):
        truth = SkyCoord(
            source["longitude"] * units.rad, source["latitude"] * units.rad, source["distance"] * units.Mpc
        )
        theirs = crossmatch(read_sky_map(tmp_path / f"{row['coinc_event_id']}.fits", moc=True), truth, contours=[0.9])
        for name in (
            "searched_area",
            "searched_prob",
            "searched_prob_dist",
            "searched_vol",
            "searched_prob_vol",
            "offset",
        ):
            assert row[name] == pytest.approx(getattr(theirs, name), rel=0.05, abs=0.01), name
        assert (row["area(90)"], row["vol(90)"]) == pytest.approx(theirs.contour_areas + theirs.contour_vols, rel=0.02)
    run(batch.main, coinc, "-o", tmp_path, "--table", tmp_path / "again.csv", "--resume")
    np.testing.assert_allclose(Table.read(tmp_path / "again.csv")["searched_vol"], rows["searched_vol"], rtol=1e-3)
    ligo_skymap_plot_stats.main([str(tmp_path / "stats.tsv"), "-o", str(tmp_path / "plots"), "--format", "png"])
    assert (tmp_path / "plots" / "searched_prob.png").exists()


@pytest.mark.parametrize(
    "text", ["\ufeffra;dec\r\n10.5;-20\r\n;\r\n", "ra,dec,\n10.5,-20,\n", "# Fields\nRA (deg)\tDec (deg)\n10.5\t-20"]
)
def test_a_spreadsheets_table_reads_as_a_clean_one(stored, tmp_path, text):
    (tmp_path / "fields.csv").write_text(text, newline="")
    (row,) = skylocator.rank(stored, tmp_path / "fields.csv")
    assert row["searched_area"] == skylocator.look_up(stored, 10.5, -20)["searched_area"][0]
