"""One beam of a multi-antenna server for all agents at once."""

import tensorflow as tf

from phy_fl.phy import grid

STEPS = 12
FLOOR = 0.01
"""Added to each agent's share of the beam, so that a step from near a null stays short."""


def common_beam(estimate: tf.Tensor) -> tf.Tensor:
    """A unit-norm combiner ``a`` for each subcarrier, ``[antennas, subcarriers]``.

    It climbs the sum over agents of ``log |a^H h|^2``. The sum of the gains themselves would be
    largest with some agent in a null, and the weakest agent sets omega. For one agent this is
    maximum-ratio combining.
    """
    directions = _unit(estimate)

    def climb(beam: tf.Tensor) -> tuple[tf.Tensor]:
        seen = combine(beam, directions)
        pull = grid.scaled(tf.math.conj(seen), 1 / (grid.power(seen) + FLOOR))
        return (_unit(beam + tf.reduce_mean(pull[:, None] * directions, 0)),)

    start = _unit(tf.reduce_sum(directions, 0))
    return tf.while_loop(lambda _: True, climb, (start,), maximum_iterations=STEPS)[0]


def combine(combiner: tf.Tensor | None, by_antenna: tf.Tensor) -> tf.Tensor:
    """``[n, antennas, subcarriers]`` as seen through the `combiner`: ``[n, subcarriers]``."""
    if combiner is None:
        return by_antenna[:, 0]
    return tf.reduce_sum(tf.math.conj(combiner) * by_antenna, 1)


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    norm = tf.sqrt(tf.reduce_sum(grid.power(vectors), -2, keepdims=True))
    return grid.scaled(vectors, tf.math.reciprocal_no_nan(norm))
