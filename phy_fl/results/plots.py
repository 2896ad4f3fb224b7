"""Draws curves, summaries and paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phy_fl.config.grid import describe
from phy_fl.results.style import add_legend, line_style, new_figure, plain

MAX_PANELS = 12

_LABELS = {
    "channel_uses": "Channel uses",
    "time_slots": "Time slots",
    "resource_elements": "Resource elements",
    "energy_j": "Transmit energy (J)",
    "round": "Round",
    "reward": "Reward",
    "reward_normalized": "Normalised reward",
    "reward_unseen": "Normalised reward, unseen",
    "radio.snr_db": "SNR (dB)",
    "task.agents": "Agents",
}


def axis_label(column: str) -> str:
    """Words for a column of the rounds or of the summary."""
    cost = column.removesuffix("_to_target")
    if cost != column:
        return f"{axis_label(cost)} to target"
    when, _, rest = column.partition("_")
    if when in ("final", "best") and rest in _LABELS:
        return f"{when.capitalize()} {_LABELS[rest].lower()}"
    return _LABELS.get(column, column)


def draw_curves(curves: pd.DataFrame, swept: Sequence[str], x: str, y: str) -> Figure:
    """Reward against cost: a line for each scheme and a panel for each point of the sweep.

    A single scheme gets a line for each point instead. Of many points, an even spread is shown.
    """
    if swept:
        point = curves.groupby(list(swept), sort=False).ngroup()
        shown = np.linspace(0, point.max(), MAX_PANELS).round()
        curves = curves[point.isin(shown)]
    alone = bool(swept) and curves["scheme"].nunique() == 1
    lines, panels = (swept, ["scheme"]) if alone else (["scheme"], swept)
    paid = curves[x][curves[x] > 0]
    figure = _draw(curves, lines, panels, x, y, _steps)
    for axes in figure.axes:
        if x != "round" and len(paid) and paid.max() > 20 * paid.min():
            axes.set_xscale("log")
            axes.set_xlim(paid.min() * 0.8, paid.max() * 1.15)
        elif x != "energy_j":
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def draw_summary(summary: pd.DataFrame, panels: Sequence[str], x: str, y: str) -> Figure:
    """A column of the summary against a swept setting, with a line for each scheme."""
    numeric = pd.api.types.is_numeric_dtype(summary[x])
    table = summary.sort_values(x, kind="stable") if numeric else summary.astype({x: str})
    figure = _draw(table, ["scheme"], panels, x, y, _bars)
    for axes in figure.axes:
        if numeric and not x.endswith("_db") and table[x].max() > 10 * table[x].min() > 0:
            axes.set_xscale("log")
        if numeric and table[x].nunique() <= 8:
            axes.set_xticks(table[x].unique(), [f"{value:g}" for value in table[x].unique()])
            axes.set_xticks([], minor=True)
        if y.endswith("_to_target") and table[y].between(0, np.inf, "neither").any():
            axes.set_yscale("log")
    return figure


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
    axes.set(xlim=limits, ylim=limits, aspect="equal", title=plain(title))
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
    table: pd.DataFrame, lines: Sequence[str], panels: Sequence[str], x: str, y: str, mark: Any
) -> Figure:
    parts = _split(table, panels)[:MAX_PANELS]
    order = [name for name, _ in _split(table, lines)]
    figure, all_axes = new_figure(len(parts), share=True)
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        for name, line in _split(part, lines):
            mark(axes, line, x, y, plain(name), order.index(name))
        axes.set(xlabel=axis_label(x), title=plain(title))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(axis_label(y))
    # A run on its way to diverging can score so low that it would flatten every other line.
    if "normalized" in y and all_axes[0].get_ylim()[0] < -1 < table[y].max():
        all_axes[0].set_ylim(-1, 1.05)
    add_legend(figure)
    return figure


def _split(table: pd.DataFrame, keys: Sequence[str]) -> list[tuple[str, pd.DataFrame]]:
    if not keys:
        return [("", table)]
    return [
        (describe(dict(zip(keys, values, strict=True))).removeprefix("scheme="), part)
        for values, part in table.groupby(list(keys), sort=False)
    ]


def _steps(axes: Axes, line: pd.DataFrame, x: str, y: str, label: str, index: int) -> None:
    style = line_style(index)
    if line[x].max() == 0 and x != "round":
        # It has no place on this axis, so its last reward is drawn as a level to compare with.
        level: dict[str, Any] = style | {"marker": "", "linewidth": 0.9}
        axes.axhline(line[y].iloc[-1], label=f"{label} (no cost)", **level)
        return
    marked = _marked(line[x].to_numpy(), index)
    axes.step(line[x], line[y], where="post", label=label, markevery=marked, **style)
    band = (line[x], line[f"{y}_low"], line[f"{y}_high"])
    axes.fill_between(*band, step="post", color=style["color"], alpha=0.15, linewidth=0)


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
    places = [plain(value) if isinstance(value, str) else value for value in line[x]]
    axes.plot(places, line[y], label=label, **style)
    if f"{y}_low" in line:
        low, high = line[f"{y}_low"], line[f"{y}_high"]
        axes.vlines(places, low, high, color=style["color"], linewidth=0.7)
        # An interval with no upper end: too many seeds missed the target.
        unbounded = np.isinf(high) & np.isfinite(line[y])
        for place, start, middle in zip(
            line[x][unbounded], low[unbounded], line[y][unbounded], strict=True
        ):
            arrow = {"arrowstyle": "->", "color": style["color"], "linewidth": 0.7}
            axes.annotate("", (place, 2 * middle), (place, start), arrowprops=arrow)
