"""The Python interface, as programs that called BAYESTAR use it."""

import inspect
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from igwn_ligolw.utils import load_filename
from ligo.skymap import bayestar
from ligo.skymap.io import events

import skylocator
from harness.coinc_writer import document, psd_elements, to_xml
from harness.events import BNS, holds, inject
from skylocator import library
from skylocator.errors import ModelError
from skylocator.io.stored_map import read_map
from skylocator.network.model import load_model
from skylocator.numerics.cores import usable_cores
from skylocator.resources import SHIPPED_MODEL
from skylocator_training.validation.scores import overlap


def test_bayestars_positional_arguments(event):
    assert list(inspect.signature(bayestar.localize).parameters)[1:] == list(library._BAYESTAR_ARGUMENTS)
    table = skylocator.localize(event, "IMRPhenomD", 22, None, 9000, 1, False, False, None, True, 0.9, 0.7)
    assert {"f_low=22.0", "max_distance=9000.0", "rescale_loglikelihood=0.7"} <= set(table.meta["history"])
    with pytest.raises(TypeError, match="once"):
        skylocator.localize(event, "IMRPhenomD", 22, f_low=20)


@pytest.mark.parametrize("program", ["bayestar-realize-coincs", "gstlal_inspiral"])
def test_phases_that_ligo_skymap_conjugates_give_right_maps(tmp_path, program):
    cases = [inject(seed, 16, "H1 L1 V1" if seed % 2 else "H1 L1", BNS, sample_rate=8192) for seed in range(40)]
    content = to_xml(
        *(case.event for case in cases[::-1]), program=program, conjugate="gstlal" in program, series=False
    )
    (coinc := tmp_path / "coinc.xml").write_bytes(content)
    (psd := tmp_path / "psd.xml").write_bytes(document(psd_elements(cases[1].event.triggers)))
    for psd_file, flags in ((psd, "unknown_phase,no_series"), (coinc, "no_series")):
        tables = [
            skylocator.localize(event) for event in events.ligolw.open(str(coinc), psd_file=str(psd_file)).values()
        ]
        assert sum(holds(read_map(t).pixels, case.direction) for t, case in zip(tables, cases[::-1], strict=True)) >= 33
        assert tables[0].meta["FLAGS"] == flags


def test_series_that_ligo_skymap_drops_are_recovered(event, tmp_path):
    maps = []
    for name in (b"snr:array", b"H1:array"):
        (path := tmp_path / "coinc.xml").write_bytes(to_xml(event).replace(b"snr:array", name))
        tree = load_filename(path, contenthandler=events.ligolw.ContentHandler)
        source = events.detector_disabled.open(events.ligolw.open(tree, psd_file=tree, coinc_def=None), ["V1"])
        maps.append(skylocator.localize(source[0]))
    assert (maps[1].meta["FLAGS"], maps[1].meta["instruments"]) == ("", {"H1", "L1"})
    assert overlap(*(read_map(table).pixels for table in maps)) > 0.999


def test_a_psd_does_not_change_with_the_callers_array(event):
    values = event.triggers[0].psd.values.copy()
    psd = replace(event.triggers[0].psd, values=values)
    values *= 100
    np.testing.assert_array_equal(psd.values, event.triggers[0].psd.values)
    with pytest.raises(ValueError, match="read-only"):
        psd.values[0] = 1


def test_a_model_is_loaded_again_when_its_file_changes_and_refused_when_damaged(tmp_path):
    first = load_model(shutil.copy(SHIPPED_MODEL, path := tmp_path / "model.onnx"))
    assert load_model(path) is first
    shutil.copy(Path(__file__).parent / "data" / "format-1.onnx", path)
    assert load_model(path).sha256 != first.sha256
    content = SHIPPED_MODEL.read_bytes()
    for number, place in enumerate(np.random.default_rng(0).integers(len(content), size=8)):
        (path := tmp_path / f"{number}.onnx").write_bytes(
            content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        )
        with pytest.raises(ModelError, match=f"{number}.onnx is damaged"):
            load_model(path)


FORK_SCRIPT = """
import os, signal, threading, time, skylocator
from skylocator.resources import EXAMPLE_JSON
event = skylocator.read_event(EXAMPLE_JSON)
def work():
    while True:
        skylocator.localize(event, method="refined")
threading.Thread(target=work, daemon=True).start()
for trial in range(40):
    time.sleep(0.0013 * (trial % 7))
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(len(skylocator.localize(event, method="refined")) < 100)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


def test_a_child_forked_while_another_thread_localizes_can_localize():
    subprocess.run([sys.executable, "-c", FORK_SCRIPT], check=True)


def test_a_damaged_or_unwritable_kernel_cache_means_compiling_again(tmp_path):
    script = (
        "from skylocator.sky import healpix as h; print(h.areas(h.all_pixels(0)).sum(), len(h.areas.stats.cache_hits))"
    )

    def run(prelude=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        area, hits = subprocess.check_output([sys.executable, "-c", prelude + script], env=environment).split()
        assert float(area) == pytest.approx(4 * np.pi)
        return int(hits)

    # A limit on the size of files stands in for a full disk.
    assert run("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9, 9)); ") == run() == 0
    (index,), (code,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    index.write_bytes(index.read_bytes()[:30])
    assert run() == 0
    code.write_bytes(code.read_bytes()[:900] + bytes(200) + code.read_bytes()[1100:])
    assert (run(), run()) == (0, 1)


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"pod/cpu.max": "100000 100000\n", "pod/box/cpu.max": "max 100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_cores_are_counted_by_the_quota(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name, text in {
        **{f"sys/fs/cgroup/{key}": text for key, text in files.items()},
        "proc/self/cgroup": "0::/pod/box\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if limited else 64)


def test_training_without_its_extra_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules['keras'] = None; from skylocator_training.cli import main; main(['fit', '-o', 'run'])"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stderr.endswith("pip install 'skylocator[train]'\n")
