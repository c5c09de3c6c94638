"""Densities of priors and posteriors, one parameter a subplot, with any point mass as a spike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.marginal import Marginal
from bayesreg.report.plots.figures import DASHES, Axes, Canvas, Figure, few_ticks, ink, plain, short

LIKELIHOOD = "likelihood, scaled to area 1"
_LOOKS = {"posterior": 0, "prior": 1, LIKELIHOOD: 2}  # each has one colour and dash in every figure
_POINTS = 200
_LEAST_ATOM = 0.02  # away from zero; anything smaller is a sampler's repeated draw
_LEAST_SPIKE = 5e-4  # a smaller mass prints as 0.000
_ROUNDING = 1e-9  # a mass this close to 1 is the whole distribution
_ZOOM = 2.0  # how far a wider curve may stretch the window on each side, in the first one's widths


class Shade(NamedTuple):
    """A region under a subplot's first curve."""

    holds: Callable[[Array], Mask]
    remark: str


@dataclass
class Subplot:
    """One quantity's distributions, by label. The first sets the window."""

    name: str
    curves: dict[str, Marginal]
    remarks: list[str] = field(default_factory=list)
    shade: Shade | None = None
    marks: dict[str, float] = field(default_factory=dict)  # other estimates, by label


class _Shape(NamedTuple):
    """Where a distribution lies: a point mass, and a continuous part between `low` and `high`."""

    atom: float
    mass: float
    low: float
    middle: float
    high: float


def plot_densities(subplots: Sequence[Subplot], ax: Any, note: str) -> Figure:
    """Draw the subplots on a new figure, or on as many axes."""
    canvas = Canvas.grid(ax, len(subplots))
    for subplot, axes in zip(subplots, canvas.axes, strict=True):
        _draw(canvas, axes, subplot)
    if len(subplots) == 1 and canvas.ax.dataLim.height > 0:  # a lone spike has no density
        canvas.ax.set_ylabel("density")
    else:
        for axes in canvas.axes:
            axes.set_yticks([])
    return canvas.finish(note)


def _draw(canvas: Canvas, ax: Axes, subplot: Subplot) -> None:
    marginals = list(subplot.curves.values())
    log = _spans_magnitudes(marginals)
    shapes = [_log_shape(marginal) if log else _shape(marginal) for marginal in marginals]
    left, right = _window(
        shapes, [np.log(x) if log and x > 0 else x for x in subplot.marks.values()]
    )
    remarks, spikes, heights = list(subplot.remarks), 0, []
    curves = zip(subplot.curves, marginals, shapes, strict=True)
    for i, (label, marginal, shape) in enumerate(curves):
        look = _LOOKS.get(label, len(_LOOKS))
        style: dict[str, Any] = {
            "color": f"C{look}",
            "linestyle": DASHES[look],
            "zorder": 3 - i / 10,
        }
        x = np.exp(_grid(shape, left, right)) if log else _grid(shape, left, right)
        density = _density(marginal, x, log) if shape.mass < 1 else np.nan * x
        canvas.key(label, ax.plot(x, density, label=label, **style)[0])
        if i == 0 and subplot.shade is not None:
            inside = subplot.shade.holds(x)
            ax.fill_between(x, density, where=inside, color=style["color"], alpha=0.3, lw=0)
            remarks.insert(0, subplot.shade.remark)
        if shape.mass > 0:  # a spike whose height is its share of the subplot's
            spike = {"marker": "os^"[i], "markevery": [1], "clip_on": False, **style}
            ax.plot([shape.atom] * 2, [0, shape.mass], transform=ax.get_xaxis_transform(), **spike)
            if shape.mass < 1:  # and the curve reaches no higher than the share that is left
                heights.append(np.nanmax(density) / (1 - shape.mass))
                remarks.append(f"{label} Pr(= {short(shape.atom)}) = {shape.mass:.3f}")
            elif not spikes:
                remarks.append(f"fixed at {short(shape.atom)}")
            spikes += 1
    for (label, at), dashes in zip(subplot.marks.items(), (":", "-."), strict=False):
        if np.isfinite(at):
            canvas.key(label, ax.axvline(at, color=ink(), linestyle=dashes, linewidth=1))
    if log:
        ax.set(xscale="log", xlim=np.exp([left, right]))
        remarks.append("density of its logarithm")
    else:
        ax.set_xlim(left, right)
        few_ticks(ax)
    ax.set_ylim(0, max([ax.get_ylim()[1], *filter(np.isfinite, heights)]))
    ax.set_title(plain(subplot.name, 28, 2), fontsize="medium")
    ax.set_xlabel("\n".join(plain(remark, 36, 2) for remark in remarks), fontsize="small")


