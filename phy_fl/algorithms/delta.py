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
    waited: tf.Tensor
    """Rounds since each element was sent, ``[d]``."""
    memory: Any


class DeltaAveraging:
    """The server adds the agents' mean change, with momentum."""

    def __init__(self, settings: Settings) -> None:
        self._delta, self._agents = settings.delta, settings.task.agents
        self._descent = Descent(settings)

    def init(self, model: tf.Tensor) -> State:
        unsent = tf.zeros([self._agents, model.shape[0]])
        zeros = tf.zeros_like(model)
        return State(model, zeros, unsent, zeros, self._descent.init(unsent))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        delta, size = self._delta, state.shared.shape[0]
        count = size if delta.coordinates == "all" else min(delta.coordinates, size)
        chosen = tf.range(size) if count == size else self._choose(state, count, air)

        def pick(vectors: tf.Tensor) -> tf.Tensor:
            return vectors if count == size else tf.gather(vectors, chosen, axis=-1)

        def spread(vector: tf.Tensor) -> tf.Tensor:
            return vector if count == size else tf.scatter_nd(chosen[:, None], vector, [size])

        sent = spread(tf.ones([count])) > 0
        heard = air.broadcast(state.shared)
        local, memory = self._descent.solve(
            heard + state.unsent, state.memory, gradient, key, sent | (delta.unsent == "kept")
        )
        change = local - heard
        step = spread(self._average(pick(change), pick(heard), pick(state.shared), air))
        velocity = delta.server_momentum * state.velocity + delta.server_rate * step
        unsent, waited = tf.where(sent, 0.0, change), tf.where(sent, 0.0, state.waited + 1)
        return State(state.shared + velocity, velocity, unsent, waited, memory)

    def _choose(self, state: State, count: int, air: Air) -> tf.Tensor:
        """The elements to send in this round."""
        priority = state.waited
        if self._delta.selection == "largest":
            air.announce(bits=state.shared.shape[0])
            size = tf.abs(state.shared)
            # The floor gives a turn to weights that start at zero.
            priority = (size + 0.01 * tf.reduce_mean(size) + 1e-12) * (1 + state.waited) ** 2
        return tf.math.top_k(priority, count).indices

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
