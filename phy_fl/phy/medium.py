"""The air between agents and server: it adds what they send."""

import tensorflow as tf

from phy_fl.phy.library import sionna_phy


def superpose(symbols: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
    """The noise-free sum over agents of ``response * symbols``, by Sionna's OFDM channel.

    Args:
        symbols: ``[agents, rows, subcarriers]``.
        response: ``[agents, antennas, subcarriers]``.

    Returns:
        ``[antennas, rows, subcarriers]``.
    """
    by_antenna = tf.transpose(response, [1, 0, 2])[None, None, :, :, None, None]
    return sionna_phy().channel.ApplyOFDMChannel()(symbols[None, :, None], by_antenna)[0, 0]
