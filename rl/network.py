"""A ReLU network without biases, as a function of a flat vector."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Network:
    """Layer widths, input first. A model holds each ``[outputs, inputs]`` matrix in turn."""

    widths: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(outputs, inputs) for inputs, outputs in itertools.pairwise(self.widths)]

    @property
    def size(self) -> int:
        """The paper's d."""
        return sum(outputs * inputs for outputs, inputs in self.shapes)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Glorot-uniform weights, ``[d]``."""
        layers = [rng.uniform(-1, 1, s).ravel() * np.sqrt(6 / sum(s)) for s in self.shapes]
        return np.concatenate(layers).astype(np.float32)

    def layers(self, models: tf.Tensor) -> list[tf.Tensor]:
        """``[agents, d, ...]`` as one ``[agents, outputs, inputs, ...]`` for each layer."""
        parts = tf.split(models, [outputs * inputs for outputs, inputs in self.shapes], axis=1)
        return [
            tf.reshape(part, [-1, *shape, *models.shape[2:]])
            for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def __call__(self, models: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
        """Each agent's outputs for its `inputs`; both are ``[agents, features, samples]``."""
        return forward(self.layers(models), inputs, tf.matmul)[-1]

    def gradient(
        self, models: tf.Tensor, inputs: tf.Tensor, slope: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """Gradient ``[agents, d]`` of a loss, given its `slope` as a function of the outputs."""
        with tf.GradientTape() as tape:
            tape.watch(models)
            outputs = self(models, inputs)
        return tape.gradient(outputs, models, output_gradients=slope(outputs))


def forward(
    layers: Sequence[tf.Tensor],
    inputs: tf.Tensor,
    product: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    keep: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> list[tf.Tensor]:
    """Each layer's input, then the outputs, with `product` as the matrix product."""
    activations = [keep(inputs)]
    for layer in layers[:-1]:
        activations.append(keep(tf.nn.relu(product(layer, activations[-1]))))
    return [*activations, keep(product(layers[-1], activations[-1]))]
