"""Episodes of a PettingZoo parallel environment, each a function of its seeds and the weights."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from rl.actions import Softmax, UnsupportedError, policy_for

_FORBIDDEN = -1e9  # added to the logit of a masked action


class Episode(NamedTuple):
    """What happened, as ``float32``. Steps in which an agent did not act hold zeros."""

    observations: np.ndarray
    """``[agents, features, steps]``."""
    samples: np.ndarray
    """The policy's draws, ``[agents, width, steps]``."""
    barred: np.ndarray
    """What action masks added to the outputs, ``[agents, outputs, steps]``."""
    acted: np.ndarray
    """``[agents, steps]``."""
    rewards: np.ndarray
    """``[agents, steps]``."""


class Player:
    """Plays one environment. Agent n is the n-th of its ``possible_agents``.

    Attributes:
        agents: How many there can be.
        features: A flattened observation's numbers, and a constant 1 that serves as a bias.
        policy: How the network's outputs become actions.
    """

    def __init__(self, environment: Any) -> None:
        if not isinstance(environment, ParallelEnv):
            turns = " (turn-based; use parallel_env)" if isinstance(environment, AECEnv) else ""
            raise UnsupportedError(
                f"it gives {type(environment).__name__}{turns}, not a pettingzoo.ParallelEnv"
            )
        self._names = list(getattr(environment, "possible_agents", []))
        if not self._names:
            raise UnsupportedError("it does not list its possible_agents")
        self._environment, self._lock = environment, threading.Lock()
        self._seen = self._shared("observation")
        if not self._seen.is_np_flattenable:
            raise UnsupportedError(f"its observation space, {self._seen}, has no fixed size")
        pixels = isinstance(self._seen, spaces.Box) and self._seen.dtype == np.uint8
        self._scale = 1 / max(int(self._seen.high.max()), 1) if pixels else 1  # type: ignore[attr-defined]
        self.agents, self.features = len(self._names), spaces.flatdim(self._seen) + 1
        self.policy = policy_for(self._shared("action"))

    def episode(
        self, layers: Sequence[np.ndarray], horizon: int, seed: int, rng: np.random.Generator
    ) -> Episode:
        """Play until no agent is left, or for `horizon` steps. Weights that overflow earn NaN.

        Args:
            layers: `rl.network.Network.layers` of each agent's model, or of one for all.
            horizon: Most steps.
            seed: The environment's.
            rng: Draws the actions.
        """
        sizes = (self.features,), (self.policy.width,), (self.policy.outputs,), (), ()
        log = Episode(*(np.zeros([self.agents, *size, horizon], np.float32) for size in sizes))
        environment = self._environment
        with self._lock:  # Dask may run several of a worker's tasks at once, as threads.
            observations, infos = environment.reset(seed=seed)
            for step in range(horizon):
                live = {n: name for n, name in enumerate(self._names) if name in environment.agents}
                if not live:
                    break
                for n, name in live.items():
                    log.observations[n, :, step] = self._flatten(observations[name])
                    log.barred[n, :, step] = self._barred(observations[name], infos.get(name))
                    log.acted[n, step] = 1
                outputs = _forward(layers, log.observations[..., step]) + log.barred[..., step]
                if not np.isfinite(outputs).all():
                    log.rewards[:] = np.nan
                    break
                samples = log.samples[..., step] = self.policy.sample(outputs, rng)
                actions = {name: self.policy.action(samples[n]) for n, name in live.items()}
                observations, rewards, _, _, infos = environment.step(actions)
                log.rewards[:, step] = [rewards.get(name, 0) for name in self._names]
        return log

    def _shared(self, kind: str) -> spaces.Space:
        space_of = getattr(self._environment, f"{kind}_space")
        first, *others = self._names
        for name in others:
            if space_of(name) != space_of(first):
                raise UnsupportedError(
                    f"its agents train one model, so they must share their {kind} space, but "
                    f"{first} has {space_of(first)} and {name} has {space_of(name)}"
                )
        return space_of(first)

    def _flatten(self, observation: Any) -> np.ndarray:
        return np.append(np.asarray(spaces.flatten(self._seen, observation)) * self._scale, 1)

    def _barred(self, *holders: Any) -> np.ndarray | float:
        """PettingZoo puts an action mask in the observation or in the info."""
        for holder in holders:
            if isinstance(holder, Mapping) and "action_mask" in holder:
                mask = holder["action_mask"]
                if not isinstance(self.policy, Softmax) or np.shape(mask) != (self.policy.outputs,):
                    raise UnsupportedError(
                        "an action_mask needs one entry for each discrete action"
                    )
                return np.where(mask, 0, _FORBIDDEN)
        return 0.0


def _forward(layers: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The network for one step: a call into TensorFlow would cost more than the environment's."""
    values = inputs[..., None]
    with np.errstate(over="ignore", invalid="ignore"):
        for layer in layers[:-1]:
            values = np.maximum(layer @ values, 0)
        return (layers[-1] @ values)[..., 0]
