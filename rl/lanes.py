"""A network's arithmetic for many episodes side by side, laid out for a CPU's vector unit.

One time step is far too small for matmul. So each (agent, episode) pair gets a *lane* with its own
copy of the weights, and a layer becomes a sum of elementwise products, which XLA compiles to one
vectorised loop. Lane ``n * episodes + m`` is agent n in episode m. Lanes come in blocks of one
register's width, ``[..., blocks, features, 8]``, so that a block's weights are read in order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from rl.network import Network, forward

WIDTH = 8

# Sums are written out term by term and weights are copied to each lane. Past these sizes that
# costs too much compile time or memory, and matmul takes over.
_MOST_TERMS, _MOST_LANE_WEIGHTS = 256, 2**23

_STEPS_AT_ONCE = 20  # so many steps' activations of one block fit the first-level cache


def stored(tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, which XLA must write to memory.

    Left alone, XLA recomputes a cheap result inside every loop that reads it, and a change of
    layout folded into a loop keeps that loop from being vectorised.
    """
    compiling = tf.__internal__.get_enclosing_xla_context() is not None
    return xla.optimization_barrier(tensor)[0] if compiling else tensor


@dataclass(frozen=True)
class Lanes:
    """Moves tensors into and out of the blocked layout. The last block is padded."""

    agents: int
    episodes: int

    @property
    def used(self) -> int:
        return self.agents * self.episodes

    @property
    def count(self) -> int:
        return -(-self.used // WIDTH) * WIDTH

    def pad(self, flat: tf.Tensor) -> tf.Tensor:
        """``[..., used]`` to ``[..., count]``."""
        return tf.pad(flat, [[0, 0]] * (flat.shape.rank - 1) + [[0, self.count - self.used]])

    def block(self, flat: tf.Tensor) -> tf.Tensor:
        """``[..., features, count]`` to ``[..., blocks, features, 8]``."""
        return tf.einsum("...fbw->...bfw", tf.reshape(flat, [*flat.shape[:-1], -1, WIDTH]))

    def unblock(self, blocked: tf.Tensor) -> tf.Tensor:
        """The inverse of `block`."""
        flat = tf.einsum("...bfw->...fbw", blocked)
        return tf.reshape(flat, [*flat.shape[:-2], self.count])

    def by_agent(self, blocked: tf.Tensor) -> tf.Tensor:
        """``[..., blocks, features, 8]`` to ``[..., features, agents, episodes]``."""
        flat = self.unblock(blocked)[..., : self.used]
        return tf.reshape(flat, [*flat.shape[:-1], self.agents, self.episodes])

    def by_lane(self, grouped: tf.Tensor) -> tf.Tensor:
        """The inverse of `by_agent`, with zeros in the padding."""
        return self.block(self.pad(tf.reshape(grouped, [*grouped.shape[:-2], self.used])))


class LaneNetwork:
    """A `Network` under given models, on blocked tensors.

    Args:
        network: The layers' widths.
        models: ``[agents, d]``, or ``[1, d]`` for one model in all lanes.
        lanes: The layout.
    """

    def __init__(self, network: Network, models: tf.Tensor, lanes: Lanes) -> None:
        self.widths = network.widths
        self._lanes = lanes if models.shape[0] > 1 else Lanes(1, lanes.used)
        self._unrolled = (
            max(network.widths) <= _MOST_TERMS and network.size * lanes.count <= _MOST_LANE_WEIGHTS
        )
        if self._unrolled:
            owners = np.minimum(np.arange(lanes.count) // lanes.episodes, models.shape[0] - 1)
            owners = owners.reshape(-1, WIDTH)[: None if models.shape[0] > 1 else 1]
            models = tf.transpose(tf.gather(models, owners), [0, 2, 1])
        self._layers = [stored(layer) for layer in network.layers(models)]

    def forward(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        """Each layer's input, then the outputs."""
        return forward(self._layers, inputs, self._product, stored)

    def backward(self, inputs: Sequence[tf.Tensor], slope: tf.Tensor) -> tf.Tensor:
        """Each agent's gradient ``[agents, d]``, summed over steps and episodes.

        Args:
            inputs: Each layer's input, as `forward` gave it, with a leading axis of steps.
            slope: The loss's slope in the outputs, likewise.
        """
        gradients = []
        for layer, given in zip(self._layers[:0:-1], inputs[:0:-1], strict=True):
            slope = stored(slope)
            gradients.append(self._outer(slope, given))
            slope = tf.where(given > 0, self._product(layer, slope, transposed=True), 0.0)
        gradients.append(self._outer(slope, inputs[0]))
        return tf.concat([tf.reshape(g, [self._lanes.agents, -1]) for g in gradients[::-1]], 1)

    def _product(self, layer: tf.Tensor, inputs: tf.Tensor, transposed: bool = False) -> tf.Tensor:
        if self._unrolled:
            columns = tf.unstack(layer, axis=1 if transposed else 2)
            return _sum_of_products(columns, tf.split(inputs, len(columns), axis=-2))
        formula = "noi,...onm->...inm" if transposed else "noi,...inm->...onm"
        return self._lanes.by_lane(tf.einsum(formula, layer, self._lanes.by_agent(inputs)))

    def _outer(self, slope: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
        lanes = self._lanes
        if not self._unrolled:
            return tf.einsum("tonm,tinm->noi", lanes.by_agent(slope), lanes.by_agent(inputs))
        spans = -(-slope.shape[0] // _STEPS_AT_ONCE)

        def by_step(tensor: tf.Tensor) -> list[tf.Tensor]:
            """The first step of every span, the second, ..."""
            if missing := -tensor.shape[0] % spans:
                tensor = stored(tf.pad(tensor, [[0, missing], *[[0, 0]] * 4]))
            return tf.unstack(tf.reshape(tensor, [spans, -1, *tensor.shape[1:]]), axis=1)

        slope = stored(slope)
        each = stored(_sum_of_products(by_step(slope[..., None, :]), by_step(inputs[:, :, None])))
        each = tf.transpose(tf.reduce_sum(each, axis=0), [0, 3, 1, 2])
        each = tf.reshape(each, [lanes.count, -1])[: lanes.used]
        return tf.reduce_sum(tf.reshape(each, [lanes.agents, lanes.episodes, -1]), axis=1)


def _sum_of_products(left: Sequence[tf.Tensor], right: Sequence[tf.Tensor]) -> tf.Tensor:
    """Summed in halves, so that the additions need not wait for one another."""
    if len(left) == 1:
        return left[0] * right[0]
    half = len(left) // 2
    return _sum_of_products(left[:half], right[:half]) + _sum_of_products(left[half:], right[half:])
