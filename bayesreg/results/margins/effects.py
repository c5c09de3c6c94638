"""`MarginalEffects`: the joint posterior of a fit's average marginal effects."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_count, generator
from bayesreg.design import sorted_levels
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.hypotheses import Quantity, Statement
from bayesreg.likelihoods.outcomes.grouped import GroupedOutcome
from bayesreg.likelihoods.outcomes.robust import RobustOutcome
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.adjusted import embed
from bayesreg.posterior.base import Posterior, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.report.plots.effects import plot_effects
from bayesreg.report.plots.figures import Figure
from bayesreg.results.margins.averages import Group, sum_effects
from bayesreg.results.margins.delta import DeltaMethod
from bayesreg.results.margins.request import Request, read_request
from bayesreg.results.margins.responses import expected_response_of, logged
from bayesreg.results.margins.simulated import Simulated
from bayesreg.results.questions import Probability, Questions
from bayesreg.results.views import columns, describe, linear_parts

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary

_DERIVATIVE_ERROR = 1e-9  # what differencing may add to an effect that the data identify
_AT_ONCE = 128  # effects that are summarised together


def margins(
    solution: Solution, variables: Any, at: Any, by: Any, data: Any, elasticity: Any
) -> "MarginalEffects":
    """Average a fit's effects, as `PosteriorResults.margins` describes."""
    problem, design = solution.problem, solution.problem.likelihood.design
    request, simulated = read_request(design, variables, at, by, elasticity), None
    response = expected_response_of(problem, request)
    outcomes = response.outcomes if response else ()
    likelihood, simulation = problem.likelihood, problem.simulation
    delta = DeltaMethod(solution, likelihood) if isinstance(likelihood, RobustOutcome) else None
    if response is not None:
        rng = simulation.rng("margins")
        sample = delta.sample if delta else solution.posterior.simulate(simulation.draws, rng)
        estimability = problem.estimability.within(_DERIVATIVE_ERROR)
        # Groups are compared with each other, which needs more of their rows.
        share = 1 / 6 if request.by else 1 / 32
        if delta or isinstance(likelihood, GroupedOutcome):
            share = 0  # the draws are too few, or lack the random effects
        simulated = Simulated(response, sample, estimability, share)
    sums = sum_effects(design, request, simulated, data)
    groups = _in_order(list(sums), request, solution)

    def averages(name: str) -> Array:
        """One of the sums as averages, with axes for the effects, settings and groups first."""
        stacked = np.stack([getattr(sums[group], name).swapaxes(0, 1) for group in groups], 2)
        weights = np.array([sums[group].weight for group in groups])
        stacked = stacked.astype(float, copy=False)
        np.divide(stacked.T, weights[:, None, None], out=stacked.T)
        return np.asarray(stacked)

    A = averages("changes").reshape(-1, len(design.names)).repeat(len(outcomes) or 1, axis=0)
    joint = embed(solution.posterior, AffineMap(np.zeros(len(A)), A))
    lone = np.zeros(len(A), dtype=bool)
    if delta is not None:
        joint, lone = delta.posterior(averages("draws").reshape(len(A), -1).T)
    elif simulated is not None:
        joint = Draws(Sample(averages("draws").reshape(len(A), -1).T, {}, sample.chains))
    unidentified = (averages("unidentified") > 0).ravel().repeat(len(outcomes) or 1)
    rows = sum(each.rows for each in sums.values())
    title, notes = (
        _title(problem, request),
        _notes(problem, request, rows, None if delta else simulated),
    )
    index = _index(request, groups, outcomes)
    return MarginalEffects(problem, joint, A, unidentified, index, title, notes, lone)


def _in_order(groups: list[Group], request: Request, solution: Solution) -> list[Group]:
    """The groups, sorted by each label in turn; a factor of the model keeps its own order."""
    codings, ranks = solution.problem.likelihood.design.recipe.codings, []
    for name, labels in zip(request.by, zip(*groups, strict=True), strict=True):
        order = (*getattr(codings.get(name), "labels", ()), *sorted_levels(set(labels)))
        ranks.append({label: i for i, label in enumerate(dict.fromkeys(order))})
    return sorted(groups, key=lambda group: list(map(dict.get, ranks, group)))


def _index(request: Request, groups: list[Group], outcomes: Sequence[Any]) -> pd.Index:
    """A label for each effect, with a level for whatever else differs between them."""
    varied = {name: values for name, values in request.at.items() if len(values) > 1}
    last = [(outcome,) for outcome in outcomes] or [()]
    cells = itertools.product(request.labels, itertools.product(*varied.values()), groups, last)
    names = ["variable", *varied, *request.by, *(["outcome"] if outcomes else [])]
    if len(names) == 1:
        return pd.Index(request.labels)
    keys = [(label, *at, *group, *outcome) for label, at, group, outcome in cells]
    # Levels in the order of the rows, so that pandas finds the index sorted where it can.
    codes, levels = zip(*(pd.factorize(pd.Series(v)) for v in zip(*keys, strict=True)), strict=True)
    return pd.MultiIndex(levels, codes, names=names)


def _title(problem: Problem, request: Request) -> str:
    response = problem.likelihood.design.response
    kind = "elasticities of" if request.elasticity else "marginal effects on"
    return f"Average {kind} {(request.elasticity and logged(problem)) or response}"


