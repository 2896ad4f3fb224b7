"""Studies of the radio alone, with no learning."""

from phy_fl.studies.catalog import STUDIES
from phy_fl.studies.runner import study

__all__ = ["STUDIES", "study"]
