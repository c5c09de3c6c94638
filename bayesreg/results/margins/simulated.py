"""Sums over the rows of effects on a response μ = g(x'β), at each posterior draw.

A derivative's sum is β'Σ w g′ d, and a difference's is Σ w Δg. With many rows those sums are nearly
linear in the parameters, and what is not linear is much the same in every row. So they are found in
full at a few draws, and from a sample of the rows at all of them. A regression on the parameters,
and on the second-order terms of Taylor's series, gives what the sample misses, as in survey
sampling's difference estimator. An effect is summed in full unless that regression's leave-one-out
error, in a single draw, is less than the Monte Carlo error of the mean of them all. The same must
hold for its change between any two settings or groups, which can be far smaller than the effect.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SINGULAR
from bayesreg.design import Rows
from bayesreg.exceptions import BayesRegError
from bayesreg.inference.identification import Estimability
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.responses import Change, Response
from bayesreg.results.margins.sums import EffectSums

_MOST_SHARE, _MARGIN = 1 / 3, 1.3  # of the rows in a sample, and of its error below what is allowed
_LEAST_ROWS, _MANY_ROWS = 96, 480  # in a sample, and in a group that is worth sampling
_FEW_PARAMETERS = 64  # with more, a regression for each effect would cost too much
_FEW_COLUMNS = 32  # with more, so would the second-order terms
_ROUNDING = 1e-10  # of an effect's sd, below which two settings give the same effect
_SPREAD_DRAWS = 400  # that are enough to measure a spread
_QUANTILES = np.array([0.025, 0.16, 0.5, 0.84, 0.975])  # a normal's are one sd apart
_DEGREE = 6  # of the polynomials that stand in for g″
_KEPT = 20  # regressions, which the settings and groups share
_SPARE_DRAWS = 150  # beyond those that the regression's coefficients need


#: The rows at one setting of `at`, and the change that each effect makes in them.
Setting: TypeAlias = Callable[[], tuple[Rows, list[Change]]]


class _Regression(NamedTuple):
    """Least squares on the parameters, from a few of the draws to all of them."""

    few: Indices
    basis: Array  # (S, ·) regressors, which are orthonormal over those few

    @classmethod
    def on(cls, X: Array, few: Indices) -> "_Regression":
        """From (S, ·) regressors of about the same size, which may be collinear."""
        _, sizes, axes = np.linalg.svd(X[few], full_matrices=False)
        kept = sizes > np.sqrt(SINGULAR) * sizes[0]
        return cls(few, X @ (axes[kept].T / sizes[kept]))

    def times(self, shift: Array) -> "_Regression":
        """A difference is about the shift in x'β times a slope, so add that product's terms."""
        if self.basis.shape[1] > _FEW_PARAMETERS or not shift.std() > 0:
            return self
        scores = (shift - shift.mean()) / shift.std()
        return self.on(np.hstack([self.basis, self.basis * scores[:, None]]), self.few)

    def beside(self, X: Array) -> "_Regression":
        """With some more regressors."""
        X = X / (np.linalg.norm(X[self.few], axis=0) + np.finfo(float).tiny)
        left = X - self.basis @ (self.basis[self.few].T @ X[self.few])
        return self._replace(basis=np.hstack([self.basis, self.on(left, self.few).basis]))

    def fitted(self, values: Array) -> Array:
        """(..., S) predictions from (..., few) values."""
        return np.asarray(values @ self.basis[self.few] @ self.basis.T)

    def errors(self, values: Array) -> Array:
        """The error at each of the few, if it is left out."""
        Q = self.basis[self.few]
        return np.asarray((values - values @ Q @ Q.T) / (1 - np.vecdot(Q, Q)))


@dataclass(frozen=True)
class Simulated:
    """An expected response that is not linear in β, and the draws at which to sum its effects."""

    response: Response
    sample: Sample
    estimability: Estimability
    share: float  # of the rows, in the first sample that is tried; zero for none

    def sums(
        self,
        rows: Rows,
        w: Array,
        changes: list[Change],
        known: dict[int, Array],
        tick: Callable[[float], object],
    ) -> Array:
        """(effects, outcomes, draws) sums, in full for those not `known`. `tick` counts rows."""
        found = dict(known)
        if left := [e for e in range(len(changes)) if e not in found]:
            terms = _terms(self.response, self.sample, rows, w, [changes[e] for e in left], tick)
            for e, own in zip(left, terms, strict=True):
                found[e] = _effect(changes[e], own, self.sample.beta)
        else:
            tick(len(w))
        return np.array([found[e] for e in range(len(changes))])

    @cached_property
    def _regression(self) -> _Regression | None:
        """On evenly spaced draws, and each parameter's extremes. None if that would save little."""
        draws = np.column_stack([self.sample.beta, *self.sample.parameters.values()])
        S, d = draws.shape
        if 3 * (_SPARE_DRAWS + 3 * d) > S or not np.isfinite(draws).all():
            return None
        spaced = np.linspace(0, S - 1, _SPARE_DRAWS + d).astype(np.intp)
        few = np.unique([*spaced, *draws.argmin(axis=0), *draws.argmax(axis=0)])
        few = few[np.unique(draws[few], return_index=True, axis=0)[1]]  # a chain repeats itself
        gaps = draws - draws[0]
        X = np.column_stack([np.ones(S), gaps / np.where(gaps.any(axis=0), gaps.std(axis=0), 1)])
        return _Regression.on(X, few) if len(few) > 2 * d + 30 else None

    @np.errstate(all="ignore")
    def shortcuts(
        self, settings: Sequence[Setting], w: Array, groups: Sequence[Indices | slice]
    ) -> dict[int, Array]:
        """(settings, groups, outcomes, draws) sums of the effects that need not be done in full."""
        found = self._shared(settings, w, groups) if len(settings) > 1 and groups else {}
        left = [e for e in range(len(settings[0]()[1])) if e not in found]
        many = 0 < _MANY_ROWS * (2 * len(groups) - 1) < len(w)
        return found | self._estimates(settings, w, groups, left if many else [])

    def _shared(
        self, settings: Sequence[Setting], w: Array, groups: Sequence[Indices | slice]
    ) -> dict[int, Array]:
        """The full sums of effects without interactions, if the settings move all rows alike."""
        first, changes = settings[0]()
        effects = [
            e
            for e, (_, d, base) in enumerate(changes)
            if len(d) == 1 and (base is None or len(base) == 1)
        ]
        if not (effects and self.response.cost):
            return {}
        each, kept = [EffectSums(self.response, w[at]) for at in groups], []
        for setting in settings:
            rows, changes = setting()
            kept.append(changes := [changes[e] for e in effects])
            if np.ptp(rows.X - first.X, axis=0).any():
                return {}
            for sums, at in zip(each, groups, strict=True):
                sums.add(*_take((rows, changes), at))
        terms = [sums.at(self.sample) for sums in each]
        return {
            e: np.array(
                [
                    [_effect(own[j], t[s][j], self.sample.beta) for t in terms]
                    for s, own in enumerate(kept)
                ]
            )
            for j, e in enumerate(effects)
        }

    def _estimates(
        self,
        settings: Sequence[Setting],
        w: Array,
        groups: Sequence[Indices | slice],
        effects: list[int],
    ) -> dict[int, Array]:
        """The sums of those of these effects for which a sample of the rows is enough."""
        found: dict[int, Array] = {}
        if not (effects and self.share and self._regression is not None):
            return found

        def cells() -> Iterator[tuple[Rows, list[Change]]]:
            return (_take(setting(), at) for setting in settings for at in groups)

        beta, at_few = self.sample.beta, self.sample.take(self._regression.few)
        first, last = (settings[s]()[0].X.mean(axis=0) for s in (0, -1))
        shared = self._regression.times(beta @ (last - first))

        @lru_cache(_KEPT)
        def regression(columns: tuple[int, ...], d: tuple[float, ...]) -> _Regression:
            return shared.times(beta[:, columns] @ d)

        eta = settings[len(settings) // 2]()[0].X @ at_few.beta[:: len(at_few.beta) // 32].T
        ws = [w[at] for at in groups] * len(settings)
        totals = np.array([own.sum() for own in ws])[:, None, None]
        squares = len(ws) > 1 and beta.shape[1] <= _FEW_COLUMNS  # gaps are what need them most
        with suppress(BayesRegError):  # only all the draws can refuse an elasticity
            exact = []
            for (rows, changes), own in zip(cells(), ws, strict=True):
                terms = _terms(self.response, at_few, rows, own, [changes[e] for e in effects])
                exact.append(dict(zip(effects, terms, strict=True)))
            left, share = effects, self.share
            while left:
                # The settings share their rows, so that most of the error cancels between them.
                picks = [_some_rows(eta[at], w[at], share) for at in groups] * len(settings)
                each = [
                    self._estimate(regression, cell, own, pick, {e: full[e] for e in left}, squares)
                    for cell, own, pick, full in zip(cells(), ws, picks, exact, strict=True)
                ]
                needed, share = {}, sum(len(at) for at, _ in picks[: len(groups)]) / len(w)
                for e, parts in zip(left, zip(*each, strict=True), strict=True):
                    sums, errors = map(np.array, zip(*parts, strict=True))
                    if (excess := _excess(sums / totals, errors / totals)) <= 1:
                        found[e] = sums.reshape(len(settings), len(groups), *sums.shape[1:])
                    else:  # a sample's variance is proportional to 1/share − 1
                        needed[e] = 1 / (1 + (1 / share - 1) / (_MARGIN * excess) ** 2)
                left = [e for e in needed if share < needed[e] <= _MOST_SHARE]
                share = max((needed[e] for e in left), default=1.0)
        return found

    def _estimate(
        self,
        regression: Callable[..., _Regression],
        cell: tuple[Rows, list[Change]],
        w: Array,
        pick: tuple[Indices, Array],
        exact: dict[int, Array],
        squares: bool,
    ) -> list[tuple[Array, Array]]:
        """Effects' sums from a sample of rows, and their errors at the draws that are `exact`."""
        (rows, changes), (at, weights), beta = cell, pick, self.sample.beta
        taken, last, found = [changes[e].take(at) for e in exact], None, []
        sampled = _terms(self.response, self.sample, rows.take(at), weights, taken)
        lacking = w - np.bincount(at, weights, len(w))
        for e, terms in zip(exact, sampled, strict=True):
            change = changes[e]
            if terms is not last:  # constant derivatives share theirs
                shift = change.d.mean(axis=0) * (change.base is not None)
                own = regression(tuple(change.columns), tuple(shift))
                if squares and lacking.any():
                    own = own.beside(self._squares(rows, change, lacking))
                last, missed = terms, exact[e] - terms[..., own.few]
                estimate, gaps = terms + own.fitted(missed), own.errors(missed)
            errors = _effect(change, gaps, beta[own.few])
            found.append((_effect(change, estimate, beta), errors))
        return found

    def _squares(self, rows: Rows, change: Change, w: Array) -> Array:
        """(S, ·) sums Σ w p(η̄)(η − η̄)² for some polynomials p, which together can match g″/2."""
        mean = self.sample.beta.mean(axis=0)
        gaps, sums = self.sample.beta - mean, []
        if self.response.outcomes:  # the cuts together act as an intercept
            cuts = np.mean([*self.sample.parameters.values()], axis=0)
            gaps = np.column_stack([gaps, cuts.mean() - cuts])
        if change.base is None and len(change.d) > 1:
            w = w * (change.d @ mean[change.columns])
        for end in [rows] if change.base is None else change.ends(rows):
            eta = end.X @ mean + (0 if end.offset is None else end.offset)
            X = np.column_stack([end.X, np.ones(len(eta))])[:, : gaps.shape[1]]
            scores = np.tanh((eta - eta.mean()) / (3 * eta.std() or 1))
            for p in np.polynomial.chebyshev.chebvander(scores, _DEGREE).T:
                sums.append(np.vecdot(gaps @ ((X.T * (w * p)) @ X), gaps))
        return np.column_stack(sums)


def _take(setting: tuple[Rows, list[Change]], at: Indices | slice) -> tuple[Rows, list[Change]]:
    return setting[0].take(at), [change.take(at) for change in setting[1]]


def _excess(averages: Array, errors: Array) -> float:
    """The largest ratio of (cells, outcomes, ·) errors, or of their gaps, to what is allowed."""
    draws, averages = averages.shape[-1], averages[..., :: averages.shape[-1] // _SPREAD_DRAWS]
    least = _ROUNDING * averages.std(axis=-1).max(axis=0) + np.finfo(float).tiny

    def ratio(error: Array, values: Array) -> Array:
        allowed = _spread(values) / np.sqrt(draws) + least
        return np.asarray(np.sqrt((error**2).mean(axis=-1)) / allowed)

    gaps = (ratio(errors[:c] - errors[c], averages[:c] - averages[c]) for c in range(len(errors)))
    return float(np.vstack([ratio(errors, averages), *gaps]).max())


def _spread(draws: Array) -> Array:
    """The sd, or less where a long tail inflates it: twice the least gap between some quantiles."""
    quantiles = np.sort(draws)[..., (_QUANTILES * draws.shape[-1]).astype(int)]
    return np.asarray(np.minimum(draws.std(axis=-1), 2 * np.diff(quantiles).min(axis=-1)))


def _some_rows(eta: Array, w: Array, share: float) -> tuple[Indices, Array]:
    """A systematic sample and its weights, given some (n, ·) draws of the rows' indices.

    It spans the indices, and favours the uncertain ones, whose effects are the least linear.
    """
    if len(w) <= _MANY_ROWS:
        return np.arange(len(w)), w
    size = max(int(share * len(w)), _LEAST_ROWS)
    variances, order = eta.var(axis=1), np.argsort(eta.mean(axis=1))
    chances = w * (variances + (variances.mean() / 2 or 1))
    chances *= size / chances.sum()
    places = np.cumsum(chances[order]).searchsorted(np.arange(size) + 0.5)
    at = order[np.unique(places)]
    return at, w[at] / np.minimum(chances[at], 1)


def _effect(change: Change, terms: Array, beta: Array) -> Array:
    """An effect's (outcomes, draws) sums, from its `_terms`."""
    if change.base is not None:
        return np.asarray(terms[0])
    if len(change.d) == 1:
        return np.asarray(terms[0] * (beta[:, change.columns] @ change.d[0]))
    return np.asarray(np.einsum("cos,sc->os", terms, beta[:, change.columns]))


def _terms(
    response: Response,
    sample: Sample,
    rows: Rows,
    w: Array,
    changes: list[Change],
    tick: Callable[[float], object] = float,
) -> list[Array]:
    """Each change's (·, outcomes, draws) sums, at one setting."""
    sums = EffectSums(response, w)
    sums.add(rows, changes)
    return sums.at(sample, tick)[0]
