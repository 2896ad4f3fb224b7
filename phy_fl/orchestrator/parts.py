"""From the names in the settings to a task, an algorithm and a link."""

from collections.abc import Callable
from typing import NamedTuple

from phy_fl.algorithms.admm import Admm
from phy_fl.algorithms.delta import DeltaAveraging
from phy_fl.algorithms.gradient import GradientAveraging
from phy_fl.algorithms.lazy import LazyGradients
from phy_fl.algorithms.local import LocalOnly
from phy_fl.core.protocols import Algorithm, Link, Task
from phy_fl.phy.links import LINKS
from phy_fl.settings.run import Settings
from phy_fl.tasks.least_squares import LeastSquaresTask
from phy_fl.tasks.navigation import NavigationTask

TASKS: dict[str, Callable[[Settings], Task]] = {
    "navigation": NavigationTask,
    "least_squares": LeastSquaresTask,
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
        ALGORITHMS[settings.algorithm](settings),
        LINKS[settings.link](settings),
    )
