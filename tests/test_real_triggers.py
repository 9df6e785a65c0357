"""Files from real pipelines, through HTTP and the command line."""

import numpy as np
import pytest

from harness.events import change, cut, holds, read_fits, sky_map
from skylocator.cli import localize_coincs as batch
from skylocator.cli import main as cli
from skylocator.data.detectors import to_angles, to_directions
from skylocator.io.triggers.reading import read_event
from skylocator_training.validation.cases import found_injections
from skylocator_training.validation.scores import overlap

NGC_4993 = to_directions(*np.radians([197.450, -23.381]))


@pytest.fixture(params=["http", "command"])
def localize(request, triggers, service, tmp_path):
    """Gives a function that returns a file's pixels and header, and raises SystemExit with any refusal."""

    def call(name, psd=None, **options):
        if request.param == "command":
            flags = [
                f"--{key.replace('_', '-')}={value}"
                for key, value in (options | ({"psd": triggers / psd} if psd else {})).items()
            ]
            cli.main(["localize", str(triggers / name), "-o", str(tmp_path / "map.fits"), *flags])
            return read_fits((tmp_path / "map.fits").read_bytes())
        body = (triggers / name).read_bytes()
        files = psd and {"coinc": body, "psd": (triggers / psd).read_bytes()}
        response = service.client.post("/localize", params=options, **{"files": files} if psd else {"content": body})
        if response.status_code == 422:
            raise SystemExit(response.json()["detail"])
        return read_fits(response.content)

    return call


def test_gw170817(localize):
    pixels, header = localize("spiir_GW170817.xml.gz", method="refined")
    assert holds(pixels, NGC_4993)
    assert pixels.area(0.9) == pytest.approx(90, rel=0.1)
    assert (header["DISTMEAN"], header["DISTSTD"]) == pytest.approx((42, 8), abs=1)
    assert (header["DATE-OBS"][:21], header["FLAGS"]) == ("2017-08-17T12:41:04.4", "")
    pixels, _ = localize("spiir_GW170817.xml.gz", method="kde")
    assert holds(pixels, NGC_4993)
    assert pixels.area(0.9) < 200


@pytest.mark.parametrize(
    ("name", "dec", "areas", "distance"), [("GW170814", -46, (50, 120), 600), ("GW150914", -72, (220, 380), 420)]
)
def test_pycbc_events(localize, name, dec, areas, distance):
    pixels, header = localize(f"pycbc_{name}.xml.gz")
    assert np.degrees(to_angles(pixels.peak())[1]) == pytest.approx(dec, abs=2)
    assert areas[0] < pixels.area(0.9) < areas[1]
    assert header["DISTMEAN"] == pytest.approx(distance, rel=0.05)


def test_renamed_arrays_give_the_same_map(localize):
    (first, header), (second, _) = (
        localize(f"spiir_mock_nsbh{end}.xml.gz", method="refined") for end in ("", "_renamed_arrays")
    )
    assert overlap(first, second) > 0.999
    assert (header["METHOD"], header["FLAGS"]) == ("refined", "")


def test_maxima_away_from_the_triggers_do_not_count(localize, triggers):
    event = read_event((triggers / "spiir_no_psd.xml").read_bytes())
    short = change(event, series=lambda trigger: cut(trigger.series, 175 - 82, 175 + 83))
    pixels, header = localize("spiir_no_psd.xml")
    assert header["METHOD"] == "kde"
    # Two KDEs of one density differ by their draws. The densities themselves must agree closely.
    by_chance = 1 - overlap(pixels, sky_map(event, seed=1).pixels)
    assert 1 - overlap(pixels, sky_map(short).pixels) < 2 * by_chance
    assert overlap(localize("spiir_no_psd.xml", method="flow")[0], sky_map(short, method="flow").pixels) > 0.99


@pytest.mark.parametrize(
    ("name", "psd", "flags"),
    [
        ("five_detectors_base64.xml.gz", None, ""),
        # This file was simulated before LAL moved I1 to its real site, so I1 disagrees with the others.
        ("five_detectors_old_ids.xml.gz", "five_detectors_old_ids.psd.xml.gz", "inconsistent"),
        ("gstlal_GW151226.xml", "gstlal_GW151226.psd.xml.gz", "no_series"),
    ],
)
def test_three_dimensional_maps(localize, name, psd, flags):
    _, header = localize(name, psd)
    assert (header["METHOD"], header["FLAGS"]) == ("refined" if flags == "no_series" else "joint", flags)
    assert header["MOCORDER"] <= 11


@pytest.mark.parametrize(
    ("name", "cause"),
    [("five_detectors_mismatched_ids.xml.gz", "ids do not match"), ("mbta_2014.xml", "no SNR series, nor")],
)
def test_refusals(localize, name, cause):
    with pytest.raises(SystemExit, match=cause):
        localize(name)


def test_gstlal_injections(triggers, tmp_path):
    paths = [triggers / f"gstlal_250_injections{kind}.xml.gz" for kind in ("", ".psd")]
    batch.main([*map(str, paths), "-o", str(tmp_path)])
    cases = found_injections(paths)
    inside = [holds(read_fits((tmp_path / f"{c.event.event_id}.fits").read_bytes())[0], c.direction) for c in cases]
    assert len(inside) == 250
    assert 0.87 <= np.mean(inside) <= 0.95


def test_gw170817_under_other_distance_priors(localize):
    _, narrow = localize("spiir_GW170817.xml.gz", min_distance=38, max_distance=42)
    assert (narrow["DISTMEAN"], narrow["DISTSTD"], narrow["FLAGS"]) == (
        pytest.approx(40, abs=0.2),
        pytest.approx(1.15, abs=0.05),
        "",
    )
    _, wide = localize("spiir_GW170817.xml.gz", max_distance=1e7, method="refined")
    assert (wide["DISTMEAN"], wide["FLAGS"]) == (pytest.approx(42, abs=1), "")
    assert localize("spiir_GW170817.xml.gz", min_distance=100)[1]["FLAGS"] == "prior_excludes_source"
    assert localize("pycbc_GW170814.xml.gz", max_distance=60)[1]["FLAGS"] == "prior_excludes_source"


def test_a_loud_trigger_in_an_insensitive_detector_leaves_the_others_pattern(localize):
    pixels, _ = localize("../faults/insensitive_L1.xml.gz", "../faults/insensitive_L1.psd.xml.gz")
    assert pixels.area(0.9) == pytest.approx(26_000, rel=0.05)


@pytest.mark.parametrize(
    ("name", "chirp_masses", "direction"),
    [
        ("spiir_GW170817", (1.1973, 1.1978), NGC_4993),
        ("pycbc_GW150914", (30, 32), None),
        ("pycbc_GW170814", (26, 28), None),
    ],
)
def test_published_chirp_masses(triggers, name, chirp_masses, direction):
    result = sky_map(read_event((triggers / f"{name}.xml.gz").read_bytes()))
    assert chirp_masses[0] < np.median(result.source.samples()["chirp_mass"]) < chirp_masses[1]
    assert direction is None or holds(result.pixels, direction)
