"""Equally weighted samples of all of a source's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skylocator.data import cosmology, gpstime
from skylocator.data.detectors import geometry, to_angles
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.draws import Draws, draw, spread_rows
from skylocator.likelihood.mixture import MixedMarginals
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator.sky.mesh import Mesh
from skylocator.source.sampler import WeightedBinaries

# So many samples share a pixel. The 5000 of the default still have more pixels than they have effective masses.
_TO_A_PIXEL = 6


@dataclass(frozen=True, eq=False)
class TemplateMaps:
    """The likelihoods of the templates in a joint map, their log loudness over the reference's, and their mesh."""

    likelihoods: Sequence[CoherentLikelihood]
    log_loudness: Floats
    mesh: Mesh[MixedMarginals]


def draw_samples(
    seed: int, count: int, observation: Observation, posterior: WeightedBinaries, maps: TemplateMaps
) -> np.ndarray:
    """Return a structured array with Bilby's column names.

    Each binary takes its direction, inclination and distance from the template that is about as loud as it is.
    """
    rng = np.random.default_rng([seed, 1])
    rows = spread_rows(rng, posterior.weights, count)
    rows = rows[np.argsort(posterior.fits.log_loudness[rows])]
    parts, distances, prior = [], [], maps.likelihoods[0].prior
    for index, group in zip(np.argsort(maps.log_loudness), np.array_split(rows, len(maps.likelihoods)), strict=True):
        log_density = maps.mesh.values.log_density + np.log(maps.mesh.values.shares[index])
        parts.append(draw(rng, maps.likelihoods[index], maps.mesh.uniq, log_density, len(group), _TO_A_PIXEL))
        # A louder binary lies further off by as much, unless that takes it out of the prior.
        scaled = parts[-1].distance * np.exp(posterior.fits.log_loudness[group] - maps.log_loudness[index])
        distances.append(np.where((scaled > prior.minimum) & (scaled < prior.maximum), scaled, parts[-1].distance))
    draws, distance = Draws(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(distances)

    binaries, redshift = posterior.binaries.take(rows), cosmology.redshift(distance)
    site = observation.rotation @ geometry(observation.detectors[0].name)[0]
    ra, dec = to_angles(draws.directions)
    masses = {"chirp_mass": binaries.chirp_mass, "mass_1": binaries.mass1, "mass_2": binaries.mass2}
    columns = {
        **masses,
        **{f"{name}_source": mass / (1 + redshift) for name, mass in masses.items()},
        "mass_ratio": binaries.mass_ratio,
        "spin_1z": binaries.spin1,
        "spin_2z": binaries.spin2,
        "chi_eff": binaries.chi_eff,
        "luminosity_distance": distance,
        "redshift": redshift,
        "theta_jn": np.arccos(draws.cos_inclination),
        "ra": ra,
        "dec": dec,
        "geocent_time": (
            observation.gps_ns / gpstime.SECOND
            + (draws.time + posterior.fits.merger_delay[rows] + draws.directions @ site)
        ),
    }
    samples, order = np.empty(count, [(name, float) for name in columns]), rng.permutation(count)
    for name, values in columns.items():
        samples[name] = values[order]
    return samples
