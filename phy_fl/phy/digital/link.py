"""The digital link: each sender has subcarriers of its own, and the server decodes each."""

from dataclasses import dataclass

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.ledger import Ledger, charge
from phy_fl.core.protocols import Reception
from phy_fl.phy import downlink, grid
from phy_fl.phy.channel import Channel, open_channel
from phy_fl.phy.digital import nr, payload, shannon
from phy_fl.phy.digital.shares import Shares, share_band
from phy_fl.phy.digital.uplink import Delivery, equalize
from phy_fl.settings.radio import symbols_per_slot
from phy_fl.settings.run import Settings


@dataclass(frozen=True)
class DigitalLink:
    """Orthogonal uploads. A vector arrives whole, or its agent is in outage and has weight 0."""

    settings: Settings

    @property
    def calls_python(self) -> bool:
        return self.settings.digital.coding == "nr_bit_true"

    def open(self, key: streams.Key, round_index: tf.Tensor) -> tuple[Channel, Ledger]:
        return open_channel(self.settings, key, round_index)

    def weights(self, channel: Channel, size: int) -> tf.Tensor:
        return tf.ones([self.settings.task.agents, size])

    def upload(
        self,
        channel: Channel,
        values: tf.Tensor,
        offsets: tf.Tensor,
        senders: tf.Tensor,
        key: streams.Key,
    ) -> Reception:
        settings, width = self.settings, self.settings.digital.bits
        shares = share_band(senders, settings.radio.subcarriers)
        uplink = equalize(settings, channel, shares)
        words = payload.encode(values + offsets, width, streams.fold(key, "rounding"))
        if settings.digital.coding == "shannon":
            delivery = shannon.deliver(settings, uplink, words)
        else:
            delivery = nr.deliver(settings, uplink, words, senders, streams.fold(key, "blocks"))
        heard = (senders & delivery.arrived)[:, None]
        weights = tf.where(heard, tf.ones_like(values), 0.0)
        each = tf.where(heard, payload.decode(delivery.payload, width), 0.0)
        mean = tf.math.divide_no_nan(tf.reduce_sum(each, 0), tf.reduce_sum(weights, 0))
        return Reception(mean, weights, each, self._cost(shares, senders, delivery))

    def broadcast(self, channel: Channel, model: tf.Tensor, key: streams.Key) -> tf.Tensor:
        return downlink.broadcast(self.settings, channel, model, key)

    def _cost(self, shares: Shares, senders: tf.Tensor, delivery: Delivery) -> Ledger:
        settings, sent = self.settings, tf.cast(senders, tf.int64)
        symbols, slot = sent * delivery.symbols, symbols_per_slot(settings)
        slots = shares.duration((symbols + slot - 1) // slot)
        elements = symbols * tf.cast(shares.width, tf.int64)
        power = tf.cast(delivery.power * grid.power_budget(settings, shares.width), tf.float64)
        energy = tf.reduce_sum(tf.cast(elements, tf.float64) * power)
        return charge(
            time_slots=slots,
            channel_uses=slots * settings.radio.subcarriers,
            resource_elements=tf.reduce_sum(elements),
            energy_j=energy * grid.element_energy_j(settings),
            control_values=tf.reduce_sum(sent * delivery.control_values),
            outages=tf.math.count_nonzero(senders & ~delivery.arrived),
        )
