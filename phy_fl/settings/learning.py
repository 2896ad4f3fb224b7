"""Settings of the agents' learning."""

from typing import Any, Literal, Self

from pydantic import model_validator

from phy_fl.catalogue import may_have
from phy_fl.settings.base import setting
from phy_fl.settings.estimator import Estimator
from phy_fl.settings.stages import trains_in_subspace
from phy_fl.settings.supervised import supervises


def _steps_locally(run: Any) -> bool:
    return may_have(run, "algorithm", "local_steps")


def _may_count_epochs(run: Any) -> bool:
    return _steps_locally(run) and supervises(run)


def counts_epochs(run: Any) -> bool:
    """Whether a round's local work is a number of passes over each agent's data."""
    return _may_count_epochs(run) and run.learning.local_epochs is not None


def _plain_steps(run: Any) -> bool:
    return bool(run.learning.optimizer == "sgd")


def _has_momentum(run: Any) -> bool:
    return _plain_steps(run) and run.learning.momentum is not None


def _remembers_rounds(run: Any) -> bool:
    """In a subspace, momentum starts from zero in any case."""
    keeps_momentum = _has_momentum(run) and not trains_in_subspace(run)
    return _steps_locally(run) and (keeps_momentum or not _plain_steps(run))


def _decays(run: Any) -> bool:
    return bool(run.learning.schedule != "constant")


class Learning(Estimator):
    """How an agent turns experience into steps."""

    local_iterations: int = setting(
        30,
        "Local steps in a round (the paper's J).",
        ge=1,
        le=10_000,
        when=lambda run: _steps_locally(run) and not counts_epochs(run),
    )
    local_epochs: int | None = setting(
        None,
        "Shuffled passes over its own examples that an agent makes in a round, in place of "
        "learning.local_iterations. An agent with more examples then takes more steps.",
        ge=1,
        le=1000,
        when=_may_count_epochs,
    )
    rate: float = setting(0.01, "The learning rate (the paper's alpha).", gt=0, le=100)
    optimizer: Literal["sgd", "adam", "adamw"] = setting(
        "sgd", "Stochastic gradient descent, Adam, or Adam with decoupled weight decay."
    )
    adam_beta1: float = setting(
        0.9, "Decay of Adam's mean gradient.", ge=0, lt=1, when=lambda run: not _plain_steps(run)
    )
    momentum: float | None = setting(
        None,
        "Momentum of SGD: v = momentum x v + gradient, and a step is rate x v.",
        ge=0,
        lt=1,
        when=_plain_steps,
    )
    nesterov: bool = setting(False, "Whether the momentum is Nesterov's.", when=_has_momentum)
    reset_optimizer: bool = setting(
        False,
        "Whether an agent's momentum, or Adam's moments, start from zero in every round.",
        when=_remembers_rounds,
    )
    weight_decay: float | None = setting(
        None,
        "This times the weights is added to the gradient; with adamw, to the step's direction.",
        ge=0,
        le=1e4,
    )
    proximal: float | None = setting(
        None,
        "FedProx's mu. The local loss gains mu / 2 times the squared distance from the model with "
        "which the round's local steps began.",
        ge=0,
        le=1e4,
        when=_steps_locally,
    )
    schedule: Literal["constant", "exponential", "step", "inverse_time", "linear", "cosine"] = (
        setting("constant", "How the learning rate falls from round to round.")
    )
    decay: float = setting(
        0.1,
        "Share of the learning rate that is left after learning.decay_rounds. The linear and "
        "cosine schedules stay there, and the others go on falling.",
        ge=0,
        le=1,
        when=_decays,
    )
    decay_rounds: int = setting(
        100, "The time that learning.decay takes.", unit="rounds", ge=1, le=10**7, when=_decays
    )
    warmup_rounds: int = setting(
        0,
        "First rounds, in which the learning rate rises in equal steps. The schedule follows them.",
        unit="rounds",
        ge=0,
        le=10**7,
    )

    @model_validator(mode="after")
    def _decay_is_possible(self) -> Self:
        if self.decay == 0 and self.schedule in ("exponential", "step", "inverse_time"):
            raise ValueError(
                f"learning.decay is 0, which the {self.schedule} schedule cannot reach: give a "
                "share above 0, or choose the linear or cosine schedule"
            )
        return self
