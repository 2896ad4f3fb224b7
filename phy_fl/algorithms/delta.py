"""Local steps from the global model, then averaging: FedAvg, its over-the-air kin, and AirDelta."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent
from phy_fl.core.air import Air
from phy_fl.core.protocols import Gradient
from phy_fl.core.streams import Key
from phy_fl.settings.run import Settings


class State(NamedTuple):
    shared: tf.Tensor
    velocity: tf.Tensor
    """The server's last step, ``[d]``."""
    unsent: tf.Tensor
    """Changes that each agent has yet to send, ``[agents, d]``."""
    memory: Any


class DeltaAveraging:
    """The server adds the agents' mean change, with momentum."""

    def __init__(self, settings: Settings):
        self._delta, self._agents = settings.delta, settings.task.agents
        self._descent = Descent(settings)

    def init(self, model: tf.Tensor) -> State:
        unsent = tf.zeros([self._agents, model.shape[0]])
        return State(model, tf.zeros_like(model), unsent, self._descent.init(unsent))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        delta, size = self._delta, state.shared.shape[0]
        heard = air.broadcast(state.shared)
        local, memory = self._descent.solve(heard + state.unsent, state.memory, gradient, key)
        change = local - heard
        if delta.coordinates == "all" or delta.coordinates >= size:
            step, unsent = self._average(change, heard, state.shared, air), state.unsent
        else:
            chosen = (air.round_index * delta.coordinates + tf.range(delta.coordinates)) % size
            parts = (tf.gather(x, chosen, axis=-1) for x in (change, heard, state.shared))
            step = tf.scatter_nd(chosen[:, None], self._average(*parts, air), [size])
            sent = tf.scatter_nd(chosen[:, None], tf.ones([delta.coordinates]), [size])
            unsent = change * (1 - sent) if delta.error_feedback else state.unsent
        velocity = delta.server_momentum * state.velocity + delta.server_rate * step
        return State(state.shared + velocity, velocity, unsent, memory)

    def _average(
        self, change: tf.Tensor, heard: tf.Tensor, shared: tf.Tensor, air: Air
    ) -> tf.Tensor:
        """The direction in which the agents want the global model to move."""
        if self._delta.payload == "sign":
            return tf.sign(air.upload(tf.sign(change)).mean)
        if self._delta.payload == "model":
            got = air.upload(heard + change)
            return tf.where(tf.reduce_any(got.weights > 0, axis=0), got.mean - shared, 0.0)
        return air.upload(change).mean
