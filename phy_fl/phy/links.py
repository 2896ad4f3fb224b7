"""The built-in links, by the name that the setting ``link`` takes."""

from collections.abc import Callable

from phy_fl.core.protocols import Link
from phy_fl.phy.analog import AnalogLink
from phy_fl.phy.ideal import IdealLink
from phy_fl.settings.run import Settings


def _digital(settings: Settings) -> Link:
    from phy_fl.phy.digital import DigitalLink

    return DigitalLink(settings)


LINKS: dict[str, Callable[[Settings], Link]] = {
    "analog": AnalogLink,
    "digital": _digital,
    "ideal": IdealLink,
}
