"""The paper's navigation task, as the orchestrator sees it."""

import functools

import numpy as np
import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.protocols import Score
from phy_fl.settings.run import Settings
from rl import estimators, policies, rollout
from rl.navigation import ACTIONS, Navigation
from rl.network import Network


class NavigationTask:
    """A seed's world is its landmarks, ``[2, agents]``."""

    def __init__(self, settings: Settings):
        task, self._learning = settings.task, settings.learning
        self._evaluation_episodes = settings.evaluation.episodes
        self._q_learning = self._learning.estimator == "q_learning"
        self._grid = Navigation(
            task.agents,
            task.grid_size,
            task.horizon,
            None if task.neighbours == "all" else task.neighbours,
            task.arrival_reward,
            task.collision_penalty,
        )
        self._network = Network((self._grid.features, *task.hidden, ACTIONS))

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        model = self._network.initial(streams.generator(seed, "model"))
        return model, self._grid.draw_landmarks(streams.generator(seed, "landmarks"))

    def gradient(self, world: tf.Tensor, models: tf.Tensor, key: streams.Key) -> tf.Tensor:
        learning, network, horizon = self._learning, self._network, self._grid.horizon
        landmarks = tf.repeat(world[..., None], learning.episodes, axis=2)
        played = self.play(models, landmarks, key, learning.epsilon)
        if self._q_learning:
            seen = played.observations(horizon + 1)
            gradients = estimators.td_gradient(
                network, models, seen, played.actions, played.rewards(), learning.discount
            )
        else:
            weights = estimators.advantages(played.rewards(), learning.discount, learning.advantage)
            score = functools.partial(policies.softmax_score, actions=played.actions)
            seen = played.observations(horizon)
            gradients = estimators.policy_gradient(network, models, seen, score, weights)
        return estimators.clip(gradients, learning.clip_norm)

    def evaluate(self, world: tf.Tensor, models: tf.Tensor, key: streams.Key) -> Score:
        agents, episodes = self._grid.agents, self._evaluation_episodes
        trained = tf.repeat(world[..., None], episodes, axis=2)
        landmarks = tf.concat([trained, self._unseen(streams.fold(key, "landmarks"))], axis=2)
        played = self.play(models, landmarks, key)

        def means(returns: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(tf.reshape(returns, [agents, 2, episodes]), axis=[0, 2])

        returns = means(tf.reduce_sum(played.rewards(), axis=1))
        return Score(returns[0], *tf.unstack(returns / means(played.best_returns())))

    def play(
        self, models: tf.Tensor, landmarks: tf.Tensor, key: streams.Key, epsilon: float = 0.0
    ) -> rollout.Episodes:
        """An episode for each of `landmarks`' columns. Only Q-learning reads `epsilon`."""
        greedy = functools.partial(policies.sample_epsilon_greedy, epsilon=epsilon)
        sample = greedy if self._q_learning else policies.sample_softmax
        uniforms = streams.uniform(key, rollout.draws_shape(self._grid, landmarks.shape[2]))
        return rollout.play(self._grid, self._network, models, sample, landmarks, uniforms)

    def _unseen(self, key: streams.Key) -> tf.Tensor:
        """Fresh landmarks, distinct within each episode: ``[2, agents, episodes]``."""
        side, agents, episodes = self._grid.grid_size, self._grid.agents, self._evaluation_episodes
        # The i-th takes the r-th of the cells still free: step r past each earlier rank in turn.
        free = side**2 - tf.range(agents, dtype=tf.float32)[:, None]
        order = tf.range(agents)[:, None]

        def skip(earlier: tf.Tensor, index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            passed = (order > earlier) & (index >= index[earlier])
            return earlier - 1, index + tf.cast(passed, tf.int32)

        ranks = tf.cast(streams.uniform(key, [agents, episodes]) * free, tf.int32)
        _, index = tf.while_loop(lambda earlier, _: earlier >= 0, skip, (agents - 1, ranks))
        return tf.cast(tf.stack([index // side, index % side]), tf.float32)


def paths(settings: Settings, seed: int, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An episode under `model`: cells ``[horizon + 1, agents, 2]``, landmarks ``[agents, 2]``."""
    task = NavigationTask(settings)
    _, landmarks = task.draw(seed)
    models = tf.constant(np.atleast_2d(model), tf.float32)
    key = streams.fold(streams.root(seed), "paths")
    cells = task.play(models, tf.constant(landmarks[..., None]), key).cells
    return cells.numpy()[..., 0].T.astype(int), landmarks.T.astype(int)
