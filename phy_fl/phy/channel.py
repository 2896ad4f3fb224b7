"""One round's channel: what it is, and what the radios believe it to be."""

from typing import NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.ledger import Ledger, charge
from phy_fl.settings.run import Settings


class Channel(NamedTuple):
    """Responses are complex ``[agents, antennas, subcarriers]``, path gain included."""

    response: tf.Tensor
    """What the data meet."""
    estimate: tf.Tensor
    """All that transmitters and server may use."""
    changed: tf.Tensor
    """Whether the estimate is not the last round's."""
    combiner: tf.Tensor | None = None
    """The server's unit-norm beam, ``[antennas, subcarriers]``; None with one antenna."""


def open_channel(
    settings: Settings, key: streams.Key, round_index: tf.Tensor
) -> tuple[Channel, Ledger]:
    """The channel of a round, and the cost of learning it."""
    hold = settings.fading.coherence_rounds or 2**31 - 1
    shape = [settings.task.agents, settings.radio.antennas, settings.radio.subcarriers]
    response = streams.complex_normal(streams.fold(key, round_index // hold), shape)
    return Channel(response, response, tf.equal(round_index % hold, 0)), charge()
