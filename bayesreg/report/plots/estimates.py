"""Plots of estimates: side by side, as the prior widens, and along a sampler's chains."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.report.plots.figures import (
    DASHES,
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
) -> Figure:
    """A point and an interval for each row of each table of centres, lower and upper ends."""
    height = len(rows) * max(0.7 * len(tables) + 0.3, 1) + 1 + bool(title)
    canvas = Canvas.single(ax, rows=None if vertical else height)
    ax, step = canvas.ax, 0.7 / len(tables)
    bars, zero, divider = (
        (ax.vlines, ax.axhline, ax.axvline) if vertical else (ax.hlines, ax.axvline, ax.axhline)
    )
    values = np.array([table.reindex(list(rows)).to_numpy() for table in tables.values()])

    def points(estimates: Any, places: Any, marker: str, **style: Any) -> Any:
        x, y = (places, estimates) if vertical else (estimates, places)
        return ax.plot(x, y, marker, markersize=5, **style)[0]

    for i, label in enumerate(tables):
        centre, lower, upper = values[i].T
        places = np.arange(len(rows)) + step * (i - (len(tables) - 1) / 2)
        bars(places, lower, upper, color=f"C{i}")
        handle = points(centre, places, MARKERS[i % len(MARKERS)], color=f"C{i}", label=label)
        if len(tables) > 1:
            canvas.key(label, handle)
    if levels is not None and levels.references:
        places, hollow = np.array(levels.references, float), {"color": ink(), "fillstyle": "none"}
        canvas.key("reference", points(0 * places, places, "o", label="reference", **hollow))
    for between in range(1, len(rows) if len(tables) > 1 else 0):
        divider(between - 0.5, color=ink(), alpha=0.12, linewidth=0.6)
    zero(0, color=ink(), linestyle=":", linewidth=1, zorder=1)
    # The levels of one factor share their units, so a small one really is near zero.
    linear_within = None if levels is not None else _smallest_scale(values)
    _value_axis(ax, vertical, f"estimate and {percent(alpha)} interval", linear_within)
    ax.tick_params(axis="x", labeltop=len(rows) > 50 and not vertical)
    (label_columns if vertical else label_rows)(ax, rows if levels is None else levels.labels)
    if levels is not None:
        (ax.set_xlabel if vertical else ax.set_ylabel)(plain(levels.variable))
    if title:
        ax.set_title(plain(title, 56, 2), fontsize="medium")
    return canvas.finish()


def _smallest_scale(values: Array) -> float | None:
    """The power of ten below the smallest interval that a linear axis would flatten, if any."""
    ends = np.nan_to_num(values[..., 1:], posinf=0, neginf=0).reshape(-1, 2)
    span, reach = np.ptp(np.append(ends, 0)), np.abs(ends).max(axis=1)
    signed = np.sign(ends).prod(axis=1) > 0
    flattened = (reach > 0) & (reach < span * np.where(signed, _FLAT, _FLAT / 10))
    return 10.0 ** np.floor(np.log10(reach[flattened].min())) if flattened.any() else None


def _value_axis(ax: Axes, vertical: bool, label: str, linear_within: float | None) -> None:
    """The axis of the estimates. It is logarithmic beyond ±`linear_within`, if that is given."""
    axis = ax.yaxis if vertical else ax.xaxis
    if linear_within is not None:
        (ax.set_yscale if vertical else ax.set_xscale)("symlog", linthresh=linear_within)
        ax.autoscale_view()
        lower, upper = axis.get_view_interval()
        decades = np.log10(np.maximum([-lower, upper], linear_within) / linear_within)
        step = int(decades.sum() // 5) + 1  # so that the numbers do not run into each other
        powers = linear_within * 10.0 ** np.arange(step - 1, decades.max() + 1, step)
        axis.set_ticks([t for t in (*-powers[::-1], 0, *powers) if lower <= t <= upper])
        label += f", on a log scale beyond {short(linear_within)} from zero"
    elif not vertical:
        ax.locator_params(axis="x", nbins=4)  # long names leave the subplot narrow
    axis.set_major_formatter(tick)
    axis.set_label_text(plain(label, 40, 2))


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
        axes.plot(scales, table["log_bayes_factor"], marker=".", color="C1")
        axes.axhline(0, color=ink(), linewidth=0.8)
        axes.set_ylabel("log Bayes factor")
        title = plain(f"this fit over {other}", 28 if names else 56, 2)
        axes.set_title(title, fontsize="medium")
    for axes in canvas.axes:
        canvas.key("prior as stated", axes.axvline(1, color=ink(), linestyle=":", linewidth=1))
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_xlabel("multiple of the prior sd", fontsize="medium")
    return canvas.finish(note)


def plot_trace(chains: Mapping[str, Array], ax: Any, note: str) -> Figure:
    """Each parameter's draws, given as (chains, steps), in the order they were made."""
    canvas = Canvas.grid(ax, len(chains))
    for (name, draws), axes in zip(chains.items(), canvas.axes, strict=True):
        steps = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_STEPS))
        for i, chain in enumerate(draws):
            style = {"color": f"C{i}", "linestyle": DASHES[i % len(DASHES)]}
            (line,) = axes.plot(steps, chain[steps], linewidth=0.6, alpha=0.8, **style)  # type: ignore[arg-type]
            if 1 < len(draws) <= 8:
                canvas.key(f"chain {i + 1}", line)
        if draws.min() > 0 and draws.max() > 30 * np.median(draws):  # or spikes hide the rest
            axes.set_yscale("log")
        axes.set_title(plain(name, 28, 2), fontsize="medium")
        axes.set_xlabel("draw", fontsize="small")
        axes.margins(x=0)
        axes.locator_params(axis="x", nbins=4)
    return canvas.finish(note)
