"""Steps down a gradient, for agents and for the server."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.protocols import Gradient
from phy_fl.settings.run import Settings

_SQUARE_DECAY, _FLOOR = 0.999, 1e-8  # Kingma and Ba's values


class Moments(NamedTuple):
    """Adam's memory."""

    steps: tf.Tensor
    mean: tf.Tensor
    square: tf.Tensor


class Descent:
    """Plain steps of alpha or Adam's, as the ``learning`` settings say."""

    def __init__(self, settings: Settings) -> None:
        self._learning = settings.learning

    def init(self, models: tf.Tensor) -> Any:
        """The optimiser's memory, to be kept in an algorithm's state."""
        if self._learning.optimizer == "sgd":
            return ()
        return Moments(tf.zeros([]), tf.zeros_like(models), tf.zeros_like(models))

    def step(self, models: tf.Tensor, memory: Any, slope: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """The models and memory after one step."""
        if self._learning.optimizer == "adam":
            decay = self._learning.adam_beta1
            memory = Moments(
                memory.steps + 1,
                decay * memory.mean + (1 - decay) * slope,
                _SQUARE_DECAY * memory.square + (1 - _SQUARE_DECAY) * slope**2,
            )
            mean = memory.mean / (1 - decay**memory.steps)
            square = memory.square / (1 - _SQUARE_DECAY**memory.steps)
            slope = mean / (tf.sqrt(square) + _FLOOR)
        return models - self._learning.rate * slope, memory

    def solve(
        self,
        models: tf.Tensor,
        memory: Any,
        gradient: Gradient,
        key: streams.Key,
        movable: tf.Tensor | bool = True,
    ) -> tuple[tf.Tensor, Any]:
        """The models and memory after J steps of the `movable` elements, on fresh gradients."""

        def iterate(index: tf.Tensor, models: tf.Tensor, memory: Any) -> tuple:
            moved, memory = self.step(models, memory, gradient(models, streams.fold(key, index)))
            return index + 1, tf.where(movable, moved, models), memory

        iterations = self._learning.local_iterations
        return tf.while_loop(lambda index, *_: index < iterations, iterate, (0, models, memory))[1:]
