"""An agent's vector as the words that it sends."""

from typing import NamedTuple

import tensorflow as tf

from phy_fl.core import streams

FLOAT_BITS = 32


class Payload(NamedTuple):
    """What each agent sends, as ``uint32`` words."""

    codes: tf.Tensor
    """``[agents, size]``: a word for each element, of which only the low `width` bits are sent."""
    scale: tf.Tensor
    """``[agents, 1]``: the quantiser's range as a float. ``[agents, 0]`` at full width."""


def payload_bits(size: int, width: int) -> int:
    """Bits in one agent's upload of `size` elements at `width` bits each, the scale included."""
    return size * width + (FLOAT_BITS if width < FLOAT_BITS else 0)


def encode(values: tf.Tensor, width: int, key: streams.Key) -> Payload:
    """Floats as they are, or rounded at random, without bias, to ``2**width`` even levels.

    The levels span plus and minus the agent's largest magnitude.
    """
    if width == FLOAT_BITS:
        return Payload(tf.bitcast(values, tf.uint32), tf.zeros([values.shape[0], 0], tf.uint32))
    scale = tf.reduce_max(tf.abs(values), 1, keepdims=True)
    # A diverged model must arrive as one, and XLA's maximum may skip a NaN.
    scale += tf.reduce_sum(0 * values, 1, keepdims=True)
    # Single precision cannot count beyond 2**24 levels.
    unit = tf.math.divide_no_nan(tf.cast(values, tf.float64), tf.cast(scale, tf.float64))
    dither = tf.cast(streams.uniform(key, values.shape), tf.float64)
    level = tf.floor((unit + 1) / 2 * (2**width - 1) + dither)
    codes = tf.cast(tf.clip_by_value(level, 0, 2**width - 1), tf.uint32)
    return Payload(codes, tf.bitcast(scale, tf.uint32))


def decode(payload: Payload, width: int) -> tf.Tensor:
    """The values ``[agents, size]`` that the words stand for."""
    if width == FLOAT_BITS:
        return tf.bitcast(payload.codes, tf.float32)
    unit = 2 * tf.cast(payload.codes, tf.float64) / (2**width - 1) - 1
    return tf.cast(unit, tf.float32) * tf.bitcast(payload.scale, tf.float32)


def to_bits(payload: Payload, width: int) -> tf.Tensor:
    """The bits on the air, ``uint8`` ``[agents, payload_bits]``."""

    def spread(words: tf.Tensor, count: int) -> tf.Tensor:
        bits = tf.bitwise.right_shift(words[..., None], _places(count)) & 1
        return tf.reshape(tf.cast(bits, tf.uint8), [words.shape[0], words.shape[1] * count])

    return tf.concat([spread(payload.codes, width), spread(payload.scale, FLOAT_BITS)], 1)


def from_bits(bits: tf.Tensor, size: int, width: int) -> Payload:
    """The inverse of `to_bits`, for `size` elements."""

    def gather(part: tf.Tensor, count: int) -> tf.Tensor:
        part = tf.reshape(part, [part.shape[0], part.shape[1] // count, count])
        return tf.reduce_sum(tf.bitwise.left_shift(tf.cast(part, tf.uint32), _places(count)), -1)

    split = size * width
    return Payload(gather(bits[:, :split], width), gather(bits[:, split:], FLOAT_BITS))


def _places(count: int) -> tf.Tensor:
    return tf.constant(list(range(count)), tf.uint32)
