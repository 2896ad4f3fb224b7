"""Draws a stored study. Never imports TensorFlow."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from phy_fl.config.errors import InputError
from phy_fl.config.grid import describe
from phy_fl.config.keys import fields
from phy_fl.results.style import add_legend, line_style, new_figure, plain, save_figure
from phy_fl.settings.base import About
from phy_fl.settings.study import StudySettings
from phy_fl.studies.catalog import STUDIES


def plot_study(folder: str | os.PathLike[str]) -> list[Path]:
    """Draw the folder's ``study.csv`` as ``study.png`` and ``study.pdf``, a panel a metric.

    The numeric swept key with the most values runs along the axis; the others tell lines apart.
    """
    table = _read(Path(folder, "study.csv"))
    keys = list(table.columns[: list(table.columns).index("study")]) or ["study"]
    x = max(keys, key=lambda key: (pd.api.types.is_numeric_dtype(table[key]), table[key].nunique()))
    others = [key for key in keys if key != x]
    lines = [rows for _, rows in table.groupby(others, sort=False)] if others else [table]
    metrics = STUDIES[table["study"][0]].metrics
    figure, panels = new_figure(len(metrics))
    for axes, (name, metric) in zip(panels, metrics.items(), strict=True):
        logarithmic = metric.log and (table[name] > 0).any()
        axes.set(
            xlabel=_axis_label(x), ylabel=metric.label, yscale="log" if logarithmic else "linear"
        )
        if metric.share and not logarithmic:
            axes.set_ylim(-0.03, 1.03)
        for index, rows in enumerate(lines):
            point = {key: rows[key].iloc[0] for key in others}
            label = ", ".join(filter(None, [point.pop("scheme", ""), describe(point)]))
            _draw(axes, rows, x, name, index, plain(label or "simulated"))
    add_legend(figure)
    return save_figure(figure, Path(folder, "study"))


def _read(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path)
        for name in STUDIES[table["study"][0]].metrics:
            table[[name, f"{name}_low", f"{name}_high"]].astype(float)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not the table of a study: {error!r}") from None
    return table


def _draw(axes: Axes, rows: pd.DataFrame, x: str, name: str, index: int, label: str) -> None:
    style = line_style(index)
    if pd.api.types.is_numeric_dtype(rows[x]):
        rows = rows.sort_values(x)
    else:
        style["linestyle"] = "none"
    # A zero has no place on a logarithmic axis, so its point is left out.
    shown = rows[name].where(rows[name] > 0) if axes.get_yscale() == "log" else rows[name]
    axes.plot(rows[x], shown, label=label, **style)
    reach = np.abs([shown - rows[f"{name}_low"], rows[f"{name}_high"] - shown])
    axes.errorbar(
        rows[x], shown, reach, fmt="none", ecolor=style["color"], elinewidth=0.7, capsize=1.5
    )
    if (expected := rows.get(f"{name}_closed_form")) is not None and expected.notna().any():
        expected = expected.where(shown.notna())
        axes.plot(rows[x], expected, "x", color="0.35", markersize=5, mew=0.6, label="closed form")


def _axis_label(key: str) -> str:
    field = fields(StudySettings).get(key)
    units = [rule.unit for rule in (field.metadata if field else ()) if isinstance(rule, About)]
    return f"{key} ({units[0]})" if any(units) else key
