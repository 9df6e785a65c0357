"""What 2026's pipelines send, and batches that go wrong."""

import gzip
import signal
import subprocess
from dataclasses import replace

import h5py
import numpy as np
import psutil
import pytest

from harness.coinc_writer import document, psd_elements, series_element, table, to_json, to_xml
from harness.events import EARLY, change, holds, inject, read_fits, sky_map
from harness.servers import command, wait_for
from skylocator.cli import localize_coincs
from skylocator.cli import main as cli
from skylocator.errors import InputError
from skylocator.io.triggers.catalogue import open_catalogue
from skylocator.io.triggers.reading import read_event
from skylocator_training.validation.scores import overlap


def batch(*arguments):
    localize_coincs.main([str(argument) for argument in arguments])


def naming_psd(name):
    parameter = {"process:process_id": 0, "program": "pycbc", "param": "--reference-psd", "type": "lstring"}
    return table("process_params", [parameter | {"value": name}])


@pytest.mark.parametrize("method", ["joint", "refined", "flow"])
def test_an_early_warning_series_at_twice_its_last_frequency(method):
    case = inject(1, 14, template=replace(EARLY, f_low=15, f_final=31), half_length=0.5)
    thinned = change(case.event, series=lambda t: replace(t.series, sample_rate=64, values=t.series.values[::32]))
    result = sky_map(thinned, method=method)
    assert holds(result.pixels, case.direction, 0.99)
    assert overlap(result.pixels, sky_map(case.event, method=method).pixels) > 0.85


@pytest.mark.parametrize("own_name", ["snr", "H1"])
def test_companion_series_and_a_tail_of_nuls_are_passed_over(event, own_name):
    label = '<Param Name="event_id:param" Type="int_8s">0</Param>'
    extra = series_element("COMPLEX8TimeSeries", "template_autocorrelation", 0, 0, 0.01, np.ones((2, 9)), label, False)
    content = to_xml(event, extra=extra).replace(b"snr:array", f"{own_name}:array".encode()) + bytes(999)
    expected = read_event(to_xml(event)).triggers[0].series.values
    for variant in (content, gzip.compress(content)):
        np.testing.assert_array_equal(read_event(variant).triggers[0].series.values, expected)
    assert read_event(to_json(event) + bytes(9)).triggers


def test_a_copy_of_the_coinc_is_a_psd_file_and_a_prefixed_waveform_is_known(event, tmp_path):
    for name in ("coinc.xml", "copy.xml"):
        (tmp_path / name).write_bytes(to_xml(event))
    batch(tmp_path / "coinc.xml", tmp_path / "copy.xml", "-o", tmp_path, "--waveform", "PreTaylorF2")
    expected = sky_map(event, method="refined", waveform="TaylorF2", f_low=30, taper=True, rescale_loglikelihood=0.83)
    assert overlap(read_fits((tmp_path / "0.fits").read_bytes())[0], expected.pixels) > 0.95
    (tmp_path / "copy.xml").write_bytes(to_xml(inject(1).event))
    with pytest.raises(SystemExit, match="holds another event"):
        batch(tmp_path / "coinc.xml", tmp_path / "copy.xml", "-o", tmp_path)


@pytest.mark.parametrize(
    "emptied", [["coinc_event", "coinc_event_map"], ["coinc_event", "coinc_event_map", "sngl_inspiral"]]
)
def test_a_search_that_found_nothing_gives_no_maps(event, tmp_path, emptied):
    blank = '<Table Name="{0}:table"><Column Name="event_id" Type="int_8s"/><Stream Name="{0}:table"/></Table>'
    content = to_xml(event, series=False, without=emptied, extra="".join(map(blank.format, emptied)))
    (tmp_path / "coinc.xml").write_bytes(content)
    batch(tmp_path / "coinc.xml", "-o", tmp_path / "maps")
    assert not list((tmp_path / "maps").iterdir())
    with pytest.raises(InputError, match="holds no event"):
        read_event(content)


