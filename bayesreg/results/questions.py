"""Answers `marginal` and `prob` for any joint distribution: exactly if possible, else by draws."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import CANCELLATION
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical, mean_error
from bayesreg.distributions.transformed import Transformed
from bayesreg.exceptions import BayesRegError, FormulaError
from bayesreg.hypotheses import (
    Comparison,
    Linear,
    Names,
    Quantity,
    Statement,
    parse_quantity,
    parse_statement,
)
from bayesreg.hypotheses.growth import exponents, moment_tail_index
from bayesreg.hypotheses.meaning import OPERATORS
from bayesreg.likelihoods.problem import Problem
from bayesreg.posterior.base import Estimate, Posterior, Region, Sample
from bayesreg.posterior.truncated.inequalities import log_probability

SIGMA_POWERS = {"sigma2": 1.0, "sigma": 0.5, "precision": -1.0}
_MOST_REGIONS = 32  # regions to measure for one statement; beyond that, count draws
_NO_MASS = 1e-9  # probability outside a function's domain that is ignored
_ROUNDING = 1e-12  # a point mass this close to 1 is the whole distribution
_SAME_WEIGHT = 1e-14  # the relative difference within which two combinations are one


class Probability(float):
    """A float that also knows its Monte Carlo error, `mcse`, which is 0 when it is exact."""

    mcse: float

    def __new__(cls, value: float, mcse: float = 0.0) -> Self:
        probability = super().__new__(cls, min(max(value, 0.0), 1.0))
        probability.mcse = float(mcse)
        return probability


class _Threshold(NamedTuple):
    """A comparison restated as `base operator point`."""

    base: Linear | str
    operator: str
    point: float


class Questions:
    """The marginals and probabilities of expressions in one joint distribution's parameters."""

    #: The order below which exp(a'β) has moments, given a, where the tails may be exponential.
    exponential_tail_index: Callable[[Array], float] | None = None

    def __init__(
        self, joint: Posterior, problem: Problem, names: Sequence[str] | None = None
    ) -> None:
        """`names` are those of the joint's coefficients, if they are not the problem's own."""
        self._terms = problem.likelihood.design.terms if names is None else ()
        names = problem.prior.names if names is None else names
        self.joint, self.simulation, self._k = joint, problem.simulation, len(names)
        # A closed form always carries a σ², which means nothing unless the likelihood has one.
        self._powers = SIGMA_POWERS if problem.has_variance and "sigma2" in joint.parameters else {}
        self.parameters = [name for name in joint.parameters if name != "sigma2" or self._powers]
        known = tuple(dict.fromkeys([*self._powers, *self.parameters]))
        positive = {*problem.positive, *self._powers}
        self.names = Names(names, known, positive, self._terms)

    @cached_property
    def linear_names(self) -> Names:
        """The names where only coefficients can be meant, so that a factor g hides the prior's."""
        terms = {term.name for term in self._terms}
        parameters = [name for name in self.names.parameters if name not in terms]
        return Names(self.names.coefficients, parameters, terms=self._terms)

    def quantity(self, text: str) -> Quantity:
        return parse_quantity(text, self.names)

    def statement(self, text: str) -> Statement:
        return parse_statement(text, self.names)

    @cached_property
    def draws(self) -> Sample:
        """One sample that serves every question, so that the answers agree with each other."""
        return self._draws_from(self.joint)

    def draws_about(self, coefficients: Iterable[int]) -> Sample:
        """Those draws, unless the posterior's degrees of freedom depend on what is asked."""
        joint = self.joint.about(np.isin(np.arange(self._k), list(coefficients)))
        return self.draws if joint is self.joint else self._draws_from(joint)

    def _draws_from(self, joint: Posterior) -> Sample:
        size = self.simulation.independent_draws(self._k)
        sample = joint.simulate(size, self.simulation.rng("questions"))
        with np.errstate(divide="ignore"):
            sigmas = {name: sample.parameters["sigma2"] ** c for name, c in self._powers.items()}
        return sample._replace(parameters={**sample.parameters, **sigmas})

    def base(self, base: Linear | str) -> Distribution:
        """The marginal of a linear combination of coefficients, or of another parameter."""
        if isinstance(base, Linear):
            return self.joint.linear(base.weights[None], base.constant)
        if base in self._powers:
            return self.joint.parameter("sigma2", self._powers[base])
        return self.joint.parameter(base)

    def marginal(self, quantity: Quantity) -> Distribution:
        if quantity.linear is not None:
            return self.base(quantity.linear)
        if (f := quantity.monotone) is not None:
            base = self.base(f.base)
            if quantity.tree.constant == 0 and quantity.tree.terms == {f.base: 1}:
                return base
            if not isinstance(base, Empirical) and _stays_within(base, f.lower, f.upper):
                ends = Transformed(base, f).ppf(np.array([[0.0], [1.0]]))
                bounded = np.isfinite(ends).all()
                return Transformed(base, f, np.inf if bounded else self._tail_index(quantity))
        beta, parameters, chains = self.draws_about(quantity.coefficients)
        values = quantity.evaluate(beta, parameters)
        _check_defined(quantity.text, np.isnan(values).mean())
        return Empirical(values[:, None], chains, self._tail_index(quantity))

    def _tail_index(self, quantity: Quantity) -> float:
        tail_indices = [np.min(self.base(name).tail_index) for name in quantity.parameters]
        if quantity.coefficients:
            involved = self.joint.linear(np.eye(self._k)[list(quantity.coefficients)])
            tail_indices.append(np.min(involved.tail_index))
        index = moment_tail_index(quantity, float(min(tail_indices, default=np.inf)))
        if index < np.inf or self.exponential_tail_index is None:
            return index
        return min(map(self.exponential_tail_index, exponents(quantity)), default=index)

    def has_mass(self, difference: Quantity) -> bool:
        """Whether the quantity is a known constant, or exactly zero with some probability."""
        if difference.linear is None:
            values = difference.evaluate(self.draws.beta, self.draws.parameters)
            return bool((values == 0).any() or (values == values[0]).all())
        line = self.base(difference.linear)
        return bool(line.std()[0] == 0 or line.mass(np.zeros(1))[0] > 0)

    def refuse_point_hypotheses(self, statement: Statement) -> None:
        """Refuse Pr(a = 0) for a continuous a: it is 0, and would be read as a rejection."""
        for comparison in statement.comparisons:
            if comparison.operator in ("=", "!=") and not self.has_mass(comparison.difference):
                raise BayesRegError(
                    f"{statement.text!r} asks whether a continuous quantity equals one value. "
                    "That has probability 0 whatever the data, so it tests nothing. To test an "
                    'equality, use the joint test f_test("a = 0"), or bayes_factor("a = 0") under '
                    'prior={"a": (mean, sd)}. Or ask about a range, as in prob("abs(a) < 0.01").'
                )

    def refuse_point_masses(self, text: str, R: Array) -> None:
        """Refuse a joint test of Rβ where that may be exactly zero, as it may in an average."""

    def probability(self, statement: Statement) -> Probability:
        thresholds = [self._threshold(comparison) for comparison in statement.comparisons]
        known = [threshold for threshold in thresholds if threshold is not None]
        if len(known) == len(thresholds):
            exact = self._on_one_line(statement, known) or self._over_regions(statement, known)
            if exact is not None:
                return Probability(*exact)
        beta, parameters, chains = self.draws_about(statement.coefficients)
        _check_defined(statement.text, statement.undefined(beta, parameters).mean())
        holds = statement.holds(beta, parameters).astype(float)
        # A share of 0 or 1 among the draws is not certainty.
        return Probability(holds.mean(), max(mean_error(holds[:, None], chains)[0], 1 / len(holds)))

    def _threshold(self, comparison: Comparison) -> _Threshold | None:
        difference, operator = comparison.difference, comparison.operator
        if (linear := difference.linear) is not None:
            return _normalised(linear, operator, 0.0)
        f = difference.monotone
        if f is None or not _stays_within(self.base(f.base), f.lower, f.upper):
            return None
        operator, point = operator if f.increasing else _mirrored(operator), float(f.inverse(0.0))
        if isinstance(f.base, Linear):
            return _normalised(f.base, operator, point)
        if (power := self._powers.get(f.base)) is not None:
            with np.errstate(divide="ignore"):
                point = float(np.float64(point) ** (1 / power))
            return _Threshold("sigma2", operator if power > 0 else _mirrored(operator), point)
        return _Threshold(f.base, operator, point)

    def _on_one_line(self, statement: Statement, claims: list[_Threshold]) -> Estimate | None:
        """An exact probability of claims about one quantity, summed over points and intervals."""
        if not all(_same(claim.base, claims[0].base) for claim in claims):
            return None
        base, points = claims[0].base, np.unique([claim.point for claim in claims])
        line = self.base(base)
        if isinstance(line, Empirical):
            return None
        at = _snapped(points, line)[:, None]
        below, above, mass = line.cdf(at)[:, 0], line.sf(at)[:, 0], line.mass(at)[:, 0]
        from_left = np.append(below - mass, 1) - np.append(0, below)
        from_right = np.append(1, above) - np.append(above + mass, 0)
        intervals = np.where(np.append(below, 1) <= np.append(1, above), from_left, from_right)
        # Point i has rank i, and the interval before it rank i − ½.
        ranks = np.concatenate([np.arange(len(points) + 1) - 0.5, np.arange(len(points))])
        truths = [OPERATORS[c.operator](ranks, np.searchsorted(points, c.point)) for c in claims]
        probability = float(np.append(intervals, mass) @ statement.combine(truths))
        # Where the mixture's components are themselves a sample, its error carries over.
        error = line.mcse()[0] and line.mcse()[0] * np.exp(line.logpdf(at)).sum()
        return Estimate(probability, float(error))

    def _over_regions(self, statement: Statement, claims: list[_Threshold]) -> Estimate | None:
        """Cut a linear statement into disjoint regions, and add up their probabilities."""
        forms = [claim.base for claim in claims if isinstance(claim.base, Linear)]
        if len(forms) < len(claims):
            return None
        A = np.array([form.weights for form in forms])
        points, lines = np.array([claim.point for claim in claims]), self.joint.linear(A)
        mass = lines.mass(_snapped(points, lines))
        if ((mass > 0) & (mass < 1 - _ROUNDING)).any():
            return None
        # A fixed quantity on its boundary, or an equality of a continuous one, is no cut at all.
        settled = {
            i: bool(OPERATORS[claim.operator](float(mass[i] == 0), 0.0))
            for i, claim in enumerate(claims)
            if mass[i] > 0 or claim.operator in ("=", "!=")
        }
        cells = list(islice(_cells(statement, settled), _MOST_REGIONS + 1))
        if len(cells) > _MOST_REGIONS:
            return None
        rng, total, variance = self.simulation.rng("regions"), 0.0, 0.0
        for cell in cells:
            cuts = [i for i in cell if i not in settled]
            above = np.array([cell[i] == (claims[i].operator[0] == ">") for i in cuts], dtype=bool)
            ends = np.where(above, points[cuts], -np.inf), np.where(above, np.inf, points[cuts])
            estimate = log_probability(self.joint, Region(A[cuts], *ends), rng)
            if estimate is None:
                return None
            total += np.exp(estimate.value)
            variance += (np.exp(estimate.value) * estimate.mcse) ** 2
        return Estimate(total, float(np.sqrt(variance)))


