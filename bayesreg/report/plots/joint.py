"""Joint credible regions of two quantities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.report.plots.figures import (
    Canvas,
    Figure,
    few_ticks,
    ink,
    percent,
    plain,
    pyplot,
    tick,
)


class Regions(NamedTuple):
    """Nested regions. Region i is where `values` is below `edges[i]`."""

    names: tuple[str, str]
    levels: Array  # increasing
    points: Array  # (2, ·, ·), a grid that need not be square
    values: Array
    edges: Array
    medians: Sequence[float]
    intervals: Array  # (2, 2), each quantity's own at the highest level


def plot_regions(regions: Regions, ax: Any) -> Figure:
    """The regions, darker inwards, and the box that the two separate intervals make."""
    canvas, plt = Canvas.single(ax), pyplot()
    ax, (x, y), shade = canvas.ax, regions.points, 0.5 / len(regions.levels)
    ax.use_sticky_edges = False
    for i, (level, edge) in enumerate(zip(regions.levels, regions.edges, strict=True)):
        span = [regions.values.min() - 1, edge]
        region = ax.contourf(x, y, regions.values, span, colors="C0", alpha=shade)
        darkness = 1 - (1 - shade) ** (len(regions.levels) - i)
        patch = plt.Rectangle((0, 0), 1, 1, facecolor="C0", alpha=darkness)
        canvas.key(f"{percent(1 - level)} joint region", patch)
    (left, right), (bottom, top) = regions.intervals
    box = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
    label = f"each one's {percent(1 - regions.levels[-1])} interval"
    canvas.key(label, ax.plot(*box, color=ink(), linestyle="--", linewidth=0.9)[0])
    canvas.key("medians", ax.plot(*regions.medians, "o", color=ink(), markersize=4)[0])
    seen = np.vstack([region.get_paths()[0].vertices, np.transpose(box)])
    low, high, margin = seen.min(axis=0), seen.max(axis=0), 0.08 * np.ptp(seen, axis=0)
    limits = np.column_stack([low - margin, high + margin])
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.set(xlabel=plain(regions.names[0], 56, 2), ylabel=plain(regions.names[1], 36, 2))
    few_ticks(ax)
    ax.yaxis.set_major_formatter(tick)
    return canvas.finish()
