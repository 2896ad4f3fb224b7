"""Policies over Gymnasium action spaces.

They act in NumPy, one step at a time beside a Python environment, on outputs ``[agents, outputs]``.
Their scores are TensorFlow, for whole batches: ``[agents, outputs or width, samples]``.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from rl import policies

_LEAST_DEVIATION = 0.05  # keeps a Gaussian's score bounded


class UnsupportedError(ValueError):
    """An environment that cannot be learned here."""


class Softmax:
    """A softmax for each part of a discrete action."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self._space = space
        if isinstance(space, spaces.MultiBinary):
            self._counts = [2] * math.prod(space.shape)
        else:
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self._counts = np.ravel(counts).tolist()
        self._edges = np.cumsum(self._counts)[:-1]
        self.outputs, self.width = sum(self._counts), len(self._counts)

    def sample(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``[agents, width]``, by the Gumbel-max trick."""
        parts = np.split(outputs + rng.gumbel(size=outputs.shape), self._edges, axis=1)
        return np.stack([part.argmax(1) for part in parts], 1)

    def action(self, sample: np.ndarray) -> Any:
        """An agent's `sample` as a member of the space."""
        space = self._space
        action = (sample.reshape(space.shape) + getattr(space, "start", 0)).astype(space.dtype)
        return int(action) if isinstance(space, spaces.Discrete) else action

    def score(self, outputs: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        """The slope of ``log pi(samples)`` in the outputs."""
        parts = zip(tf.split(outputs, self._counts, 1), tf.unstack(samples, axis=1), strict=True)
        return tf.concat([policies.softmax_score(*part) for part in parts], 1)


class Gaussian:
    """The paper's (3), with a diagonal covariance. The network gives means, then deviations.

    Where the space is bounded, -1 and 1 stand for its bounds. A sample is clipped to the space only
    on its way to the environment, so the score is that of the Gaussian itself.
    """

    def __init__(self, space: spaces.Box) -> None:
        self._space = space
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low / 2, -0.5), np.where(bounded, space.high / 2, 0.5)
        self._centre, self._reach = high + low, high - low
        self.width = math.prod(space.shape)
        self.outputs = 2 * self.width

    def sample(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``[agents, width]``."""
        mean, spread = outputs[:, : self.width], outputs[:, self.width :]
        return rng.normal(mean, np.logaddexp(0, spread) + _LEAST_DEVIATION)

    def action(self, sample: np.ndarray) -> Any:
        """An agent's `sample` as a member of the space."""
        space = self._space
        action = self._centre + self._reach * sample.reshape(space.shape)
        return np.asarray(action.clip(space.low, space.high), space.dtype)

    def score(self, outputs: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        """The slope of ``log pi(samples)`` in the outputs."""
        mean, spread = tf.split(outputs, 2, axis=1)
        deviation = tf.nn.softplus(spread) + _LEAST_DEVIATION
        noise = (samples - mean) / deviation
        return tf.concat([noise / deviation, (noise**2 - 1) / deviation * tf.sigmoid(spread)], 1)


def policy_for(space: spaces.Space) -> Softmax | Gaussian:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Softmax(space)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Gaussian(space)
    raise UnsupportedError(
        f"its action space is {space}. Allowed: Discrete, MultiDiscrete, MultiBinary, "
        "or a Box of floats"
    )
