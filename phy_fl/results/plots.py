"""Draws curves, summaries and paths."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phy_fl.results.labels import axis_label, caption
from phy_fl.results.style import add_legend, line_style, new_figure, plain, scale_of
from phy_fl.settings.presets import PAPER_SCHEMES

MAX_POINTS_SHOWN = 12


def draw_curves(curves: pd.DataFrame, swept: Sequence[str], x: str, y: str) -> Figure:
    """A column against cost: a line for each scheme and a panel for each point of the sweep.

    A single scheme gets a line for each point instead. Of many points, an even spread is shown.
    """
    curves = _thinned(curves, swept)
    alone = bool(swept) and curves["scheme"].nunique() == 1
    lines, panels = (swept, ["scheme"]) if alone else (["scheme"], swept)
    styles = _styles([name for name, _ in _split(curves, lines)])
    paid = curves[x][curves[x] > 0]

    def panel(axes: Axes, part: pd.DataFrame) -> None:
        for name, line in _split(part, lines):
            _curve(axes, line, x, y, plain(name), styles[name])
        if x != "round" and len(paid) and paid.max() > 20 * paid.min():
            axes.set(xscale="log", xlim=(paid.min() * 0.8, paid.max() * 1.15))
        elif x not in ("energy_j", "latency_s"):
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if y.endswith("nmse") and (curves[y] > 0).any():
            axes.set_yscale("log")
        axes.set(xlabel=axis_label(x), ylabel=axis_label(y))

    return _draw(curves, panels, y, panel)


def draw_summary(summary: pd.DataFrame, panels: Sequence[str], x: str, y: str) -> Figure:
    """`summary_panel` for each value of the columns `panels`."""
    return _draw(_thinned(summary, panels), panels, y, functools.partial(summary_panel, x=x, y=y))


def summary_panel(axes: Axes, summary: pd.DataFrame, x: str, y: str) -> None:
    """A column of the summary against a swept setting, with a line for each scheme."""
    values = summary[x]
    numeric = values.dtype.kind in "iuf"
    styles = _styles(summary["scheme"].unique().tolist())
    is_cost = y.endswith(("_to_target", "_to_hold"))
    logarithmic = is_cost and summary[y].between(0, np.inf, "neither").any()
    for name, line in _split(summary, ["scheme"]):
        line = line.sort_values(x) if numeric else line.assign(**{x: line[x].map(str).map(plain)})
        free = logarithmic and (line[y] == 0).all()
        _bars(axes, line, x, y, plain(name) + " (spends nothing)" * bool(free), styles[name])
    if np.isposinf(summary[y]).any():
        axes.plot(
            [], [], " ", label=f"Top edge: not {'held' if y.endswith('_hold') else 'reached'}"
        )
    if scale_of(x, values) == "log":
        axes.set_xscale("log")
    if numeric and values.nunique() <= 8:
        axes.set_xticks(values.unique(), [f"{value:g}" for value in values.unique()])
        axes.set_xticks([], minor=True)
    if logarithmic:
        axes.set_yscale("log")
    axes.set(xlabel=axis_label(x), ylabel=axis_label(y))


def draw_paths(cells: np.ndarray, landmarks: np.ndarray, grid_size: int, title: str) -> Figure:
    """Each agent's `cells` ``[steps, agents, 2]``, from a marker at its start to a star."""
    figure, (axes,) = new_figure()
    figure.set_figheight(3.6)
    agents = len(landmarks)
    # Agents that share a cell are drawn a little apart.
    for agent, shift in enumerate(np.linspace(-0.15, 0.15, agents)):
        style: dict[str, Any] = line_style(agent) | {"markersize": 6, "markevery": [0]}
        axes.plot(*(cells[:, agent] + shift).T, label=f"Agent {agent + 1}", **style)
        axes.plot(*(landmarks[agent] + shift), "*", color=style["color"], markersize=11)
    limits = (-0.5, grid_size - 0.5)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.set_title(plain(title), fontsize=8)
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(10, integer=True))
        axis.set_ticks(np.arange(grid_size + 1) - 0.5, minor=True)
    axes.tick_params(which="both", length=0)
    axes.grid(True, which="minor", color="0.9", linewidth=0.5)
    if agents <= 12:
        add_legend(figure)
    return figure


