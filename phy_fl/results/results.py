"""The results of a run, in memory and in their folder."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from phy_fl.config.plan import variant_name
from phy_fl.config.text import read_config
from phy_fl.errors import InputError, unknown
from phy_fl.files import replacing, write_table, write_text
from phy_fl.results import columns, conditions, plots, statistics, table
from phy_fl.results.columns import COSTS, COUNTS, LEADING, UNIT_SCALE
from phy_fl.results.rounds_csv import read_rounds, write_rounds
from phy_fl.results.statistics import Columns
from phy_fl.results.style import save_figure
from phy_fl.results.summary import summarise


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `phy_fl.run` and `phy_fl.load` give. Printing it shows the closing table.

    Attributes:
        rounds: A row for each evaluated round of each run, as in ``rounds.csv``.
        config: The full settings, as in ``config.toml``; `phy_fl.run` takes it.
        models: The final models, in memory or as the path of their archive.
    """

    rounds: pd.DataFrame
    config: dict[str, Any] = field(default_factory=dict)
    models: Mapping[str, np.ndarray] | Path = field(default_factory=dict)

    @classmethod
    def of_runs(
        cls,
        runs: Sequence[tuple[str, Mapping[str, Any], int, Columns, np.ndarray]],
        config: dict[str, Any],
    ) -> "Results":
        """From each run's scheme, swept values, seed, rows and model."""
        schemes, points, seeds, rows, _ = zip(*runs, strict=True)
        labels = pd.DataFrame(list(points), range(len(runs))).assign(scheme=schemes, seed=seeds)
        repeated = labels.loc[labels.index.repeat([len(part["round"]) for part in rows])]
        # Schemes may log different columns. A run that lacks one has NaN there.
        measured = pd.concat(map(pd.DataFrame, rows), ignore_index=True)
        rounds = pd.concat([repeated.reset_index(drop=True), measured], axis=1)
        order = list(dict.fromkeys([*LEADING, *points[0], *sorted(measured.columns, key=_place)]))
        models = {
            _model_name(variant_name(scheme, point), seed): model
            for scheme, point, seed, _, model in runs
        }
        return cls(rounds.reindex(columns=order), config, models)

    @property
    def swept(self) -> list[str]:
        """The swept keys, each a column of the tables."""
        return columns.swept_keys(self.rounds.columns)

    @property
    def main_score(self) -> str:
        """The column that targets refer to: ``accuracy``, ``reward_normalized`` or ``reward``."""
        return columns.main_score(self.rounds)

    def summary(
        self,
        target: float | None = None,
        within: Mapping[str, float] | None = None,
        score: str | None = None,
    ) -> pd.DataFrame:
        """A row for each scheme and point of the sweep, as in ``summary.csv``.

        Args:
            target: The score whose cost is reported. By default ``evaluation.target``, or else
                0.9 for an accuracy or a normalised reward.
            within: Smaller budgets to judge the runs by, such as ``{"channel_uses": 216_000}``.
            score: The column that the target refers to, in which more must be better. By default
                `main_score`.
        """
        rounds, main = self.rounds, self.main_score
        for cost, most in (within or {}).items():
            if not most >= 0:
                raise InputError(f"within cannot hold {cost} = {most}. Allowed: at least 0.")
            rounds = rounds[rounds[self._cost(cost)] <= most]
        score = self._column(score or main)
        if not columns.is_score(score, rounds.columns):
            raise InputError(
                f"score cannot be {score}: a target is met from below, so more must be better. "
                "For a loss, choose reward, which is minus the loss."
            )
        if target is not None and not target <= (1 if score in UNIT_SCALE else np.inf):
            raise InputError(
                f"target cannot be {target}, as it refers to {score}, which is at most 1. For "
                'the bare reward, choose the score "reward".'
            )
        config = self.config if score == main else {}  # Its target is for the main score.
        rows = []
        for label, runs in statistics.variants(rounds, self.swept):
            aim = conditions.target_of(config, label, score) if target is None else target
            rows.append(label | summarise(runs, score, aim))
        return pd.DataFrame(rows)

    def table(
        self, cost: str | None = None, target: float | None = None, score: str | None = None
    ) -> pd.DataFrame:
        """The closing table, with each figure and its interval as text.

        Args:
            cost: The cost to show, such as ``latency_s``. By default the one that the budget was
                given in. Under a budget of rounds alone, it is ``total_resource_elements`` if CSI
                is paid for, and else ``channel_uses``.
            target: As for `summary`.
            score: As for `summary`.
        """
        return self._readable(self.summary(target, score=score), cost, score)

    def latex(
        self, cost: str | None = None, target: float | None = None, score: str | None = None
    ) -> str:
        """`table` as a LaTeX ``tabular``, for a document that uses the package booktabs."""
        return table.to_latex(self.table(cost, target, score), score or self.main_score)

    def text(
        self, cost: str | None = None, target: float | None = None, score: str | None = None
    ) -> str:
        """`table` as the command line prints it, with the ways in which the schemes differ."""
        summary = self.summary(target, score=score)
        shown = self._readable(summary, cost, score)
        unlike = conditions.differences(self.config, summary)
        return table.closing_text(shown, unlike, score or self.main_score)

    def curves(self, x: str = "channel_uses", y: str | None = None) -> pd.DataFrame:
        """The interquartile mean over seeds of one column, and its 95% interval, along a cost.

        Args:
            x: A cost, such as ``latency_s``, or ``round``.
            y: Any numeric column of `rounds`. By default `main_score`.
        """
        x, y = self._cost(x), self._column(y or self.main_score)
        curves = [
            statistics.curve(runs, x, y).assign(**label)
            for label, runs in statistics.variants(self.rounds, self.swept)
        ]
        names = dict.fromkeys(["scheme", *self.swept, x, y, f"{y}_low", f"{y}_high"])
        return pd.concat(curves, ignore_index=True)[list(names)]

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """Draw a column against a cost, or against a swept setting.

        Args:
            x: A cost (``channel_uses``, ``time_slots``, ``resource_elements``,
                ``total_resource_elements``, ``energy_j``, ``latency_s``, ``samples`` or
                ``round``), or a swept key. By default the cost that `table` shows.
            y: Against a cost, any numeric column of `rounds`. Against a swept key, such a column
                for its final value, or any numeric column of `summary`. By default `main_score`.

        Returns:
            A Matplotlib figure, which `phy_fl.save_figure` writes as PNG and PDF.
        """
        x = _chosen("axis", x or conditions.main_cost(self.config), [*COSTS, *self.swept])
        y = y or self.main_score
        if x in COSTS:
            return plots.draw_curves(self.curves(x, y), self.swept, x, y)
        summary = self.summary()
        numbers = [name for name in summary.select_dtypes("number") if name not in self.swept]
        y = _chosen("column", f"final_{y}" if f"final_{y}" in summary else y, map(str, numbers))
        return plots.draw_summary(summary, [key for key in self.swept if key != x], x, y)

    def model(
        self,
        scheme: str | None = None,
        seed: int | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """A run's final global model ``[d]``; for ``local-only``, each agent's ``[agents, d]``.

        `at` gives values of swept keys. Whatever is left out is the first in the results.
        """
        name = _model_name(*self.find(scheme, seed, at))
        if not isinstance(self.models, Path):
            return self.models[name]
        with np.load(self.models) as archive:
            return archive[f"model_{archive['names'].tolist().index(name)}"]

    def find(
        self, scheme: str | None, seed: int | None, at: Mapping[str, Any] | None
    ) -> tuple[str, int]:
        """The name and seed of the first run that fits."""
        runs = self.rounds.loc[self.rounds["round"] == 0, ["scheme", "seed", *self.swept]]
        wanted = {_chosen("swept key", key, self.swept): value for key, value in (at or {}).items()}
        for key, value in {"scheme": scheme, "seed": seed, **wanted}.items():
            if value is not None:
                fits = (runs[key].astype(str).str.lower() == str(value).lower()) | (
                    runs[key].isin([value])
                )
                if not fits.any():
                    raise unknown(key, str(value), runs[key].astype(str).unique())
                runs = runs[fits]
        first: Any = runs.head(1).to_dict("records")[0]
        return variant_name(first["scheme"], {key: first[key] for key in self.swept}), first["seed"]

    def save(self, folder: Path) -> None:
        """Write the tables, the models and the default plots, and renew what was made from them."""
        before = _digest(folder / "rounds.csv")
        if not isinstance(self.models, Path):
            arrays = {f"model_{index}": model for index, model in enumerate(self.models.values())}
            with replacing(folder / "models.npz") as file:
                np.savez(file, allow_pickle=False, names=list(self.models), **arrays)
        write_rounds(folder, self.rounds)
        summary = self.summary()
        write_table(folder / "summary.csv", summary)
        write_text(
            folder / "summary.tex",
            table.to_latex(self._readable(summary, None, None), self.main_score),
        )
        drawn = _save_plots(self, folder, None, None)
        if before != _digest(folder / "rounds.csv"):
            self._renew_plots(folder, drawn)

    def __repr__(self) -> str:
        return self.text()

    def _readable(self, summary: pd.DataFrame, cost: str | None, score: str | None) -> pd.DataFrame:
        cost = self._cost(cost) if cost else conditions.main_cost(self.config)
        return table.readable(summary, self.swept, score or self.main_score, cost)

    def _cost(self, name: str) -> str:
        if _chosen("cost", name, COSTS) not in self.rounds or self.rounds[name].isna().any():
            raise InputError(f"These results have rounds from before phy-fl counted {name}.")
        return name

    def _column(self, name: str) -> str:
        counts = self.rounds.columns.intersection([*COSTS, *COUNTS])
        _chosen("column", name, [*columns.measures(self.rounds.columns), *counts])
        if self.rounds[name].isna().all():
            raise InputError(f"These results have no values in the column {name}.")
        return name

    def _renew_plots(self, folder: Path, drawn: Sequence[Path]) -> None:
        """Draw again what `plot` drew from earlier tables. Paths need a worker, so they go."""
        for kind in ("png", "pdf"):
            (folder / f"paths.{kind}").unlink(missing_ok=True)
        earlier = {path for kind in ("png", "pdf") for path in folder.glob(f"*_vs_*.{kind}")}
        for stem in sorted({path.stem for path in earlier.difference(drawn)}):
            y, _, x = stem.rpartition("_vs_")
            with contextlib.suppress(InputError):  # Then it is a file of the user's.
                _save_plots(self, folder, [x], y)


def load(folder: str | os.PathLike[str]) -> Results:
    """Read the results that ``phy-fl run`` wrote."""
    path, config = Path(folder, "rounds.csv"), Path(folder, "config.toml")
    if Path(folder, "study.csv").is_file():
        raise InputError(
            f"{folder} holds a study. Read its study.csv with pandas, and draw that by plot_study."
        )
    if not path.is_file():
        unfinished = " Its run has not ended: the same command goes on." if config.exists() else ""
        raise InputError(f"{folder} holds no rounds.csv.{unfinished}")
    return Results(
        read_rounds(path.parent),
        read_config(config) if config.exists() else {},
        path.with_name("models.npz"),
    )


def plot(
    folder: str | os.PathLike[str], x: str | Sequence[str] | None = None, y: str | None = None
) -> list[Path]:
    """Draw a folder's results into it, a PNG and a PDF for each `x`, and give their paths.

    By default `x` is channel uses and each swept key.
    """
    return _save_plots(load(folder), Path(folder), [x] if isinstance(x, str) else x, y)


def _save_plots(
    results: Results, folder: Path, axes: Sequence[str] | None, y: str | None
) -> list[Path]:
    y = y or results.main_score
    spent = "channel_uses" if results.rounds["channel_uses"].any() else "round"
    budgeted = conditions.main_cost(results.config)
    costs = [spent] if budgeted == "channel_uses" else [spent, budgeted]
    default = (
        [*costs, *results.swept] if y in results.rounds or not results.swept else results.swept
    )
    return [
        path
        for x in axes or default
        for path in save_figure(results.plot(x, y), folder / f"{y}_vs_{x}")
    ]


def _place(column: str) -> tuple[Any, ...]:
    """An order of the columns that does not depend on which scheme ran first."""
    known = [*COUNTS, "diverged", *COSTS]
    return known.index(column) if column in known else len(known), len(column), column


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest() if path.exists() else b""


def _model_name(variant: str, seed: int) -> str:
    return f"{variant}, seed={seed}"


def _chosen(kind: str, name: str, choices: Iterable[str]) -> str:
    listed = list(choices)
    if name not in listed:
        raise unknown(kind, name, listed)
    return name
