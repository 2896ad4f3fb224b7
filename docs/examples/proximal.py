"""An algorithm: local steps held near the global model, then the mean change."""

from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.toolkit import Air, Descent, Gradient, Key, Settings


class State(NamedTuple):
    shared: tf.Tensor  # the server's model, [d]
    memory: Any  # the agents' optimisers


class Proximal:
    def __init__(self, settings: Settings, pull: float = 0.1) -> None:
        self.agents, self.descent, self.pull = settings.task.agents, Descent(settings), pull

    def init(self, model: tf.Tensor) -> State:
        return State(model, self.descent.init(tf.tile(model[None], [self.agents, 1])))

    def model(self, state: State) -> tf.Tensor:
        return state.shared

    def step(self, state: State, gradient: Gradient, air: Air, key: Key) -> State:
        heard = air.broadcast(state.shared)  # [agents, d]

        def slope(local: tf.Tensor, key: Key) -> tf.Tensor:
            return gradient(local, key) + self.pull * (local - heard)

        local, memory = self.descent.solve(heard, state.memory, slope, key)
        return State(state.shared + air.upload(local - heard).mean, memory)
