"""Settings of the radio that every link shares."""

from typing import Literal

from phy_fl.settings.base import Section, setting


class Radio(Section):
    """The band, the power and the downlink."""

    snr_db: float = setting(
        20.0,
        "P / (N0 W): mean power on a used subcarrier over its noise.",
        unit="dB",
        ge=-60,
        le=200,
    )
    subcarriers: int = setting(270, "Subcarriers that the agents share.", ge=1, le=65_536)
    downlink: Literal["error_free", "analog"] = setting(
        "error_free", "Whether the server's broadcast is faded and noisy, as in (12) and (13)."
    )


class Fading(Section):
    """How the channel is drawn."""

    coherence_rounds: int = setting(
        1, "Rounds for which a channel holds; 0 holds it for good.", unit="rounds", ge=0
    )
