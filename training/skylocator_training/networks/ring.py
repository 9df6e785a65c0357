"""The shipped architecture: a ResNet along the timing ring, and an autoregressive flow over azimuth and delay."""

import keras
from keras import ops

from skylocator.network.features import DEPTH, FEATURE_SETS, RESPONSE_CHANNELS
from skylocator.network.ring import AZIMUTHS, DELAYS
from skylocator_training.config import Network
from skylocator_training.networks.base import Estimator, Inputs, Tensor, perceptron, take
from skylocator_training.networks.spline import ExponentialSpline


class RingBlock(keras.Layer):  # type: ignore[misc]
    """A residual unit: a circular convolution, scaled and shifted by the dense branch and the whole ring's state."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.convolve = keras.layers.Dense(channels)
        self.modulate = keras.layers.Dense(2 * channels, kernel_initializer="zeros")
        self.mix = keras.layers.Dense(channels, kernel_initializer="zeros")

    def call(self, ring: Tensor, branch: Tensor) -> Tensor:
        step = self.dilation
        padded = ops.concatenate([ring[:, -step:], ring, ring[:, :step]], axis=1)
        taps = ops.concatenate([padded[:, : -2 * step], ring, padded[:, 2 * step :]], axis=-1)
        summary = ops.concatenate([branch, ops.mean(ring, axis=1)], axis=-1)
        scale, shift = ops.split(self.modulate(summary)[:, None, :], 2, axis=-1)
        return ring + self.mix(ops.relu(self.convolve(taps) * (1 + scale) + shift))


class RingEncoder(keras.Layer):  # type: ignore[misc]
    """Maps ring features to `channels` numbers at each azimuth."""

    def __init__(self, config: Network) -> None:
        super().__init__()
        self.branch = perceptron([96, 64])
        self.embed = keras.layers.Dense(config.channels)
        self.embed_branch = keras.layers.Dense(config.channels)
        self.blocks = [RingBlock(config.channels, 3 ** (block % 3)) for block in range(config.blocks)]

    def call(self, features: Inputs) -> Tensor:
        cells, azimuths, cosines = features["cells"], features["azimuths"], features["cosines"]
        likelihoods, responses = cells[..., :-RESPONSE_CHANNELS], cells[..., -RESPONSE_CHANNELS:]
        squashed = ops.concatenate([ops.exp(likelihoods / 5), responses / 3], axis=-1)
        widths = ops.log((azimuths[:, 1:] - azimuths[:, :-1]) * AZIMUTHS)[:, :, None] / 2
        gaps = ops.log((cosines[:, 1:] - cosines[:, :-1]) * DELAYS) / 3
        branch = self.branch(ops.concatenate([features["scalars"], gaps, cosines[:, DELAYS // 2, None]], axis=-1))
        by_azimuth = ops.reshape(squashed, (-1, AZIMUTHS, DELAYS * cells.shape[-1]))
        ring = self.embed(ops.concatenate([by_azimuth, widths], axis=-1))
        ring = ring + self.embed_branch(branch)[:, None, :]
        for block in self.blocks:
            ring = block(ring, branch)
        return ring


class RingFlow(Estimator):
    """Azimuth is drawn first, then the delay from the heights at that azimuth. Neither sees a later variable.

    The heights are a mixture of the features' likelihoods and a floor. The ResNet tempers and reweights each.
    """

    def __init__(self, config: Network) -> None:
        super().__init__()
        self.encoder = RingEncoder(config)
        self.hypotheses = FEATURE_SETS[config.feature_set].shapes["cells"][-1] - RESPONSE_CHANNELS
        self.offsets = keras.layers.Dense((self.hypotheses + 1) * DELAYS, kernel_initializer="zeros")
        self.gains = keras.layers.Dense(self.hypotheses + 1, kernel_initializer="zeros")

    def encode(self, features: Inputs, training: bool = False) -> Inputs:
        ring = self.encoder(features)
        gains, offsets = self.gains(ring), ops.split(self.offsets(ring), self.hypotheses + 1, axis=-1)
        cells = ops.transpose(features["cells"][..., : self.hypotheses], (3, 0, 1, 2))
        # Nothing else holds down the gain on a likelihood that is level, as one detector's timing is.
        sharpness = ops.exp(ops.minimum(gains / 2, 4))
        # The mixture starts as the coherent likelihoods, with a little of the timing one and of the floor.
        terms = [
            cells[k] * sharpness[..., k : k + 1] + offsets[k] - (4 if k == self.hypotheses - 1 else 0)
            for k in range(self.hypotheses)
        ]
        heights = ops.logsumexp(ops.stack([*terms, 2 * offsets[-1] - DEPTH / 2]), axis=0)
        cosines = features["cosines"][:, :, None]
        marginal = ExponentialSpline(cosines, ops.swapaxes(heights, 1, 2)).log_integral + gains[..., -1]
        return {
            "azimuth_knots": features["azimuths"][:, :, None],
            "azimuth_heights": _close(marginal)[:, :, None],
            "delay_knots": cosines,
            "delay_heights": heights,
        }

    def log_density(self, context: Inputs, points: Tensor) -> Tensor:
        first, position = azimuth_spline(context).log_density(points[..., 0])
        return first + _delay_given(context, position).log_density(points[..., 1])[0]

    def sample(self, context: Inputs, noise: Tensor) -> Tensor:
        azimuth, position = azimuth_spline(context).sample(noise[..., 0])
        return ops.stack([azimuth, _delay_given(context, position).sample(noise[..., 1])[0]], axis=-1)

    def event_loss(self, context: Inputs, points: Tensor, training: bool) -> Tensor:
        return -self.log_density(context, points)


def _close(ring: Tensor) -> Tensor:
    return ops.concatenate([ring, ring[:, :1]], axis=1)


def azimuth_spline(context: Inputs) -> ExponentialSpline:
    return ExponentialSpline(context["azimuth_knots"], context["azimuth_heights"])


def _delay_given(context: Inputs, position: Tensor) -> ExponentialSpline:
    cosines, heights = context["delay_knots"], context["delay_heights"]
    whole = ops.minimum(ops.floor(position), AZIMUTHS - 1)
    rows = ops.cast(whole, "int32") + ops.arange(ops.shape(heights)[0], dtype="int32")[:, None] * AZIMUTHS
    start = take(ops.reshape(heights, (-1, DELAYS)), rows)
    change = take(ops.reshape(_close(heights)[:, 1:] - heights, (-1, DELAYS)), rows)
    return ExponentialSpline(
        cosines, ops.swapaxes(start, 1, 2) + (position - whole)[:, None, :] * ops.swapaxes(change, 1, 2)
    )
