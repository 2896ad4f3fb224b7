"""One beam of a multi-antenna server for all agents at once."""

import tensorflow as tf


def combine(combiner: tf.Tensor | None, by_antenna: tf.Tensor) -> tf.Tensor:
    """``[n, antennas, subcarriers]`` as seen through the `combiner`: ``[n, subcarriers]``."""
    if combiner is None:
        return by_antenna[:, 0]
    return tf.reduce_sum(tf.math.conj(combiner) * by_antenna, 1)
