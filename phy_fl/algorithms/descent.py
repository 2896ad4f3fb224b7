"""Steps down a gradient, for agents and for the server."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.core import local_work, streams
from phy_fl.core.protocols import Gradient
from phy_fl.settings.learning import Learning
from phy_fl.settings.run import Settings

_SQUARE_DECAY, _FLOOR = 0.999, 1e-8  # Kingma and Ba's values


class Moments(NamedTuple):
    """Adam's memory."""

    steps: tf.Tensor
    """A count for each model, ``[..., 1]``, as agents may take different numbers of steps."""
    mean: tf.Tensor
    square: tf.Tensor


class Descent:
    """The optimiser that the ``learning`` settings describe, by the formulas of ``torch.optim``."""

    def __init__(self, settings: Settings) -> None:
        self._learning = settings.learning

    @property
    def rate(self) -> tf.Tensor:
        """The learning rate of the current round."""
        return scheduled_rate(self._learning, local_work.current().round_index)

    def init(self, models: tf.Tensor) -> Any:
        """The optimiser's memory for `models` of this shape, to be kept in an algorithm's state."""
        zeros = tf.zeros_like(models)
        if self._learning.optimizer == "sgd":
            return () if self._learning.momentum is None else zeros
        return Moments(zeros[..., :1], zeros, zeros)

    def step(self, models: tf.Tensor, memory: Any, slope: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """The models and memory after one step.

        Args:
            models: Each agent's ``[agents, d]``, or the server's ``[d]``.
            memory: What `init` or the last step gave for them.
            slope: The gradient of the loss at the `models`, shaped like them.
        """
        learning = self._learning
        decay, decoupled = learning.weight_decay, learning.optimizer == "adamw"
        if decay is not None and not decoupled:
            slope += decay * models
        direction, memory = self._direction(slope, memory)
        if decay is not None and decoupled:
            direction += decay * models
        moved = models - self.rate * direction
        constrain = local_work.current().constrain
        return moved if constrain is None else constrain(moved), memory

    def solve(
        self,
        models: tf.Tensor,
        memory: Any,
        gradient: Gradient,
        key: streams.Key,
        movable: tf.Tensor | bool = True,
    ) -> tuple[tf.Tensor, Any]:
        """The models and memory after a round's local steps.

        Args:
            models: Where each agent starts, ``[agents, d]``.
            memory: What `init` or the last call gave for them.
            gradient: Called at each step with the models and a key of that step's own.
            key: The round's key, from which the steps' keys are derived.
            movable: Which elements are trained, boolean ``[d]``. The others keep their values.
        """
        learning, start, steps = self._learning, models, local_work.current().steps
        if learning.reset_optimizer:
            memory = tf.nest.map_structure(tf.zeros_like, memory)

        def iterate(index: tf.Tensor, models: tf.Tensor, memory: Any) -> tuple:
            slope = gradient(models, streams.fold(key, index))
            if learning.proximal is not None:
                slope += learning.proximal * (models - start)
            moved, remembered = self.step(models, memory, slope)
            after = tf.where(movable, moved, models), remembered
            if steps is not None:
                busy = (index < steps)[:, None]
                after = tf.nest.map_structure(
                    lambda new, old: tf.where(busy, new, old), after, (models, memory)
                )
            return index + 1, *after

        iterations = learning.local_iterations if steps is None else tf.reduce_max(steps)
        return tf.while_loop(lambda index, *_: index < iterations, iterate, (0, models, memory))[1:]

    def _direction(self, slope: tf.Tensor, memory: Any) -> tuple[tf.Tensor, Any]:
        learning = self._learning
        if learning.optimizer == "sgd":
            if learning.momentum is None:
                return slope, memory
            velocity = learning.momentum * memory + slope
            return slope + learning.momentum * velocity if learning.nesterov else velocity, velocity
        decay = learning.adam_beta1
        memory = Moments(
            memory.steps + 1,
            decay * memory.mean + (1 - decay) * slope,
            _SQUARE_DECAY * memory.square + (1 - _SQUARE_DECAY) * slope**2,
        )
        mean = memory.mean / (1 - decay**memory.steps)
        square = memory.square / (1 - _SQUARE_DECAY**memory.steps)
        return mean / (tf.sqrt(square) + _FLOOR), memory


def at_rest(memory: Any) -> Any:
    """An optimiser's `memory` with no momentum. Adam keeps its squared gradients."""
    if isinstance(memory, Moments):
        return memory._replace(mean=tf.zeros_like(memory.mean))
    return tf.nest.map_structure(tf.zeros_like, memory)


def scheduled_rate(learning: Learning, round_index: tf.Tensor | int) -> tf.Tensor:
    """The learning rate of a round, counted from 0."""
    rate, index, warmup = learning.rate, tf.cast(round_index, tf.int32), learning.warmup_rounds
    if warmup:
        rate *= tf.minimum(tf.cast(index + 1, tf.float32) / warmup, 1.0)
    if learning.schedule == "constant":
        return rate
    decay, since = learning.decay, tf.maximum(index - warmup, 0)
    periods = tf.cast(since, tf.float32) / learning.decay_rounds
    if learning.schedule == "exponential":
        return rate * decay**periods
    if learning.schedule == "step":
        return rate * decay ** tf.cast(since // learning.decay_rounds, tf.float32)
    if learning.schedule == "inverse_time":
        return rate / (1 + (1 / decay - 1) * periods)
    done = tf.minimum(periods, 1.0)
    left = 1 - done if learning.schedule == "linear" else (1 + tf.cos(math.pi * done)) / 2
    return rate * (decay + (1 - decay) * left)
