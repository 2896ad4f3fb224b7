"""What the columns of a table of rounds mean."""

from collections.abc import Sequence

import pandas as pd

from phy_fl.config.keys import field_of
from phy_fl.settings.run import Settings

COSTS = (
    "channel_uses",
    "time_slots",
    "resource_elements",
    "total_resource_elements",
    "energy_j",
    "latency_s",
    "samples",
    "round",
)
COUNTS = ("downlink_values", "control_values", "uploads", "skips", "outages")
"""Cumulative like the costs, but no budget is set in them."""

SCORES = ("accuracy", "reward_normalized", "reward_unseen", "reward")
"""Columns in which more is better, and which a diverged run forfeits."""

DEFAULT_TARGET = 0.9
"""For a score on a unit scale. A bare reward has no default."""

UNIT_SCALE = SCORES[:3]
"""Scores that are at most 1."""

LEADING = (
    *("scheme", "seed", "round", "time_slots", "channel_uses", "resource_elements", "energy_j"),
    *("reward", "reward_normalized", "reward_unseen", "aggregation_nmse"),
)
"""Every table begins with these. The swept keys follow, and then all other columns."""

_LESS_IS_BETTER = ("loss", "nmse", "mse", "error", "leakage", "leakage_worst", "epsilon")
_LABELS = ("scheme", "seed", "diverged")


def swept_keys(columns: Sequence[str] | pd.Index) -> list[str]:
    return [name for name in columns if field_of(Settings, name)]


def measures(columns: Sequence[str] | pd.Index) -> list[str]:
    """The scores and whatever the rounds logged: all numbers that are not cumulative counts."""
    others = {*_LABELS, *COSTS, *COUNTS, *swept_keys(columns)}
    return [name for name in columns if name not in others]


def is_score(name: str, columns: Sequence[str] | pd.Index) -> bool:
    """Whether more can be better in a column, which is taken on trust for one of the user's."""
    return name in measures(columns) and not name.endswith(_LESS_IS_BETTER)


def main_score(rounds: pd.DataFrame) -> str:
    """The score that targets refer to: the first on a unit scale that every run has."""
    scored = rounds["reward"].notna()
    for name in SCORES[:2]:
        if name in rounds and rounds.loc[scored, name].notna().all():
            return name
    return "reward"
