"""AirDelta's local training: in a small subspace that all agents share, drawn anew each round.

An agent's model is ``Theta + z B``, where the rows of ``B`` are the subspace's directions. It
trains and uploads only the coefficients ``z``, so nothing is lost to compression afterwards.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent, at_rest
from phy_fl.core import local_work, streams
from phy_fl.core.air import Air
from phy_fl.core.protocols import Gradient
from phy_fl.errors import InputError
from phy_fl.settings.run import Settings

_FLOOR = 0.01
"""Of the mean magnitude. It lets weights move that start at zero."""
_BLOCK_DIRECTIONS = 16
"""Of the random directions, about so many share a block of neighbouring weights.

A block then seldom reaches over several layers, whose gradients differ in size.
"""
_KNOWN_NORM = 0.4
"""Agents tend to agree on a known direction, so full steps along it overshoot."""


class Memory(NamedTuple):
    """What lasts from one round to the next."""

    history: tf.Tensor
    """The random parts of the server's latest steps, the newest first, ``[steps, d]``."""
    optimizer: Any
    """The agents' optimisers, for each coefficient."""


class Basis(NamedTuple):
    """The directions: first the random ones, of unit norm, then the known ones."""

    random: tf.Tensor
    """Each weight's factor, ``[blocks, length, directions]``. A block's directions take turns."""
    known: tf.Tensor
    """``[directions, d]``: those of the server's latest steps."""

    @property
    def random_count(self) -> int:
        return self.random.shape[0] * self.random.shape[2]

    def random_part(self, coefficients: tf.Tensor) -> tf.Tensor:
        """The change ``[rows, d]`` along the random directions, from ``[rows, dimension]``."""
        rows, blocks, size = coefficients.shape[0], self.random.shape[0], self.known.shape[1]
        by_block = tf.reshape(coefficients[:, : self.random_count], [rows, blocks, 1, -1])
        spread = tf.reshape(by_block * self.random, [rows, blocks, -1])[..., : -(-size // blocks)]
        return tf.reshape(spread, [rows, -1])[:, :size]

    def change(self, coefficients: tf.Tensor) -> tf.Tensor:
        """The whole change ``z B``."""
        return self.random_part(coefficients) + coefficients[:, self.random_count :] @ self.known

    def project(self, gradients: tf.Tensor) -> tf.Tensor:
        """The gradient in the coefficients, from that in the weights, ``[rows, d]``."""
        blocks, _, directions = self.random.shape
        along_random = tf.reduce_sum(_in_blocks(gradients, blocks, directions) * self.random, 2)
        along_known = tf.matmul(gradients, self.known, transpose_b=True)
        return tf.concat([tf.reshape(along_random, [gradients.shape[0], -1]), along_known], 1)


class Subspace:
    """Chooses each round's directions, and trains along them.

    Agents work the directions out from a shared seed and from what the server broadcasts. So where
    the broadcast is noisy, only the seed is used.
    """

    def __init__(self, settings: Settings) -> None:
        self._delta, self._decay = settings.delta, settings.learning.weight_decay
        self._share = float(settings.delta.subspace)
        self._exact = settings.radio.downlink == "error_free"
        self._settings = settings

    def init(self, agents: int, size: int) -> Memory:
        blocks, directions, known = self._counts(size)
        coefficients = tf.zeros([agents, blocks * directions + known])
        return Memory(tf.zeros([known, size]), self._descent(size).init(coefficients))

    def step(
        self,
        shared: tf.Tensor,
        memory: Memory,
        gradient: Gradient,
        air: Air,
        key: streams.Key,
    ) -> tuple[tf.Tensor, Memory]:
        """The agents' mean change as the server receives it, and the next `memory`."""
        history, optimizer = memory
        if local_work.current().constrain is not None:
            raise InputError("delta.subspace cannot keep the model's weight constraints.")
        basis = self.basis(shared, history, streams.fold(key, "subspace"))
        heard = air.broadcast(shared)

        def slope(coefficients: tf.Tensor, key: streams.Key) -> tf.Tensor:
            local = heard + basis.change(coefficients)
            found = gradient(local, key)
            return basis.project(found if self._decay is None else found + self._decay * local)

        start = tf.zeros([heard.shape[0], basis.random_count + basis.known.shape[0]])
        descent = self._descent(shared.shape[0])
        # A direction keeps its weights but not their signs, so no momentum carries over.
        trained, optimizer = descent.solve(start, at_rest(optimizer), slope, key)
        mean = air.upload(trained).mean
        step = basis.change(mean[None])[0]
        air.measure(basis.change(trained), step)
        if history.shape[0]:
            air.broadcast(mean)  # From this the agents keep the same history.
            history = tf.concat([basis.random_part(mean[None]), history[:-1]], 0)
        return step, Memory(history, optimizer)

    def basis(self, shared: tf.Tensor, history: tf.Tensor, key: streams.Key) -> Basis:
        """A round's directions. They do not depend on the scale of the model or of its steps."""
        size = shared.shape[0]
        factors = tf.where(streams.uniform(key, [size]) < 0.5, -1.0, 1.0)
        if self._exact:
            magnitude = tf.abs(shared)
            relative = tf.math.divide_no_nan(magnitude, tf.reduce_mean(magnitude))
            factors *= (relative + _FLOOR) ** self._delta.magnitude_exponent
        blocks, directions, _ = self._counts(size)
        random = _unit(_in_blocks(factors[None], blocks, directions)[0], 1)
        known = _KNOWN_NORM * _unit(history, 1)
        return Basis(streams.materialised(random), streams.materialised(known))

    def _descent(self, size: int) -> Descent:
        # A direction spreads a step over many weights, each of which should move as far as usual.
        rate = self._settings.learning.rate * max(self._share, 1 / size) ** -0.5
        # Weight decay pulls on the weights, and would be wrong on the coefficients.
        learning = self._settings.learning.model_copy(update={"rate": rate, "weight_decay": None})
        return Descent(self._settings.model_copy(update={"learning": learning}))

    def _counts(self, size: int) -> tuple[int, int, int]:
        """The blocks, the random directions in each, and the known ones: at most a quarter."""
        most = max(1, round(self._share * size))
        known = min(self._delta.known_directions if self._exact else 0, most // 4)
        blocks = max(1, round((most - known) / _BLOCK_DIRECTIONS))
        return blocks, (most - known) // blocks, known


def _in_blocks(vectors: tf.Tensor, blocks: int, directions: int) -> tf.Tensor:
    """``[rows, d]`` as ``[rows, blocks, length, directions]``, filled up with zeros."""
    rows, size = vectors.shape
    split = tf.reshape(tf.pad(vectors, [[0, 0], [0, -size % blocks]]), [rows, blocks, -1])
    filled = tf.pad(split, [[0, 0], [0, 0], [0, -split.shape[2] % directions]])
    return tf.reshape(filled, [rows, blocks, -1, directions])


def _unit(vectors: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.math.divide_no_nan(vectors, tf.norm(vectors, axis=axis, keepdims=True))