def _notes(problem: Problem, request: Request, rows: int, simulated: Simulated | None) -> list[str]:
    design = problem.likelihood.design
    fixed = [f"{name} = {values[0]}" for name, values in request.at.items() if len(values) == 1]
    how = "Weighted averages" if design.weighted else "Averages"
    how += f" over {rows:,} rows" + (f", at {listing(fixed)}" if fixed else "")
    notes = [how + (f", from {len(simulated.sample.beta):,} draws." if simulated else ".")]
    if bases := [f"{r.name} = {r.levels[0]}" for r in request.regressors if r.levels]:
        kind = "Differences in the log" if request.elasticity else "Differences"
        notes.append(f"{kind} are from {listing(bases, 20)}.")
    if design.lags is not None:
        notes.append("Each effect holds the other lags fixed, so it is for one period alone.")
    return notes


class MarginalEffects:
    """The joint posterior of average marginal effects, as `fit.margins()` gives it.

    An effect goes by its variable's name. With several values in `at`, or with `by`, its name also
    has those values, as in ``educ[exper=10]``; `names` lists them all.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("log(wage) ~ educ * black + exper", br.datasets.load("wages"))
    >>> effects = fit.margins("educ", by="black")
    >>> effects.names
    ['educ[black=0]', 'educ[black=1]']
    >>> round(effects.prob("educ[black=0] > educ[black=1]"), 2)
    0.96
    """

    def __init__(
        self,
        problem: Problem,
        joint: Posterior,
        changes: Array,
        unidentified: Mask,
        index: pd.Index,
        title: str,
        notes: list[str],
        lone: Mask,
    ) -> None:
        self._problem, self._joint, self._changes = problem, joint, changes
        self._index, self._title, self._notes = index, title, notes
        self._estimability = problem.estimability.within(_DERIVATIVE_ERROR)
        self._unidentified = unidentified | lone  # the latter rest on one cluster
        self._no_estimate = unidentified | self._estimability.lacks_estimate(changes)
        self._no_spread = self._unidentified | self._estimability.lacks_spread(changes)

    @property
    def names(self) -> list[str]:
        """The name of each effect, as `marginal` and `prob` take it."""
        if self._index.nlevels == 1:
            return list(self._index)
        keys = self._index.names[1:]
        return [
            f"{label}[{', '.join(f'{k}={_text(v)}' for k, v in zip(keys, values, strict=True))}]"
            for label, *values in self._index
        ]

    @cached_property
    def _questions(self) -> Questions:
        return Questions(self._joint, self._problem, self.names)

    def _marginals(self) -> Iterator[Distribution]:
        """The effects' marginals, some at a time, since `by` can make thousands."""
        count, joint = len(self._index), self._joint
        for start in range(0, count, _AT_ONCE):
            if isinstance(joint, Draws):
                yield Empirical(joint.draws.beta[:, start : start + _AT_ONCE], joint.draws.chains)
            else:
                yield joint.linear(np.eye(min(_AT_ONCE, count - start), count, start))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each effect's `mean`, `sd`, `ci_lower`, `ci_upper` and `prob_positive`.

        They are NaN where the data do not identify the effect.
        """
        medians = self._problem.likelihood.medians
        table = np.vstack([describe(part, alpha, medians=medians) for part in self._marginals()])
        table[self._no_estimate, 0] = table[self._no_spread, 1:] = np.nan
        return pd.DataFrame(table, self._index.copy(), columns(medians))

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The table as it prints, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
        from bayesreg.report.tables import build_summary

        frame, notes = self.summary_frame(alpha), list(self._notes)
        headings = [*frame.columns[:2], f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "Pr(>0)"]
        if self._no_spread.any():
            names = listing(np.array(self.names)[self._no_spread].tolist(), 5)
            notes.append(f"There is no interval for {names}: {self._reason(self._no_spread)}.")
        table = pd.DataFrame(frame.to_numpy(), self.names, headings)
        return build_summary(self._title, [], [], [table], notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _reason(self, effects: Mask) -> str:
        if self._no_estimate[effects].any():
            return "the data do not identify it, since the columns are collinear"
        return self._estimability.reason(self._changes[effects])

    def _require(self, asked: Quantity | Statement) -> None:
        """Refuse a question that has no answer. A contrast may have one where its parts do not."""
        parts = linear_parts(asked, len(self._index))
        involved = np.asarray(parts.any(axis=0))
        lacking = self._estimability.lacks_spread(parts @ self._changes).any()
        if lacking or self._unidentified[involved].any():
            raise IdentificationError(
                f"{asked.text!r} has no answer: {self._reason(involved)}. Ask about effects that "
                "have an interval, or use at= or data= to average over other rows."
            )

    def marginal(self, expr: str) -> Marginal:
        """The posterior of an effect, or of any function of the effects."""
        quantity = self._questions.quantity(expr)
        self._require(quantity)
        return Marginal(expr, self._questions.marginal(quantity))

    def prob(self, expr: str) -> Probability:
        """The posterior probability of a statement such as ``"educ > exper"``."""
        statement = self._questions.statement(expr)
        self._require(statement)
        self._questions.refuse_point_hypotheses(statement)
        return self._questions.probability(statement)

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Joint draws of the effects, with a column for each of `names`; fresh unless seeded."""
        joint = self._joint.about(~self._no_spread)
        draws = joint.sample(check_count("size", size), generator(seed)).beta
        return pd.DataFrame(np.where(self._no_spread, np.nan, draws), columns=self.names)

    def plot(self, *, alpha: float = 0.05, ax: Any = None) -> Figure:
        """Each effect's mean and interval; with `at` or `by`, a subplot for each variable."""
        table = self.summary_frame(alpha).iloc[:, [0, 2, 3]]
        return plot_effects(table, self._title, alpha, ax)


def _text(value: object) -> str:
    """A value as a name has it: 10.0 is 10, and 0.1 + 0.2 is 0.3."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)
