"""The posterior of very many rows, from a few passes over them that each hold one block at a time.

1. A sample of the rows gives a first estimate, and Newton's method improves it, a pass a step.
2. One more pass keeps the rows whose index is still uncertain, as those of a rare dummy are, and
   collapses the rest to their quadratic. It also takes the exact likelihood at 32 points.
3. If the two differ by an sd of under 0.02, no 4,000 draws could tell them apart, and the sampler
   gets the collapsed density. Otherwise more rows are kept, or in the end all are used.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar, cast

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Design, Rows
from bayesreg.inference.collapse import Quadratic, index_variances, whitened
from bayesreg.inference.contributions import Contributions, IndexDensity, Linear, Squares
from bayesreg.inference.mcmc.density import Density, covariance_root, newton
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.restriction import Substitution
from bayesreg.inference.separation import overlap_is_certain
from bayesreg.likelihoods.outcomes.family import Family, Observations, index, observations
from bayesreg.linalg.triangular import inverse, solve, triangle

T = TypeVar("T")

MANY_ROWS = 30_000
_SAMPLE = 2**15  # rows behind the first estimate, at the most
_UNCERTAIN = (0.2, 0.06, 0.02)  # sds of an index above which its row is kept, tried in turn
_TRIALS, _TOLERANCE = 32, 0.02
_MOST_KEPT = 2**22  # numbers
_MOST_PASSES, _MOST_COLLAPSES = 60, 8
_RUNAWAY = 1e4  # an sd on orthonormal columns that only separation gives


def has_many_rows(design: Design) -> bool:
    """Whether passes over the rows are worth while. A frequency weight adds none."""
    stored = sum(sum(part.sizes) for part in design.parts)
    return min(stored, design.statistic.n) >= MANY_ROWS


def _take(data: Observations, rows: Mask | Indices) -> Observations:
    return Observations._make(column[rows] for column in data)


def _stack(blocks: Sequence[Observations]) -> Observations:
    return Observations._make(map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True)
class Passes(Density):
    """The exact log posterior of z, where θ = centre + root z. Each evaluation reads the rows."""

    design: Design
    family: Family
    substitution: Substitution | None
    prior: Sequence[Contributions]
    constant: float
    frame: Mode

    def fold(self, function: Callable[[Observations], T], merge: Callable[[T, T], T]) -> T:
        def block(rows: Rows) -> T:
            with np.errstate(all="ignore"):
                return function(observations(rows, self.substitution))

        return self.design.fold_rows(block, merge, ordered=False, expand=False)

    def terms(self, data: Observations) -> list[Contributions]:
        """The whitened log likelihood of some rows."""
        return whitened(self.family.contributions(data), self.frame)

    def density(self, parts: Sequence[Contributions], constant: float = 0.0) -> IndexDensity:
        """The sum of whitened terms, with their constants."""
        constant += sum(np.sum(part.weights * part.constants()) for part in parts)
        return IndexDensity(parts, constant, self.frame.root)

    def _total(self, function: Callable[[list[Contributions]], T]) -> T:
        rows = self.fold(lambda data: function(self.terms(data)), operator.add)
        prior = whitened(self.prior, self.frame)
        return cast(T, operator.add(rows, function(prior))) if prior else rows

    @property
    def log_scale(self) -> float:
        """The prior's constant, and the Jacobian of z."""
        return self.constant + float(np.linalg.slogdet(self.frame.root)[1])

    def log_density(self, points: Array) -> Array:
        return self._total(lambda parts: self.density(parts).log_density(points)) + self.log_scale

    def gradient(self, points: Array) -> Array:
        return self._total(lambda parts: self.density(parts).gradient(points))

    @property
    def basis(self) -> Array:
        return self.frame.root

    def probes(self, mode: Mode) -> Array:
        return self.basis

    def has_exponential_moment(self, weights: Array, mode: Mode) -> bool:
        """As in `IndexDensity`."""
        tilt = Linear(np.append(weights, 0)[None, :, None], np.ones(1))
        tilted = replace(self, prior=[*self.prior, tilt]).moved(*mode[:2]).approach(1e-10)
        return not _runs_away(solve(self.basis, tilted.frame.root))

    def moved(self, z: Array, root: Array) -> "Passes":
        """The same posterior, whitened about another point."""
        centre, old, _ = self.frame
        return replace(self, frame=Mode(centre + old @ z, old @ root))

    def approach(self, near: float) -> "Passes":
        """Take Newton's steps, until one has a squared length of under `near`, in sds."""
        here, d, last = self, len(self.frame.centre), None
        for _ in range(_MOST_PASSES):
            found = here._total(lambda parts: Quadratic.of(parts, d))
            if last is not None and not found.value >= last[1] - 1e-12 * abs(last[1]):
                before, _, step = last  # it went too far, so try all the halvings in one pass
                trials = 0.5 ** np.arange(1, 33)[:, None] * step
                here = before.moved(trials[before.log_density(trials).argmax()], np.eye(d))
                last = None
                continue
            if not np.isfinite(found.hessian).all():
                break
            root = covariance_root(found.hessian)
            step = root @ (found.gradient @ root)
            here, last = here.moved(step, root), (here, found.value, step)
            if found.gradient @ step < near:
                break
        return here


