"""The navigation task and the policy in plain NumPy, one agent and one step at a time."""

import itertools

import numpy as np

MOVES = np.array(list(itertools.product((-1, 0, 1), repeat=2)))


def move(cells, actions, side):
    return np.clip(cells + MOVES[actions], 0, side - 1)


def reward(before, after, landmarks, n, eta=3.0, beta=1.0):
    """Equation (31) for agent n; cells are [agents, 2]."""
    was, now = (np.linalg.norm(landmarks[n] - cells[n]) for cells in (before, after))
    collides = any((after[m] == after[n]).all() for m in range(len(after)) if m != n)
    return was - now + eta * (now == 0) - beta * collides


def observe(cells, landmarks, n, side, neighbours=None):
    others = [cells[(n + k) % len(cells)] for k in range(1, len(cells))]
    if neighbours is not None:
        others.sort(key=lambda cell: (((cell - cells[n]) ** 2).sum(), *cell))
        others = others[:neighbours]
    return np.concatenate([landmarks[n] - cells[n], *((c - cells[n]) / side for c in others)])


def matrices(model, widths):
    shapes = [(outputs, inputs) for inputs, outputs in itertools.pairwise(widths)]
    parts = np.split(np.float64(model), np.cumsum([a * b for a, b in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def outputs(model, widths, seen):
    *hidden, last = matrices(model, widths)
    for matrix in hidden:
        seen = np.maximum(matrix @ seen, 0)
    return last @ seen


def probabilities(model, widths, seen):
    logits = outputs(model, widths, seen)
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()


def episode(models, widths, landmarks, uniforms, side, neighbours=None, choose=None):
    """Observations, actions and rewards, each [step][agent], from uniforms [2 + steps, agents]."""
    cells, agents, log = np.floor(uniforms[:2].T * side), range(len(landmarks)), []
    choose = choose or (lambda m, s, u: np.searchsorted(probabilities(m, widths, s).cumsum(), u))
    for draws in uniforms[2:]:
        seen = [observe(cells, landmarks, n, side, neighbours) for n in agents]
        actions = [choose(models[n], seen[n], draws[n]) for n in agents]
        after = move(cells, actions, side)
        log.append((seen, actions, [reward(cells, after, landmarks, n) for n in agents]))
        cells = after
    return [np.array(part) for part in zip(*log, strict=True)]


def slope_along(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)
