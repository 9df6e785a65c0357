"""The simulator, against matched filtering of strain that LAL injects."""

from dataclasses import replace

import h5py
import lal
import lalsimulation
import numpy as np
import pytest
from scipy import stats

from harness.coinc_writer import document, psd_elements
from harness.events import BBH, inject
from skylocator.data.detectors import antenna_patterns, geometry, to_angles
from skylocator.data.event import Template
from skylocator.errors import InputError
from skylocator.signal.observation import Observation
from skylocator.signal.sensitivity import Spectrum, Waveform
from skylocator_training import simulator
from skylocator_training.config import Population
from skylocator_training.curves import DESIGN, lal_curve, read_curve
from skylocator_training.mergers import simulate_merger
from skylocator_training.priors import domain_of, source_class

RATE, DURATION = 2048, 4
FREQUENCIES = np.arange(RATE * DURATION // 2) / DURATION
NOISE = np.interp(FREQUENCIES, np.arange(9, 1081), lal_curve(DESIGN).values[9:])


def polarizations(distance=1.0, inclination=0.0):
    masses = BBH.mass1 * lal.MSUN_SI, BBH.mass2 * lal.MSUN_SI
    pair = lalsimulation.SimInspiralChooseFDWaveform(
        *masses, 0, 0, BBH.spin1z, 0, 0, BBH.spin2z, distance * 1e6 * lal.PC_SI, inclination, 0, 0, 0, 0,
        1 / DURATION, 20, RATE / 2, 20, None, lalsimulation.IMRPhenomD,
    )  # fmt: skip
    return [series.data.data[: len(FREQUENCIES)] for series in pair]


def matched_filter(strain):
    template = polarizations()[0]
    sigma = np.sqrt(4 / DURATION * np.sum(abs(template) ** 2 / NOISE))
    spectrum = np.fft.rfft(strain)[:-1] / RATE
    return 4 / DURATION / sigma * np.fft.ifft(spectrum * template.conj() / NOISE, len(strain), norm="forward")


def gaussian_strain(rng, seconds, rate=RATE):
    psd = np.interp(np.fft.rfftfreq(seconds * rate, 1 / rate), FREQUENCIES, NOISE)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(seconds * rate)) * np.sqrt(psd * rate / 2))


def simulated_series(amplitude, arrival, noise):
    spectrum = Spectrum.of(Waveform.of(BBH), lal_curve(DESIGN))
    shares, amplitudes = (
        spectrum.on_grid(1 / DURATION, len(FREQUENCIES))[None],
        np.array([amplitude * spectrum.horizon]),
    )
    return simulator.snr_series(shares, FREQUENCIES, amplitudes, np.array([arrival]), 0, noise, RATE * DURATION)[0]


def test_a_signal_matches_the_filtered_strain():
    plus, cross, inclination, distance, arrival = 0.4, -0.7, 0.9, 500, 2.00037
    waves = polarizations(distance, inclination)
    strain = (
        np.fft.irfft(np.append((plus * waves[0] + cross * waves[1]) * np.exp(-2j * np.pi * FREQUENCIES * arrival), 0))
        * RATE
    )
    expected = matched_filter(strain)
    amplitude = (plus * (1 + np.cos(inclination) ** 2) / 2 - 1j * cross * np.cos(inclination)) / distance
    np.testing.assert_allclose(simulated_series(amplitude, arrival, 0), expected, atol=0.005 * abs(expected).max())


def test_noise_has_the_filtered_strains_covariance():
    rng = np.random.default_rng(0)

    def covariance(rows):
        return np.fft.ifft(np.mean(abs(np.fft.fft(rows)) ** 2, axis=0))[:40] / (RATE * DURATION)

    filtered = [matched_filter(gaussian_strain(rng, DURATION)) for _ in range(60)]
    ours = [simulated_series(0, 0, rng.standard_normal((len(FREQUENCIES), 2)) @ [1, 1j]) for _ in range(60)]
    assert covariance(ours)[0] == pytest.approx(2, abs=0.04)
    np.testing.assert_allclose(covariance(ours), covariance(filtered), atol=0.05)


def test_arrival_times_match_lal():
    injection = inject(0, 900, "H1 L1 V1 K1", sample_rate=16384)
    ra, dec = map(float, to_angles(injection.direction))
    geocentric = [
        (t.time_ns % 10**10) / 1e9
        - lal.TimeDelayFromEarthCenter(
            lal.cached_detector_by_prefix[t.detector].location, ra, dec, lal.LIGOTimeGPS(0, t.time_ns)
        )
        for t in injection.event.triggers
    ]
    assert np.ptp(geocentric) < 1.5e-4


