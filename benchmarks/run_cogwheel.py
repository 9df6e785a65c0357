"""Simulate one event and analyse it with cogwheel. against_cogwheel.py runs this in cogwheel's environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cogwheel import data, gw_utils, posterior, sampling

DURATION, GPS_TIME = 8, 1_250_000_000


def main(directory, text):
    seed, mass1, mass2, spin1, spin2, distance = json.loads(text)
    curves = ["asd_H_O3", "asd_L_O3", "asd_V_O3"]
    event = data.EventData.gaussian_noise("event", DURATION, "HLV", curves, GPS_TIME, fmin=19.0, seed=seed)
    zeros = dict.fromkeys(["s1x_n", "s1y_n", "s2x_n", "s2y_n", "l1", "l2", "t_geocenter", "phi_ref"], 0.0)
    source = {"m1": mass1, "m2": mass2, "s1z": spin1, "s2z": spin2, "d_luminosity": distance, "f_ref": 50.0}
    event.inject_signal(zeros | source | {"iota": 0.6, "ra": 2.0, "dec": 0.7, "psi": 0.3}, "IMRPhenomXAS")

    started = time.process_time()
    guess = gw_utils.m1m2_to_mchirp(mass1, mass2)
    model = posterior.Posterior.from_event(event, guess, "IMRPhenomXAS", "IntrinsicAlignedSpinLVCPrior")
    sampling.Nautilus(model, run_kwargs={"n_live": 1000, "n_eff": 1000, "verbose": False}).run(directory / "run")
    cpu_seconds = time.process_time() - started

    samples = pd.read_feather(directory / "run" / sampling.SAMPLES_FILENAME)
    samples = samples.sample(5000, replace=True, weights="weights", random_state=0)
    np.savez(
        directory / "result.npz",
        cpu_seconds=cpu_seconds,
        frequencies=event.frequencies,
        strain=event.strain,
        whitening=event.wht_filter,
        start=GPS_TIME - event.tcoarse,
        chirp_mass=gw_utils.m1m2_to_mchirp(samples.m1, samples.m2),
        mass_ratio=samples.m2 / samples.m1,
        chi_eff=gw_utils.chieff(samples.m1, samples.m2, samples.s1z, samples.s2z),
        luminosity_distance=samples.d_luminosity,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