def _spans_magnitudes(marginals: Sequence[Marginal]) -> bool:
    """Whether the quantity is positive and so skewed, as g is, that only a log axis shows it."""
    lower, middle, upper = marginals[0].ppf([0.025, 0.5, 0.975])
    skewed = 0 < lower < middle and 10 * middle < upper < np.inf
    return bool(skewed and all(marginal.cdf(0) == 0 for marginal in marginals))


def _density(marginal: Marginal, x: Array, log: bool) -> Any:
    """The density at x, or with `log` that of the logarithm."""
    if log and isinstance(sampled := marginal.distribution, Empirical):
        # Smooth the logs, since no one bandwidth suits both the body and such a tail.
        return Marginal("log", replace(sampled, draws=np.log(sampled.draws))).pdf(np.log(x))
    return marginal.pdf(x) * (x if log else 1)


def _log_shape(marginal: Marginal) -> _Shape:
    low, middle, high = np.log(marginal.ppf([0.002, 0.5, 0.998]).clip(1e-150, 1e150))
    return _Shape(0.0, 0.0, low, middle, high)


def _shape(marginal: Marginal) -> _Shape:
    candidates = np.append(0.0, marginal.ppf([0.05, 0.25, 0.5, 0.75, 0.95]))
    masses = marginal.distribution.mass(candidates[:, None])[:, 0]
    masses = np.where(masses > np.where(candidates == 0, 0, _LEAST_ATOM), masses, 0)
    atom, mass = float(candidates[np.argmax(masses)]), float(masses.max())
    if mass > 1 - _ROUNDING:
        return _Shape(atom, 1.0, atom, atom, atom)
    levels = np.array([2e-4, 0.025, 0.5, 0.975, 1 - 2e-4]) * (1 - mass)
    if mass:  # quantiles of the continuous part step over the atom
        levels += mass * (levels > marginal.cdf(atom) - mass)
    least, lower, middle, upper, most = marginal.ppf(np.minimum(levels, 1))
    reach = (upper - lower) / 2  # heavy tails are cut, or the body would be a sliver
    shown = mass if mass >= _LEAST_SPIKE else 0.0
    return _Shape(atom, shown, max(least, lower - reach), middle, min(most, upper + reach))


def _window(shapes: Sequence[_Shape], marks: Sequence[float]) -> tuple[float, float]:
    """All of the first curve, and of the others as much as leaves the first readable."""
    first = shapes[0]
    reach = _ZOOM * (first.high - first.low)
    points = [first.low, first.high, *(shape.atom for shape in shapes if shape.mass)]
    for shape in shapes[1:]:
        if shape.low <= first.middle <= shape.high:
            points += [max(shape.low, first.low - reach), min(shape.high, first.high + reach)]
        else:  # a conflict, which is the very thing to see
            points += [shape.low, shape.high]
    finite = [point for point in (*points, *marks) if np.isfinite(point)]
    left, right = min(finite), max(finite)
    margin = 0.03 * (right - left) or abs(left) or 1.0
    return left - margin, right + margin


def _grid(shape: _Shape, left: float, right: float) -> Array:
    """Points across the window, and as many again where this curve's own detail is."""
    own = np.linspace(max(shape.low, left), min(shape.high, right), _POINTS)
    return np.union1d(np.linspace(left, right, _POINTS), own)