def _cells(statement: Statement, chosen: dict[int, bool]) -> Iterator[dict[int, bool]]:
    """Disjoint assignments of truth to comparisons, which together make the statement true."""
    count = len(statement.comparisons)
    pending = [chosen]
    while pending:
        chosen = pending.pop()
        extremes = [np.array([chosen.get(i, False), chosen.get(i, True)]) for i in range(count)]
        surely, possibly = statement.combine(extremes)
        if surely:
            yield chosen
        elif possibly:
            open_ = next(i for i in range(count) if i not in chosen)
            pending += [{**chosen, open_: False}, {**chosen, open_: True}]


def _mirrored(operator: str) -> str:
    return operator.translate(str.maketrans("<>", "><"))


def _normalised(linear: Linear, operator: str, point: float) -> _Threshold:
    """Divide through by the leading weight, so that claims about one direction share a base."""
    lead = linear.weights[np.argmax(linear.weights != 0)] or 1.0
    base, point = Linear(linear.weights / lead, 0.0), (point - linear.constant) / lead
    return _Threshold(base, operator if lead > 0 else _mirrored(operator), point)


def _same(a: Linear | str, b: Linear | str) -> bool:
    if isinstance(a, Linear) and isinstance(b, Linear):
        return bool((np.abs(a.weights - b.weights) <= _SAME_WEIGHT * np.abs(a.weights)).all())
    return a == b


def _snapped(points: Array, line: Distribution) -> Array:
    """The points, moved onto a fixed quantity's value where only rounding separates them."""
    value = line.mean()
    close = np.abs(points - value) <= CANCELLATION * np.abs(value)
    return np.where((line.std() == 0) & close, value, points)


def _stays_within(base: Distribution, lower: float, upper: float) -> bool:
    if lower == -np.inf and upper == np.inf:
        return True
    return bool(base.cdf(np.array([lower]))[0] + base.sf(np.array([upper]))[0] < _NO_MASS)


def _check_defined(text: str, share: float) -> None:
    if share > 0:
        raise FormulaError(
            f"{text!r} is undefined with probability about {share:.2g}, as in the log or root of "
            "a negative number or division by zero. Rewrite it, or ask a fit in which it is "
            'defined, such as fit.restrict("x > 0") or an average\'s best_model().'
        )
