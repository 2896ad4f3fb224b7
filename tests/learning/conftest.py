import pytest

from phy_fl.config.keys import build
from phy_fl.settings.presets import PRESETS
from phy_fl.settings.run import Settings


@pytest.fixture(scope="session")
def configure():
    """Settings from a preset's name and dotted keys."""
    return lambda scheme="A-RLADMM", keys=None: build(Settings, PRESETS[scheme] | (keys or {}))
