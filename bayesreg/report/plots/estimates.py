"""Plots of estimates: side by side, as the prior widens, and along a sampler's chains."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.report.plots.figures import (
    DASHES,
    MARKERS,
    Canvas,
    Figure,
    few_ticks,
    ink,
    label_rows,
    percent,
    plain,
)

_MOST_STEPS = 2000  # of each chain; more would be the same ink


def plot_intervals(
    tables: Mapping[str, pd.DataFrame], rows: Sequence[str], alpha: float, ax: Any
) -> Figure:
    """A point and an interval for each row of each table of centres, lower and upper ends."""
    canvas = Canvas.single(ax, rows=len(rows) * max(0.7 * len(tables) + 0.3, 1) + 1)
    ax, step = canvas.ax, 0.7 / len(tables)
    for i, (label, table) in enumerate(tables.items()):
        centre, lower, upper = table.reindex(list(rows)).to_numpy().T
        heights = np.arange(len(rows)) + step * (i - (len(tables) - 1) / 2)
        ax.hlines(heights, lower, upper, color=f"C{i}")
        marker = MARKERS[i % len(MARKERS)]
        (points,) = ax.plot(centre, heights, marker, color=f"C{i}", markersize=5, label=label)
        if len(tables) > 1:
            canvas.key(label, points)
    for between in range(1, len(rows) if len(tables) > 1 else 0):
        ax.axhline(between - 0.5, color=ink(), alpha=0.12, linewidth=0.6)
    ax.axvline(0, color=ink(), linestyle=":", linewidth=1, zorder=1)
    few_ticks(ax)
    ax.locator_params(axis="x", nbins=4)  # long names leave the subplot narrow
    ax.tick_params(axis="x", labeltop=len(rows) > 50)
    ax.set_xlabel(plain(f"estimate and {percent(alpha)} interval", 40, 2))
    label_rows(ax, rows)
    return canvas.finish()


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
