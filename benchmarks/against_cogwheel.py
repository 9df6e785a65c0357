"""Compare `joint` with cogwheel's analysis of the whole strain, in CPU time and in the posteriors.

cogwheel runs in an environment of its own:

    python3 -m venv out/cogwheel && out/cogwheel/bin/pip install cogwheel-pe==1.6.0
    python benchmarks/against_cogwheel.py out/cogwheel/bin/python
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from scipy import stats

import skylocator
from common import heading, ms, row
from skylocator.data.gpstime import SECOND
from skylocator.signal.sensitivity import strain_at

# Detector-frame masses and aligned spins, and a distance in Mpc that gives an SNR of about 13.
SOURCES = ((36, 29, 0.1, -0.1, 2200), (24, 12, 0.3, 0.0, 1400), (70, 45, -0.2, 0.2, 3800))
PARAMETERS = ("chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance")
F_LOW, RATE, SAMPLES = 20, 2048, 195


def to_trigger(data, source):
    """Filter cogwheel's strain with a template near the source, and keep as much of the series as PyCBC sends."""
    spin = (source[0] * source[2] + source[1] * source[3]) / (source[0] + source[1])
    template = skylocator.Template(1.04 * source[0], 0.97 * source[1], spin, spin, F_LOW)
    frequencies, triggers = data["frequencies"], []
    for name, strain, whitening in zip(("H1", "L1", "V1"), data["strain"], data["whitening"], strict=True):
        band = (frequencies >= F_LOW) & (whitening > 0)
        shape = np.zeros(len(frequencies), complex)
        shape[band] = strain_at(template, frequencies[band]) * whitening[band]
        spectrum = strain * whitening * shape.conj() / np.linalg.norm(shape) * np.sqrt(4 * frequencies[1])
        series = np.fft.ifft(spectrum, round(RATE / frequencies[1]), norm="forward")
        first = len(series) // 2 - SAMPLES // 2
        epoch_ns = int(data["start"]) * SECOND + first * SECOND // RATE
        psd = skylocator.Psd(0, frequencies[1], np.where(band, whitening, np.inf) ** -2.0)
        triggers.append(
            skylocator.Trigger(name, skylocator.SnrSeries(epoch_ns, RATE, series[first:][:SAMPLES]), psd=psd)
        )
    return skylocator.Event(template, tuple(triggers))


def cpu_seconds(event):
    started = time.process_time()
    estimate = skylocator.estimate(event, rescale_loglikelihood=1)
    return time.process_time() - started, estimate.samples


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="the interpreter of an environment with cogwheel")
    parser.add_argument("--events", type=int, default=len(SOURCES), help="each takes cogwheel several minutes")
    args = parser.parse_args()
    heading(
        "Against cogwheel",
        "Masses",
        "cogwheel (CPU s)",
        "joint (CPU ms)",
        "Ratio",
        *(f"Gap in {name}" for name in PARAMETERS),
    )
    for seed, source in enumerate(SOURCES[: args.events]):
        with tempfile.TemporaryDirectory() as directory:
            command = [args.python, Path(__file__).with_name("run_cogwheel.py"), directory, json.dumps([seed, *source])]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
            data = dict(np.load(Path(directory) / "result.npz"))
        times, samples = zip(*(cpu_seconds(to_trigger(data, source)) for _ in range(5)), strict=True)
        gaps = (stats.ks_2samp(samples[0][name], data[name]).statistic for name in PARAMETERS)
        theirs, ours = float(data["cpu_seconds"]), median(times)
        row(
            f"{source[0]} + {source[1]}", round(theirs), ms(ours), round(theirs / ours), *(f"{gap:.2f}" for gap in gaps)
        )


if __name__ == "__main__":
    main()
