"""A smooth log density with its gradient, and its mode by Newton's method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.inference.mcmc.proposal import Mode

_DIFFERENCE = 1e-5  # the step of finite differences
_CONVERGED = 1e-10  # the squared length of Newton's step, in sds
_ROUNDING = 1e-14  # of a log density, or of a curvature beside the largest
_MOST_STEPS, _MOST_HALVINGS = 200, 60
_ROWS = 1024  # that are summed in single precision
#: The largest sd of the error in a quick form of a log density, so of any probability's relative
#: error. No posterior mean is then off by more than this many posterior sds.
_TOLERANCE = 2e-3
TRIALS = 24  # points at which that is tried


class Density(ABC):
    """A log posterior density of d parameters, whose coordinates should be roughly orthogonal.

    Only `log_density` and `gradient` must be written. The rest have defaults that a subclass can
    make quicker or sharper.
    """

    difference: ClassVar[float] = _DIFFERENCE

    @property
    def terms_held(self) -> int:
        """Roughly how many terms in memory an evaluation adds up, or 0 if that is not known."""
        return 0

    @abstractmethod
    def log_density(self, points: Array) -> Array:
        """(S,) values at (S, d) points; −inf outside the support."""

    @abstractmethod
    def gradient(self, points: Array) -> Array:
        """(S, d) gradients at (S, d) points."""

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """Both at once, which may share work."""
        return self.log_density(points), self.gradient(points)

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian at one point."""
        d = len(point)
        steps = np.vstack([np.zeros(d), np.eye(d), -np.eye(d)]) * self.difference
        (gradient,), up, down = np.split(self.gradient(point + steps), [1, 1 + d])
        hessian = (up - down) / (2 * self.difference)
        return gradient, (hessian + hessian.T) / 2

    def near(self, mode: Mode) -> "Density":
        """The same density, in a form that is quicker to evaluate around its mode."""
        return self

    def rough(self, mode: Mode) -> "Density":
        """A much quicker density that is close enough to steer by, or else this one."""
        return self

    def augmented(self, mode: Mode) -> "Density":
        """A density with this one as its marginal, and a cheaper gradient, or else this one."""
        return self

    @property
    def latent(self) -> int:
        """The number of last coordinates that augment the parameters. Each is about N(0, 1)."""
        return 0

    def probes(self, mode: Mode) -> Array:
        """(m, d) weights of the linear combinations whose tails are likeliest not to be normal."""
        return np.eye(len(mode.centre))

    def edges(self, mode: Mode) -> Array:
        """The d parameters, and then any combinations along which the density may fall sharply."""
        return self.probes(mode)

    def evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """The log density at each point, and the state of a chain there, which is the point."""
        return self.log_density(points), points


def blocks(
    points: int, rows: int, itemsize: int, size: int = TINY_BLOCK
) -> Iterator[tuple[slice, slice]]:
    """Yield some of the points and some of the rows, few enough to stay in the cache."""
    height = _ROWS if itemsize < 8 else max(_ROWS, size // points)
    for first in range(0, rows, height):
        step = max(size // min(height, rows - first), 1)
        for start in range(0, points, step):
            yield slice(start, start + step), slice(first, first + height)


def trial_points(mode: Mode) -> Array:
    """The mode, and then points that are spread as the posterior is."""
    z = np.random.default_rng(0).standard_normal((TRIALS, len(mode.centre)))
    z[0] = 0
    return np.asarray(mode.centre + z @ mode.root.T)


def tolerable_bias(errors: Array) -> float | None:
    """The mean of a quick log density's errors, or None unless they are all but constant."""
    enough = len(errors) > TRIALS // 4
    return float(errors.mean()) if enough and errors.std() < _TOLERANCE else None


def rounding_bias(rounded: Density, exact: Density, mode: Mode) -> float | None:
    """`tolerable_bias` around a mode, leaving out points that are far out in the tails."""
    values = exact.log_density(points := trial_points(mode))
    plausible = values > values[0] - 20 - len(mode.centre)
    return tolerable_bias((rounded.log_density(points) - values)[plausible])


def differences(f: Callable[[Array], Array | float], points: Array) -> Array:
    """The (S, d) gradients of a cheap function, such as a prior's, by central differences."""
    slopes = np.empty(points.shape)
    for j, step in enumerate(np.eye(points.shape[1]) * _DIFFERENCE):
        slopes[:, j] = (f(points + step) - f(points - step)) / (2 * _DIFFERENCE)
    return slopes


def covariance_root(hessian: Array) -> Array:
    """R with RR' = (−hessian)⁻¹. A direction that curves upwards is taken to curve down."""
    sizes = np.sqrt(np.abs(hessian.diagonal()))
    sizes[sizes == 0] = 1
    curvatures, directions = np.linalg.eigh(hessian / sizes / sizes[:, None])
    return np.asarray(directions / np.sqrt(np.abs(curvatures).clip(_ROUNDING)) / sizes[:, None])


@np.errstate(all="ignore")
def newton(density: Density, start: Array, converged: float = _CONVERGED) -> Mode:
    """The mode by Newton's method with step halving, or the best point found if there is none."""
    point, root = start, np.eye(len(start))
    value = density.log_density(point[None])[0]
    for _ in range(_MOST_STEPS):
        gradient, hessian = density.derivatives(point)
        if not np.isfinite(hessian).all():
            break
        root = covariance_root(hessian)
        step = root @ (gradient @ root)
        if not gradient @ step > converged:
            break
        rounding = _ROUNDING * abs(value)
        least = value - rounding
        for _ in range(_MOST_HALVINGS):
            trial = density.log_density((point + step)[None])[0]
            if trial >= least:
                break
            if gradient @ step < converged:
                return Mode(point, root, float(value + np.linalg.slogdet(root)[1]))
            # A shortened step must gain, or an approximate gradient would keep the search going.
            step, least = step / 2, value + rounding if np.isfinite(value) else value
        else:
            break
        point, value = point + step, trial
    return Mode(point, root, float(value + np.linalg.slogdet(root)[1]))
