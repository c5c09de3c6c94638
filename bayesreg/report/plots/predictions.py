"""Plots of predictions: a fan chart for each series, or else one interval a row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.distributions.marginal import Marginal
from bayesreg.report.plots.figures import Canvas, Figure, ink, label_rows, percent, plain

_MOST_ROWS = 60  # with a label each


class Fan(NamedTuple):
    """One series: its predictions and its observed responses, each indexed by time."""

    title: str
    table: pd.DataFrame  # a prediction's `summary_frame`
    observed: "pd.Series[float]"


def _parts(table: pd.DataFrame) -> tuple[str, Any, Any, Any]:
    """The name of the centre, its values, and the ends of the inner and the outer interval."""
    values = table.to_numpy().T
    if "obs_ci_lower" not in table:
        values = np.vstack([values, np.full((2, len(table)), np.nan)])
    return str(table.columns[0]), values[0], values[-4:-2], values[-2:]


def _finish(canvas: Canvas, centre: str, marks: Sequence[Any], alpha: float, note: str) -> Figure:
    names = centre, f"{percent(alpha)} for the {centre}", f"{percent(alpha)} for a new response"
    for name, mark in zip(names, marks, strict=False):
        canvas.key(name, mark)
    return canvas.finish(note)


def plot_probabilities(marginal: Marginal, response: str, ax: Any) -> Figure:
    """The probability of each likely value of a discrete response."""
    values = np.unique(marginal.ppf(np.linspace(0.001, 0.999, 500)))
    canvas, width = Canvas.single(ax), np.diff(values).min(initial=1)
    canvas.ax.bar(values, marginal.pdf(values), 0.8 * width, color="C0")
    canvas.ax.locator_params(axis="x", integer=True)
    canvas.ax.set(xlabel=plain(response, 56, 2), ylabel="probability")
    return canvas.finish("")


def plot_rows(table: pd.DataFrame, response: str, alpha: float, ax: Any) -> Figure:
    """Each row's two intervals. Rows too many to label are sorted by their prediction."""
    few = len(table) <= _MOST_ROWS
    canvas = Canvas.single(ax, rows=len(table) + 1 if few else None)
    ax, at = canvas.ax, np.arange(len(table))
    name, centre, inner, outer = _parts(table if few else table.sort_values(table.columns[0]))
    if few:
        wide = ax.hlines(at, *outer, color="C0", alpha=0.4, linewidth=2)
        narrow = ax.hlines(at, *inner, color="C0", linewidth=5)
        (point,) = ax.plot(centre, at, "o", color=ink(), markersize=3.5)
        label_rows(ax, [str(label) for label in table.index])
    else:
        wide = ax.fill_betweenx(at, *outer, color="C0", alpha=0.15, linewidth=0)
        narrow = ax.fill_betweenx(at, *inner, color="C0", alpha=0.45, linewidth=0)
        (point,) = ax.plot(centre, at, color="C0")
        ax.set_ylabel(f"rows, sorted by their {name}")
    ax.set_xlabel(plain(response, 56, 2))
    return _finish(canvas, name, [point, narrow, *[wide] * ("obs_ci_lower" in table)], alpha, "")


def plot_fans(fans: Sequence[Fan], response: str, alpha: float, ax: Any, note: str) -> Figure:
    """Each series' forecasts with their bands, after what was observed."""
    canvas = Canvas.single(ax) if len(fans) == 1 else Canvas.grid(ax, len(fans))
    for fan, axes in zip(fans, canvas.axes, strict=True):
        name, centre, inner, outer = _parts(fan.table)
        times = _on_axis(fan.table.index)
        if len(fan.observed):
            line = axes.plot(_on_axis(fan.observed.index), fan.observed, color=ink(), linewidth=1)
            canvas.key("data", line[0])
        band = axes.vlines if len(times) == 1 else axes.fill_between
        width = 5 * (len(times) == 1)
        wide = band(times, *outer, color="C0", alpha=0.15, linewidth=width)
        narrow = band(times, *inner, color="C0", alpha=0.45, linewidth=width)
        (point,) = axes.plot(times, centre, ".-", color="C0")
        axes.set_title(plain(fan.title, 28, 2), fontsize="medium")
        if fan.table.index.dtype.kind in "iu":
            axes.locator_params(axis="x", integer=True)
        axes.tick_params(axis="x", labelrotation=30 * (len(fans) > 1))
    canvas.ax.set_ylabel(plain(response, 36, 2))
    return _finish(canvas, name, [point, narrow, wide], alpha, note)


def _on_axis(times: pd.Index) -> Any:
    """Times in a form that matplotlib draws."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    return times if times.dtype.kind in "fiuM" else [plain(time, 12) for time in times]
