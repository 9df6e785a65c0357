"""`skylocator localize` and `skylocator-localize-coincs`."""

import gzip
import subprocess

import h5py
import numpy as np
import pytest
from distributed import LocalCluster

from harness.coinc_writer import document, psd_elements, table, to_json, to_xml
from harness.events import change, inject, read_fits, sky_map
from harness.servers import command
from skylocator.cli import localize_coincs as batch
from skylocator.cli import main as cli
from skylocator.options import BAYESTAR_DEFAULTS
from skylocator_training.validation.scores import overlap


def run(main, *arguments):
    main([str(argument) for argument in arguments])


def assert_drop_in_map(path, event, **options):
    expected = sky_map(event, method="refined", **BAYESTAR_DEFAULTS | options)
    pixels, header = read_fits(path.read_bytes())
    assert overlap(pixels, expected.pixels) > 0.99
    assert header["DISTMEAN"] == pytest.approx(expected.distances.mean, rel=0.003)
    assert header["OBJECT"] == int(path.stem)


@pytest.fixture(scope="module")
def events():
    return [inject(seed).event for seed in range(3)]


@pytest.fixture
def coinc(events, tmp_path):
    (tmp_path / "psd.xml").write_bytes(document(psd_elements(events[0].triggers)))
    (tmp_path / "coinc.xml").write_bytes(to_xml(*events, psd=False))
    return tmp_path / "coinc.xml"


def test_localize_writes_a_map_and_a_plot(events, coinc, tmp_path, capsys):
    output, plot = tmp_path / "map.fits.gz", tmp_path / "map.png"
    flags = ["--coinc-event-id", 1, "--disable-detector", "V1", "--method", "flow"]
    run(cli.main, "localize", coinc, "--psd", tmp_path / "psd.xml", "-o", output, "--plot", plot, *flags)
    pixels, header = read_fits(gzip.decompress(output.read_bytes()))
    assert overlap(pixels, sky_map(events[1], disable_detector=["V1"], method="flow").pixels) > 0.99
    assert header["INSTRUME"] == "H1,L1"
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.startswith("flow: peak at")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.json -o map.fits", "No such file"),
        ("event.json -o nowhere/map.fits", "nowhere/map.fits"),
        ("event.json -o event.json", "a file of their own"),
        ("event.json -o map.fits --samples many", "samples"),
        ("event.json -o map.fits --model missing.onnx", "cannot read the model"),
    ],
)
def test_localize_explains_a_failure_and_writes_nothing(event, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "event.json").write_bytes(to_json(event))
    with pytest.raises(SystemExit, match=cause):
        run(cli.main, "localize", *arguments.split())
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("event.json", to_json(event))]


def test_localize_starts_no_telemetry(event, tmp_path):
    """ONNX Runtime's uploader first stores a device id in the home directory."""
    (tmp_path / "event.json").write_bytes(to_json(event))
    (home := tmp_path / "home").mkdir()
    arguments = [command("skylocator"), "localize", "event.json", "-o", "map.fits"]
    subprocess.run(arguments, cwd=tmp_path, env={"HOME": str(home)}, check=True)
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_batch_takes_bayestars_flags_and_names(events, coinc, tmp_path):
    flags = "--f-low 25 --waveform IMRPhenomD --max-distance 9000 -d K1 V1 -l WARNING --seed 3 --coinc-event-id 0 2"
    run(batch.main, coinc, tmp_path / "psd.xml", "-o", tmp_path / "maps", *flags.split())
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == ["0.fits", "2.fits"]
    assert_drop_in_map(tmp_path / "maps" / "2.fits", events[2], f_low=25, max_distance=9000, disable_detector=["V1"])


def test_batch_runs_as_pycbc_calls_it(event, tmp_path):
    (path := tmp_path / "coinc.xml").write_bytes(to_xml(event, binary=True))
    arguments = [path, path, "--waveform", "SEOBNRv4_ROM", "--f-low", "20", "-o", tmp_path]
    subprocess.run([command("skylocator-localize-coincs"), *arguments], check=True)
    assert_drop_in_map(tmp_path / "0.fits", event, f_low=20)


