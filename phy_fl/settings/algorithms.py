"""Settings of the federated algorithms."""

from typing import Literal

from phy_fl.settings.base import Section, setting


class Admm(Section):
    """Consensus ADMM."""

    rho: float = setting(0.6, "The paper's rho: weight of the penalty.", gt=0, le=1e4)
    new_channel: Literal["keep_dual", "two_phase", "two_phase_printed", "two_phase_fresh"] = (
        setting(
            "keep_dual",
            "How to meet a new channel: keep conj(lambda) h, or run Algorithm 1's preliminary phase "
            "with line 9 solved from the implied gradient, as printed, or from a fresh batch.",
            when=lambda run: run.link not in ("digital", "ideal"),
        )
    )


class Lazy(Section):
    """Lazily aggregated gradients."""

    history: int = setting(10, "LAG's D: model steps that the rule looks back on.", ge=1, le=1000)
    allowance: float = setting(
        1.0, "Variance allowance, as a multiple of the last upload's squared norm.", ge=0, le=1e4
    )


class Delta(Section):
    """Averaging of model changes."""

    server_rate: float = setting(1.0, "Factor on the mean change at the server.", gt=0, le=100)
