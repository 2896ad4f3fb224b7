"""From the names in the settings to a task, an algorithm and a link."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from phy_fl.algorithms.admm import Admm
from phy_fl.algorithms.delta import DeltaAveraging
from phy_fl.algorithms.gradient import GradientAveraging
from phy_fl.algorithms.lazy import LazyGradients
from phy_fl.algorithms.local import LocalOnly
from phy_fl.core.protocols import Algorithm, Link, Task
from phy_fl.own.options import construct
from phy_fl.phy.links import LINKS
from phy_fl.settings.own import is_own
from phy_fl.settings.run import Settings
from phy_fl.tasks.least_squares import LeastSquaresTask
from phy_fl.tasks.navigation import NavigationTask

Part = TypeVar("Part")


def _pettingzoo(settings: Settings) -> Task:
    from phy_fl.tasks.pettingzoo import PettingZooTask  # an extra

    return PettingZooTask(settings)


def _supervised(settings: Settings) -> Task:
    from phy_fl.tasks.supervised import SupervisedTask  # Keras is slow to load

    return SupervisedTask(settings)


TASKS: dict[str, Callable[[Settings], Task]] = {
    "navigation": NavigationTask,
    "least_squares": LeastSquaresTask,
    "pettingzoo": _pettingzoo,
    "supervised": _supervised,
}
ALGORITHMS: dict[str, Callable[[Settings], Algorithm]] = {
    "admm": Admm,
    "gradient": GradientAveraging,
    "lazy": LazyGradients,
    "delta": DeltaAveraging,
    "local": LocalOnly,
}


class Parts(NamedTuple):
    task: Task
    algorithm: Algorithm
    link: Link


def build(settings: Settings) -> Parts:
    return Parts(
        TASKS[settings.task.kind](settings),
        _named(settings.algorithm, ALGORITHMS, settings),
        _named(settings.link, LINKS, settings),
    )


def _named(name: str, known: dict[str, Callable[[Settings], Part]], settings: Settings) -> Part:
    return construct(name, settings) if is_own(name) else known[name](settings)
