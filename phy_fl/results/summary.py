"""One row of the summary: what the runs of one scheme reached, and what that cost."""

from typing import Any

import numpy as np

from phy_fl.results.columns import COSTS, COUNTS, SCORES, measures
from phy_fl.results.statistics import (
    Columns,
    has_diverged,
    mean_with_interval,
    median_with_interval,
    values_of,
)

HELD_FOR = 5
"""A target is held from the first of so many evaluations in a row that meet it."""


def first_streak(run: Columns, score: str, target: float, length: int) -> int | None:
    """The row at which `length` evaluations in a row first meet the target, if any.

    A run that diverges may reach a target, but it holds none.
    """
    if length > 1 and has_diverged(run):
        return None
    met = np.cumsum(np.r_[0, _meets(run, score, target)])
    starts = np.flatnonzero(met[length:] - met[:-length] == length)
    return int(starts[0]) if len(starts) else None


def later_misses(run: Columns, score: str, target: float, first: int) -> np.ndarray:
    """For each evaluation after those that held the target from row `first`: is it below?"""
    return ~_meets(run, score, target)[first + HELD_FOR :]


def cost_at(run: Columns, cost: str, row: int | None) -> float:
    """What a run had spent by a row; infinity if there is no such row."""
    return np.inf if row is None else float(run[cost][row])


def summarise(runs: list[Columns], score: str, target: float) -> dict[str, Any]:
    """The row for `runs`. With a `target` of NaN, all that depends on one is NaN."""
    row: dict[str, Any] = {"seeds": len(runs), "diverged": sum(map(has_diverged, runs))}
    costs = [cost for cost in COSTS if cost in runs[0]]

    def record(name: str, estimate: Any) -> None:
        row.update(zip([name, f"{name}_low", f"{name}_high"], estimate, strict=True))

    def over_runs(name: str, each: list[float]) -> None:
        record(name, mean_with_interval(np.array([each]))[0])

    for name in measures(list(runs[0])):
        series = [values_of(run, name) for run in runs]
        over_runs(f"final_{name}", [values[-1] for values in series])
        if name in (score, "reward_normalized"):
            over_runs(f"best_{name}", [values.max() for values in series])
        elif name not in SCORES:
            known = [values[~np.isnan(values)] for values in series]
            over_runs(f"mean_{name}", [part.mean() if len(part) else np.nan for part in known])

    aimed = not np.isnan(target)
    row["target"] = target
    for count, aim, length in ("reached", "target", 1), ("held", "hold", HELD_FOR):
        rows = [first_streak(run, score, target, length) for run in runs]
        row[count] = sum(first is not None for first in rows) if aimed else np.nan
        for cost in costs:
            paid = [cost_at(run, cost, first) for run, first in zip(runs, rows, strict=True)]
            known_cost = aimed and not np.isnan(paid).any()
            record(
                f"{cost}_to_{aim}",
                median_with_interval(np.array(paid)) if known_cost else [np.nan] * 3,
            )
    later = [
        later_misses(run, score, target, first)
        for run, first in zip(runs, rows, strict=True)
        if first is not None
    ]
    row["below_after_hold"] = _share(sum(part.sum() for part in later), sum(map(len, later)))
    for name in [*costs, *(count for count in COUNTS if count in runs[0])]:
        row[f"final_{name}"] = np.mean([run[name][-1] for run in runs])

    uploads, skips, outages = (
        sum(run[name][-1] for run in runs if name in run)
        for name in ("uploads", "skips", "outages")
    )
    return row | {
        "skip_rate": _share(skips, uploads + skips),
        "outage_rate": _share(outages, uploads),
    }


def _meets(run: Columns, score: str, target: float) -> np.ndarray:
    """In the scores' own precision, in which an accuracy of 8,100 in 10,000 equals 0.81."""
    return run[score].astype(np.float32) >= np.float32(target)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
