"""Two estimators that take any encoder: a Gaussian mixture, and a conditional variational autoencoder."""

import math
from typing import Any, Protocol

import keras
from keras import ops

from skylocator_training.config import Network
from skylocator_training.networks.base import (
    Estimator,
    Inputs,
    Tensor,
    find_interval,
    perceptron,
    pick,
    running_sum,
    to_normal,
)

HeadContext = tuple[Tensor, Inputs]


class Chart(Protocol):
    """Coordinates for points, and Gaussians in them that have so many raw `parameters`."""

    dimensions: int
    parameters: int

    def coordinates(self, features: Inputs, points: Tensor) -> list[Tensor]: ...

    def shown_to_guide(self, coordinates: list[Tensor]) -> Tensor: ...

    def spread(self, parameters: list[Tensor], shares: Tensor) -> list[Tensor]:
        """Move Gaussians by shares of the chart, so that a mixture's start apart."""

    def log_gaussian(self, parameters: list[Tensor], coordinates: list[Tensor]) -> Tensor: ...

    def draw(self, features: Inputs, parameters: list[Tensor], normal: Tensor) -> Tensor: ...


class _Head(Estimator):
    def __init__(self, encoder: Any, chart: Chart) -> None:
        super().__init__()
        self.encoder, self.chart = encoder, chart

    def encode(self, features: Inputs, training: bool = False) -> HeadContext:
        return self.encoder(features)[:, None, :], features


class GaussianMixture(_Head):
    """A layer that gives a mixture's weights, means and covariances, as PERCIVAL's does (Chua & Vallisneri)."""

    def __init__(self, config: Network, encoder: Any, chart: Chart) -> None:
        super().__init__(encoder, chart)
        self.components, self.noise_dimensions = config.components, 1 + 2 * math.ceil(chart.dimensions / 2)
        self.head = keras.layers.Dense((1 + chart.parameters) * config.components, kernel_initializer="zeros")

    def _mixture(self, summary: Tensor) -> tuple[Tensor, list[Tensor]]:
        logits, *parameters = ops.split(self.head(summary), 1 + self.chart.parameters, axis=-1)
        shares = ops.arange(self.components, dtype="float32") / self.components
        return ops.log_softmax(logits), self.chart.spread(parameters, shares)

    def event_loss(self, context: HeadContext, points: Tensor, training: bool) -> Tensor:
        log_weights, parameters = self._mixture(context[0])
        truth = [value[..., None] for value in self.chart.coordinates(context[1], points)]
        return -ops.logsumexp(log_weights + self.chart.log_gaussian(parameters, truth), axis=-1)

    def sample(self, context: HeadContext, noise: Tensor) -> Tensor:
        log_weights, parameters = self._mixture(context[0])
        component = find_interval(running_sum(ops.swapaxes(ops.exp(log_weights), 1, 2)), noise[..., 0])
        chosen = [pick(ops.swapaxes(table, 1, 2), component) for table in parameters]
        return self.chart.draw(context[1], chosen, to_normal(noise[..., 1:]))


class VariationalAutoencoder(_Head):
    """An encoder draws latents from the data, and a decoder a point from both.

    In training the latents come from a guide that also sees the truth. The loss is the decoder's, plus `beta` times
    the KL divergence of the guide from the encoder.
    """

    def __init__(self, config: Network, encoder: Any, chart: Chart) -> None:
        super().__init__(encoder, chart)
        self.latents, self.beta = config.latents, config.beta
        self.noise_dimensions = 2 * math.ceil(config.latents / 2) + 2 * math.ceil(chart.dimensions / 2)
        self.prior = keras.layers.Dense(2 * config.latents, kernel_initializer="zeros")
        self.guide = perceptron([128, 128], 2 * config.latents)
        self.decode_summary, self.decode_latent = keras.layers.Dense(64), keras.layers.Dense(64)
        self.decoder = perceptron([64, 64], chart.parameters)
        self.seeds = keras.random.SeedGenerator()

    def _decode(self, summary: Tensor, latent: Tensor) -> list[Tensor]:
        outputs = self.decoder(ops.relu(self.decode_summary(summary) + self.decode_latent(latent)))
        return self.chart.spread([outputs[..., k] for k in range(self.chart.parameters)], 0.0)

    def event_loss(self, context: HeadContext, points: Tensor, training: bool) -> Tensor:
        summary, truth = context[0], self.chart.coordinates(context[1], points)
        shown = ops.concatenate([summary, self.chart.shown_to_guide(truth)], axis=-1)
        mean, log_scale = ops.split(self.guide(shown), 2, axis=-1)
        prior_mean, prior_log_scale = ops.split(self.prior(summary), 2, axis=-1)
        latent = mean + ops.exp(log_scale) * keras.random.normal(ops.shape(mean), seed=self.seeds)
        spread = (ops.exp(2 * log_scale) + ops.square(mean - prior_mean)) * ops.exp(-2 * prior_log_scale)
        divergence = ops.sum(prior_log_scale - log_scale + (spread - 1) / 2, axis=-1)
        return self.beta * divergence - self.chart.log_gaussian(self._decode(summary, latent), truth)

    def sample(self, context: HeadContext, noise: Tensor) -> Tensor:
        normal = to_normal(noise)
        mean, log_scale = ops.split(self.prior(context[0]), 2, axis=-1)
        latent = mean + ops.exp(log_scale) * normal[..., : self.latents]
        return self.chart.draw(context[1], self._decode(context[0], latent), normal[..., -self.chart.dimensions :])
