"""Settings of how episodes become a gradient."""

from collections.abc import Mapping
from typing import Any, Literal

from phy_fl.catalogue import may_have
from phy_fl.settings.base import Section, setting
from phy_fl.settings.task import reinforces

PPO_DEFAULTS: dict[str, dict[str, Any]] = {
    "task": {"hidden": (32, 32), "activation": "tanh"},
    "learning": {"optimizer": "adam", "rate": 0.005, "local_iterations": 16, "clip_norm": 0.5},
    "admm": {"rho": 0.02},
    "lazy": {"history": 3, "allowance": 0.0},  # Adam on older gradients ruins the policy.
}
"""The defaults that differ under PPO, by table."""

PPO_BUDGET = {"rounds": 200}
"""The budget of a PPO run that is given none."""


def uses_policy_gradient(run: Any) -> bool:
    return reinforces(run) and run.learning.estimator == "policy_gradient"


def uses_ppo(run: Any) -> bool:
    return reinforces(run) and run.learning.estimator == "ppo"


def with_ppo_defaults(tables: Any) -> Any:
    """A run's tables, not yet validated, with `PPO_DEFAULTS` filled in if they ask for PPO."""
    learning = tables.get("learning") if isinstance(tables, Mapping) else None
    if not isinstance(learning, Mapping) or learning.get("estimator") != "ppo":
        return tables
    filled = dict(tables)
    for name, defaults in PPO_DEFAULTS.items():
        if isinstance(given := tables.get(name, {}), Mapping):
            filled[name] = {**defaults, **given}
    budget = tables.get("budget", {})
    if isinstance(budget, Mapping) and all(limit is None for limit in budget.values()):
        filled["budget"] = {**budget, **PPO_BUDGET}
    return filled


def minibatches(run: Any) -> int:
    """The parts of PPO's batch. An algorithm that takes one gradient a round takes it on all."""
    return run.learning.minibatches if may_have(run, "algorithm", "local_steps") else 1


def check_estimator(run: Any) -> None:
    """Raise a `ValueError` if PPO's batch cannot be divided as asked."""
    steps = run.learning.copies * run.learning.rollout_steps
    if uses_ppo(run) and steps % minibatches(run):
        raise ValueError(
            f"learning.minibatches is {run.learning.minibatches}, and must divide an agent's "
            f"batch of learning.copies x learning.rollout_steps = {steps:,} steps"
        )


class Estimator(Section):
    """The keys of ``learning`` that only reinforcement learning reads."""

    episodes: int = setting(
        5,
        "The paper's M: episodes behind each gradient.",
        ge=1,
        le=10_000,
        when=lambda run: reinforces(run) and not uses_ppo(run),
    )
    discount: float = setting(
        0.99,
        "The factor by which a reward counts less for each step that it lies ahead (gamma).",
        gt=0,
        le=1,
        when=reinforces,
    )
    clip_norm: float = setting(
        5.0, "Largest norm of an agent's gradient; 0 turns clipping off.", ge=0, when=reinforces
    )
    estimator: Literal["policy_gradient", "q_learning", "ppo"] = setting(
        "policy_gradient",
        "The gradient: REINFORCE's, that of Q-learning's TD error, or that of PPO's loss. PPO "
        "has defaults of its own for "
        + ", ".join(f"{table}.{key}" for table, keys in PPO_DEFAULTS.items() for key in keys)
        + " and the budget.",
        when=reinforces,
    )
    advantage: Literal["leave_one_out", "raw", "standardized"] = setting(
        "leave_one_out",
        "What weighs each action in REINFORCE: the return less the other episodes' mean, the bare "
        "return, or the former scaled to unit variance.",
        when=uses_policy_gradient,
    )
    epsilon: float = setting(
        0.1,
        "Share of Q-learning's actions taken at random.",
        ge=0,
        le=1,
        when=lambda run: reinforces(run) and run.learning.estimator == "q_learning",
    )
    copies: int = setting(
        4, "Copies of its environment that an agent steps for PPO.", ge=1, le=10_000, when=uses_ppo
    )
    rollout_steps: int = setting(
        128,
        "Steps of each copy in a round. Episodes go on from one round to the next.",
        unit="steps",
        ge=1,
        le=100_000,
        when=uses_ppo,
    )
    minibatches: int = setting(
        4,
        "Parts into which PPO shuffles an agent's batch. Each local step takes one, so a round "
        "has learning.local_iterations / learning.minibatches epochs.",
        ge=1,
        le=10_000,
        when=lambda run: uses_ppo(run) and may_have(run, "algorithm", "local_steps"),
    )
    gae_lambda: float = setting(
        0.95, "The lambda of generalised advantage estimation.", ge=0, le=1, when=uses_ppo
    )
    clip_range: float = setting(
        0.2, "How far PPO's probability ratio may move from 1 and still gain.", gt=0, when=uses_ppo
    )
    value_weight: float = setting(
        0.5, "Weight of the critic's squared error in PPO's loss.", ge=0, le=1e6, when=uses_ppo
    )
    entropy_weight: float = setting(
        0.0, "Weight of the policy's entropy, which PPO rewards.", ge=0, le=1e6, when=uses_ppo
    )
    normalize_rewards: bool = setting(
        True,
        "Whether each agent divides the rewards that PPO learns from by their root mean square so "
        "far, so that their unit does not matter.",
        when=uses_ppo,
    )
    reward_scale: float = setting(
        0.1,
        "Then multiplies those rewards. The critic learns best where the discounted return is of "
        "order 10. Reported rewards are never scaled.",
        gt=0,
        le=1e12,
        when=uses_ppo,
    )
