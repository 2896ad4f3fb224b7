"""One round's channel: what it is, and what the radios believe it to be."""

from typing import NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.ledger import Ledger, charge
from phy_fl.phy import combining, estimation, fading
from phy_fl.phy.waveform import Impulse
from phy_fl.settings.run import Settings


class Channel(NamedTuple):
    """Responses are complex ``[agents, antennas, subcarriers]``, path gain included."""

    response: tf.Tensor
    """What the data meet."""
    estimate: tf.Tensor
    """All that transmitters and server may use."""
    changed: tf.Tensor
    """Whether the estimate is not the last round's."""
    age_s: tf.Tensor | float = 0.0
    """How long before the data the estimate was measured."""
    combiner: tf.Tensor | None = None
    """The server's unit-norm beam, ``[antennas, subcarriers]``; None with one antenna."""
    impulse: Impulse | None = None
    """What the data meet in time; None unless the waveform is on."""
    downlink_estimate: tf.Tensor | None = None
    """Where the estimate holds the uplink waveform's faults, one that does not."""


def open_channel(
    settings: Settings, key: streams.Key, round_index: tf.Tensor
) -> tuple[Channel, Ledger]:
    """The channel of a round, and the cost of learning it.

    Nothing is kept between rounds: an old estimate is made again from its own round's draws.
    """
    csi, round_index = settings.csi, tf.convert_to_tensor(round_index)
    now = fading.realize(settings, key, round_index)
    measured = fading.last_change(settings, round_index, 1 if csi.kind == "perfect" else csi.every)
    changed = tf.equal(round_index, measured)
    estimate, downlink_estimate, age_s, cost = now.response, None, 0.0, charge()
    if csi.kind != "perfect":
        then = fading.realize(settings, key, measured, csi.delay_s)
        estimate = then.response
        rounds_ago = tf.cast(round_index - measured, tf.float32)
        age_s = csi.delay_s + rounds_ago * settings.fading.round_interval_s
        if csi.kind == "pilots":
            pilot_key = streams.fold(key, "pilots", measured)
            estimate, cost = estimation.estimate(settings, then, pilot_key, changed)
            if then.impulse is not None:
                faultless = then._replace(impulse=None)
                downlink_estimate, _ = estimation.estimate(settings, faultless, pilot_key, changed)
    combiner = combining.common_beam(estimate) if settings.radio.antennas > 1 else None
    channel = Channel(
        now.response, estimate, changed, age_s, combiner, now.impulse, downlink_estimate
    )
    return channel, cost