class _Collapsed(NamedTuple):
    """The quadratic of most rows, their exact values at the trial points, and the other rows."""

    quadratic: Quadratic
    exact: Array
    kept: list[Observations] | None  # None once they are too many

    def merge(self, other: "_Collapsed") -> "_Collapsed":
        kept = None if self.kept is None or other.kept is None else self.kept + other.kept
        if kept and sum(data.X.size + 3 * len(data.y) for data in kept) > _MOST_KEPT:
            kept = None
        return _Collapsed(self.quadratic + other.quadratic, self.exact + other.exact, kept)


def _collapse(passes: Passes, uncertain: float, trials: Array) -> _Collapsed:
    """One pass. Without trial points it is for a maximum, which the third derivatives leave."""

    def block(data: Observations) -> _Collapsed:
        parts, kept = passes.terms(data), np.zeros(len(data.y), dtype=bool)
        for part in parts:
            if part.rows is not None and len(part.rows) == len(part.weights):
                kept[part.rows] |= index_variances(part) > uncertain**2
        if kept.any():
            parts = passes.terms(_take(data, ~kept))
        exact = np.zeros(len(trials))
        if parts and len(trials):
            density = passes.density(parts)
            if uncertain == _UNCERTAIN[0]:  # rounding can only fail the test, and the next has none
                density = replace(density, parts=[part.in_single() for part in parts])
            exact = density.log_density(trials)
        quadratic = Quadratic.of(parts, trials.shape[1], skewed=len(trials) > 0)
        return _Collapsed(quadratic, exact, [_take(data, kept)] if kept.any() else [])

    return passes.fold(block, _Collapsed.merge)


class Maximum(NamedTuple):
    """The highest point of a density, and the coefficients along which it has none."""

    density: IndexDensity | Passes
    mode: Mode
    separated: Mask
    rows: str = ""  # how the density treats the rows, unless it holds them all


