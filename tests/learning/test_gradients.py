"""The compiled gradients against (26), exact enumeration and Q-learning in plain NumPy."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from phy_fl.core import streams
from phy_fl.tasks.navigation import NavigationTask
from rl import estimators
from rl.lanes import Lanes
from tests.learning import plain

SMALL = {"task.agents": 3, "task.grid_size": 3, "task.horizon": 6, "learning.episodes": 4}
SMALL |= {"task.hidden": [7, 5], "learning.clip_norm": 0.0, "learning.discount": 0.9}


def replay(settings, steps, choose=None):
    """The compiled gradient, and the same episodes played by NumPy from the same draws."""
    task, count, key = settings.task, settings.learning.episodes, streams.root(5)
    navigation, widths = NavigationTask(settings), task.navigation_widths
    model, landmarks = navigation.draw(5)
    models = np.float32(
        model + 0.2 * np.random.default_rng(0).normal(size=(task.agents, len(model)))
    )
    compiled = tf.function(navigation.gradient, jit_compile=True, autograph=False)
    gradient = compiled(tf.constant(landmarks), tf.constant(models), key).numpy()
    uniforms = streams.uniform(key, [2 + steps, Lanes(task.agents, count).count]).numpy()
    uniforms = uniforms[:, : task.agents * count].reshape(-1, task.agents, count)
    neighbours = None if task.neighbours == "all" else task.neighbours
    played = [
        plain.episode(models, widths, landmarks.T, draws, task.grid_size, neighbours, choose)
        for draws in uniforms.transpose(2, 0, 1)
    ]
    return gradient, np.float64(models), *map(np.array, zip(*played, strict=True))


def assert_is_gradient(gradient, loss, model):
    for direction in np.random.default_rng(1).normal(size=(4, len(model))):
        expected = plain.slope_along(loss, model, direction)
        assert gradient @ direction == pytest.approx(
            expected, abs=1e-4 * float(np.linalg.norm(gradient))
        )


@pytest.mark.parametrize(
    "keys",
    [
        {"learning.advantage": "raw"},
        {"task.neighbours": 1},
        {"learning.episodes": 1},
        {"task.hidden": [257]},  # too wide for the lanes' unrolled sums
        {"task.horizon": 130, "task.agents": 1, "learning.episodes": 2},  # in uneven spans
    ],
    ids=str,
)
def test_the_policy_gradient_is_26(configure, keys):
    settings = configure(keys=SMALL | keys)
    steps, count = settings.task.horizon, settings.learning.episodes
    widths = settings.task.navigation_widths
    gradient, models, seen, actions, rewards = replay(settings, steps)
    losses = -rewards * 0.9 ** np.arange(steps)[:, None]
    if settings.learning.advantage != "raw" and count > 1:
        losses = np.array([losses[m] - np.delete(losses, m, 0).mean(0) for m in range(count)])
    for n, model in enumerate(models):

        def surrogate(model, n=n):
            total = 0
            for m in range(count):
                taken = zip(seen[m, :, n], actions[m, :, n], strict=True)
                logs = [np.log(plain.probabilities(model, widths, s)[a]) for s, a in taken]
                total += np.cumsum(logs) @ losses[m, :, n] / count
            return total

        assert_is_gradient(gradient[n], surrogate, model)


def test_q_learning_follows_the_td_error(configure):
    settings = configure("eps-greedy", SMALL | {"learning.epsilon": 0.3})
    widths = settings.task.navigation_widths

    def choose(model, seen, draw):
        return int(draw / 0.3 * 9) if draw < 0.3 else plain.outputs(model, widths, seen).argmax()

    gradient, models, seen, actions, rewards = replay(settings, 7, choose)
    for n, fixed in enumerate(models):

        def loss(model, n=n, fixed=fixed):
            total = 0
            for m, t in itertools.product(range(4), range(6)):
                later = plain.outputs(fixed, widths, seen[m, t + 1, n]).max()
                value = plain.outputs(model, widths, seen[m, t, n])[actions[m, t, n]]
                total += (value - rewards[m, t, n] - 0.9 * later) ** 2 / 2 / 4
            return total

        assert_is_gradient(gradient[n], loss, fixed)


@pytest.mark.parametrize("advantage", ["raw", "leave_one_out"])
def test_the_policy_gradient_is_unbiased_against_exact_enumeration(configure, advantage):
    tiny = {"task.agents": 2, "task.grid_size": 2, "task.horizon": 2, "task.hidden": [3]}
    settings = configure(keys=SMALL | tiny | {"learning.advantage": advantage})
    task, widths = NavigationTask(settings), settings.task.navigation_widths
    (first, landmarks), (second, _) = task.draw(0), task.draw(1)
    models, goals = np.array([first, second]), landmarks.T
    corners = list(itertools.product(range(2), repeat=2))
    states = [np.array(pair) for pair in itertools.product(corners, repeat=2)]
    joint = list(itertools.product(range(9), repeat=2))
    afters = [[plain.move(state, list(actions), 2) for actions in joint] for state in states]
    following = np.array([[cells.ravel() @ [8, 4, 2, 1] for cells in row] for row in afters])
    rewards = np.array(
        [[plain.reward(s, a, goals, 0) for a in row] for s, row in zip(states, afters, strict=True)]
    )

    def exact_loss(model):
        policies = [
            [plain.probabilities(m, widths, plain.observe(state, goals, n, 2)) for state in states]
            for n, m in enumerate([model, models[1]])
        ]
        chances = np.einsum("sa,sb->sab", *policies).reshape(16, 81)
        value = np.zeros(16)
        for _ in range(2):
            value = (chances * (rewards + 0.9 * value[following])).sum(1)
        return -value.mean()

    @tf.function(jit_compile=True, autograph=False)
    def sample(seeds):
        def one(seed):
            return task.gradient(tf.constant(landmarks), tf.constant(models), streams.root(seed))[0]

        return tf.map_fn(one, seeds, fn_output_signature=tf.float32)

    draws = np.float64(sample(tf.range(50_000)))
    exact = [plain.slope_along(exact_loss, np.float64(first), axis) for axis in np.eye(len(first))]
    error = draws.std(0) / len(draws) ** 0.5
    assert np.linalg.norm(exact) > 30 * np.linalg.norm(error)  # or the test would show nothing
    assert (np.abs(draws.mean(0) - exact) <= 4 * error + 1e-7).all()


def test_standardised_advantages_ignore_the_rewards_scale_and_survive_equal_episodes():
    rewards = tf.constant(np.random.default_rng(0).normal(size=(3, 20, 5)), tf.float32)
    centred = estimators.advantages(rewards, 0.9, "leave_one_out").numpy()
    expected = centred / np.sqrt((centred**2).mean((1, 2), keepdims=True))
    for scale in 1, 50:
        found = estimators.advantages(scale * rewards, 0.9, "standardized")
        np.testing.assert_allclose(found, expected, atol=1e-3)
    same = estimators.advantages(tf.fill([1, 60, 5], 3.1), 0.99, "standardized")
    np.testing.assert_allclose(same, 0, atol=0.01)


def test_clipping_shortens_only_long_gradients():
    gradients = tf.constant([[30.0, 40.0], [0.3, 0.4], [0.0, 0.0]])
    np.testing.assert_allclose(estimators.clip(gradients, 5.0), [[3, 4], [0.3, 0.4], [0, 0]], 1e-6)
    np.testing.assert_array_equal(estimators.clip(gradients, 0.0), gradients)
