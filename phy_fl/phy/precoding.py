"""What an analog transmitter does about its channel."""

import tensorflow as tf

from phy_fl.phy import grid
from phy_fl.settings.analog import Analog

DEAD_GAIN = 1e-24
"""A subcarrier with no more ``|h|^2`` carries nothing: its inverse would overflow ``float32``."""


def inverse(response: tf.Tensor) -> tf.Tensor:
    """``1 / response``, and 0 on a dead subcarrier."""
    gain = grid.power(response)
    return grid.scaled(tf.math.conj(response), tf.where(gain > DEAD_GAIN, 1 / gain, 0.0))


def weights(analog: Analog, estimate: tf.Tensor) -> tf.Tensor:
    """The ``w`` of each agent and subcarrier. Sending ``w * value / h`` is the precoding."""
    gain = grid.power(estimate)
    if analog.precoding == "conjugate":
        weight = gain
    elif analog.precoding == "phase":
        weight = tf.sqrt(gain)
    elif analog.precoding == "inversion":
        weight = tf.cast(gain > analog.threshold**2, tf.float32)
    else:
        weight = tf.ones_like(gain)
    return tf.where(gain > DEAD_GAIN, weight, 0.0)


def common_power_scale(mean_power: tf.Tensor, budget: tf.Tensor | float) -> tf.Tensor:
    """Largest factor (the paper's omega) that keeps every agent within its power budget.

    Args:
        mean_power: Of what each agent would send, ``[agents]``.
        budget: Mean power allowed on a subcarrier, ``[agents]``.

    Returns:
        The factor that all agents apply; 0 if all would send zeros.
    """
    load = tf.reduce_max(mean_power / tf.cast(budget, mean_power.dtype))
    return tf.math.reciprocal_no_nan(tf.cast(tf.sqrt(load), tf.float32))


def optimal_arrival_power(reach: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """The power ``eta`` at which unit-power values should arrive for the least error in their sum.

    From Cao, Zhu, Xu and Huang (2020): agents that can reach ``eta`` invert their channel, and
    the rest send at full power.

    Args:
        reach: Each agent's ``budget * |h|^2``, ``[agents, subcarriers]``; 0 if it does not send.
        noise: The variance that the sum meets.

    Returns:
        ``[subcarriers]``; 0 where no agent sends.
    """
    weakest_first = tf.sort(reach, axis=0)
    amplitude = tf.cumsum(tf.sqrt(weakest_first))
    candidates = tf.where(
        amplitude > 0, (noise + tf.cumsum(weakest_first)) / amplitude, float("inf")
    )
    return tf.where(amplitude[-1] > 0, tf.reduce_min(candidates, 0) ** 2, 0.0)
