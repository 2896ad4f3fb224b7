"""Settings of the digital uplink."""

from typing import Literal

from phy_fl.settings.base import Section, setting


class Digital(Section):
    """Orthogonal uploads."""

    coding: Literal["shannon", "nr", "nr_bit_true"] = setting("shannon", "How bits are carried.")
    bits: int = setting(32, "Bits for each model element.", unit="bits", ge=1, le=32)
