"""Settings of what is learned."""

from typing import Any, Literal

from phy_fl.settings.base import Section, setting


def navigates(run: Any) -> bool:
    return bool(run.task.kind == "navigation")


def reinforces(run: Any) -> bool:
    """Whether the task is one of reinforcement learning."""
    return run.task.kind in ("navigation", "pettingzoo")


def fits(run: Any) -> bool:
    return bool(run.task.kind == "least_squares")


class Task(Section):
    """The task and the model."""

    kind: Literal["navigation", "least_squares"] = setting("navigation", "The task.")
    agents: int = setting(6, "The paper's N.", ge=1, le=1024)
    grid_size: int = setting(10, "Side of the grid.", unit="cells", ge=2, le=1000, when=navigates)
    horizon: int = setting(
        60, "The paper's T: steps in an episode.", unit="steps", ge=1, le=10_000, when=reinforces
    )
    neighbours: int | Literal["all"] = setting(
        "all",
        "How many of its nearest others an agent sees. A number keeps d fixed as N grows.",
        when=navigates,
    )
    hidden: tuple[int, ...] = setting(
        (30, 10), "Widths of the policy's hidden layers.", max_length=8, when=reinforces
    )
    arrival_reward: float = setting(
        3.0, "The paper's eta, paid at each step on the landmark.", gt=0, le=1e4, when=navigates
    )
    collision_penalty: float = setting(
        1.0, "The paper's beta, for sharing a cell.", ge=0, le=1e4, when=navigates
    )
    features: int = setting(20, "Unknowns of the least-squares problem.", ge=1, le=4096, when=fits)
    samples: int = setting(100, "Least-squares rows an agent holds.", ge=1, le=100_000, when=fits)
