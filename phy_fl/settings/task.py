"""Settings of what is learned."""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from phy_fl.catalogue import may_have
from phy_fl.errors import InputError
from phy_fl.settings.base import setting
from phy_fl.settings.environment import EnvironmentKeys, check_per_agent, plays
from phy_fl.settings.own import Arguments, Keywords, names_part, part_choices
from phy_fl.settings.supervised import Supervised, check_supervised

MAX_WEIGHTS = 200_000_000
"""Most agents x weights in a model."""

MAX_STEPS = 20_000_000
"""Most agents x episodes x horizon."""

MAX_ACTIVATIONS = 1_000_000_000
"""Most numbers held for one gradient: agents x episodes x horizon x the layers' summed widths."""

_MOVES = 9
_HORIZON, _GRID_SIZE = 60, 10
_NEEDED = {"environment": ["environment"], "supervised": ["model", "data"]}


def navigates(run: Any) -> bool:
    return bool(run.task.kind == "navigation")


def reinforces(run: Any) -> bool:
    """Whether the task is one of reinforcement learning."""
    return may_have(run, "task", "reinforcement")


def fits(run: Any) -> bool:
    return bool(run.task.kind == "least_squares")


class Task(Supervised, EnvironmentKeys):
    """The task and the model."""

    kind: Annotated[Any, names_part("task")] = setting(
        "navigation",
        f"{part_choices('task')} Giving task.environment, task.model or task.data chooses it.",
    )
    agents: int = setting(6, "The paper's N: how many agents learn together.", ge=1, le=1024)
    grid_size: int = setting(
        _GRID_SIZE,
        "Side of the grid. With over 100 agents, the default grows to give each at least 4 cells.",
        unit="cells",
        ge=2,
        le=1000,
        when=navigates,
    )
    horizon: Annotated[int, Field(ge=1, le=100_000)] | Literal["environment"] = setting(
        _HORIZON,
        "The paper's T: the steps, from 1 to 100,000, after which an episode is cut. With "
        "task.environment, the default is environment, which leaves episodes as they are.",
        unit="steps",
        when=reinforces,
    )
    neighbours: int | Literal["all"] = setting(
        "all",
        "How many of its nearest others an agent sees. A number keeps d fixed as N grows. "
        "With over 100 agents, the default is 5.",
        when=navigates,
    )
    hidden: tuple[int, ...] = setting(
        (30, 10),
        "Widths of the hidden layers of the policy, and of PPO's critic.",
        max_length=8,
        when=reinforces,
    )
    activation: Literal["relu", "tanh"] = setting(
        "relu", "The activation of those layers.", when=reinforces
    )
    arrival_reward: float = setting(
        3.0,
        "The reward for each step that an agent spends on its landmark (eta).",
        gt=0,
        le=1e4,
        when=navigates,
    )
    collision_penalty: float = setting(
        1.0,
        "The penalty for each step in a cell with another agent (beta).",
        ge=0,
        le=1e4,
        when=navigates,
    )
    features: int = setting(20, "Unknowns of the least-squares problem.", ge=1, le=4096, when=fits)
    samples: int = setting(100, "Least-squares rows an agent holds.", ge=1, le=100_000, when=fits)
    arguments: Arguments = setting(
        Keywords(),
        "A table of keyword arguments for task.environment or task.model, or attributes to set on "
        "a Gymnasium environment. "
        'The values "task.agents" and "task.horizon" stand for those settings.',
        when=lambda run: run.task.kind in ("environment", "supervised"),
    )

    @property
    def navigation_widths(self) -> tuple[int, ...]:
        """The navigation policy's layers, input first."""
        seen = self.agents if self.neighbours == "all" else 1 + self.neighbours
        return (2 * seen, *self.hidden, _MOVES)

    @property
    def most_steps(self) -> int | None:
        """`horizon` as a number, or None where it is left to the environment."""
        return None if self.horizon == "environment" else self.horizon

    @property
    def keywords(self) -> Keywords:
        """`arguments`, with the settings that they name filled in."""
        named = {"task.agents": self.agents, "task.horizon": self.horizon}
        return Keywords({key: named.get(value, value) for key, value in self.arguments.items()})

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_what_is_given(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        kind = table.get("kind", _implied_kind(table))
        name = kind.strip().lower() if isinstance(kind, str) else None
        if name in ("environment", "gymnasium", "pettingzoo"):
            arguments = table.get("arguments")
            named = arguments.values() if isinstance(arguments, Mapping) else ()
            is_told = any(isinstance(value, str) and value == "task.horizon" for value in named)
            horizon = _HORIZON if is_told else "environment"
            return {"horizon": horizon, **table, "kind": "environment"}
        agents = table.get("agents")
        if name == "navigation" and isinstance(agents, int | float) and 100 < agents < math.inf:
            return {"grid_size": math.ceil(2 * math.sqrt(agents)), "neighbours": 5, **table}
        return {**table, "kind": kind}

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if min(self.hidden, default=1) < 1:
            raise ValueError(f"task.hidden is {list(self.hidden)}: each width must be at least 1")
        if self.kind == "navigation":
            self._check_grid()
        if self.kind == "environment":
            check_per_agent(self)
        if self.horizon == "environment" and (
            self.kind == "navigation" or "task.horizon" in self.arguments.values()
        ):
            raise ValueError("task.horizon must be a number of steps here, as the task is given it")
        for key in _NEEDED.get(self.kind, []):
            if getattr(self, key) is None:
                about = type(self).model_fields[key].description
                raise ValueError(f"task.kind = '{self.kind}' needs task.{key}. ({about})")
        return self

    def _check_grid(self) -> None:
        if self.agents > self.grid_size**2:
            raise ValueError(
                f"task.agents is {self.agents}, but each needs a cell for its landmark and "
                f"task.grid_size = {self.grid_size} gives {self.grid_size**2}"
            )
        if self.neighbours != "all" and not 0 <= self.neighbours < self.agents:
            raise ValueError(
                f"task.neighbours is {self.neighbours}: with task.agents = {self.agents} it must "
                f"be from 0 to {self.agents - 1}, or all"
            )


def _implied_kind(table: Mapping[str, Any]) -> str:
    given = (kind for kind, keys in _NEEDED.items() if any(table.get(k) is not None for k in keys))
    return next(given, "navigation")


def check_task(run: Any) -> None:
    """Raise a `ValueError` for a task that is too large, as far as the settings alone tell."""
    task = run.task
    check_supervised(run)
    if fits(run):
        numbers = task.agents * task.samples * task.features
        _limit("task.agents x task.samples x task.features", numbers, MAX_WEIGHTS)
    if navigates(run):
        check_policy(run, task.navigation_widths, task.horizon)
    elif plays(run):
        check_policy(run, (1, *task.hidden, 1), task.most_steps or 1)
        if run.learning.estimator == "q_learning":
            raise ValueError(
                "learning.estimator = 'q_learning' (the scheme eps-greedy) is for the navigation "
                "task; a Gymnasium or PettingZoo environment is learned by policy_gradient or ppo"
            )


def check_policy(run: Any, widths: tuple[int, ...], horizon: int) -> None:
    """Raise an error if a policy with these layers is too large to train on such episodes."""
    agents, learning = run.task.agents, run.learning
    uses_ppo = learning.estimator == "ppo"
    if uses_ppo:
        keys = "task.agents x learning.copies x learning.rollout_steps"
        steps = agents * learning.copies * learning.rollout_steps
        kept = agents * learning.copies * horizon
        _limit("task.agents x learning.copies x task.horizon", kept, MAX_STEPS)
    else:
        keys = "task.agents x learning.episodes x task.horizon"
        steps = agents * learning.episodes * horizon
    _limit(keys, steps, MAX_STEPS)
    scored = agents * run.evaluation.episodes * horizon
    _limit("task.agents x evaluation.episodes x task.horizon", scored, MAX_STEPS)
    size = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    check_model(run, size * (1 + uses_ppo), "task.hidden")
    _limit(f"{keys} x the widths of the policy's layers", steps * sum(widths), MAX_ACTIVATIONS)


def check_model(run: Any, size: int, key: str) -> None:
    """Raise a `ValueError` if the agents' models, set by `key`, are too large together."""
    _limit(f"task.agents x the {size:,} weights of {key}", run.task.agents * size, MAX_WEIGHTS)


def _limit(product: str, value: int, most: int) -> None:
    if value > most:
        raise InputError(f"{product} is {value:,}. Allowed: at most {most:,}.")
