"""Plots of estimates: side by side, as the prior widens, and along a sampler's chains."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.report.plots.figures import (
    MARKERS,
    Axes,
    Canvas,
    Figure,
    ink,
    label_columns,
    label_rows,
    percent,
    plain,
    short,
    tick,
)

_MOST_STEPS = 2000  # of each chain; more would be the same ink
_FLAT = 0.025  # of the axis; an interval this near zero looks like zero


class Levels(NamedTuple):
    """The rows of a figure as the levels of one factor, as in an event study."""

    variable: str
    labels: Sequence[str]
    references: Sequence[int]  # the positions of those that are zero by definition


def plot_intervals(
    tables: Mapping[str, pd.DataFrame],
    rows: Sequence[str],
    alpha: float,
    ax: Any,
    *,
    title: str = "",
    levels: Levels | None = None,
    vertical: bool = False,
    same_units: bool = False,
) -> Figure:
    """A point and an interval for each row of each table of centres, lower and upper ends.

    Rows that the others' scale would flatten onto zero get a subplot of their own, unless all have
    the `same_units`. On the caller's axes they get their numbers written beside them.
    """
    values = np.array([table.reindex(list(rows)).to_numpy() for table in tables.values()])
    groups = [np.arange(len(rows))] if same_units else _by_scale(values)
    names = np.array(rows if levels is None else levels.labels)
    each = max(0.7 * len(tables) + 0.3, 1)  # lines of text for each row
    if ax is None:
        canvas = Canvas.stack([each * len(group) for group in groups], across=vertical)
    else:
        canvas = Canvas.single(ax)
        for row in np.concatenate([np.arange(0), *groups[1:]]):
            _write_value(canvas.ax, values[0, row, 0], row, vertical)
        groups = [np.arange(len(rows))]
    for axes, group in zip(canvas.axes, groups, strict=True):
        handles = _draw_intervals(axes, dict(zip(tables, values[:, group], strict=True)), vertical)
        (label_columns if vertical else label_rows)(axes, names[group].tolist())
    for label, handle in zip(tables, handles if len(tables) > 1 else (), strict=False):
        canvas.key(label, handle)
    if levels is not None:
        canvas.ax.set_xlabel(plain(levels.variable))
        for place in levels.references:
            (point,) = canvas.ax.plot(place, 0, "o", color=ink(), fillstyle="none", markersize=5)
            canvas.key("reference", point)
    label = plain(f"estimate and {percent(alpha)} interval", 40, 2)
    (canvas.ax.set_ylabel if vertical else canvas.axes[-1].set_xlabel)(label)
    if title:
        canvas.ax.set_title(plain(title, 56, 2), fontsize="medium")
    return canvas.finish("Each panel has its own scale" if len(groups) > 1 else "")


def _by_scale(values: Array) -> list[Indices]:
    """The rows in groups, largest first, so that none looks like zero beside the others."""
    ends = np.nan_to_num(values[..., 1:], posinf=0, neginf=0)
    reach, signed = np.abs(ends).max(axis=(0, 2)), (np.sign(ends).prod(axis=2) > 0).any(axis=0)
    # An interval that holds zero misleads less when it is drawn at zero.
    limit = np.where(signed, _FLAT, _FLAT / 5)
    groups, rest = [], np.arange(len(reach))
    while len(rest):
        span = np.ptp(np.append(ends[:, rest], 0))
        flat = (reach[rest] > 0) & (reach[rest] < span * limit[rest])
        groups.append(rest[~flat])
        rest = rest[flat]
    return groups


def _write_value(ax: Axes, value: float, place: int, vertical: bool) -> None:
    point = (place, value) if vertical else (value, place)
    ax.annotate(plain(short(value)), point, (6, 2), textcoords="offset points", fontsize="small")


def _draw_intervals(ax: Axes, series: Mapping[str, Array], vertical: bool) -> list[Any]:
    """Draw each series' centres and ends at 0, 1, ..., and return its points."""
    bars, zero, divider = (
        (ax.vlines, ax.axhline, ax.axvline) if vertical else (ax.hlines, ax.axvline, ax.axhline)
    )
    handles, step = [], 0.7 / len(series)
    for i, (label, values) in enumerate(series.items()):
        centre, lower, upper = values.T
        places = np.arange(len(values)) + step * (i - (len(series) - 1) / 2)
        bars(places, lower, upper, color=f"C{i}")
        x, y = (places, centre) if vertical else (centre, places)
        marker = MARKERS[i % len(MARKERS)]
        handles += ax.plot(x, y, marker, color=f"C{i}", markersize=5, label=label)
    for between in range(1, len(values) if len(series) > 1 else 0):
        divider(between - 0.5, color=ink(), alpha=0.12, linewidth=0.6)
    zero(0, color=ink(), linestyle=":", linewidth=1, zorder=1)
    (ax.yaxis if vertical else ax.xaxis).set_major_formatter(tick)
    if not vertical:
        ax.locator_params(axis="x", nbins=4)  # long names leave the subplot narrow
        ax.tick_params(axis="x", labeltop=len(values) > 50)
    return handles


