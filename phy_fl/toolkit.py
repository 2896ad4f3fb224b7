"""All that the file of an own algorithm or link needs. Importing it loads TensorFlow."""

from phy_fl.algorithms.admm import Admm
from phy_fl.algorithms.delta import DeltaAveraging
from phy_fl.algorithms.descent import Descent
from phy_fl.algorithms.gradient import GradientAveraging
from phy_fl.core import streams
from phy_fl.core.air import Air
from phy_fl.core.ledger import Ledger, charge
from phy_fl.core.protocols import Algorithm, Gradient, Link, Reception
from phy_fl.core.streams import Key
from phy_fl.phy.analog import AnalogLink
from phy_fl.phy.channel import Channel, open_channel
from phy_fl.phy.digital import DigitalLink
from phy_fl.phy.grid import burst_cost, noise_variance, power_budget, receiver_noise
from phy_fl.phy.ideal import IdealLink
from phy_fl.phy.layout import Layout
from phy_fl.settings.radio import symbols_per_slot
from phy_fl.settings.run import Settings

__all__ = [
    "Admm",
    "Air",
    "Algorithm",
    "AnalogLink",
    "Channel",
    "DeltaAveraging",
    "Descent",
    "DigitalLink",
    "Gradient",
    "GradientAveraging",
    "IdealLink",
    "Key",
    "Layout",
    "Ledger",
    "Link",
    "Reception",
    "Settings",
    "burst_cost",
    "charge",
    "noise_variance",
    "open_channel",
    "power_budget",
    "receiver_noise",
    "streams",
    "symbols_per_slot",
]
