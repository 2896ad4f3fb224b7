"""AirDelta's subspace, against dense matrices in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from phy_fl import InputError
from phy_fl.algorithms.subspace import Subspace
from phy_fl.core import streams
from phy_fl.core.air import Air
from phy_fl.core.parts import build

AGENTS, SIZE, DIMENSION, RATE, STEPS = 3, 50, 13, 0.1, 4
RNG = np.random.default_rng(0)
START, TARGETS = np.float32(RNG.normal(size=SIZE)), np.float32(RNG.normal(size=(AGENTS, SIZE)))
KEYS = {"task.agents": AGENTS, "learning.rate": RATE, "learning.local_iterations": STEPS}
KEYS |= {"delta.subspace": DIMENSION / SIZE, "radio.snr_db": 200.0, "analog.threshold": 0.0}


def matrix(settings, model, memory, key):
    subspace, key = Subspace(settings), streams.fold(key, "subspace")
    basis = subspace.basis(tf.constant(model), memory.history, key)
    return basis.change(tf.eye(basis.random_count + basis.known.shape[0])).numpy()


def rounds(settings, count, scale=1.0):
    _, algorithm, link = build(settings)
    state = algorithm.init(tf.constant(scale * START))
    for index in range(count):
        key, air = streams.root(index), Air(link, AGENTS, streams.root(0), tf.constant(index))
        after = algorithm.step(state, lambda models, _: models - scale * TARGETS, air, key)
        yield state, after, key, air
        state = after


@pytest.mark.parametrize("decay", [None, 0.3])
def test_a_round_is_gradient_descent_on_the_coefficients(configure, decay):
    settings = configure("AirDelta", KEYS | {"learning.weight_decay": decay})
    for before, after, key, air in rounds(settings, 3):
        model = before.shared.numpy()
        directions = matrix(settings, model, before.memory, key)
        trained = np.zeros([AGENTS, DIMENSION])
        for _ in range(STEPS):
            local = model + trained @ directions
            rate = RATE * np.sqrt(SIZE / DIMENSION)
            trained -= rate * (local - TARGETS + (decay or 0) * local) @ directions.T
        np.testing.assert_allclose(after.shared, model + trained.mean(0) @ directions, atol=1e-4)
        assert int(air.cost.resource_elements) == 7  # 13 coefficients, two to a symbol


def test_adam_keeps_its_squared_gradients_from_round_to_round_but_no_momentum(configure):
    keys = {"learning.optimizer": "adam", "learning.adam_beta1": 0.5}
    settings, square, count = configure("AirDelta", KEYS | keys), 0, 0
    for before, after, key, _ in rounds(settings, 3):
        model = before.shared.numpy()
        directions = matrix(settings, model, before.memory, key)
        trained, mean = np.zeros([AGENTS, DIMENSION]), 0
        for _ in range(STEPS):
            slope, count = (model + trained @ directions - TARGETS) @ directions.T, count + 1
            mean, square = (mean + slope) / 2, 0.999 * square + 0.001 * slope**2
            size = np.sqrt(square / (1 - 0.999**count)) + 1e-8
            trained -= RATE * np.sqrt(SIZE / DIMENSION) * mean / (1 - 0.5**count) / size
        np.testing.assert_allclose(after.shared, model + trained.mean(0) @ directions, atol=1e-3)


def test_the_directions_are_random_ones_that_share_no_weight_then_the_servers_steps(configure):
    settings = configure("AirDelta", KEYS)
    ((before, after, key, _),) = rounds(settings, 1)
    first = matrix(settings, START, before.memory, key)
    sizes = np.abs(START[::10]) / np.abs(START).mean() + 0.01
    np.testing.assert_allclose(first[0, ::10] ** 2, sizes / sizes.sum(), rtol=1e-4)
    assert not first[10:].any()
    moved = after.shared.numpy() - START
    second = matrix(settings, after.shared.numpy(), after.memory, key)
    np.testing.assert_allclose(second[10], 0.4 * moved / np.linalg.norm(moved), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_at_any_size_each_weight_is_in_one_direction_and_projection_is_the_transpose(
    configure, seed
):
    rng = np.random.default_rng(seed)
    size, share = int(rng.integers(1, 900)), float(rng.uniform(0.01, 1))
    subspace = Subspace(configure("AirDelta", {"delta.subspace": share}))
    model, slopes = np.float32(rng.normal(size=size)), np.float32(rng.normal(size=(2, size)))
    history = np.float32(rng.normal(size=subspace.init(2, size).history.shape))
    basis = subspace.basis(tf.constant(model), tf.constant(history), streams.root(seed))
    dense = basis.change(tf.eye(basis.random_count + len(history))).numpy()
    random = dense[: basis.random_count]
    assert 0.9 * share * size - 1 <= len(dense) <= max(1, round(share * size))
    assert ((random != 0).sum(0) == 1).all() and random.any(1).mean() > 0.9
    np.testing.assert_allclose(np.linalg.norm(random[random.any(1)], axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(basis.project(tf.constant(slopes)), slopes @ dense.T, atol=1e-4)


def test_shares_below_one_direction_are_all_the_same(configure):
    one, tiny = (configure("AirDelta", KEYS | {"delta.subspace": s}) for s in (1 / SIZE, 1e-4))
    ((_, first, _, _),), ((_, second, _, _),) = rounds(one, 1), rounds(tiny, 1)
    np.testing.assert_array_equal(first.shared, second.shared)


def test_it_finds_the_optimum_at_any_scale(configure):
    settings = configure("AirDelta", KEYS | {"link": "ideal", "learning.rate": 0.2})
    for scale in np.float32([1e-4, 1e4]):
        *_, (_, last, _, _) = rounds(settings, 100, scale)
        left, at_first = (np.linalg.norm(m - TARGETS.mean(0)) for m in (last.shared / scale, START))
        assert left < 0.02 * at_first


def test_under_a_noisy_broadcast_the_directions_do_not_depend_on_the_model(configure):
    settings = configure("AirDelta", KEYS | {"radio.downlink": "analog"})
    memory = Subspace(settings).init(AGENTS, SIZE)
    one, other = (matrix(settings, model, memory, streams.root(0)) for model in (START, TARGETS[0]))
    np.testing.assert_array_equal(one, other)


def test_a_compressor_on_top_is_refused(configure):
    with pytest.raises(InputError, match=r"cannot go with delta\.subspace"):
        configure("AirDelta", {"compression.kind": "top_k"})
