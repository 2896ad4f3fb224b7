"""Tests compute under the same flags as the workers of a real run."""

from phy_fl.core.runtime import prepare

prepare()
