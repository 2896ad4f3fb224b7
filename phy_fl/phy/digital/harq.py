"""Blocks sent until they pass, with Chase combining, in either fidelity."""

from typing import NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.phy.digital.adaptation import Modes, block_error_rate
from phy_fl.phy.digital.uplink import Uplink


class Job(NamedTuple):
    """What the agents are to send."""

    modes: Modes
    blocks: tf.Tensor
    """``int32`` ``[agents]``: how many each sends, at most `most_blocks`."""
    limit: tf.Tensor
    """``int32`` ``[agents]``: how often it may send one, at most `most_tries`."""
    most_blocks: int
    most_tries: int


class Tries(NamedTuple):
    """How a `Job` went."""

    count: tf.Tensor
    """``[agents, most_blocks]``: transmissions of each block; over the limit if none passed."""
    power: tf.Tensor
    """``[agents, most_blocks]``: the mean power of each block's symbols."""
    bits: tf.Tensor
    """The agents' bits, as decoded."""


def abstracted(uplink: Uplink, job: Job, bits: tf.Tensor, key: streams.Key) -> Tries:
    """Draw each block's fate from the calibrated curves. The `bits` are handed on untouched."""
    copies = tf.range(1.0, job.most_tries + 1)[:, None, None]
    still_failing = block_error_rate(job.modes, uplink.shares, uplink.sinr(uplink.leak, copies))
    # One draw serves all tries, since each holds the noise of those before it.
    luck = streams.uniform(key, [job.blocks.shape[0], job.most_blocks])
    failures = tf.cast(luck[..., None] < tf.transpose(still_failing)[:, None], tf.int32)
    return Tries(1 + tf.reduce_sum(failures, -1), tf.ones_like(luck), bits)
