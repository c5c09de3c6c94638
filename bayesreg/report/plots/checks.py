"""Plots for checks of a prior, and for a statistic that depends on the parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.report.plots.figures import Canvas, Figure, few_ticks, ink, plain, pyplot

_LEVELS = np.linspace(0, 1, 401)


def plot_distributions(
    y: Array, simulated: Iterable[Array], response: str, ax: Any, note: str
) -> Figure:
    """The distribution function of the responses, over those of data simulated from the prior.

    A prior's replicates differ so much in spread that their densities could share no axis.
    """
    observed = np.quantile(y, _LEVELS, method="inverted_cdf")
    replicated = np.array([np.quantile(r, _LEVELS, method="inverted_cdf") for r in simulated])
    canvas = Canvas.single(ax)
    ax = canvas.ax
    canvas.key("data", ax.plot(observed, _LEVELS, color=ink(), linewidth=2.2, zorder=3)[0])
    ax.plot(replicated.T, _LEVELS, color="C1", alpha=0.5, linewidth=0.8)
    opaque = pyplot().Line2D([], [], color="C1", linewidth=0.8)
    canvas.key(f"{len(replicated):,} replicates from the prior", opaque)
    low, high = np.quantile(replicated, [0.025, 0.975], method="inverted_cdf")
    low, high = min(low, observed[0]), max(high, observed[-1])
    margin = 0.03 * (high - low) or 1.0
    ax.set(xlim=(low - margin, high + margin), ylim=(0, 1))
    ax.set(xlabel=plain(response, 56, 2), ylabel="share of responses at or below")
    few_ticks(ax)
    return canvas.finish(note)


def plot_discrepancies(observed: Array, replicated: Array, name: str, ax: Any) -> Figure:
    """T(yʳᵉᵖ, θ) against T(y, θ), one point a draw. The p-value is the share above the diagonal."""
    canvas = Canvas.single(ax)
    ax, share = canvas.ax, np.mean(replicated >= observed)
    points = ax.scatter(observed, replicated, s=9, color="C0", alpha=0.6, linewidths=0)
    canvas.key("a draw of the parameters", points)
    on_diagonal = (float(np.median(observed)),) * 2
    canvas.key("equal values", ax.axline(on_diagonal, slope=1, color=ink(), linewidth=1))
    ax.set_xlabel(plain(f"{name} of the data", 56, 2))
    ax.set_ylabel(plain(f"{name} of the replicate", 36, 2))
    ax.set_title(plain(f"{share:.1%} of replicates are at least as large", 56), fontsize="medium")
    few_ticks(ax)
    return canvas.finish()
