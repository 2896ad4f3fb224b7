"""Episodes of the navigation task, with all agents acting at once."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from rl.navigation import Navigation
from rl.network import Network

Sampler = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""From the network's outputs and uniform draws to actions; see `rl.policies`."""

_VECTOR_LANES = 8  # floats in a 256-bit register; a ragged last vector halves the speed


@dataclass(frozen=True)
class Episodes:
    """What happened.

    Attributes:
        world: The task.
        landmarks: ``[2, agents, episodes]``.
        cells: ``[2, agents, horizon + 1, episodes]``.
        actions: ``[agents, horizon * episodes]``.
    """

    world: Navigation
    landmarks: tf.Tensor
    cells: tf.Tensor
    actions: tf.Tensor

    def observations(self, steps: int) -> tf.Tensor:
        """What was seen in the first `steps`, ``[agents, features, steps * episodes]``."""
        samples = steps * self.cells.shape[3]
        seen = self.world.observe(self._cells(0, steps), self._landmarks(steps), samples)
        return tf.transpose(tf.reshape(seen, [-1, self.world.agents, samples]), [1, 0, 2])

    def rewards(self) -> tf.Tensor:
        """``[agents, horizon, episodes]``."""
        steps, episodes = self.world.horizon, self.cells.shape[3]
        before, after = self._cells(0, steps), self._cells(1, steps)
        rewards = self.world.reward(before, after, self._landmarks(steps), steps * episodes)
        return tf.reshape(rewards, [-1, steps, episodes])

    def best_returns(self) -> tf.Tensor:
        """The most that each episode could have returned, ``[agents, episodes]``."""
        return self.world.best_return(self.cells[:, :, 0], self.landmarks)

    # After the fact no step depends on another, so each is laid out as an episode of its own.
    def _cells(self, first: int, steps: int) -> tf.Tensor:
        return tf.reshape(self.cells[:, :, first : first + steps], [2, -1])

    def _landmarks(self, steps: int) -> tf.Tensor:
        return tf.reshape(tf.tile(self.landmarks, [1, 1, steps]), [2, -1])


def draws_shape(world: Navigation, episodes: int) -> tuple[int, int]:
    """The shape of the uniform draws that `play` takes: two rows of starts, then one a step."""
    return 2 + world.horizon, -(-world.agents * episodes // _VECTOR_LANES) * _VECTOR_LANES


def play(
    world: Navigation,
    network: Network,
    models: tf.Tensor,
    sample: Sampler,
    landmarks: tf.Tensor,
    uniforms: tf.Tensor,
) -> Episodes:
    """Run episodes side by side. The time loop keeps only cells and actions.

    Args:
        world: The task.
        network: The policy's network.
        models: Each agent's ``[agents, d]``, or one for all ``[1, d]``.
        sample: How to act on the network's outputs.
        landmarks: ``[2, agents, episodes]``.
        uniforms: All the randomness, shaped as `draws_shape` says.
    """
    _, agents, episodes = landmarks.shape
    used, lanes, horizon = agents * episodes, uniforms.shape[1], world.horizon
    policy = network.on_lanes(models, episodes, lanes)
    goals = tf.pad(tf.reshape(landmarks, [2, used]), [[0, 0], [0, lanes - used]])
    starts = world.cells_from(uniforms[:2])

    def step(time: tf.Tensor, cells: tf.Tensor, log: tf.TensorArray) -> tuple:
        actions = sample(policy(world.observe(cells, goals, episodes)), uniforms[2 + time])
        cells = world.move(cells, actions)
        return time + 1, cells, log.write(time, tf.concat([cells, actions[None]], 0))

    empty = tf.TensorArray(tf.float32, horizon, element_shape=[3, lanes])
    log = tf.while_loop(lambda time, *_: time < horizon, step, (0, starts, empty))[2].stack()
    log = tf.concat([tf.pad(starts, [[0, 1], [0, 0]])[None], log], 0)[..., :used]
    log = tf.transpose(tf.reshape(log, [horizon + 1, 3, agents, episodes]), [1, 2, 0, 3])
    return Episodes(world, landmarks, log[:2], tf.reshape(log[2, :, 1:], [agents, -1]))