def plot_sensitivity(
    table: pd.DataFrame, names: Sequence[str], other: str | None, alpha: float, ax: Any, note: str
) -> Figure:
    """A `sensitivity` table: a subplot for each name, and one for the factor over `other`."""
    canvas = Canvas.grid(ax, len(names) + (other is not None))
    table = table[~table.index.duplicated()].sort_index()
    scales, level = table.index.to_numpy(), percent(alpha)
    for name, axes in zip(names, canvas.axes, strict=False):
        (line,) = axes.plot(scales, table["mean", name], marker=".", color="C0")
        ends = table["ci_lower", name], table["ci_upper", name]
        canvas.key("posterior mean", line)
        canvas.key(f"{level} interval", axes.fill_between(scales, *ends, color="C0", alpha=0.25))
        axes.set_title(plain(name, 28, 2), fontsize="medium")
    if other is not None:
        axes = canvas.axes[-1]
        axes.plot(scales, table["log_bayes_factor"], marker=".", color="C0")
        _mark_sides(axes, other)
        axes.set_ylabel("log Bayes factor")
        title = plain(f"this fit over {other}", 28 if names else 56, 2)
        axes.set_title(title, fontsize="medium")
    for axes in canvas.axes:
        canvas.key("prior as stated", axes.axvline(1, color=ink(), linestyle=":", linewidth=1))
        axes.set_xscale("log", subs=(2, 5))  # minor ticks are slow to draw
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_xlabel("multiple of the prior sd", fontsize="medium")
    return canvas.finish(note)


def _mark_sides(ax: Axes, other: str) -> None:
    """Draw the line where a log Bayes factor is zero, and say which model each side favours."""
    ax.axhline(0, color=ink(), linewidth=0.8)
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, -0.12 * high), max(high, -0.12 * low))  # room for the words
    for side, model, edge in ((1, "this fit", "bottom"), (-1, other, "top")):
        place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "va": edge}
        shift: dict[str, Any] = {"xytext": (4, 3 * side), "textcoords": "offset points"}
        ax.annotate(plain(f"favours {model}", 36), (0, 0), fontsize="small", **place, **shift)


def plot_trace(chains: Mapping[str, Array], ax: Any, note: str) -> Figure:
    """Each parameter's draws, given as (chains, steps). The chains follow one another."""
    canvas = Canvas.grid(ax, len(chains))
    for (name, draws), axes in zip(chains.items(), canvas.axes, strict=True):
        steps = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_STEPS))
        for i, chain in enumerate(draws):
            (line,) = axes.plot(i * len(chain) + steps, chain[steps], linewidth=0.5, color=f"C{i}")
            if i:
                axes.axvline(i * len(chain), color=ink(), linewidth=0.6)
            if 1 < len(draws) <= 8:
                canvas.key(f"chain {i + 1}", line)
        if draws.min() > 0 and draws.max() > 30 * np.median(draws):  # or spikes hide the rest
            axes.set_yscale("log")
        axes.set_title(plain(name, 28, 2), fontsize="medium")
        axes.set_xlabel("draw", fontsize="small")
        axes.margins(x=0)
        axes.locator_params(axis="x", nbins=4)
    return canvas.finish(note)
