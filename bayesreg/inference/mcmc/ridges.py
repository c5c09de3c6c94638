"""A proposal for a posterior that is nearly normal given its scale parameters, but not in them.

The sd of a few random intercepts is such a parameter, and so is a dispersion that may be zero, or
an autocorrelation that trades with a lag of y. The proposal is a mixture along the posterior's
ridge. Each part is Laplace's approximation at one value of the scale, with the mass that it gives.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.density import Density, covariance_root
from bayesreg.inference.mcmc.proposal import Mode, finite_derivatives

_NEARLY_NORMAL = 0.25  # the log of a fall in the log density, over a normal's
_SPACING, _WIDTH = 0.7, 0.6  # of the parts: in sds of the scale, and their own sd in spacings
_REACH = 10.0  # they stop once their log mass has fallen this far, on each side
_RIVALS = 0.3  # the negative correlation from which two scales share a ridge
_WIDEST = 0.1  # the sd that sets the spacing where a ridge is nearly level, and may bend
_COVERED = 4.0  # the squared distance, in sds, within which a part covers a mode
_MOST_PARTS, _MOST_STEPS = 150, 6


def cover(
    density: Density, mode: Mode, towards_mean: Callable[[Mode], Mode], scales: Array
) -> tuple[Mode, ...] | None:
    """The parts of the proposal. Each row of `scales` has the weights that give one scale.

    The mode, moved `towards_mean`, serves alone if every scale is nearly normal.
    None if a ridge cannot be followed.
    """
    if not (skewed := [a for a in scales if not _is_normal(density, mode, a)]):
        # A scale that also stretches the other parameters has its mean far from the mode.
        middle = towards_mean(mode)
        gaps = np.abs(scales @ (middle.centre - mode.centre))
        if not (skewed := list(scales[gaps > np.linalg.norm(scales @ mode.root, axis=1)])):
            return (middle,)
    if len(scales) == 2:  # two that stand in for each other have one ridge, which may be bent
        first, second = (a / np.linalg.norm(a @ mode.root) for a in scales)
        if (first @ mode.root) @ (second @ mode.root) < -_RIVALS:
            skewed = [first - second]
    found = [_ridge(density.log_density, density.derivatives, mode, a) for a in skewed]
    ridges, whole = zip(*found, strict=True)
    if not all(whole):
        return None
    across = reduce(partial(_narrowed, width=0), skewed, mode.root)
    skew = towards_mean(mode._replace(root=across)).centre - mode.centre
    parts = [part._replace(centre=part.centre + skew) for part in ridges[0]]
    for a, ridge in zip(skewed[1:], ridges[1:], strict=True):  # it moves every part alike
        width = _SPACING * _WIDTH * np.linalg.norm(a @ mode.root)
        parts = [
            Mode(
                centre + step.centre - mode.centre, _narrowed(root, a, width), mass + step.log_mass
            )
            for centre, root, mass in parts
            for step in ridge
        ]
    most = max(part.log_mass for part in parts)
    return tuple(part for part in parts if part.log_mass > most - _REACH - 2)


def through(log_f: Callable[[Array], Array], modes: Sequence[Mode], count: int) -> tuple[Mode, ...]:
    """The parts along the ridges through these modes, for a density without derivatives.

    Each ridge runs along the least certain of the first `count` coordinates.
    """
    parts: list[Mode] = []
    for mode in modes:
        if not any(part.distances(mode.centre[None]) < _COVERED for part in parts):
            sds = np.linalg.norm(mode.root[:count], axis=1)
            a = np.eye(len(mode.centre))[sds.argmax()]
            start = mode._replace(root=mode.root * min(1, _WIDEST / sds.max()))
            ridge, whole = _ridge(log_f, lambda x: finite_derivatives(log_f, x)[1:], start, a)
            parts += ridge if whole else [*ridge, mode]
    return tuple(parts)


def given(scales: Array, probes: Array, mode: Mode) -> Array:
    """The probes, changed so that a move along each leaves the scales as they are."""
    if not len(scales):
        return probes
    slopes = np.linalg.lstsq((scales @ mode.root).T, (probes @ mode.root).T)[0]
    left = probes - slopes.T @ scales
    before, after = (np.linalg.norm(each @ mode.root, axis=1) for each in (probes, left))
    return np.asarray(left[after > 1e-6 * before])


def _along(root: Array, a: Array) -> Array:
    """A normal's expected move when a'θ rises by one sd."""
    return np.asarray(root @ (a @ root) / np.linalg.norm(a @ root))


def _narrowed(root: Array, a: Array, width: float) -> Array:
    """The same normal given a'θ, with this sd for a'θ."""
    sd = np.linalg.norm(a @ root)
    return np.asarray(root - (1 - width / sd) * np.outer(_along(root, a), a @ root / sd))


def _is_normal(density: Density, mode: Mode, a: Array) -> bool:
    z = np.array([0, -4, -2, 2, 4])
    values = density.log_density(mode.centre + z[:, None] * _along(mode.root, a))
    return bool((abs(np.log((values[0] - values[1:]) / (z[1:] ** 2 / 2))) < _NEARLY_NORMAL).all())


def _ridge(
    log_f: Callable[[Array], Array],
    derivatives: Callable[[Array], tuple[Array, Array]],
    mode: Mode,
    a: Array,
) -> tuple[list[Mode], bool]:
    """Parts at evenly spaced values of a'θ, and whether they reach both ends of the ridge."""
    step = a / (a @ a) * _SPACING * np.linalg.norm(a @ mode.root)
    others = np.linalg.qr(a[:, None], mode="complete").Q[:, 1:]
    log_width = np.log(step @ step / (2 * np.pi)) / 2  # makes a part's mass like a mode's

    def part_at(point: Array) -> Mode | None:
        for steps in range(_MOST_STEPS):  # of Newton's method
            if (height := log_f(point[None])[0]) == -np.inf:
                return None if steps else Mode(point, mode.root, -np.inf)
            gradient, hessian = derivatives(point)
            if not np.isfinite(hessian).all():
                break
            inner = covariance_root(others.T @ hessian @ others)
            root = others @ inner
            point = point + root @ (gradient @ root)
            if (length := np.linalg.norm(gradient @ root)) < 1:
                onward = step + root @ (step @ hessian @ root)
                log_mass = height + length**2 / 2 + np.linalg.slogdet(inner)[1] + log_width
                return Mode(point, np.column_stack([root, _WIDTH * onward]), log_mass)
        return None

    if (first := part_at(mode.centre)) is None:
        return [], False
    parts, whole = [first], True
    for sign in (-1, 1):
        last = first
        while last.log_mass > first.log_mass - _REACH:
            part = part_at(last.centre + sign * last.root[:, -1] / _WIDTH)
            if part is None or len(parts) == _MOST_PARTS:
                whole = False
                break
            parts.append(last := part)
    return [part for part in parts if np.isfinite(part.log_mass)], whole
