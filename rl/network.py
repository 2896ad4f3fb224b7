"""A ReLU network without biases, as a function of a flat vector."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

Product = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# Past this many weights over all lanes they no longer fit a core's cache, and matmul wins.
_MOST_LANE_WEIGHTS = 120_000


@dataclass(frozen=True)
class Network:
    """Layer widths, input first. The flat vector holds each ``[outputs, inputs]`` matrix in turn."""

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
        """``[agents, d]`` as one ``[agents, outputs, inputs]`` for each layer."""
        parts = tf.split(models, [outputs * inputs for outputs, inputs in self.shapes], axis=1)
        return [tf.reshape(part, [-1, *s]) for part, s in zip(parts, self.shapes, strict=True)]

    def __call__(self, models: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
        """Each agent's outputs for its `inputs`; both are ``[agents, features, samples]``."""
        return _forward(self.layers(models), inputs, tf.matmul)

    def gradient(
        self, models: tf.Tensor, inputs: tf.Tensor, slope: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """Gradient ``[agents, d]`` of a loss, given its `slope` as a function of the outputs."""
        with tf.GradientTape() as tape:
            tape.watch(models)
            outputs = self(models, inputs)
        return tape.gradient(outputs, models, output_gradients=slope(outputs))

    def on_lanes(
        self, models: tf.Tensor, episodes: int, lanes: int
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        """The network for one time step, from and to ``[features, lanes]``.

        Lane ``n * episodes + m`` is agent n in episode m; any further lanes are padding. A step is
        too small for matmul, so each lane gets its own copy of the weights and a layer becomes a
        sum of elementwise products, which XLA turns into one vectorised loop.

        Args:
            models: ``[agents, d]``, or ``[1, d]`` for one model in all lanes.
            episodes: Lanes for each agent.
            lanes: Lanes in all.
        """
        layers, agents = self.layers(models), models.shape[0]
        episodes = lanes if agents == 1 else episodes
        used = agents * episodes

        def pad(tensor: tf.Tensor) -> tf.Tensor:
            return tf.pad(tensor, [[0, 0]] * (tensor.shape.rank - 1) + [[0, lanes - used]])

        def by_agent(layer: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
            grouped = tf.reshape(inputs[:, :used], [-1, agents, episodes])
            return pad(tf.reshape(tf.einsum("noi,inm->onm", layer, grouped), [-1, used]))

        if self.size * (1 if agents == 1 else lanes) > _MOST_LANE_WEIGHTS:
            return lambda inputs: _forward(layers, inputs, by_agent)
        spread = [tf.transpose(layer) for layer in layers]
        if agents > 1:
            spread = [pad(tf.repeat(layer, episodes, axis=2)) for layer in spread]
        return lambda inputs: _forward(spread, inputs, _by_lane)


def _by_lane(layer: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
    return tf.add_n([w * x for w, x in zip(tf.unstack(layer), tf.unstack(inputs), strict=True)])


def _forward(layers: Sequence[tf.Tensor], inputs: tf.Tensor, product: Product) -> tf.Tensor:
    for layer in layers[:-1]:
        inputs = tf.nn.relu(product(layer, inputs))
    return product(layers[-1], inputs)
