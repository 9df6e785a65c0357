"""The ring's encoder and coordinates, for the estimators in `heads`.

The coordinates are the grid's own: the azimuth counted in grid lines and scaled to one period, and the logit of the
delay counted likewise.
"""

import math

import keras
from keras import ops

from skylocator_training.config import Network
from skylocator_training.networks.base import Inputs, Tensor, find_interval, log_normal, perceptron, pick
from skylocator_training.networks.ring import RingEncoder


class RingSummary(keras.Layer):  # type: ignore[misc]
    def __init__(self, config: Network) -> None:
        super().__init__()
        self.encoder = RingEncoder(config)
        self.narrow = keras.layers.Dense(6)
        self.flatten = keras.layers.Flatten()
        self.hidden = perceptron([256, 256, 256], activation="leaky_relu")

    def call(self, features: Inputs) -> Tensor:
        return self.hidden(self.flatten(self.narrow(self.encoder(features))))


class RingChart:
    """Correlated Gaussians, wrapped in azimuth."""

    dimensions, parameters = 2, 5

    def coordinates(self, features: Inputs, points: Tensor) -> list[Tensor]:
        delay = ops.clip(_to_unit(features["cosines"], points[..., 1]), 1e-4, 1 - 1e-4)
        return [_to_unit(features["azimuths"], points[..., 0]), ops.log(delay / (1 - delay))]

    def shown_to_guide(self, coordinates: list[Tensor]) -> Tensor:
        azimuth, delay = coordinates
        return 3 * ops.stack([ops.cos(2 * math.pi * azimuth), ops.sin(2 * math.pi * azimuth), delay], axis=-1)

    def spread(self, parameters: list[Tensor], shares: Tensor) -> list[Tensor]:
        return [parameters[0] / 4 + shares, *parameters[1:]]

    def log_gaussian(self, parameters: list[Tensor], coordinates: list[Tensor]) -> Tensor:
        (centre, log_width, mean, log_scale, tilt), (azimuth, delay) = parameters, coordinates
        nearest = azimuth - centre - ops.round(azimuth - centre)
        images = [
            log_normal(nearest + turn, 0.0, _bounded(log_width))
            + log_normal(delay, mean + tilt * (nearest + turn), log_scale)
            for turn in (-1, 0, 1)
        ]
        return ops.logsumexp(ops.stack(images), axis=0)

    def draw(self, features: Inputs, parameters: list[Tensor], normal: Tensor) -> Tensor:
        centre, log_width, mean, log_scale, tilt = parameters
        offset = ops.exp(_bounded(log_width)) * normal[..., 0]
        azimuth, delay = centre + offset, mean + tilt * offset + ops.exp(log_scale) * normal[..., 1]
        azimuth = _from_unit(features["azimuths"], azimuth - ops.floor(azimuth))
        return ops.stack([azimuth, _from_unit(features["cosines"], ops.sigmoid(delay))], axis=-1)


def _to_unit(knots: Tensor, values: Tensor) -> Tensor:
    knots = knots[:, :, None]
    index = find_interval(knots, values)
    start = pick(knots, index)
    return (ops.cast(index, "float32") + (values - start) / (pick(knots, index + 1) - start)) / (knots.shape[1] - 1)


def _from_unit(knots: Tensor, unit: Tensor) -> Tensor:
    knots, position = knots[:, :, None], unit * (knots.shape[1] - 1)
    whole = ops.minimum(ops.floor(position), knots.shape[1] - 2)
    start, end = pick(knots, ops.cast(whole, "int32")), pick(knots, ops.cast(whole, "int32") + 1)
    return start + (position - whole) * (end - start)


def _bounded(log_width: Tensor) -> Tensor:
    """Keep a width under 0.4 turns, where three images are enough to wrap a Gaussian."""
    return -0.9 - ops.softplus(1 - log_width)
