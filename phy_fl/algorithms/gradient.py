"""Gradient averaging: one gradient from each agent in each round (section V-C)."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.algorithms.descent import Descent
from phy_fl.core.air import Air
from phy_fl.core.protocols import Gradient
from phy_fl.core.streams import Key
from phy_fl.settings.run import Settings


class State(NamedTuple):
    shared: tf.Tensor
    memory: Any


class GradientAveraging:
    """A-FRL, D-FRL and eps-greedy. The server steps down the mean of what arrives."""

    def __init__(self, settings: Settings) -> None:
        self._descent = Descent(settings)

    def init(self, model: tf.Tensor) -> State:
        return State(model, self._descent.init(model))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        got = air.upload(gradient(air.broadcast(state.shared), key))
        return State(*self._descent.step(state.shared, state.memory, got.mean))
