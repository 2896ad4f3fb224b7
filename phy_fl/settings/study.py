"""Settings of a study of the radio alone."""

from phy_fl.settings.base import Section, setting
from phy_fl.settings.run import Settings


class Study(Section):
    """A Monte Carlo study."""

    trials: int = setting(1000, "Independent trials at each point.", ge=2, le=10**7)
    seed: int = setting(0, "The seed. Every point meets the same draws.", ge=0, lt=2**31)
    size: int = setting(750, "Elements in each agent's vector.", ge=1, le=10**7)


class StudySettings(Settings):
    """A run's settings, from which the links are built, and the study's own."""

    study: Study = setting(Study(), "The study.")
