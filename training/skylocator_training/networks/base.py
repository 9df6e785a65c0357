"""What every architecture provides, and the pieces that several share."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

Tensor = Any
Inputs = dict[str, Tensor]


class Estimator(keras.Model):  # type: ignore[misc]
    """A posterior over points (azimuth in turns, cosine) in the frame of its features.

    Called on the features and the true `point` (batch, 2), it gives each event's loss. An estimator with a
    `log_density(context, points)` method also serves `method=flow`, and its context must be a dict of tensors.
    """

    noise_dimensions = 2

    def encode(self, features: Inputs, training: bool = False) -> Any:
        """Return the context, which is computed once for an event."""
        raise NotImplementedError

    def event_loss(self, context: Any, points: Tensor, training: bool) -> Tensor:
        """Return the loss (batch, 1) at the true points (batch, 1, 2)."""
        raise NotImplementedError

    def sample(self, context: Any, noise: Tensor) -> Tensor:
        """Turn noise (batch, n, noise_dimensions) in the unit cube into points (batch, n, 2)."""
        raise NotImplementedError

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        return self.event_loss(self.encode(inputs, training), inputs["point"][:, None, :], training)[:, 0]


def perceptron(widths: Sequence[int], outputs: int | None = None, activation: str = "relu") -> Any:
    layers = [keras.layers.Dense(width, activation) for width in widths]
    return keras.Sequential(layers + ([keras.layers.Dense(outputs)] if outputs else []))


# Tables have the shape (batch, k, n): a column for each of n samples, or one column that all of them share.
# With the long axis last, ONNX Runtime vectorizes every step.


def take(values: Tensor, index: Tensor) -> Tensor:
    """Index the first axis. `ops.take` also allows for negative indices, at seven more nodes in an exported graph."""
    if keras.backend.backend() != "tensorflow":
        return ops.take(values, index, axis=0)
    import tensorflow as tf

    return tf.gather(values, index)


def pick(table: Tensor, index: Tensor) -> Tensor:
    """Return the entry at `index` (batch, n) of each column."""
    batch, rows, columns = ops.shape(table)
    if table.shape[2] != 1:
        index = index * columns + ops.arange(columns, dtype="int32")
    if table.shape[0] != 1:
        index = index + ops.arange(batch, dtype="int32")[:, None] * (rows * columns)
    return take(ops.reshape(table, (-1,)), index)


def find_interval(edges: Tensor, values: Tensor) -> Tensor:
    """Return the interval, in a table of rising edges, that holds each of `values` (batch, n)."""
    intervals = edges.shape[1] - 1
    if intervals > 16 and intervals % 2 == 0:
        coarse = 2 * find_interval(edges[:, ::2], values)
        return coarse + ops.cast(values >= pick(edges[:, 1:], coarse), "int32")
    return ops.cast(ops.sum(ops.cast(values[:, None, :] >= edges[:, 1:-1], "float32"), axis=1), "int32")


def running_sum(table: Tensor) -> Tensor:
    """Return the sums of the first 0, 1, ... k rows. ONNX Runtime multiplies faster than it accumulates."""
    count = table.shape[1]
    return ops.matmul(ops.tril(ops.ones((count + 1, count)), -1), table)


def to_normal(noise: Tensor) -> Tensor:
    """Turn an even number of uniform variables into as many normal ones, by the Box-Muller transform."""
    first, second = ops.split(noise, 2, axis=-1)
    radius, angle = ops.sqrt(-2 * ops.log(ops.maximum(1 - first, 1e-7))), 2 * math.pi * second
    return ops.concatenate([radius * ops.cos(angle), radius * ops.sin(angle)], axis=-1)


def log_normal(value: Tensor, mean: Tensor, log_scale: Tensor) -> Tensor:
    return -0.5 * ops.square((value - mean) * ops.exp(-log_scale)) - log_scale - 0.5 * math.log(2 * math.pi)
