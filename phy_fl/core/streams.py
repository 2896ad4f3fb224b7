"""Random numbers as functions of a key, which is itself a function of seed, round and name.

Everything is built from raw Philox bits, which are the same eagerly and under XLA; TensorFlow's
own stateless floats are not.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

Key = tf.Tensor
"""A ``uint64`` scalar."""


def root(seed: int | tf.Tensor) -> Key:
    """The key from which all of a run's draws descend."""
    return fold(tf.constant(0, tf.uint64), seed)


def generator(seed: int, name: str) -> np.random.Generator:
    """A named stream for what is drawn once a seed, outside compiled code."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def fold(key: Key, *labels: str | int | tf.Tensor) -> Key:
    """An independent key for each path of names and integers, by SplitMix64's mixing step."""
    for label in labels:
        if isinstance(label, str):
            label = zlib.crc32(label.encode()) + 2**62  # clear of every round and seed
        number = tf.cast(label, tf.uint64) if tf.is_tensor(label) else tf.constant(label, tf.uint64)
        key = key + (number + 1) * tf.constant(0x9E3779B97F4A7C15, tf.uint64)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            key = tf.bitwise.bitwise_xor(key, tf.bitwise.right_shift(key, shift))
            key *= tf.constant(factor, tf.uint64)
    return key


def bits(key: Key, shape: Sequence[int]) -> tf.Tensor:
    """Uniform ``uint32`` words."""
    return tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=tf.constant(list(shape), tf.int32),
        key=key[None],
        counter=tf.zeros([2], tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.uint32,
    )


def uniform(key: Key, shape: Sequence[int]) -> tf.Tensor:
    """Uniform ``float32`` draws strictly between 0 and 1."""
    top = tf.bitcast(tf.bitwise.right_shift(bits(key, shape), 9), tf.int32)
    return (tf.cast(top, tf.float32) + 0.5) * 2.0**-23


def complex_normal(key: Key, shape: Sequence[int]) -> tf.Tensor:
    """CN(0, 1) draws, ``complex64``, by Box-Muller."""
    first, second = tf.unstack(uniform(key, [2, *shape]))
    radius, angle = tf.sqrt(-tf.math.log(first)), 2 * math.pi * second
    return tf.complex(radius * tf.cos(angle), radius * tf.sin(angle))


def normal(key: Key, shape: Sequence[int]) -> tf.Tensor:
    """N(0, 1) draws, ``float32``."""
    return math.sqrt(2) * tf.math.real(complex_normal(key, shape))
