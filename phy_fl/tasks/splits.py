"""Deals examples out to agents, whose shares differ in size by at most one."""

import numpy as np


def share_sizes(examples: int, agents: int) -> np.ndarray:
    return (examples + np.arange(agents)[::-1]) // agents


def dirichlet_order(
    labels: np.ndarray, agents: int, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """An order of the examples in which each agent's share, in turn, has its own mix of classes.

    The mix is drawn from a Dirichlet distribution with concentration `alpha` for each class, scaled
    by how common the class is. A class that has run out is made up for from those that are left.
    """
    _, classes, left = np.unique(labels, return_inverse=True, return_counts=True)
    concentration = alpha * left / left.mean()
    counts = np.zeros([agents, len(left)], int)
    for taken, size in zip(counts, share_sizes(len(labels), agents), strict=True):
        mix = rng.dirichlet(concentration)
        while missing := size - taken.sum():
            odds = (mix + 1e-12) * (taken < left)
            taken[:] = np.minimum(taken + rng.multinomial(missing, odds / odds.sum()), left)
        left = left - taken
    by_class = np.lexsort((rng.random(len(labels)), classes))
    owners = np.repeat(np.tile(np.arange(agents), len(left)), counts.T.ravel())
    return by_class[np.argsort(owners, kind="stable")]
