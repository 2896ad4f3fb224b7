"""Gray-labelled QAM."""

import math

import tensorflow as tf

from phy_fl.phy.library import sionna_phy


class Qam:
    """NR's square constellation of `order` bits a symbol, at unit mean power."""

    def __init__(self, order: int) -> None:
        mapping = sionna_phy().mapping
        self._order = order
        with tf.init_scope():
            self.map = mapping.Mapper("qam", order)
            self._demap_axis = mapping.Demapper("app", "pam", order // 2)

    def demap(self, symbols: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        """Exact log-odds of a 1, ``[n, length * order]``, from two arguments ``[n, length]``.

        Even bits set the real part and odd bits the imaginary one, so two PAM demappers do the
        work of one for QAM, on far fewer points.
        """
        count = symbols.shape[0]
        axes = math.sqrt(2) * tf.stack([tf.math.real(symbols), tf.math.imag(symbols)])
        odds = self._demap_axis(tf.complex(axes, 0.0), 2 * variance[None])
        by_axis = tf.reshape(odds, [2, count, -1, self._order // 2])
        return tf.reshape(tf.transpose(by_axis, [1, 2, 3, 0]), [count, -1])
