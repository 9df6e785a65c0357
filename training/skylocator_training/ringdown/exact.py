"""A ringdown's exact posterior, summed on a grid."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from skylocator.numerics.arrays import Floats
from skylocator_training.ringdown.simulator import RANGES, SNRS, mode_shapes, mode_weights

_CELLS = {"final_mass": 300, "final_spin": 90, "mass_ratio": 56}
# At an SNR of 80 the azimuth is known to a third of a degree once the rest are fixed.
_AZIMUTHS = 720
_WIDTHS = np.array([np.ptp(RANGES[name]) / cells for name, cells in _CELLS.items()])
_MASSES, _SPINS, _RATIOS = (
    RANGES[name][0] + width * (np.arange(cells) + 0.5)
    for (name, cells), width in zip(_CELLS.items(), _WIDTHS, strict=True)
)


@cache
def _tables() -> tuple[Floats, Floats, Floats]:
    shapes = mode_shapes(np.repeat(_MASSES, len(_SPINS)), np.tile(_SPINS, len(_MASSES))).astype(float)
    azimuths = np.arange(_AZIMUTHS) * 2 * np.pi / _AZIMUTHS
    weights = mode_weights(np.repeat(_RATIOS, _AZIMUTHS), np.tile(azimuths, len(_RATIOS)))
    return shapes, shapes @ shapes.swapaxes(1, 2), weights


def draw_exactly(rng: np.random.Generator, strain: Floats, count: int) -> Floats:
    """Return samples (count, 3). The SNR is integrated in closed form, and the azimuth on a grid."""
    shapes, grams, weights = _tables()
    overlaps = shapes @ strain
    # Free weights fit at least as well as the model's, so a mass and spin that they fit badly can be passed over.
    ceilings = np.sum(overlaps * np.linalg.solve(grams, overlaps[..., None])[..., 0], axis=1) / 2
    logs = np.full((len(shapes), len(_RATIOS)), -np.inf)
    for cell in np.argsort(-ceilings):
        if ceilings[cell] < logs.max() - 10:
            break
        snrs = weights @ overlaps[cell] / np.sqrt(np.sum(weights @ grams[cell] * weights, axis=1))
        likelihoods = np.exp(snrs**2 / 2 - ceilings[cell]) * (ndtr(SNRS[1] - snrs) - ndtr(SNRS[0] - snrs))
        logs[cell] = ceilings[cell] + np.log(likelihoods.reshape(len(_RATIOS), -1).mean(axis=1) + 1e-300)
    probabilities = np.exp(logs - logs.max()).ravel()
    cells = np.unravel_index(
        rng.choice(logs.size, count, p=probabilities / probabilities.sum()), tuple(_CELLS.values())
    )
    centres = np.column_stack([_MASSES[cells[0]], _SPINS[cells[1]], _RATIOS[cells[2]]])
    return np.asarray(centres + rng.uniform(-0.5, 0.5, centres.shape) * _WIDTHS)
