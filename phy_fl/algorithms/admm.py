"""Consensus ADMM with weights: Algorithm 1, for analog and digital links alike.

With the link's weights ``w`` (``|h|^2`` over the air, else 1) and the real dual
``mu = Re(conj(lambda) h)``, a round is

- (18): J steps down ``grad f + mu + rho w (theta - Theta)``,
- (27): ``Theta = sum(w theta + mu / rho) / sum(w)``, as the link delivers it,
- (28): ``mu += rho w (theta - Theta)``,

where each agent uses ``Theta`` as it heard it. Keeping ``mu`` when ``h`` changes is what
re-expresses ``lambda`` for the new channel.

Under partial participation or compression, `IncrementalAdmm` takes over.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent
from phy_fl.algorithms.incremental_admm import IncrementalAdmm
from phy_fl.core import streams
from phy_fl.core.air import Air
from phy_fl.core.protocols import Gradient
from phy_fl.settings.run import Settings
from phy_fl.settings.stages import sends_in_full


class State(NamedTuple):
    """The global model is ``[d]``; the other tensors are ``[agents, d]``."""

    shared: tf.Tensor
    local: tf.Tensor
    dual: tf.Tensor
    implied_gradient: tf.Tensor
    """The gradient at `local`, if the last local solve had met (12) exactly."""
    last_arrived: tf.Tensor
    """Each agent's latest upload, where the server can tell them apart."""
    memory: Any


class Admm:
    """Consensus ADMM: A-RLADMM on the analog link, and D-RLADMM on a digital one.

    Each agent trains a model of its own, which a penalty and a dual variable pull towards the
    global model. The server sets that to the weighted mean of the agents' models and duals.
    """

    def __init__(self, settings: Settings) -> None:
        self._admm, self._agents = settings.admm, settings.task.agents
        self._descent = Descent(settings)
        self._incremental = None if sends_in_full(settings) else IncrementalAdmm(settings)

    def init(self, model: tf.Tensor) -> Any:
        if self._incremental:
            return self._incremental.init(model)
        local = tf.tile(model[None], [self._agents, 1])
        zeros = tf.zeros_like(local)
        return State(model, local, zeros, zeros, local, self._descent.init(local))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def local_models(self, state: State) -> tf.Tensor:
        return state.shared if self._incremental else state.local

    def step(self, state: Any, gradient: Gradient, air: Air, key: streams.Key) -> Any:
        if self._incremental:
            return self._incremental.step(state, gradient, air, key)
        penalty = self._admm.rho * air.weights(state.shared.shape[0])
        if self._admm.new_channel == "two_phase":
            state = self._preliminary_phase(state, gradient, air, penalty, key)
        heard = air.broadcast(state.shared)

        def pull(local: tf.Tensor) -> tf.Tensor:
            return state.dual + penalty * (local - heard)

        local, memory = self._descent.solve(
            state.local, state.memory, lambda local, key: gradient(local, key) + pull(local), key
        )
        solved = state._replace(local=local, memory=memory, implied_gradient=-pull(local))
        gathered, arrived = self._gather(solved, air)
        updates = local + state.dual / self._admm.rho - state.shared
        air.measure(updates, gathered.shared - state.shared)
        ascent = penalty * (local - air.broadcast(gathered.shared))
        return gathered._replace(dual=state.dual + tf.where(arrived, ascent, 0.0))

    def _preliminary_phase(
        self, state: State, gradient: Gradient, air: Air, penalty: tf.Tensor, key: streams.Key
    ) -> State:
        """Lines 8 to 13, if the channel has changed."""
        if self._admm.line9_gradient == "fresh":
            dual = -gradient(state.local, streams.fold(key, "line 9"))
        else:
            dual = -state.implied_gradient
        if self._admm.line9 == "printed":
            dual -= penalty * (state.local - air.broadcast(state.shared, when=air.changed))
        after, _ = self._gather(state._replace(dual=dual), air, when=air.changed)
        return tf.nest.map_structure(lambda new, old: tf.where(air.changed, new, old), after, state)

    def _gather(
        self, state: State, air: Air, when: tf.Tensor | bool = True
    ) -> tuple[State, tf.Tensor]:
        """Equation (27), and which elements arrived."""
        got = air.upload(state.local, offsets=state.dual / self._admm.rho, when=when)
        arrived = got.weights > 0
        if got.each is None:
            shared = tf.where(tf.reduce_any(arrived, axis=0), got.mean, state.shared)
            return state._replace(shared=shared), arrived
        # The duals sum to zero only over all agents, so one in outage cannot just be dropped:
        # its last upload stands in, and its dual waits.
        uploads = tf.where(arrived, got.each, state.last_arrived)
        return state._replace(shared=air.mean(uploads), last_arrived=uploads), arrived