def test_pycbcs_present_hdf5_layout_with_a_slide_and_a_missing_detector(event, tmp_path):
    with h5py.File(tmp_path / "statmap.hdf", "w") as file:
        file.attrs.update(ifos="H1 L1 V1", pivot="H1", fixed="L1", timeslide_interval=0.1)
        file.create_group("background").update(template_id=[0, 0], timeslide_id=[0, 70])
        file.update(
            {f"background/{name}/trigger_id": ids for name, ids in {"H1": [0, 1], "L1": [0, 0], "V1": [0, -1]}.items()}
        )
    with h5py.File(tmp_path / "bank.hdf", "w") as file:
        file.update({name: [value] for name, value in vars(event.template).items() if value})
    for t in event.triggers:
        with h5py.File(tmp_path / f"{t.detector}.hdf", "w") as file:
            times = t.time_ns / 1e9 + np.array([0, 7])
            file.create_group(t.detector).update(
                snr=[abs(t.peak)] * 2, coa_phase=[np.angle(t.peak)] * 2, end_time=times
            )
        with h5py.File(tmp_path / f"{t.detector}.psds.hdf", "w") as file:
            file.attrs.update(dynamic_range_factor=1e20, low_frequency_cutoff=15)
            file.create_group(t.detector).update({"psds/0": t.psd.values * 1e40, "start_time": [0], "end_time": [2e9]})
            file[f"{t.detector}/psds/0"].attrs["delta_f"] = 1.0
    paths = sorted(tmp_path.iterdir())
    catalogue = open_catalogue(paths, "background")
    for key, expected in enumerate([event, event.without(["V1"])]):
        assert overlap(sky_map(catalogue.read(key)).pixels, sky_map(change(expected, series=None)).pixels) > 0.99
    with pytest.raises(InputError, match=r"statmap\.hdf has events in H1, and no file"):
        open_catalogue(paths[1:], "background")


def test_the_pipelines_psd_file_is_found_by_both_commands_and_named_in_errors(event, tmp_path, capsys):
    (coinc := tmp_path / "coinc.xml").write_bytes(to_xml(event, psd=False, extra=naming_psd("/cluster/noise.xml")))
    (tmp_path / "noise.xml").write_bytes(document(psd_elements(event.triggers)))
    cli.main(["localize", str(coinc), "-o", str(tmp_path / "map.fits")])
    assert capsys.readouterr().out.startswith("joint")
    negative = change(event, psd=lambda t: replace(t.psd, values=-t.psd.values))
    for content in (b"<LIGO_LW>", document(psd_elements(negative.triggers))):
        (tmp_path / "noise.xml").write_bytes(content)
        with pytest.raises(SystemExit, match=r"--reference-psd, .*noise\.xml"):
            batch(coinc, "-o", tmp_path)


def test_resuming_keeps_only_maps_made_with_the_same_options(event, tmp_path):
    (coinc := tmp_path / "coinc.xml").write_bytes(to_xml(event))
    path, versions = tmp_path / "0.fits", []
    for flags in ([], [], ["-d", "V1"]):
        batch(coinc, "-o", tmp_path, "--resume", *flags)
        versions.append(path.read_bytes())
    assert versions[0] == versions[1]
    assert read_fits(versions[2])[1]["INSTRUME"] == "H1,L1"


def test_no_failure_of_one_event_ends_a_batch_that_keeps_going(event, tmp_path, monkeypatch):
    from skylocator.cli import batch as module

    real = module.make_sky_map
    monkeypatch.setattr(module, "make_sky_map", lambda event, *rest: real(event, *rest) if event.event_id else 1 / 0)
    (coinc := tmp_path / "coinc.xml").write_bytes(to_xml(event, event))
    with pytest.raises(SystemExit, match="1 of the events"):
        batch(coinc, "-o", tmp_path, "-k")
    assert (tmp_path / "1.fits").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_traceback(event, tmp_path, number):
    (coinc := tmp_path / "coinc.xml").write_bytes(to_xml(*[event] * 2000, series=False))
    arguments = [command("skylocator-localize-coincs"), coinc, "-o", tmp_path, "-j", "2", "-l", "WARNING"]
    # A shell leaves SIGINT ignored in what it starts in the background.
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with psutil.Popen(arguments, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        wait_for((tmp_path / "0.fits").exists)
        children = process.children()
        # A terminal sends Ctrl-C to every process.
        for each in [process, *children * (number == signal.SIGINT)]:
            each.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode in (128 + number, -number)
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children), 20)
