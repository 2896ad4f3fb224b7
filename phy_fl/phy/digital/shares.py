"""Which sender gets which subcarriers, and when."""

from typing import NamedTuple

import tensorflow as tf


class Shares(NamedTuple):
    """An orthogonal split of the band among the senders."""

    owned: tf.Tensor
    """Boolean ``[agents, subcarriers]``; all false for an agent that does not send."""
    width: tf.Tensor
    """``[agents]``: subcarriers owned; 1 for one that does not send, so that it can divide."""
    turn: tf.Tensor
    """``[agents]``: its turn. There is only one, unless senders outnumber subcarriers."""

    def mean(self, per_subcarrier: tf.Tensor) -> tf.Tensor:
        """The mean of ``[..., agents, subcarriers]`` over each agent's own subcarriers."""
        total = tf.reduce_sum(tf.where(self.owned, per_subcarrier, 0.0), -1)
        return total / tf.cast(self.width, tf.float32)

    def duration(self, slots: tf.Tensor) -> tf.Tensor:
        """Slots of a whole upload, from each agent's: every turn ends with its slowest agent."""
        agents, subcarriers = self.owned.shape
        turns = tf.range(-(-agents // subcarriers))[:, None]
        return tf.reduce_sum(tf.reduce_max(tf.where(turns == self.turn, slots, 0), 1))


def share_band(senders: tf.Tensor, subcarriers: int) -> Shares:
    """Deal the subcarriers out to the `senders` like cards, so that each spans the whole band."""
    sending = tf.cast(senders, tf.int32)
    rank, count = tf.cumsum(sending, exclusive=True), tf.maximum(tf.reduce_sum(sending), 1)
    turns = (count + subcarriers - 1) // subcarriers
    turn, seat = rank % turns, rank // turns
    company = (count - turn + turns - 1) // turns
    owned = senders[:, None] & (tf.range(subcarriers) % company[:, None] == seat[:, None])
    return Shares(owned, tf.maximum(tf.reduce_sum(tf.cast(owned, tf.int32), 1), 1), turn)


def possible_widths(agents: int, subcarriers: int) -> list[int]:
    """Every `Shares.width` that some set of senders can give, in rising order."""
    companies = range(1, min(agents, subcarriers) + 1)
    widths = {subcarriers // n for n in companies} | {-(-subcarriers // n) for n in companies}
    return sorted(widths)
