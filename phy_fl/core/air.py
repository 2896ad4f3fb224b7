"""One round's use of a link, as an algorithm sees it."""

import itertools

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.ledger import charge
from phy_fl.core.protocols import Link, Reception


class Air:
    """A link in one round. It gives each transmission noise of its own and adds up the cost.

    So an algorithm can neither forget a charge nor reuse a draw. Call it straight from ``step``,
    not inside ``tf.cond`` or ``tf.while_loop``: `senders` and `when` make a call conditional.

    Attributes:
        round_index: The round, from 0.
        changed: Whether the channel is not the last round's.
        cost: All that the round has cost so far.
        nmse: The last upload's squared error over the squared norm of what was meant to arrive.
    """

    def __init__(
        self, link: Link, agents: int, run_key: streams.Key, round_index: tf.Tensor
    ) -> None:
        self._link, self._agents = link, agents
        self._channel, self.cost = link.open(streams.fold(run_key, "channel"), round_index)
        self._key = streams.fold(run_key, "noise", round_index)
        self._transmissions = itertools.count()
        self.round_index = round_index
        self.changed = self._channel.changed
        self.nmse = tf.constant(float("nan"))

    def weights(self, size: int) -> tf.Tensor:
        """The weight ``w`` with which each element will enter the sum, ``[agents, size]``."""
        return self._link.weights(self._channel, size)

    def upload(
        self,
        values: tf.Tensor,
        offsets: tf.Tensor | None = None,
        senders: tf.Tensor | None = None,
        when: tf.Tensor | bool = True,
    ) -> Reception:
        """Send each agent's vector to the server.

        Args:
            values: ``[agents, size]``. The server is meant to get the senders' plain mean.
            offsets: ``[agents, size]``, added after weighting. With these, the server is meant to
                get ``sum(w * values + offsets) / sum(w)``.
            senders: Who sends, boolean ``[agents]``; by default all. The others count as skips.
            when: If false, nothing is sent or counted.
        """
        willing = tf.ones([self._agents], tf.bool) if senders is None else senders
        senders = willing & when
        meant_weights = tf.ones_like(values) if offsets is None else self.weights(values.shape[1])
        offsets = tf.zeros_like(values) if offsets is None else offsets
        got = self._link.upload(self._channel, values, offsets, senders, self._next_key())
        self.cost += got.cost + charge(
            uploads=tf.math.count_nonzero(senders), skips=tf.math.count_nonzero(~willing & when)
        )
        sent = tf.cast(senders, tf.float32)[:, None]
        meant = tf.math.divide_no_nan(
            tf.reduce_sum(sent * (meant_weights * values + offsets), 0),
            tf.reduce_sum(sent * meant_weights, 0),
        )
        power = tf.reduce_sum(meant**2)
        self.nmse = tf.where(power > 0, tf.reduce_sum((got.mean - meant) ** 2) / power, self.nmse)
        return got

    def broadcast(self, model: tf.Tensor, when: tf.Tensor | bool = True) -> tf.Tensor:
        """Each agent's estimate ``[agents, size]`` of `model`. It is counted only `when` true."""
        self.cost += charge(downlink_values=tf.where(when, model.shape[0], 0))
        return self._link.broadcast(self._channel, model, self._next_key())

    def announce(self, bits: int) -> None:
        """Count `bits` of error-free control traffic, as 32-bit values."""
        self.cost += charge(control_values=-(-bits // 32))

    def _next_key(self) -> streams.Key:
        return streams.fold(self._key, next(self._transmissions))
