"""Local steps from the global model, then averaging: FedAvg, its over-the-air kin, and AirDelta."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent
from phy_fl.algorithms.subspace import Subspace
from phy_fl.core.air import Air
from phy_fl.core.metrics import sized_like
from phy_fl.core.protocols import Gradient
from phy_fl.core.streams import Key
from phy_fl.settings.run import Settings
from phy_fl.settings.stages import counts_coordinates, has_airdelta_subset, trains_in_subspace

_SUBSETS = {"largest": "largest_weights", "rotating": "rotating_subset"}


class State(NamedTuple):
    shared: tf.Tensor
    velocity: tf.Tensor
    """The server's last step, ``[d]``."""
    unsent: Any
    """With ``delta.unsent = "kept"``, the changes that each agent trains on, ``[agents, d]``."""
    memory: Any
    """The agents' optimisers and, with ``delta.subspace``, the server's latest steps."""


class DeltaAveraging:
    """The server adds the agents' mean change, with momentum.

    Attributes:
        compression: The stage as ``delta.coordinates``, ``.selection`` and ``.unsent`` change it.
    """

    def __init__(self, settings: Settings) -> None:
        delta = self._delta = settings.delta
        self._agents, self._descent = settings.task.agents, Descent(settings)
        self._subspace = Subspace(settings) if trains_in_subspace(settings) else None
        self.compression, self._keeps = None, False
        if has_airdelta_subset(settings):
            changes = {"kind": _SUBSETS[delta.selection], "freeze": True}
            if counts_coordinates(settings):
                feeds_back = settings.compression.error_feedback is True
                changes |= {"elements": delta.coordinates, "error_feedback": feeds_back}
            if delta.unsent == "kept":
                self._keeps, changes["error_feedback"] = True, False
            self.compression = settings.compression.model_copy(update=changes)

    def init(self, model: tf.Tensor) -> State:
        if self._subspace is not None:
            return State(
                model, tf.zeros_like(model), (), self._subspace.init(self._agents, model.shape[0])
            )
        zeros = tf.zeros([self._agents, model.shape[0]])
        unsent = zeros if self._keeps else ()
        return State(model, tf.zeros_like(model), unsent, self._descent.init(zeros))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        if self._subspace is None:
            step, unsent, memory = self._train(state, gradient, air, key)
        else:
            step, memory = self._subspace.step(state.shared, state.memory, gradient, air, key)
            unsent = ()
        velocity = self._delta.server_momentum * state.velocity + self._delta.server_rate * step
        return State(state.shared + velocity, velocity, unsent, memory)

    def _train(
        self, state: State, gradient: Gradient, air: Air, key: Key
    ) -> tuple[tf.Tensor, Any, Any]:
        """The step that the server receives, and the next `State.unsent` and `State.memory`."""
        heard, subset = air.broadcast(state.shared), air.movable(state.shared.shape[0])
        start, movable = (heard + state.unsent, True) if self._keeps else (heard, subset)
        local, memory = self._descent.solve(start, state.memory, gradient, key, movable)
        change = local - heard
        step = self._average(change, heard, state.shared, air)
        return step, tf.where(subset, 0.0, change) if self._keeps else (), memory

    def _average(
        self, change: tf.Tensor, heard: tf.Tensor, shared: tf.Tensor, air: Air
    ) -> tf.Tensor:
        """The direction in which the agents want the global model to move."""
        if self._delta.payload == "sign":
            votes = tf.sign(air.upload(tf.sign(change)).mean)
            air.measure(change, sized_like(votes, air.mean(change)))
            return votes
        if self._delta.payload == "model":
            got = air.upload(heard + change)
            step = tf.where(tf.reduce_any(got.weights > 0, axis=0), got.mean - shared, 0.0)
            air.measure(change, step)
            return step
        return air.upload(change).mean