def _draw(
    table: pd.DataFrame, panels: Sequence[str], y: str, panel: Callable[[Axes, pd.DataFrame], None]
) -> Figure:
    parts = _split(table, panels)
    figure, all_axes = new_figure(len(parts), share=True)
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        panel(axes, part)
        axes.set_title(plain(title.replace(", ", "\n") if len(title) > 36 else title), fontsize=8)
        if not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("")
    # A run on its way to diverging can score so low that it would flatten every other line.
    if "normalized" in y and all_axes[0].get_ylim()[0] < -1 < table[y].max():
        all_axes[0].set_ylim(-1, 1.05)
    add_legend(figure)
    return figure


def _thinned(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    if not keys:
        return table
    point = table.groupby(list(keys), sort=False).ngroup()
    return table[point.isin(np.linspace(0, point.max(), MAX_POINTS_SHOWN).round())]


def _split(table: pd.DataFrame, keys: Sequence[str]) -> list[tuple[str, pd.DataFrame]]:
    if not keys:
        return [("", table)]
    return [
        (caption(dict(zip(keys, values, strict=True))), part)
        for values, part in table.groupby(list(keys), sort=False)
    ]


def _styles(names: Sequence[str]) -> dict[str, int]:
    """Each of the paper's schemes looks the same in every figure; others take the styles left."""
    kept = {name: PAPER_SCHEMES.index(name) for name in names if name in PAPER_SCHEMES}
    free = (index for index in itertools.count() if index not in kept.values())
    return {name: kept[name] if name in kept else next(free) for name in names}


def _curve(axes: Axes, line: pd.DataFrame, x: str, y: str, label: str, index: int) -> None:
    style = line_style(index)
    if line[x].max() == 0 and x != "round":
        # Its link is free, or it could not pay for a round. Its last reward is drawn as a level.
        level: dict[str, Any] = style | {"marker": "", "linewidth": 0.9}
        axes.axhline(line[y].iloc[-1], label=f"{label} (nothing spent)", **level)
        return
    marked = _marked(line[x].to_numpy(), index)
    # Between two costs a run keeps what it has paid for. Rounds are a plain sequence.
    stepped = x != "round"
    shape = "steps-post" if stepped else "default"
    axes.plot(line[x], line[y], drawstyle=shape, label=label, markevery=marked, **style)
    band = (line[x], line[f"{y}_low"], line[f"{y}_high"])
    axes.fill_between(
        *band, step="post" if stepped else None, color=style["color"], alpha=0.15, linewidth=0
    )


def _marked(costs: np.ndarray, index: int) -> list[int]:
    """A few points, spread over the decades of cost and staggered from line to line."""
    first = costs[costs > 0][0] if costs[-1] > 0 else 1
    shares = (np.arange(5) + 1 - index * 0.37 % 1) / 5
    return (
        np.searchsorted(costs, first * (max(costs[-1], first) / first) ** shares)
        .clip(max=len(costs) - 1)
        .tolist()
    )


def _bars(axes: Axes, line: pd.DataFrame, x: str, y: str, label: str, index: int) -> None:
    style = line_style(index)
    places = line[x].tolist()
    axes.plot(places, line[y], label=label, **style)
    missed = line[x][np.isposinf(line[y])].tolist()
    if missed:
        top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        top["linestyle"] = ""
        axes.plot(missed, [1] * len(missed), **style | top)
    if f"{y}_low" in line:
        low, high = line[f"{y}_low"], line[f"{y}_high"]
        axes.vlines(places, low, high, color=style["color"], linewidth=0.7)
        # An interval with no upper end: too many seeds missed the target.
        unbounded = np.isinf(high) & np.isfinite(line[y])
        for place, start in zip(line[x][unbounded], low[unbounded], strict=True):
            arrow = {"arrowstyle": "->", "color": style["color"], "linewidth": 0.7}
            to_top = ("data", "axes fraction")
            axes.annotate("", (place, 1), (place, start), to_top, "data", arrowprops=arrow)
