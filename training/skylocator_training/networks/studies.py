"""The tutorial's two networks: PERCIVAL for masses, and a conditional variational autoencoder for ringdowns."""

import keras
import numpy as np
from keras import ops

from skylocator.numerics.arrays import Floats
from skylocator_training.config import Network
from skylocator_training.networks.base import Inputs, Tensor, log_normal, perceptron
from skylocator_training.networks.heads import GaussianMixture, VariationalAutoencoder

# This many vectors hold over 98% of the series' variance, noise included.
_BASIS_SIZE = 64


class Plane:
    """Gaussians over unbounded points. Each coordinate has a mean, a log width, and a tilt with each earlier one."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions, self.parameters = dimensions, dimensions * (dimensions + 3) // 2

    def coordinates(self, features: Inputs, points: Tensor) -> list[Tensor]:
        return [points[..., k] for k in range(self.dimensions)]

    def shown_to_guide(self, coordinates: list[Tensor]) -> Tensor:
        return ops.stack(coordinates, axis=-1)

    def spread(self, parameters: list[Tensor], shares: Tensor) -> list[Tensor]:
        return [*parameters[:-1], parameters[-1] + 2 * shares - 1]

    def log_gaussian(self, parameters: list[Tensor], coordinates: list[Tensor]) -> Tensor:
        means, log_widths, tilts = self._split(parameters)
        offsets, total = [value - mean for value, mean in zip(coordinates, means, strict=True)], 0.0
        for k, offset in enumerate(offsets):
            total = total + log_normal(offset, sum(tilts.pop() * earlier for earlier in offsets[:k]), log_widths[k])
        return total

    def draw(self, features: Inputs, parameters: list[Tensor], normal: Tensor) -> Tensor:
        means, log_widths, tilts = self._split(parameters)
        offsets: list[Tensor] = []
        for k, log_width in enumerate(log_widths):
            offsets.append(sum(tilts.pop() * earlier for earlier in offsets) + ops.exp(log_width) * normal[..., k])
        return ops.stack([mean + offset for mean, offset in zip(means, offsets, strict=True)], axis=-1)

    def _split(self, parameters: list[Tensor]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        count = self.dimensions
        return parameters[-count:], parameters[:count], parameters[count:-count]


class SkipPerceptron(keras.Layer):  # type: ignore[misc]
    """Dense layers with skips round each pair, which train faster than the papers' plain stacks."""

    def __init__(self, config: Network) -> None:
        super().__init__()
        self.first = keras.layers.Dense(config.channels)
        self.blocks = [perceptron([config.channels], config.channels, "leaky_relu") for _ in range(config.blocks)]

    def call(self, values: Tensor) -> Tensor:
        values = self.first(values)
        for block in self.blocks:
            values = values + block(ops.leaky_relu(values)) / 2
        return ops.leaky_relu(values)


class ReducedBasisEncoder(keras.Layer):  # type: ignore[misc]
    """A perceptron on the template, and on the series' coefficients in a basis from a singular value decomposition."""

    def __init__(self, config: Network) -> None:
        super().__init__()
        self.basis = keras.layers.Dense(_BASIS_SIZE, trainable=False)
        self.perceptron = SkipPerceptron(config)

    def adapt(self, examples: dict[str, Floats]) -> None:
        mean = examples["series"].mean(axis=0)
        _, strengths, vectors = np.linalg.svd(examples["series"] - mean, full_matrices=False)
        # Partly whitened, the weak vectors count for more, and their noise does not swamp the strong ones.
        scales = np.sqrt(len(examples["series"]) / (strengths * strengths[0] + 1e-9))
        kernel = np.zeros((len(mean), _BASIS_SIZE), np.float32)
        kernel[:, : len(scales)] = (2 * vectors.T * scales)[:, :_BASIS_SIZE]
        self.basis.set_weights([kernel, -mean @ kernel])

    def call(self, features: Inputs) -> Tensor:
        return self.perceptron(ops.concatenate([self.basis(features["series"]), 2 * features["scalars"]], axis=-1))


class StrainEncoder(keras.Layer):  # type: ignore[misc]
    """A perceptron on the strain at unit norm, on its amplitude spectrum, which no phase disturbs, and on its SNR."""

    def __init__(self, config: Network) -> None:
        super().__init__()
        self.perceptron = SkipPerceptron(config)

    def call(self, features: Inputs) -> Tensor:
        norm = ops.norm(features["strain"], axis=-1, keepdims=True)
        strain = features["strain"] / norm
        real, imag = ops.rfft(strain)
        spectrum = ops.sqrt(real**2 + imag**2)
        return self.perceptron(ops.concatenate([8 * strain, spectrum - 0.5, norm / 12 - 5], axis=-1))


def percival(config: Network) -> GaussianMixture:
    return GaussianMixture(config, ReducedBasisEncoder(config), Plane(2))


def ringdown(config: Network) -> VariationalAutoencoder:
    return VariationalAutoencoder(config, StrainEncoder(config), Plane(3))
