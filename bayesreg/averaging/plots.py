"""The two pictures of a model average: which terms matter, and which models they form."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.report.plots.figures import Axes, Canvas, Figure, ink, label_rows

# Dark, pale and hatched, so that the signs differ in greyscale too.
_SIGNS: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("positive slope", {"facecolor": "C0"}),
    -1: ("negative slope", {"facecolor": "C1", "alpha": 0.4}),
    0: ("slopes of both signs", {"facecolor": "none", "hatch": "////"}),
}
_THINNEST = 0.004  # share of the width under which models get no line between them


def inclusion(
    probs: "pd.Series[float]", errors: "pd.Series[float]", limit: int, ax: Axes | None
) -> Figure:
    """One bar a term, the most probable on top."""
    order = np.argsort(-probs.to_numpy(), kind="stable")
    shown, margins = probs.iloc[order[:limit]], 2 * errors.to_numpy()[order[:limit]]
    canvas, rows = Canvas.single(ax, rows=len(shown)), np.arange(len(shown))
    ax = canvas.ax
    ax.barh(rows, shown, height=0.7)
    line = ax.axvline(0.5, color=ink(), linestyle="--", linewidth=0.8)
    canvas.key("threshold of the median model", line)
    if margins.any():
        bars = ax.errorbar(shown, rows, xerr=margins, fmt="none", ecolor=ink(), elinewidth=1)
        canvas.key("± 2 Monte Carlo errors", bars)
    ax.set(xlim=(0, 1), xlabel="Posterior inclusion probability")
    label_rows(ax, list(shown.index))
    return canvas.finish(_left_out(np.delete(probs.to_numpy(), order[:limit])))


def models(
    probs: "pd.Series[float]",
    signs: Array,
    shares: Array,
    absolute: bool,
    limit: int,
    ax: Axes | None,
) -> Figure:
    """One column a model and one row a term, with `signs` (models, terms) NaN where it is out.

    `shares` are the models' probabilities if `absolute`, and otherwise add up to one.
    """
    from matplotlib.patches import Patch

    order = np.argsort(-probs.to_numpy(), kind="stable")
    used = ~np.isnan(signs[:, order]).all(axis=0)
    shown = order[used if used.any() else slice(None)][:limit]
    canvas, edges = Canvas.single(ax, rows=len(shown)), np.append(0, shares.cumsum())
    ax = canvas.ax
    for sign, (label, style) in _SIGNS.items():
        look = {**style, "edgecolor": ink(), "linewidth": 0, "snap": False}
        for row, term in enumerate(shown):
            # Neighbouring models that agree become one bar.
            changes = np.flatnonzero(np.diff(signs[:, term] == sign, prepend=False, append=False))
            starts, stops = edges[changes.reshape(-1, 2).T]
            if len(starts):
                bars = list(zip(starts, stops - starts, strict=True))
                ax.broken_barh(bars, (row - 0.4, 0.8), **look)
                canvas.key(label, Patch(**look))
    apart = edges[1:-1][shares[:-1] > _THINNEST * edges[-1]]
    ax.vlines(apart, -0.5, len(shown) - 0.5, color=ax.get_facecolor(), linewidth=0.5)
    best = "the best model" if len(shares) == 1 else f"the best {len(shares):,} models"
    label = f"Cumulative probability of {best}" if absolute else f"Share among {best}"
    ax.set(xlim=(0, edges[-1]), xlabel=label)
    ax.grid(visible=False)
    label_rows(ax, list(probs.index[shown]))
    return canvas.finish(_left_out(np.delete(probs.to_numpy(), shown)))


def _left_out(probs: Array) -> str:
    if not len(probs):
        return ""
    terms = "1 term" if len(probs) == 1 else f"{len(probs):,} terms"
    return f"Not shown: {terms}, with inclusion probability up to {probs.max():.2g}"
