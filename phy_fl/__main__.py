"""``python -m phy_fl`` is the ``phy-fl`` command."""

from phy_fl.cli import main

main()
