"""Plots that set a fit against its data: the fitted curve, and replicated responses."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.distributions.empirical import log_kernel_density, silverman_bandwidth
from bayesreg.report.plots.figures import Canvas, Figure, ink, percent, plain, pyplot

_BINS = 400
_COLOURS = {"fit": "C0", "prior": "C1"}


class Curve(NamedTuple):
    """Predictions along one variable, and the data to draw under them."""

    variable: str
    response: str
    grid: Any  # numbers or dates; positions 0, 1, ... where there are `levels`
    levels: list[str] | None
    table: pd.DataFrame  # a prediction's `summary_frame`, one row for each point of the grid
    x: Any
    y: Array
    data_label: str
    note: str
    outcomes: Mapping[float, str] | None = None  # of a binary or ordered response, if labelled


def plot_prediction(curve: Curve, alpha: float, ax: Any) -> Figure:
    """The expected response with its credible band, inside the band for a new response."""
    canvas = Canvas.single(ax)
    ax, grid, table, x = canvas.ax, curve.grid, curve.table, curve.x
    mean = table["mean_ci_lower"], table["mean_ci_upper"]
    obs = table["obs_ci_lower"], table["obs_ci_upper"]
    credible: Any
    predictive: Any
    if curve.levels is None:
        predictive = ax.fill_between(grid, *obs, color="C0", alpha=0.15, linewidth=0)
        credible = ax.fill_between(grid, *mean, color="C0", alpha=0.45, linewidth=0, zorder=3)
        (line,) = ax.plot(grid, table["mean"], color="C0", zorder=4)
    else:
        predictive = ax.bar(grid, obs[1] - obs[0], 0.7, obs[0], color="C0", alpha=0.15)
        credible = ax.bar(grid, mean[1] - mean[0], 0.7, mean[0], color="C0", alpha=0.45, zorder=3)
        (line,) = ax.plot(grid, table["mean"], "D", color="C0", markersize=5, zorder=4)
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))  # or they hide each other
        ax.use_sticky_edges = False
        _label_levels(ax, curve.levels)
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.15, 0.7))
    ax.scatter(x, curve.y, s=9, color=ink(), alpha=opacity, linewidths=0, zorder=2)
    canvas.key("posterior mean", line)
    canvas.key(curve.data_label, pyplot().Line2D([], [], color=ink(), marker=".", linestyle=""))
    canvas.key(f"{percent(alpha)} credible band", credible)
    if curve.outcomes is None:
        canvas.key(f"{percent(alpha)} predictive band", predictive)
    else:  # that band would span nearly all of them
        predictive.remove()
        if curve.outcomes:
            ax.set_yticks(list(curve.outcomes), [plain(v, 20) for v in curve.outcomes.values()])
    ax.set_xlabel(plain(curve.variable, 56, 2))
    ax.set_ylabel(plain(curve.response, 36, 2))
    return canvas.finish(curve.note)


def _label_levels(ax: Any, levels: list[str]) -> None:
    step = -(-len(levels) // 20)
    labels = [plain(level, 20) for level in levels[::step]]
    crowded = len(labels) * (max(map(len, labels)) + 2) > 55
    turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(0, len(levels), step), labels, **turned)


def _binned_densities(y: Array, simulated: Iterable[Array]) -> tuple[Array, Array]:
    """A grid, and on it the density of `y` and of each simulation, all with `y`'s bandwidth.

    Each is a histogram convolved with one kernel, so that its cost barely grows with the rows.
    """
    least, lower, upper, most = np.quantile(y, [0.001, 0.25, 0.75, 0.999])
    spread = (upper - lower) / 1.34 or y.std() or abs(upper) or 1.0
    limits = least - 1.5 * spread, most + 1.5 * spread
    edges, step = np.linspace(*limits, _BINS + 1, retstep=True)
    bandwidth = max(silverman_bandwidth(spread, len(y)), float(step))
    kernel = np.exp(log_kernel_density(np.zeros(1), step * np.arange(1 - _BINS, _BINS), bandwidth))
    shares = (np.histogram(values, _BINS, limits)[0] / len(y) for values in chain([y], simulated))
    return edges[1:] - step / 2, np.array([np.convolve(s, kernel, "valid") for s in shares])


def plot_replicates(
    y: Array, simulated: Iterable[Array], response: str, ax: Any, note: str
) -> Figure:
    """The density of the responses over those of data sets simulated from the fit."""
    grid, (observed, *replicated) = _binned_densities(y, simulated)
    canvas = Canvas.single(ax)
    ax = canvas.ax
    canvas.key("data", ax.plot(grid, observed, color=ink(), linewidth=2.2, zorder=3)[0])
    ax.plot(grid, np.transpose(replicated), color="C0", alpha=0.35, linewidth=0.7)
    opaque = pyplot().Line2D([], [], color="C0", linewidth=0.7)  # the replicates are too faint
    canvas.key(f"{len(replicated):,} replicates from the fit", opaque)
    ax.set(xlabel=plain(response, 56, 2), ylabel="density")
    ax.set_ylim(bottom=0)
    return canvas.finish(note)


def plot_shares(
    y: Array,
    simulated: Iterable[Array],
    outcomes: Mapping[float, str],
    response: str,
    ax: Any,
    note: str,
    source: str,
) -> Figure:
    """The share of each outcome in the data and in data sets from the "fit" or "prior".

    The last outcome stands for all larger ones too.
    """
    values, canvas = np.array(list(outcomes)), Canvas.single(ax)
    observed, *replicated = (
        np.bincount(np.searchsorted(values[:-1], each), minlength=len(values)) / len(y)
        for each in chain([y], simulated)
    )
    ax, at = canvas.ax, np.arange(len(values))
    canvas.key("data", ax.bar(at, observed, 0.8, color=ink(), alpha=0.25)[0])
    spread = at + np.linspace(-0.3, 0.3, len(replicated))[:, None]
    dots = ax.scatter(spread, replicated, s=6, color=_COLOURS[source], linewidths=0, zorder=3)
    canvas.key(f"{len(replicated):,} replicates from the {source}", dots)
    _label_levels(ax, list(outcomes.values()))
    ax.set(xlabel=plain(response, 56, 2), ylabel="share of rows")
    return canvas.finish(note)


def plot_statistic(
    observed: float, replicated: Array, name: str, ax: Any, note: str, source: str
) -> Figure:
    """A statistic of the data against its values in data simulated from the "fit" or "prior"."""
    canvas = Canvas.single(ax)
    ax, share = canvas.ax, np.mean(replicated >= observed)
    canvas.key("data", ax.axvline(observed, color=ink(), linewidth=2.2))
    # Heavy tails would squeeze the rest into one bar, so far values join the bars at the ends.
    lower, upper = np.quantile(replicated, [0.1, 0.9], method="nearest")
    reach = 2 * (upper - lower) or np.inf
    shown = replicated.clip(min(lower - reach, observed), max(upper + reach, observed))
    if far := np.count_nonzero(shown != replicated):
        note = f"{note}{'; ' * bool(note)}the end bars include {far:,} replicates further out"
    bars: Any = ax.hist(shown, bins=30, color=_COLOURS[source], alpha=0.6)[2]
    canvas.key(f"replicates from the {source}", bars[0])
    ax.set(xlabel=plain(name, 56, 2), ylabel="replicates")
    ax.set_title(plain(f"{share:.1%} of replicates are at least as large", 56), fontsize="medium")
    return canvas.finish(note)