@pytest.mark.parametrize("flag", ["--mcmc", "--chain-dump", "--condor-submit"])
def test_batch_refuses_flags_that_do_not_apply(coinc, flag, capsys):
    with pytest.raises(SystemExit):
        run(batch.main, coinc, flag)
    assert f"{flag} does not apply" in capsys.readouterr().err


def test_batch_stops_or_keeps_going_and_resumes(events, tmp_path):
    broken = change(events[1], "H1", series=lambda t: t.series.__class__(0, 2048, t.series.values * np.nan))
    (path := tmp_path / "coinc.xml").write_bytes(to_xml(events[0], broken, events[2]))
    maps = tmp_path / "maps"
    with pytest.raises(SystemExit, match=r"event 1: H1: .*NaN"):
        run(batch.main, path, "-o", maps)
    first = (maps / "0.fits").read_bytes()
    with pytest.raises(SystemExit, match="1 of the events"):
        run(batch.main, path, "-o", maps, "--keep-going", "--resume")
    assert sorted(path.name for path in maps.iterdir()) == ["0.fits", "2.fits"]
    assert (maps / "0.fits").read_bytes() == first


def test_batch_shares_events_between_processes(events, coinc, tmp_path, monkeypatch):
    monkeypatch.setattr("skylocator.cli.batch._EVENTS_PER_PROCESS", 1)
    run(batch.main, coinc, tmp_path / "psd.xml", "-o", tmp_path, "--jobs", 2)
    for number, event in enumerate(events):
        assert_drop_in_map(tmp_path / f"{number}.fits", event)


def test_batch_runs_on_a_dask_cluster(events, coinc, tmp_path):
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        run(batch.main, coinc, tmp_path / "psd.xml", "-o", tmp_path, "--scheduler", cluster.scheduler_address)
    for number, event in enumerate(events):
        assert_drop_in_map(tmp_path / f"{number}.fits", event)


@pytest.mark.parametrize("program", ["pycbc", "gstlal_inspiral", "bayestar-realize-coincs"])
def test_batch_follows_the_pipelines_psd_path_and_reads_sqlite(events, coinc, tmp_path, program):
    parameter = {"process:process_id": 0, "program": "pycbc", "param": "--reference-psd", "type": "lstring"}
    extra = table("process_params", [parameter | {"value": "psd.xml"}])
    coinc.write_bytes(
        to_xml(*events, psd=False, series=False, extra=extra, program=program, conjugate="gstlal" in program)
    )
    subprocess.run(
        [command("igwn_ligolw_sqlite"), "--preserve-ids", "-d", tmp_path / "coinc.sqlite", coinc], check=True
    )
    for name in ("coinc.xml", "coinc.sqlite"):
        run(batch.main, tmp_path / name, "-o", tmp_path / f"{name}.maps")
        assert_drop_in_map(tmp_path / f"{name}.maps" / "1.fits", change(events[1], series=None))


def test_batch_reads_pycbcs_hdf5_files(tmp_path):
    event, scale = inject(detectors="H1 L1").event, 5.9e20
    with h5py.File(tmp_path / "coincs.hdf", "w") as file:
        file.attrs.update(detector_1="H1", detector_2="L1")
        file.update({f"foreground/{name}": [0] for name in ("template_id", "trigger_id1", "trigger_id2")})
    with h5py.File(tmp_path / "bank.hdf", "w") as file:
        file.attrs["parameters"] = []
        file.update({name: [value] for name, value in vars(event.template).items() if value})
    for trigger in event.triggers:
        name, time = trigger.detector, trigger.time_ns / 1e9
        with h5py.File(tmp_path / f"{name}-triggers.hdf", "w") as file:
            file.create_group(name).update(snr=[abs(trigger.peak)], coa_phase=[np.angle(trigger.peak)], end_time=[time])
        with h5py.File(tmp_path / f"{name}-psds.hdf", "w") as file:
            file.attrs.update(dynamic_range_factor=scale, low_frequency_cutoff=15)
            file.create_group(name).update(
                {"psds/0": trigger.psd.values * scale**2, "start_time": [0], "end_time": [2e9]}
            )
            file[f"{name}/psds/0"].attrs["delta_f"] = 1.0
    run(batch.main, *tmp_path.glob("*.hdf"), "-o", tmp_path)
    assert_drop_in_map(tmp_path / "0.fits", change(event, series=None))