class ManyRows:
    """A family on a design of many rows, under a prior's terms and any equalities."""

    def __init__(
        self,
        design: Design,
        family: Family,
        substitution: Substitution | None,
        prior: Sequence[Contributions],
        constant: float,
    ) -> None:
        self._design, self._family, self._substitution = design, family, substitution
        self._passes = Passes(
            design, family, substitution, prior, constant, Mode(*np.zeros((2, 0)))
        )
        self._rows = min(sum(sum(part.sizes) for part in design.parts), design.statistic.n)
        self.sample = _stack(self._passes.fold(self._sample, operator.add))

    def _sample(self, data: Observations) -> list[Observations]:
        """Reweighted random rows from each level of the response, or at and off its limits."""
        levels, share = self._family.levels, min(_SAMPLE / self._rows, 1 / 8)
        strata = np.isin(data.y, self._family.support) if levels is None else data.y
        rng, chosen = np.random.default_rng(len(data.y)), []
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            size = min(max(int(share * len(rows)), 4), len(rows))
            some = _take(data, rng.choice(rows, size, replace=False))
            scale = data.weights[rows].sum() / some.weights.sum()
            chosen.append(some._replace(weights=some.weights * scale))
        return [_stack(chosen)]

    def _first(self, starts: list[Array]) -> tuple[Passes, Array] | None:
        """The sample's mode, and the basis that makes the columns orthonormal."""
        statistic, space = self._design.statistic, self._substitution
        R = (statistic if space is None else statistic.through(space)).R[:, :-1] / statistic.n**0.5
        # One average row at the start holds any coefficient that the sample says nothing about.
        others = np.zeros((len(self._family.parameters), len(R)))
        anchor = Squares(index(R, others, -R @ starts[0][: R.shape[1]])[None], np.ones(len(R)))
        parts = [*self._family.contributions(self.sample), *self._passes.prior, anchor]
        if (density := IndexDensity.orthogonal(parts, 0.0)) is None:
            return None
        basis = density.basis
        best = max((newton(density, solve(basis, s)) for s in starts), key=lambda m: m.log_mass)
        frame = Mode(basis @ best.centre, basis @ best.root)
        # The sample may miss a rare dummy, so its columns' sizes come from all the rows.
        sizes = triangle(np.vstack([inverse(basis), anchor.indices[0, :-1].T * statistic.n**0.5]))
        return replace(self._passes, frame=frame), inverse(sizes)

    @np.errstate(all="ignore")
    def maximise(
        self, starts: list[Array], separating: Callable[[Observations], Mask], *, sampled: bool
    ) -> tuple[Observations, Maximum] | None:
        """Rows that stand for all, and the maximum of a density that may be `sampled` too.

        It is None where the rows had better be held: they are in memory, and too few collapse.
        """
        if not len(starts[0]) or (first := self._first(starts)) is None:
            return None
        passes, basis = first
        passes = passes.approach(2 * self._rows**0.5 if sampled else 1e-3)
        passes, kept, density, mode = self._collapsed(passes, basis, sampled)
        count, data = sum(len(data.y) for data in kept), _stack([self.sample, *kept])
        rows = f"all but {count:,} rows" if count else "all the rows"
        rows += " collapsed to their large-sample normal approximation"
        if density is None:
            if not self._design.streamed:
                return None
            passes, rows = passes.approach(1e-10), "the exact likelihood read block by block"
        # Change from z to the orthonormal columns.
        (centre, root, _), separated = passes.frame, np.zeros(data.X.shape[1], dtype=bool)
        mode = Mode(solve(basis, centre + root @ mode.centre), solve(basis, root @ mode.root))
        if density is None:
            # Only a sample can be searched, so it names the separation that Newton's method shows.
            if _runs_away(mode.root) and not (separated := separating(data)).any():
                return None
            return data, Maximum(
                replace(passes, frame=Mode(0 * centre, basis)), mode, separated, rows
            )
        solved = np.asarray(np.linalg.solve(root, np.column_stack([basis, -centre])), float)
        change = Mode(solved[:, -1], solved[:, :-1])
        constant = density.constant + float(np.linalg.slogdet(change.root)[1])
        density = IndexDensity(whitened(density.parts, change), constant, basis)
        if not overlap_is_certain(density, mode):  # any rows that are separated have been kept
            separated = separating(data)
        return data if separated.any() else self.sample, Maximum(density, mode, separated, rows)

    def _collapsed(
        self, passes: Passes, basis: Array, sampled: bool
    ) -> tuple[Passes, list[Observations], IndexDensity | None, Mode]:
        """Collapse about the mode, keeping rows until the error is small. No density is failure."""
        d, limits = len(basis), list(_UNCERTAIN)
        trials = np.random.default_rng(0).standard_normal((_TRIALS * sampled, d))
        for _ in range(_MOST_COLLAPSES):
            quadratic, exact, kept = _collapse(passes, limits[0], trials)
            if kept is None or sum(len(data.y) for data in kept) > self._rows / 2:
                break
            rest, errors = IndexDensity(quadratic.parts(), quadratic.value, basis), np.zeros(1)
            if sampled:
                errors = exact - rest.log_density(trials)
            own = passes.terms(_stack(kept)) if kept else []
            own += whitened(passes.prior, passes.frame)
            density = passes.density(own, passes.log_scale + rest.constant + errors.mean())
            density = replace(density, parts=[*own, *rest.parts])
            mode = newton(density, np.zeros(d))
            if _runs_away(solve(basis, passes.frame.root @ mode.root)):
                return passes, kept, density, mode
            if not mode.distances(np.zeros((1, d)))[0] < 1 + d / 10:
                passes = passes.moved(mode.centre, mode.root).approach(1 + d)
            elif errors.std() < _TOLERANCE:
                return passes, kept, density, mode
            elif not (limits := limits[1:]):
                break
        return passes, [], None, Mode(np.zeros(d), np.eye(d))


def _runs_away(root: Array) -> bool:
    return not np.linalg.norm(root) < _RUNAWAY
