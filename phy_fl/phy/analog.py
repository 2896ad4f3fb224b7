"""The analog uplink: all agents send at once, and the air adds their symbols."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from phy_fl.core.ledger import Ledger, charge
from phy_fl.core.protocols import Reception
from phy_fl.core.streams import Key
from phy_fl.phy import downlink, grid, precoding, waveform
from phy_fl.phy.channel import Channel, open_channel
from phy_fl.phy.combining import combine
from phy_fl.phy.layout import Layout
from phy_fl.phy.library import sionna_phy
from phy_fl.settings.radio import repetitions
from phy_fl.settings.run import Settings


class Transmission(NamedTuple):
    """What the agents put on the air."""

    symbols: tf.Tensor
    """Complex ``[agents, rows, subcarriers]``, within each agent's power budget."""
    weights: tf.Tensor
    """``[agents, subcarriers]``: the ``w`` of those who send, else 0."""
    arrival_scale: tf.Tensor
    """The factor on the sum as it arrives: the paper's omega, or one for each subcarrier."""


@dataclass(frozen=True)
class AnalogLink:
    """Over-the-air aggregation.

    An agent sends ``omega * (w * value + offset) / h``, which with ``w = |h|^2`` is (27). The
    server's matched filter averages the repetitions, and it divides by omega and the sum of ``w``.
    """

    settings: Settings

    @property
    def repetitions(self) -> int:
        return repetitions(self.settings)

    def layout(self, size: int) -> Layout:
        return Layout(size, self.settings.radio.subcarriers, self.settings.analog.reals_per_symbol)

    def open(self, key: Key, round_index: tf.Tensor) -> tuple[Channel, Ledger]:
        channel, cost = open_channel(self.settings, key, round_index)
        # Each agent is told its own complex h on every subcarrier.
        feedback = 2 * self.settings.task.agents * self.settings.radio.subcarriers
        return channel, cost + charge(control_values=tf.where(channel.changed, feedback, 0))

    def weights(self, channel: Channel, size: int) -> tf.Tensor:
        estimate = combine(channel.combiner, channel.estimate)
        return self.layout(size).spread(precoding.weights(self.settings.analog, estimate))

    def noise(self, key: Key, size: int) -> tf.Tensor:
        """What `upload` adds after the matched filter, complex ``[rows, subcarriers]``."""
        layout = self.layout(size)
        shape = [layout.rows, layout.subcarriers]
        return grid.receiver_noise(self.settings, key, shape, self.repetitions)

    def transmit(
        self, channel: Channel, values: tf.Tensor, offsets: tf.Tensor, senders: tf.Tensor
    ) -> Transmission:
        """The transmitters' half of `upload`. It reads only the channel's estimate."""
        analog, layout = self.settings.analog, self.layout(values.shape[1])
        estimate = combine(channel.combiner, channel.estimate)
        weights = tf.where(senders[:, None], precoding.weights(analog, estimate), 0.0)
        payload = grid.scaled(layout.pack(values), weights[:, None]) + layout.pack(offsets)
        payload = tf.where(weights[:, None] > 0, payload, tf.zeros([], tf.complex64))
        # In double precision, where the square of no single-precision number overflows or vanishes.
        squares = (tf.cast(part, tf.float64) ** 2 for part in layout.parts(payload))
        payload_power = tf.reduce_sum(sum(squares), 1) / layout.symbols
        budget = grid.power_budget(self.settings, layout.used_subcarriers)
        precoder = precoding.inverse(estimate)
        if analog.precoding == "optimal":
            reach = weights * budget[:, None] * grid.power(estimate)
            noise = grid.noise_variance(self.settings) / self.repetitions * layout.reals / 2
            target = precoding.optimal_arrival_power(reach, noise)
            to_unit_power = precoding.common_power_scale(tf.reduce_sum(payload_power, 1), 1.0)
            arrival_scale = to_unit_power * tf.sqrt(target)
            precoder = grid.scaled(precoder, to_unit_power * tf.sqrt(tf.minimum(reach, target)))
        else:
            mean_power = tf.reduce_sum(payload_power * tf.cast(grid.power(precoder), tf.float64), 1)
            arrival_scale = precoding.common_power_scale(mean_power, budget)
            precoder = grid.scaled(precoder, arrival_scale)
        return Transmission(payload * precoder[:, None], weights, arrival_scale)

    def upload(
        self, channel: Channel, values: tf.Tensor, offsets: tf.Tensor, senders: tf.Tensor, key: Key
    ) -> Reception:
        layout = self.layout(values.shape[1])
        sent = self.transmit(channel, values, offsets, senders)
        received, energy = self._superpose(channel, sent.symbols, layout)
        # The combiner has unit norm, so the noise after it is that of one antenna.
        received += self.noise(key, layout.size)
        divisor = sent.arrival_scale * tf.reduce_sum(sent.weights, 0)
        mean = layout.unpack(grid.scaled(received, tf.math.reciprocal_no_nan(divisor))[None])[0]

        anyone = tf.reduce_any(senders)
        heard = tf.reduce_any(sent.weights[:, : layout.used_subcarriers] > 0, 1)
        cost = grid.burst_cost(
            self.settings,
            layout.rows * self.repetitions,
            layout.symbols * self.repetitions,
            energy,
            anyone,
        ) + charge(
            # Each sender reports its power factor, and the server answers with the common one.
            control_values=tf.math.count_nonzero(senders) + tf.cast(anyone, tf.int64),
            outages=tf.math.count_nonzero(senders & ~heard),
        )
        return Reception(mean, layout.spread(sent.weights), None, cost)

    def broadcast(self, channel: Channel, model: tf.Tensor, key: Key) -> tf.Tensor:
        reals = self.settings.analog.reals_per_symbol
        return downlink.broadcast(self.settings, channel, model, key, reals)

    def _superpose(
        self, channel: Channel, symbols: tf.Tensor, layout: Layout
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The combined sum without noise, ``[rows, subcarriers]``, and the energy sent."""
        if channel.impulse is not None:
            received, energy = waveform.send(
                self.settings, channel.impulse, symbols, self.repetitions, layout.used_subcarriers
            )
            return combine(channel.combiner, tf.transpose(received, [1, 0, 2])), energy
        # Combining first gives the same sum, at the cost of one antenna.
        response = combine(channel.combiner, channel.response)[None, None, None, :, None, None]
        received = sionna_phy().channel.ApplyOFDMChannel()(symbols[None, :, None], response)
        return received[0, 0, 0], self.repetitions * tf.reduce_sum(grid.power(symbols))
