"""Settings of a study of the radio alone."""

from phy_fl.settings.base import Section, setting
from phy_fl.settings.digital import MCS_INDICES
from phy_fl.settings.run import Settings


class Study(Section):
    """A Monte Carlo study."""

    trials: int = setting(1000, "Independent trials at each point.", ge=2, le=10**7)
    seed: int = setting(0, "The seed. Every point meets the same draws.", ge=0, lt=2**31)
    size: int = setting(750, "Elements in each agent's vector.", ge=1, le=10**7)
    papr_db: float = setting(
        10.0, "The peak-to-average power ratio that papr counts above.", unit="dB", ge=0, le=60
    )
    qam_bits: int = setting(
        2, "Bits in an uncoded QAM symbol: 2 is QPSK, 8 is 256-QAM.", ge=2, le=8, multiple_of=2
    )
    mcs: int = setting(14, "The index in NR's MCS table 1.", ge=MCS_INDICES[0], le=MCS_INDICES[-1])


class StudySettings(Settings):
    """A run's settings, from which the links are built, and the study's own."""

    algorithm: str = setting("gradient", "Unused: one that rules out no link or precoding.")
    study: Study = setting(Study(), "The study.")
