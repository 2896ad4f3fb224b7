"""The orthogonal digital uplink: at the Shannon rate, or on 5G NR's coded modulation."""

from phy_fl.phy.digital.link import DigitalLink

__all__ = ["DigitalLink"]
