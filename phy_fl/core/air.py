"""One round's use of a link, as an algorithm sees it."""

import itertools
from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.core import channel_view, compression, metrics, streams
from phy_fl.core.compression import Arrival, Compressed, Update
from phy_fl.core.ledger import charge
from phy_fl.core.privacy import PrivateUplink
from phy_fl.core.protocols import Reception
from phy_fl.core.stages import Memory, Stages
from phy_fl.core.uplink import Uplink
from phy_fl.errors import InputError


class Setup(NamedTuple):
    """What a round gives its `Air` beyond the link. By default all take part, with no stage."""

    chosen: tf.Tensor | None = None
    """The rising numbers of those who take part."""
    shares: tf.Tensor | None = None
    """Every agent's weight in a mean, absent ones included."""
    model: tf.Tensor | None = None
    """The server's global model."""
    stages: Stages | None = None
    memory: Memory = Memory()


class Measured(NamedTuple):
    """What the aggregation error compares."""

    updates: tf.Tensor
    estimate: tf.Tensor


class Uploaded(NamedTuple):
    """What a round's uploads leave."""

    memory: Memory
    arrived: tf.Tensor
    """Whether anything of each agent's reached the server."""
    logged: dict[str, tf.Tensor]


class Air:
    """A link in one round. It runs the stages, draws each transmission's noise and adds up costs.

    So an algorithm can neither forget a charge nor reuse a draw. Call it straight from ``step``,
    not inside ``tf.cond`` or ``tf.while_loop``: `senders` and `when` make a call conditional.
    Where only some agents take part, every ``[agents, ...]`` here has a row for each of those.

    Attributes:
        round_index: The round, from 0.
        agents: The numbers of those who take part, ``int32``.
        population: How many agents there are, absent ones included.
        changed: Whether the channel is not the last round's.
        cost: All that the round has cost so far.
    """

    def __init__(
        self,
        link: Any,
        agents: int,
        run_key: streams.Key,
        round_index: tf.Tensor,
        setup: Setup | None = None,
    ) -> None:
        chosen, shares, self._model, self._stages, memory = setup or Setup()
        some = () if chosen is None else (chosen,)
        self._link, self.population = link, agents
        self._channel, self.cost = link.open(streams.fold(run_key, "channel"), round_index, *some)
        self.agents = tf.range(agents) if chosen is None else chosen
        self._rows = self.agents.shape[0]
        if shares is not None and chosen is not None:
            shares = tf.gather(shares, chosen)
        self._uplink = Uplink(link, self._channel, shares)
        if self._stages is not None:
            self._uplink = self._stages.uplink(link, self._channel, shares, memory, self._model)
        self._slots = list(memory.slots)
        self._key = streams.fold(run_key, "noise", round_index)
        self._shared_key = streams.fold(run_key, "compression", round_index)
        self._transmissions = itertools.count()
        self._for_task = False
        self.round_index = round_index
        self.changed = self._channel.changed
        self.upload_sizes: list[int] = []
        self.measured: Measured | None = None
        self._logged: dict[str, tf.Tensor] = {}

    @property
    def nmse(self) -> tf.Tensor:
        """The last upload's squared error from the link alone, over that of what was sent.

        It is the column ``aggregation_noise_nmse``.
        """
        return self._uplink.nmse

    @property
    def gains(self) -> tf.Tensor:
        """The estimated ``|h|^2``, summed over antennas, ``[agents, subcarriers]``.

        On a link without a channel it is ones, ``[agents, 1]``.
        """
        return channel_view.gains(self._channel, self._rows)

    @property
    def noise_variance(self) -> tf.Tensor:
        """The noise on a resource element: its SNR is ``gains * power_budgets`` over this."""
        return channel_view.noise_variance(self._channel)

    @property
    def power_budgets(self) -> tf.Tensor:
        """Each agent's mean power on a subcarrier when it uses the whole band, ``[agents]``."""
        return channel_view.power_budgets(self._channel, self._rows)

    def weights(self, size: int) -> tf.Tensor:
        """The weight ``w`` with which each element will enter the sum, ``[agents, size]``."""
        return self._link.weights(self._channel, size)

    def mean(self, rows: tf.Tensor) -> tf.Tensor:
        """The exact mean of ``[agents, size]``, weighted by the agents' shares as uploads are."""
        return self._uplink.mean(rows)

    def movable(self, size: int) -> tf.Tensor | bool:
        """The elements that local steps may move: with ``compression.freeze``, the next subset."""
        if self._stages is None or not self._stages.freezes or not self._slots:
            return True
        places = self.compress(tf.zeros([self._rows, size]), len(self.upload_sizes)).places
        if places is None or places.shape.rank != 1:
            raise InputError("compression.freeze needs a compressor whose places all agents share.")
        return tf.scatter_nd(places[:, None], tf.ones(places.shape), [size]) > 0

    def upload(
        self,
        values: tf.Tensor,
        offsets: tf.Tensor | None = None,
        senders: tf.Tensor | None = None,
        when: tf.Tensor | bool = True,
    ) -> Reception:
        """Send each agent's vector to the server, through the run's stages.

        Args:
            values: ``[agents, size]``. The server gets ``sum(w * values) / sum(w)`` over the
                senders, plus noise, where ``w`` is `weights`. On an analog link ``w`` depends on
                the channel and the precoding, so this is a weighted mean and not the plain one.
            offsets: ``[agents, size]``, added after weighting. With these, the server gets
                ``sum(w * values + offsets) / sum(w)``.
            senders: Who sends, boolean ``[agents]``; by default all. The others count as skips.
            when: If false, nothing is sent or counted.
        """
        if offsets is not None or senders is not None or when is not True:
            self._refuse_if_private("an upload with offsets, or one that agents may skip")
        sending = self._begin(values, senders, when)
        if self._for_task:
            plain = Uplink(self._link, self._channel, self._uplink.shares)
            return self._charged(plain.send(values, offsets, sending, self._next_key()))
        key = self._next_key()
        prepared = self._uplink.prepare(values, sending, key)
        if not self._slots:
            got = self._charged(self._uplink.send(prepared, offsets, sending, key))
        elif offsets is None:
            got = self._upload_compressed(prepared, sending, key)
        else:
            raise InputError(
                "An upload with offsets cannot be compressed, as they must arrive in full. "
                "Send changes, with air.upload or air.accumulate."
            )
        if self.measured is None:
            self._measure_first(values, offsets, got, when)
        return got

    def accumulate(self, changes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Upload `changes`, ``[agents, size]``, to a mean that the server keeps over all agents.

        Compression, a weak channel or an outage may let only a part of a change through. The agent
        knows which, so it can send the rest later, and no error feedback is added.

        Returns:
            What the server adds to its mean, ``[size]``: the received sum over the `population`.
            And what of each agent's change is in that sum, ``[agents, size]``.
        """
        self._refuse_if_private("air.accumulate, whose sum would keep the noise for ever")
        senders = self._begin(changes, None, True)
        sent, got, expand, _ = self._transmit(changes, senders, self._next_key(), cap=True)
        exact = self._stages is not None and self._stages.exact and got.each is not None
        total = got.mean * self._uplink.total(got.weights)
        step = expand(total[None])[0] / self.population
        if self.measured is None:
            self.measure(changes, step)
        return step, expand(got.each if exact else got.weights * sent)

    def broadcast(self, model: tf.Tensor, when: tf.Tensor | bool = True) -> tf.Tensor:
        """Each agent's estimate ``[agents, size]`` of `model`. It is counted only `when` true."""
        self.cost += charge(downlink_values=tf.where(when, model.shape[0], 0))
        return self._link.broadcast(self._channel, model, self._next_key())

    def announce(self, bits: int) -> None:
        """Charge `bits` of error-free control traffic from the server."""
        self.cost += self._link.control(self._channel, 0, bits)

    def log(self, name: str, value: Any) -> None:
        """Make a column `name` of the results, which holds the scalar `value` for this round."""
        self._logged |= metrics.column(name, value)

    def measure(self, updates: tf.Tensor, estimate: tf.Tensor) -> None:
        """Say what ``aggregation_nmse`` compares, where that is not the first upload and its mean.

        Args:
            updates: How each agent would have the global model change, ``[agents, size]``. A
                participation rule that reads updates gets their norms.
            estimate: What the server takes for their mean, ``[size]``.
        """
        self.measured = Measured(updates, estimate)

    def hand_to_task(self) -> None:
        """From here on, uploads are the task's: charged, but neither compressed nor measured."""
        self._for_task = True

    def outcome(self) -> Uploaded:
        """What the round's uploads leave."""
        uplink, logged = self._uplink, {"aggregation_noise_nmse": self.nmse}
        spent = uplink.spent if isinstance(uplink, PrivateUplink) else ()
        if isinstance(uplink, PrivateUplink) and self._stages and self._stages.measures_leakage:
            logged["leakage"], logged["leakage_worst"] = tf.unstack(uplink.leaked)
        arrived = tf.broadcast_to(uplink.arrived, [self._rows])
        return Uploaded(Memory(tuple(self._slots), spent), arrived, logged | self._logged)

    def _refuse_if_private(self, what: str) -> None:
        if self._stages is not None and self._stages.private:
            raise InputError(f"privacy.clip_norm cannot go with {what}: epsilon would not hold.")

    def _begin(
        self, values: tf.Tensor, senders: tf.Tensor | None, when: tf.Tensor | bool
    ) -> tf.Tensor:
        """Count an upload, and give who sends."""
        if values.shape.rank != 2 or values.shape[0] != self._rows:
            raise InputError(
                f"An upload must have a row for each of the {self._rows} agents that take part, "
                f"but its shape is {values.shape}."
            )
        willing = tf.ones([self._rows], tf.bool) if senders is None else senders
        self.cost += charge(
            uploads=tf.math.count_nonzero(willing & when),
            skips=tf.math.count_nonzero(~willing & when),
        )
        if self._for_task:
            self._refuse_if_private("a task that uploads statistics, as batch normalisation does")
        else:
            self.upload_sizes.append(values.shape[1])
        return willing & when

    def _upload_compressed(
        self, values: tf.Tensor, senders: tf.Tensor, key: streams.Key
    ) -> Reception:
        index = len(self.upload_sizes) - 1
        residual = self._slots[index].residual
        feeds_back = tf.is_tensor(residual)
        due = values + residual if feeds_back else values
        sent, got, expand, weights = self._transmit(due, senders, key, cap=False)
        mean = got.mean
        if feeds_back:
            heard = tf.cast(got.weights > 0, tf.float32)
            left = tf.where(senders[:, None], due - expand(heard * sent), residual)
            self._slots[index] = self._slots[index]._replace(residual=left)
            # What is missing now comes later, so the others must not stand in for it.
            everyone = self._uplink.total(tf.cast(senders, tf.float32)[:, None])
            mean *= tf.math.divide_no_nan(self._uplink.total(heard), everyone)
        each = None if got.each is None else expand(got.each)
        return Reception(expand(mean[None])[0], weights, each, got.cost)

    def _transmit(
        self, values: tf.Tensor, senders: tf.Tensor, key: streams.Key, cap: bool
    ) -> Arrival:
        packed = Compressed(values)
        if self._slots and not self._for_task:
            index = len(self.upload_sizes) - 1
            packed = self.compress(values, index)
            self._slots[index] = self._slots[index]._replace(compressor=packed.state)
            if packed.announced_bits:
                self.announce(packed.announced_bits)
        arrival = compression.transmit(self._uplink, packed, values.shape[1], senders, key, cap)
        self._charged(arrival.got)
        return arrival

    def compress(self, values: tf.Tensor, index: int) -> Compressed:
        """What the compressor makes of `values` as the round's upload `index`. Nothing is sent."""
        stages = self._stages
        assert stages is not None
        update = Update(
            values,
            stages.compression.count(values.shape[1]),
            self._model,
            streams.fold(self._shared_key, index),
            self._slots[index].compressor,
            stages.feeds_back or stages.tracked,
            self,
        )
        packed = stages.compressor.compress(update)
        compression.require_sound(packed, update, stages.name)
        return packed

    def _charged(self, got: Reception) -> Reception:
        self.cost += got.cost
        return got

    def _measure_first(
        self, values: tf.Tensor, offsets: tf.Tensor | None, got: Reception, when: tf.Tensor | bool
    ) -> None:
        """An upload is taken for an update, or, if it has offsets, for a model."""
        updates, estimate = values, got.mean
        if offsets is not None and self._model is not None and self._model.shape == estimate.shape:
            updates = values + offsets - self._model
            estimate = tf.where(tf.reduce_any(got.weights > 0, 0), estimate - self._model, 0.0)
        if self._stages is not None and self._stages.votes:
            estimate = metrics.sized_like(estimate, self.mean(updates))
        self.measure(updates, tf.where(when, estimate, float("nan")))

    def _next_key(self) -> streams.Key:
        return streams.fold(self._key, next(self._transmissions))