def test_directions_follow_the_volume_that_a_detector_sees():
    rng, tensors = np.random.default_rng(0), geometry("L1")[1][None]
    drawn = np.array([simulator.draw_orientation(rng, tensors, np.ones(1))[0] for _ in range(2000)])
    # The reference: sources spread evenly in a ball, kept if they pass an SNR threshold.
    sources = rng.standard_normal((300_000, 3))
    sources /= np.linalg.norm(sources, axis=1, keepdims=True)
    plus, cross = antenna_patterns(tensors, sources)[..., 0]
    angle, cosine, volume = rng.uniform(0, np.pi, len(plus)), rng.uniform(-1, 1, len(plus)), rng.random(len(plus))
    turned = (plus + 1j * cross) * np.exp(2j * angle)
    seen = np.hypot((1 + cosine**2) / 2 * turned.real, cosine * turned.imag) > np.cbrt(volume)
    up = geometry("L1")[0]
    assert stats.ks_2samp(drawn @ up, sources[seen] @ up).pvalue > 0.01


def test_mismatch_costs_the_stated_share_of_the_snr():
    assert inject(0, 900, "L1", mismatch=0.03, sample_rate=16384).snr == pytest.approx(900 * 0.97, rel=0.006)


@pytest.mark.parametrize("preset", ["broad", "bns", "nsbh", "bbh"])
def test_events_fall_in_the_domain_that_the_model_declares(preset):
    rng, population = np.random.default_rng(0), Population(preset=preset)
    events = [simulator.draw_injection(rng, population).event for _ in range(200)]
    domain = domain_of(population, for_masses=False)
    assert sum(domain.objection(Observation.of(event)) is not None for event in events) <= 2
    classes = {source_class(event.template) for event in events}
    assert classes == ({"BNS", "NSBH", "BBH"} if preset == "broad" else {preset.upper()})


def test_a_users_noise_curve_is_read_in_each_form(event, tmp_path):
    psd = event.triggers[0].psd
    columns = np.arange(10.0, 1081), psd.values[10:]
    np.savetxt(tmp_path / "psd.txt", np.transpose(columns), header="frequency PSD")
    np.savetxt(
        tmp_path / "asd.csv", np.transpose([columns[0], np.sqrt(columns[1])]), delimiter=",", encoding="utf-8-sig"
    )
    (tmp_path / "psd.xml").write_bytes(document(psd_elements(event.triggers)))
    for path in tmp_path.iterdir():
        population = Population(detectors=["H1"], noise_curves={"H1": [path]})
        ours = simulator.draw_injection(np.random.default_rng(0), population).event.triggers[0].psd
        assert Spectrum.of(Waveform.of(BBH), ours).horizon == pytest.approx(
            Spectrum.of(Waveform.of(BBH), psd).horizon, rel=0.003
        )
    (tmp_path / "notes.txt").write_text("10 1e-46\ntwenty 1e-46\n")
    with pytest.raises(InputError, match="two columns"):
        read_curve(tmp_path / "notes.txt", "H1")


def test_noise_from_a_gwosc_file_has_unit_variance_and_its_psd(tmp_path):
    rng = np.random.default_rng(0)
    strain = gaussian_strain(rng, 128, 4096)
    strain[: 4096 * 10] = np.nan
    with h5py.File(tmp_path / "strain.hdf5", "w") as file:
        file["strain/Strain"] = strain
        file["strain/Strain"].attrs["Xspacing"] = 1 / 4096
    real = simulator.read_strain(tmp_path / "strain.hdf5")
    series = [simulator.simulate(rng, BBH, {"H1": real.psd}, 1e-3, 0, {"H1": real}, half_length=0.5) for _ in range(40)]
    assert np.mean([abs(case.event.triggers[0].series.values) ** 2 for case in series]) == pytest.approx(2, rel=0.08)
    horizons = [Spectrum.of(Waveform.of(replace(BBH, f_low=25)), psd).horizon for psd in (real.psd, lal_curve(DESIGN))]
    assert horizons[0] == pytest.approx(horizons[1], rel=0.03)
    drawn = simulator.draw_injection(rng, Population(detectors=["H1"], strain={"H1": [tmp_path / "strain.hdf5"]}))
    assert drawn.event.triggers[0].psd is real.psd


@pytest.mark.parametrize("effect", ["precession", "higher_modes", "calibration"])
def test_each_effect_leaves_signal_that_the_aligned_spin_template_misses(effect):
    source, psds = Template(40, 6, 0.3, 0.1), {"L1": lal_curve(DESIGN)}

    def found(effects):
        cases = [simulate_merger(np.random.default_rng(seed), source, source, psds, 3000, effects) for seed in range(8)]
        return np.array([case.snr for case in cases]) / 3000

    plain = found([])
    assert 0.95 < plain.min() <= plain.max() < 1.002
    assert 0.003 < np.std(found([effect]) / plain) < 0.3
