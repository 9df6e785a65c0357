"""The architecture of Chatterjee et al., "Rapid localization of gravitational wave sources ... using deep learning".

A ResNet-34 reads the SNR series and five dense layers read the template. They condition ten MADE blocks over the
cosine and sine of the longitude and the latitude. Three variables for two angles give no density on the sphere.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from skylocator_training.config import Network
from skylocator_training.networks.base import Estimator, Inputs, Tensor, log_normal, perceptron, to_normal

_VARIABLES, _WIDTH, _DEPTH, _BLOCKS = 3, 256, 5, 10
# The cosine and sine lie on a circle, where a density in three dimensions would be infinite. Noise thickens it.
_THICKNESS = 0.01


def _convolution(filters: int, size: int, stride: int = 1) -> list[Any]:
    return [
        keras.layers.Conv1D(filters, size, stride, "same", use_bias=False),
        keras.layers.BatchNormalization(momentum=0.9),
    ]


class ResidualUnit(keras.Layer):  # type: ignore[misc]
    def __init__(self, filters: int, stride: int) -> None:
        super().__init__()
        self.main = keras.Sequential(
            [*_convolution(filters, 3, stride), keras.layers.ReLU(), *_convolution(filters, 3)]
        )
        self.skip = keras.Sequential(_convolution(filters, 1, stride)) if stride > 1 else keras.layers.Identity()

    def call(self, series: Tensor, training: bool = False) -> Tensor:
        return ops.relu(self.main(series, training=training) + self.skip(series, training=training))


class MaskedDense(keras.Layer):  # type: ignore[misc]
    def __init__(self, mask: Any, initializer: str) -> None:
        super().__init__()
        self.mask = mask.astype("float32")
        self.kernel = self.add_weight(shape=mask.shape, initializer=initializer)
        self.bias = self.add_weight(shape=mask.shape[1:], initializer="zeros")

    def call(self, inputs: Tensor) -> Tensor:
        return ops.matmul(inputs, self.kernel * self.mask) + self.bias


class MadeBlock(keras.Layer):  # type: ignore[misc]
    """A masked affine transform, then batch normalization, then a reversal of the variables' order."""

    def __init__(self) -> None:
        super().__init__()
        # A hidden unit of degree d sees the first d variables.
        variables, degrees = np.arange(_VARIABLES), np.arange(_WIDTH) % _VARIABLES
        self.first = MaskedDense(variables[:, None] < degrees, "he_normal")
        self.condition = keras.layers.Dense(_WIDTH)
        self.hidden = [MaskedDense(degrees[:, None] <= degrees, "he_normal") for _ in range(_DEPTH - 1)]
        self.last = MaskedDense(degrees[:, None] <= np.tile(variables, 2), "zeros")
        self.normalize = keras.layers.BatchNormalization(momentum=0.9, center=False, scale=False)

    def _affine(self, values: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        state = ops.relu(self.first(values) + self.condition(context))
        for layer in self.hidden:
            state = ops.relu(layer(state))
        shift, log_scale = ops.split(self.last(state), 2, axis=-1)
        return shift, 2 * ops.tanh(log_scale / 2)

    def call(self, values: Tensor, context: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Move values toward the base distribution, and return the log of the Jacobian's determinant."""
        shift, log_scale = self._affine(values, context)
        values = (values - shift) * ops.exp(-log_scale)
        normalized = self.normalize(values, training=training)
        variance = ops.var(values, axis=(0, 1)) if training else self.normalize.moving_variance
        log_jacobian = -ops.sum(log_scale + ops.log(variance + self.normalize.epsilon) / 2, axis=-1)
        return ops.flip(normalized, axis=2), log_jacobian

    def inverse(self, values: Tensor, context: Tensor) -> Tensor:
        scale = ops.sqrt(self.normalize.moving_variance + self.normalize.epsilon)
        base = ops.flip(values, axis=2) * scale + self.normalize.moving_mean
        # Each pass settles one more variable. The first depends on the context alone.
        values = ops.zeros_like(base[:, :1])
        for _ in range(_VARIABLES):
            shift, log_scale = self._affine(values, context)
            values = base * ops.exp(log_scale) + shift
        return values


class PaperFlow(Estimator):
    noise_dimensions = 4

    def __init__(self, config: Network) -> None:
        super().__init__()
        units = [
            ResidualUnit(filters, 2 if unit == 0 and filters > 32 else 1)
            for filters, count in ((32, 3), (64, 4), (128, 6), (256, 3))
            for unit in range(count)
        ]
        stem = [*_convolution(32, 7, 2), keras.layers.ReLU(), keras.layers.MaxPooling1D(3)]
        self.resnet = keras.Sequential([*stem, *units, keras.layers.GlobalAveragePooling1D()])
        self.branch = perceptron([64] * 5)
        self.blocks = [MadeBlock() for _ in range(_BLOCKS)]
        self.seeds = keras.random.SeedGenerator()

    def encode(self, features: Inputs, training: bool = False) -> Tensor:
        parts = [self.resnet(features["series"], training=training), self.branch(features["scalars"])]
        return ops.concatenate(parts, axis=-1)[:, None, :]

    def to_base(self, context: Tensor, values: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        log_jacobian = 0.0
        for block in self.blocks:
            values, change = block(values, context, training=training)
            log_jacobian = log_jacobian + change
        return values, log_jacobian

    def from_base(self, context: Tensor, values: Tensor) -> Tensor:
        for block in reversed(self.blocks):
            values = block.inverse(values, context)
        return values

    def event_loss(self, context: Tensor, points: Tensor, training: bool) -> Tensor:
        angle = 2 * math.pi * points[..., 0]
        values = ops.stack([ops.cos(angle), ops.sin(angle), ops.arcsin(points[..., 1])], axis=-1)
        values = values + keras.random.normal(ops.shape(values), stddev=_THICKNESS, seed=self.seeds)
        base, log_jacobian = self.to_base(context, values, training)
        return -ops.sum(log_normal(base, 0.0, 0.0), axis=-1) - log_jacobian

    def sample(self, context: Tensor, noise: Tensor) -> Tensor:
        values = self.from_base(context, to_normal(noise)[..., :_VARIABLES])
        turns = ops.arctan2(values[..., 1], values[..., 0]) / (2 * math.pi)
        return ops.stack([turns - ops.floor(turns), ops.sin(values[..., 2])], axis=-1)
