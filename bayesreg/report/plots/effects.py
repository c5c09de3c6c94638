"""The plot of average marginal effects."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.report.plots.estimates import plot_intervals
from bayesreg.report.plots.figures import (
    DASHES,
    MARKERS,
    Axes,
    Canvas,
    Figure,
    few_ticks,
    ink,
    label_columns,
    percent,
    plain,
    read_params,
)

_FEWEST_IN_CURVE = 3  # values of a number; fewer are drawn as levels


def plot_effects(table: pd.DataFrame, title: str, alpha: float, ax: Any) -> Figure:
    """Effects' centres, lower and upper ends. Any second level of the index is the x axis."""
    if table.index.nlevels == 1:
        return plot_intervals({"": table}, list(table.index), alpha, ax, title=title)
    names = read_params(table.index.unique(0))
    canvas = Canvas.grid(ax, len(names))
    for name, axes in zip(names, canvas.axes, strict=True):
        _draw_along(canvas, axes, pd.DataFrame(table.loc[name]))
        axes.set_title(plain(name, 28, 2), fontsize="medium")
    return canvas.finish(f"{title}, with {percent(alpha)} intervals")


def _draw_along(canvas: Canvas, ax: Axes, table: pd.DataFrame) -> None:
    """One variable's effects along the index's first level, with a series for each of the rest."""
    along, *others = table.index.names
    values, rest = table.index.unique(0), list(range(1, table.index.nlevels))
    curve = values.dtype.kind in "fiu" and len(values) >= _FEWEST_IN_CURVE
    keys = [table.index.get_level_values(level) for level in rest]
    series = list(table.groupby(keys, sort=False)) if rest else [((), table)]
    for i, (key, part) in enumerate(series):
        part = part.set_axis(part.index.get_level_values(0))
        part = part.reindex(values.sort_values() if curve else values)
        centre, lower, upper = part.to_numpy().T
        style: dict[str, Any] = {"color": f"C{i}", "marker": MARKERS[i % len(MARKERS)]}
        if curve:
            x, style["linestyle"] = part.index.to_numpy(), DASHES[i % len(DASHES)]
            ax.fill_between(x, lower, upper, color=f"C{i}", alpha=0.2, linewidth=0)
        else:
            x = np.arange(len(values)) + 0.5 * (i - (len(series) - 1) / 2) / len(series)
            style["linestyle"] = "none"
            ax.vlines(x, lower, upper, color=f"C{i}")
        (line,) = ax.plot(x, centre, markersize=4 if len(values) <= 25 else 0, **style)
        if rest:
            canvas.key(", ".join(f"{n} = {v}" for n, v in zip(others, key, strict=True)), line)
    ax.axhline(0, color=ink(), linestyle=":", linewidth=1, zorder=1)
    ax.set_xlabel(plain(along))
    if curve:
        few_ticks(ax)
    else:
        label_columns(ax, [str(value) for value in values])
