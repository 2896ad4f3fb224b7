"""The summary as a table to read: for the terminal, and for LaTeX."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from phy_fl.results.columns import swept_keys
from phy_fl.results.labels import axis_label, in_sentence
from phy_fl.results.summary import HELD_FOR

MAX_ROWS = 60


def readable(summary: pd.DataFrame, swept: Sequence[str], score: str, cost: str) -> pd.DataFrame:
    """For each scheme, as text: its rounds, its final score, and what the target cost."""
    rows: list[Any] = summary.to_dict("records")
    name = "Total REs" if cost == "total_resource_elements" else axis_label(cost)
    final = {"accuracy": "accuracy", "reward_normalized": "reward"}.get(score, score)
    columns = {
        "Scheme": [row["scheme"] for row in rows],
        **{key: [_value(row[key]) for row in rows] for key in swept},
        "Rounds": [f"{row['final_round']:,.0f}" for row in rows],
        f"Final {final}": [
            _estimate(row, f"final_{score}", ".3f" if score == "accuracy" else ".2f")
            for row in rows
        ],
    }

    def out_of_seeds(count: str) -> list[str]:
        return ["" if np.isnan(row[count]) else f"{row[count]:.0f}/{row['seeds']}" for row in rows]

    targets = summary["target"].unique()
    if len(targets) > 1:
        columns["Target"] = [f"{row['target']:g}" for row in rows]
    if np.isnan(targets).all():
        columns[name] = [f"{row[f'final_{cost}']:{_form(cost)}}" for row in rows]
    else:
        aim = f"{targets[0]:g}" if len(targets) == 1 else "the target"
        columns[f"{name} to {aim}"] = [_cost(row, cost, "target", "reached") for row in rows]
        columns["Reached"] = out_of_seeds("reached")
        columns["To hold it"] = [_cost(row, cost, "hold", "held") for row in rows]
        columns["Held"] = out_of_seeds("held")
        below = summary["below_after_hold"]
        columns["Later below"] = ["" if np.isnan(share) else f"{share:.1%}" for share in below]
    if summary["diverged"].any():
        columns["Diverged"] = out_of_seeds("diverged")
    return pd.DataFrame(columns)


def closing_text(table: pd.DataFrame, differences: pd.DataFrame, score: str) -> str:
    """The `readable` table, what the schemes do not have in common, and how to read both."""
    lines = _aligned(table.head(MAX_ROWS))
    if len(table) > MAX_ROWS:
        lines.append(f"... and {len(table) - MAX_ROWS:,} more rows in the summary.")
    if len(differences.columns) > 1:
        lines += ["", "The schemes differ in more than their method:", *_aligned(differences)]
    lines += ["", *_notes(table, score)]
    if "Held" not in table:
        lines.append("Set evaluation.target to see what a given reward costs.")
    return "\n".join(lines)


def to_latex(table: pd.DataFrame, score: str) -> str:
    """A ``tabular`` with the rules of the package booktabs, and notes for its caption."""
    headings = {key: axis_label(key) for key in swept_keys(table.columns)}
    if score == "reward_normalized":
        headings["Final reward"] = axis_label(f"final_{score}")
    styled = table.rename(columns=headings).style.hide(axis="index").format(_as_latex)
    tabular = styled.format_index(_as_latex, axis=1).to_latex(
        hrules=True, column_format="l" + "r" * (len(table.columns) - 1)
    )
    return "".join(f"% {' '.join(note.split())}\n" for note in _notes(table, score)) + tabular


def _as_latex(text: object) -> str:
    return unicode_to_latex(str(text).replace(", inf]", ", ∞]"), unknown_char_warning=False)


def _notes(table: pd.DataFrame, score: str) -> list[str]:
    estimates = (
        f"Over seeds: interquartile mean of the {in_sentence(axis_label(score))}, median of the "
        "cost, [95% interval]."
    )
    holding = f"A target is held from the first of {HELD_FOR} evaluations in a row at it."
    return [estimates, holding] if "Held" in table else [estimates]


def _value(swept: Any) -> str:
    return str(swept).removesuffix(".0") if isinstance(swept, float) else str(swept)


def _aligned(table: pd.DataFrame) -> list[str]:
    padded = [
        [cell.ljust(max(map(len, [str(title), *cells]))) for cell in [str(title), *cells]]
        for title, cells in table.items()
    ]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def _form(cost: str) -> str:
    return ".3g" if cost in ("energy_j", "latency_s") else ",.0f"


def _cost(row: Mapping[str, Any], cost: str, aim: str, done: str) -> str:
    paid = row[f"{cost}_to_{aim}"]
    if not np.isfinite(paid):
        return f"not {done}" if np.isinf(paid) else "unknown"
    if row[f"final_{cost}"] == 0:
        return f"none spent; {row[f'round_to_{aim}']:g} rounds"
    return _estimate(row, f"{cost}_to_{aim}", _form(cost))


def _estimate(row: Mapping[str, Any], name: str, form: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    form = ".3g" if value < -1e5 else f"z{form}"
    return f"{value:{form}}" + ("" if np.isnan(low) else f" [{low:{form}}, {high:{form}}]")
