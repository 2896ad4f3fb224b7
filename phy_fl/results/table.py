"""The closing table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

MAX_ROWS = 60


def closing_table(summary: pd.DataFrame, swept: Sequence[str], reward: str) -> str:
    """For each scheme: final reward, cost to reach the target, and the seeds that reached it."""
    target = summary["target"].iloc[0]
    rows: list[Any] = summary.head(MAX_ROWS).to_dict("records")
    columns = {
        "Scheme": [row["scheme"] for row in rows],
        **{key: [str(row[key]) for row in rows] for key in swept},
        "Final reward": [_estimate(row, f"final_{reward}", ".2f") for row in rows],
    }
    if reward == "reward_normalized":
        columns[f"Channel uses to {target:g}"] = [_cost(row) for row in rows]
        columns["Reached"] = [f"{row['reached']}/{row['seeds']}" for row in rows]
    else:
        columns["Channel uses"] = [f"{row['final_channel_uses']:,.0f}" for row in rows]
    if summary["diverged"].any():
        columns["Diverged"] = [f"{row['diverged']}/{row['seeds']}" for row in rows]
    padded = [
        [cell.ljust(max(map(len, [title, *cells]))) for cell in [title, *cells]]
        for title, cells in columns.items()
    ]
    lines = ["   ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    if len(summary) > MAX_ROWS:
        lines.append(f"... and {len(summary) - MAX_ROWS:,} more rows in the summary.")
    lines.append(
        "\nOver seeds: interquartile mean of the reward, median of the cost, [95% interval]."
    )
    return "\n".join(lines)


def _cost(row: Mapping[str, Any]) -> str:
    if np.isinf(row["channel_uses_to_target"]):
        return "not reached"
    if row["final_channel_uses"] == 0:
        return f"none spent; {row['round_to_target']:g} rounds"
    return _estimate(row, "channel_uses_to_target", ",.0f")


def _estimate(row: Mapping[str, Any], name: str, form: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    form = ".3g" if value < -1000 else f"z{form}"
    return f"{value:{form}}" + ("" if np.isnan(low) else f" [{low:{form}}, {high:{form}}]")
