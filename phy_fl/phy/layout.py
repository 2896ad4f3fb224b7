"""Where the elements of a vector ride on the grid."""

import math
from dataclasses import dataclass

import tensorflow as tf


@dataclass(frozen=True)
class Layout:
    """Element ``i`` is in symbol ``i // reals``; symbol ``j`` rides subcarrier ``j % subcarriers``.

    Attributes:
        size: Elements in the vector.
        subcarriers: The width of a row.
        reals: Elements in a symbol: its real part, and with 2 its imaginary part.
    """

    size: int
    subcarriers: int
    reals: int = 1

    @property
    def symbols(self) -> int:
        return math.ceil(self.size / self.reals)

    @property
    def rows(self) -> int:
        return math.ceil(self.symbols / self.subcarriers)

    @property
    def used_subcarriers(self) -> int:
        return min(self.symbols, self.subcarriers)

    def pack(self, values: tf.Tensor) -> tf.Tensor:
        """Real ``[n, size]`` as complex ``[n, rows, subcarriers]``, filled up with zeros."""
        spare = self.rows * self.subcarriers * self.reals - self.size
        shape = [-1, self.rows, self.subcarriers, self.reals]
        parts = tf.reshape(tf.pad(values, [[0, 0], [0, spare]]), shape)
        return tf.complex(parts[..., 0], parts[..., 1] if self.reals == 2 else 0.0)

    def parts(self, symbols: tf.Tensor) -> list[tf.Tensor]:
        """Those parts of `symbols` that hold elements."""
        return [part(symbols) for part in (tf.math.real, tf.math.imag)[: self.reals]]

    def unpack(self, symbols: tf.Tensor) -> tf.Tensor:
        """The inverse of `pack`."""
        parts = tf.stack(self.parts(symbols), -1)
        return tf.reshape(parts, [symbols.shape[0], -1])[:, : self.size]

    def spread(self, by_subcarrier: tf.Tensor) -> tf.Tensor:
        """For each element, the entry of its subcarrier: ``[n, subcarriers]`` to ``[n, size]``."""
        row = tf.repeat(by_subcarrier, self.reals, 1)
        full_rows, rest = divmod(self.size, self.subcarriers * self.reals)
        return tf.concat([tf.tile(row, [1, full_rows]), row[:, :rest]], 1)
