"""Joint credible regions of two quantities: the smallest sets that hold given probabilities.

Those of a Student t are ellipses, (d − m)'S⁻¹(d − m) ≤ 2F(2, ν) (Box and Tiao 1973, section 2.7.2).
Any other is a contour of a kernel density, at the height that leaves that share of the draws
inside (Hyndman 1996).
"""

from typing import Any

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_probability
from bayesreg.exceptions import BayesRegError
from bayesreg.hypotheses import Quantity
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.ellipsoid import Contrasts, SingularSpread, contrasts, whitener
from bayesreg.report.plots.joint import Regions
from bayesreg.results.views import PosteriorView

_CELLS = 200  # along each axis
_BODY = 3.0  # in sds; further out the kernel widens, so that heavy tails stay smooth
_ATOM = 1e-3  # a point mass that no region can ignore


def joint_regions(posterior: PosteriorView, a: str, b: str, levels: Any) -> Regions:
    """The regions of these levels, and each quantity's median and interval at the highest."""
    probs = np.unique([check_probability("levels", p) for p in np.ravel(levels).tolist() or [0]])
    marginals = [posterior.marginal(name) for name in (a, b)]
    quantities = [posterior.questions.quantity(name) for name in (a, b)]
    try:
        if any(m.distribution.mass(np.zeros(1))[0] > _ATOM for m in marginals):
            raise SingularSpread
        t = _student(posterior, quantities)
        found = _contours(posterior, quantities, probs) if t is None else _ellipses(t, probs)
    except SingularSpread:
        raise BayesRegError(
            f"{a!r} and {b!r} have no joint density: one is fixed, or follows from the other, or "
            "is exactly 0 in some models of an average. Use plot() for each by itself."
        ) from None
    intervals = np.array([m.interval(probs[-1]) for m in marginals])
    return Regions((a, b), probs, *found, [m.median() for m in marginals], intervals)


def _student(posterior: PosteriorView, quantities: list[Quantity]) -> Contrasts | None:
    """The two quantities' bivariate t, if they have one."""
    lines = [quantity.linear for quantity in quantities if quantity.linear is not None]
    if len(lines) < 2:
        return None
    A, c = np.array([x.weights for x in lines]), np.array([x.constant for x in lines])
    joint = posterior.joint
    whitener(A)  # refuses one line twice
    d = contrasts(joint.jointly(A) if isinstance(joint, Adjusted) else joint, A, c)
    return d if d is not None and d.is_t else None


def _ellipses(t: Contrasts, probs: Array) -> tuple[Array, Array, Array]:
    """Points on rings about the centre, each ring's distance, and each region's."""
    df = t.parts.df
    squares = special.chdtri(2, 1 - probs) if df == np.inf else 2 * special.fdtri(2, df, probs)
    radii, angles = np.r_[0, squares**0.5], np.linspace(0, 2 * np.pi, 2 * _CELLS)
    circle = np.linalg.inv(whitener(t.root())) @ [np.cos(angles), np.sin(angles)]
    radii = np.append(radii, 1.001 * radii[-1])
    points = t.parts.mean[0][:, None, None] + circle[:, None, :] * radii[:, None]
    return points, np.broadcast_to(radii[:, None], points.shape[1:]), radii[1:-1]


def _contours(
    posterior: PosteriorView, quantities: list[Quantity], probs: Array
) -> tuple[Array, Array, Array]:
    """A grid, minus the density on it, and that at the edge of each region."""
    from scipy import ndimage

    involved = {j for quantity in quantities for j in quantity.coefficients}
    beta, parameters, _ = posterior.questions.draws_about(involved)
    draws = np.array([quantity.evaluate(beta, parameters) for quantity in quantities])
    centre, W = _standardisation(draws)
    w = np.arcsinh(W @ (draws - centre) / _BODY)
    left_out = (1 - probs[-1]) / 50
    limits = np.quantile(w, [left_out, 1 - left_out], axis=1).T + np.array([-0.3, 0.3])
    counts, *edges = np.histogram2d(w[0], w[1], _CELLS, limits)
    steps = np.ptp(limits, axis=1) / _CELLS
    bandwidth = 1.4 * len(beta) ** (-1 / 6) / _BODY  # wider than Scott's rule, for smooth edges
    grid = np.array(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"))
    density = ndimage.gaussian_filter(counts, bandwidth / steps) / np.cosh(grid).prod(axis=0)
    points = np.tensordot(np.linalg.inv(W), _BODY * np.sinh(grid), 1) + centre[:, :, None]
    # The kernel must not carry a region past a bound, such as a restriction's.
    low, high = draws.min(axis=1)[:, None, None], draws.max(axis=1)[:, None, None]
    cells = (w - limits[:, :1]) / steps[:, None] - 0.5
    heights = np.quantile(ndimage.map_coordinates(density, cells, order=1), 1 - probs)
    return points.clip(low, high), -density, -heights


def _standardisation(draws: Array) -> tuple[Array, Array]:
    """A centre and a matrix that make the body of the draws round, however heavy their tails."""
    centre = np.median(draws, axis=1, keepdims=True)
    gaps = draws - centre
    W = whitener(gaps)
    for _ in range(20):  # Tyler's (1987) estimate of scatter
        W = whitener(gaps / np.linalg.norm(W @ gaps, axis=0).clip(1e-300))
    return centre, W * np.sqrt(special.chdtri(2, 0.5) / np.median(((W @ gaps) ** 2).sum(axis=0)))
