"""All the settings of one run: one scheme at one point of a sweep."""

from typing import Annotated, Any

from pydantic import model_validator

from phy_fl.catalogue import Ask, own_parts, surely_has
from phy_fl.settings.base import Section, setting
from phy_fl.settings.budget import Budget, Evaluation
from phy_fl.settings.estimator import check_estimator, with_ppo_defaults
from phy_fl.settings.learning import Learning
from phy_fl.settings.own import Options, names_part, part_choices
from phy_fl.settings.radio_checks import check_link, check_radio
from phy_fl.settings.radio_tables import RadioTables, on_air
from phy_fl.settings.round_tables import RoundTables, check_algorithm
from phy_fl.settings.task import Task, check_task


def check_pairings(run: Any, has: Ask) -> None:
    """Raise an error for parts that cannot work together.

    It runs on all settings with `surely_has`, and again with `has` once own parts are loaded.
    """
    check_algorithm(run, has)
    check_link(run, has)


class Choices(Section):
    """What is learned, by which algorithm, over which link."""

    algorithm: Annotated[Any, names_part("algorithm")] = setting(
        "admm",
        f"{part_choices('algorithm')} admm is consensus ADMM, gradient averages one gradient a "
        "round, lazy skips those that have hardly changed, delta averages the changes after local "
        "steps as FedAvg does, and local sends nothing.",
    )
    link: Annotated[Any, names_part("link")] = setting(
        "analog",
        f"{part_choices('link')} analog sums over the air, digital gives each agent its own "
        "subcarriers, vote detects a majority's signs by energy, and ideal is exact and free.",
        when=on_air,
    )
    options: Options = setting(
        Options(), "A parameter of one of your own parts.", when=lambda run: bool(own_parts(run))
    )
    task: Task = setting(Task(), "What is learned.")
    learning: Learning = setting(Learning(), "How an agent learns.")


class Settings(RadioTables, RoundTables, Choices):
    """Task x algorithm x link, and every number that they read."""

    budget: Budget = setting(Budget(), "When a run ends.")
    evaluation: Evaluation = setting(Evaluation(), "How the model is scored.")

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_the_estimator(cls, tables: Any) -> Any:
        return with_ppo_defaults(tables)

    @model_validator(mode="after")
    def _is_possible(self) -> "Settings":
        check_pairings(self, surely_has)
        check_radio(self)
        check_task(self)
        check_estimator(self)
        return self
