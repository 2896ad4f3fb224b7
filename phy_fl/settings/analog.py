"""Settings of the analog uplink."""

from typing import Literal

from phy_fl.settings.base import Section, setting


class Analog(Section):
    """Over-the-air aggregation."""

    precoding: Literal["conjugate", "inversion", "phase", "optimal"] = setting(
        "conjugate", "What an agent does about its channel before it sends."
    )
    threshold: float = setting(
        1e-6,
        "The paper's v: under inversion an agent is silent where abs(h) is no larger.",
        ge=0,
        le=10,
        when=lambda run: run.analog.precoding == "inversion",
    )
    reals_per_symbol: int = setting(1, "Model elements in each complex symbol.", ge=1, le=2)
