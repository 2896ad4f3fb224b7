"""No federation: a reference for what an agent learns alone."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent
from phy_fl.core.air import Air
from phy_fl.core.protocols import Gradient
from phy_fl.core.streams import Key
from phy_fl.settings.run import Settings


class State(NamedTuple):
    local: tf.Tensor
    memory: Any


class LocalOnly:
    """Each agent takes J steps a round on its own model, and sends nothing."""

    def __init__(self, settings: Settings) -> None:
        self._agents, self._descent = settings.task.agents, Descent(settings)

    def init(self, model: tf.Tensor) -> State:
        local = tf.tile(model[None], [self._agents, 1])
        return State(local, self._descent.init(local))

    def model(self, state: State) -> tf.Tensor:
        return state.local

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        return State(*self._descent.solve(state.local, state.memory, gradient, key))
