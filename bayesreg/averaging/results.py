"""The results of `bma`: a fit like any other, and the posterior over models behind it."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_count
from bayesreg.averaging import plots
from bayesreg.averaging.enumeration import Enumeration
from bayesreg.averaging.model_priors import ModelPrior
from bayesreg.averaging.posterior import AveragedPosterior
from bayesreg.averaging.questions import AveragedPrior, AveragedQuestions
from bayesreg.averaging.search.exploration import Exploration
from bayesreg.design import TermColumns
from bayesreg.exceptions import IdentificationError, listing, warn
from bayesreg.inference.base import Simulation
from bayesreg.likelihoods.problem import Solution
from bayesreg.report.plots.figures import Axes, Figure
from bayesreg.results.regression import BayesRegressionResults, LinearModel
from bayesreg.results.summaries import Shown, data_facts, estimate_tables, model_lines
from bayesreg.results.views import PosteriorView

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary

_POOR_MCSE, _POOR_RHAT = 0.02, 1.1
_NOTABLE_SHARE, _NOTABLE_ERROR = 0.01, 1e-6  # probabilities that earn a note in the summary


class Candidates(LinearModel, Protocol):
    """A model whose terms may each be in or out."""

    terms: tuple[TermColumns, ...]

    def fit_terms(self, names: Iterable[str], simulation: Simulation) -> BayesRegressionResults:
        """The ordinary fit of some of the terms."""


class AveragedResults(BayesRegressionResults):
    """A posterior averaged over models, in which a slope is exactly zero when its term is out.

    Means, sds, intervals, probabilities, draws and predictions all come from that mixture.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bma("rating ~ .", br.datasets.load("attitude"), "g", model_prior="uniform")
    >>> round(fit.prob("learning != 0"), 3), round(fit.model_size, 2)
    (0.406, 2.11)
    >>> fit.top_models(2)["terms"].tolist()
    [('complaints',), ('complaints', 'learning')]
    """

    model: Candidates
    label_prefix = "average over "

    def __init__(self, model: Candidates, solution: Solution, model_prior: ModelPrior) -> None:
        super().__init__(model, solution)
        #: The prior over models.
        self.model_prior = model_prior
        assert isinstance(solution.posterior, AveragedPosterior)
        self._joint, self._average = solution.posterior, solution.posterior.average

    @cached_property
    def posterior(self) -> PosteriorView:
        """The posterior, with `marginal`, `prob`, `sample` and `summary`."""
        view = PosteriorView(self.problem, self._joint)
        view.questions = AveragedQuestions(self._joint, self.problem)
        return view

    @cached_property
    def prior(self) -> AveragedPrior:
        """The prior; ``prior.prob("x != 0")`` is a term's prior inclusion probability."""
        return AveragedPrior(self.problem, self.model, (self.model_prior, self._average))

    def _by_term(self, values: Array, name: str) -> "pd.Series[float]":
        names = [term.name for term in self.model.terms]
        return pd.Series(values[np.argsort(self._average.space.terms)], names, name=name)

    def _names(self, model: Mask) -> tuple[str, ...]:
        return tuple(self.model.terms[t].name for t in np.sort(self._average.space.terms[model]))

    @property
    def method(self) -> str:
        """How the models were weighed: "enumerate" or "mcmc"."""
        return "mcmc" if isinstance(self._average, Exploration) else "enumerate"

    @property
    def inclusion_probs(self) -> "pd.Series[float]":
        """The posterior probability that each term is in the model."""
        return self._by_term(self._average.inclusion, "inclusion_prob")

    @property
    def inclusion_mcse(self) -> "pd.Series[float]":
        """The Monte Carlo error of `inclusion_probs`; 0 after an enumeration."""
        return self._by_term(self._average.inclusion_mcse, "mcse")

    @property
    def model_size(self) -> float:
        """The posterior mean number of terms, counting `always` but not the intercept."""
        return float(self._average.inclusion.sum())

    @property
    def model_size_probs(self) -> "pd.Series[float]":
        """The posterior probability of each number of terms."""
        probs = np.pad(self._average.size_probs, (self._average.space.forced, 0))
        return pd.Series(probs, name="posterior_prob").rename_axis("size")

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The `n` most probable models, best first; after a search, of those that it met.

        Returns
        -------
        DataFrame
            `posterior_prob`, `log_bayes_factor` over the model with no terms, least squares'
            `rsquared` (within groups under `absorb`), `size`, and `terms`, a tuple of names.
        """
        average = self._average
        models, log_weights = average.best(check_count("n", n))
        if np.isnan(average.log_total.value):
            warn(
                "The search has seen too little of the models to say what share any one holds, so "
                "posterior_prob is NaN. The order and Bayes factors stand. Use more draws."
            )
        space, sizes = average.space, models.sum(axis=1)
        columns = {
            "posterior_prob": np.exp(log_weights - average.log_total.value),
            "log_bayes_factor": log_weights - space.log_prior[sizes - space.forced],
            "rsquared": np.maximum(1 - space.unexplained(models), 0),
            "size": sizes,
            "terms": [self._names(model) for model in models],
        }
        return pd.DataFrame(columns)

    def best_model(self) -> BayesRegressionResults:
        """The most probable model as an ordinary fit, on the same rows and with the same g."""
        return self._fit(self._average.best(1)[0][0])

    def median_model(self) -> BayesRegressionResults:
        """The fit of the terms that are more probably in than out, with the same rows and g."""
        space = self._average.space
        model = space.with_parents(self._average.inclusion[None] > 0.5)
        if np.isnan(space.unexplained(model)[0]):
            raise IdentificationError(
                f"The terms that are more probably in than out ({listing(self._names(model[0]))}) "
                "are collinear together, so there is no median model. Use best_model()."
            )
        return self._fit(model[0])

    def _fit(self, model: Mask) -> BayesRegressionResults:
        return self.model.fit_terms(self._names(model), self.problem.simulation)

    def diagnostics(self) -> pd.DataFrame:
        """After a search, each term's `inclusion_prob`, its `mcse`, `r_hat` and `ess`.

        `r_hat` is 1 when the chains agree. `ess` is the number of independent models that would
        give the same error.
        """
        if not isinstance(self._average, Exploration):
            return super().diagnostics()
        probs, errors = self.inclusion_probs, self.inclusion_mcse
        ess = (probs * (1 - probs) + 1 / self._average.draws) / errors**2
        rhat = self._by_term(self._average.rhat, "r_hat")
        return pd.concat([probs, errors, rhat, ess.rename("ess")], axis=1)

    @property
    def search_warning(self) -> str | None:
        """What is wrong with the search, if anything."""
        search = self._average
        if not isinstance(search, Exploration):
            return None
        faults = [] if search.settled else ["the chains were still finding better models"]
        if (imprecise := search.inclusion_mcse > _POOR_MCSE).any():
            faults.append(
                f"inclusion probabilities have Monte Carlo errors up to "
                f"{search.inclusion_mcse.max():.2g} ({listing(self._names(imprecise), 4)})"
            )
        if (disputed := search.rhat > _POOR_RHAT).any():
            faults.append(
                f"the chains disagree, with R-hat up to {search.rhat.max():.2f} "
                f"({listing(self._names(disputed), 4)})"
            )
        # Errors fall with the root of the draws; aim at half of what is tolerated.
        times = max(10, int((2 * np.fmin(search.inclusion_mcse, 0.5).max() / _POOR_MCSE) ** 2))
        advice = (
            f"Fit again with draws={times * search.draws}, drop near-duplicate terms, or expect "
            "fewer terms with a model_prior such as Bernoulli(0.1)."
        )
        return f"The search is unreliable: {'; '.join(faults)}. {advice}" if faults else None

    def summary(
        self, alpha: float = 0.05, *, keep: Any = None, drop: Any = None, kind: str = "equal-tailed"
    ) -> "Summary":
        """A statsmodels `Summary` of the average, with each term's inclusion probability."""
        from bayesreg.report.tables import build_summary

        average, space = self._average, self._average.space
        shown = Shown.read(self.posterior, alpha, keep, drop, kind)
        # g is left to marginal("g"): the empty model usually makes its mean infinite.
        frames, missing_moments = estimate_tables(self.posterior, ["sigma"], shown)
        inclusion = np.ones(len(frames[0]))
        inclusion[space.columns] = average.inclusion[space.term_of_column]
        frames[0]["Pr(in)"] = np.where(self._no_spread, np.nan, inclusion)
        frames[0] = frames[0].iloc[shown.rows]
        title, notes = "Bayesian Model Averaging Results", self._notes(shown) + missing_moments
        return build_summary(title, self._facts(), self._lines(), frames, notes)

    def _facts(self) -> list[tuple[str, str]]:
        average = self._average
        if isinstance(average, Exploration):
            search = f"search, {average.chains} chains"
            method = [("Method", search), ("Steps", f"{average.draws:,}")]
        else:
            assert isinstance(average, Enumeration)
            method = [("Method", "enumeration"), ("Models", f"{average.count:,}")]
        return [
            *data_facts(self.model.design),
            *self._measures(),
            *method,
            ("Candidate terms", f"{len(self.model.terms):,}"),
            ("Mean model size", f"{self.model_size:.2f}"),
        ]

    def _lines(self) -> list[tuple[str, str]]:
        average, lines = self._average, model_lines(self.model, self.problem)
        lines.insert(1, ("Model prior", self.model_prior.describe()))
        if forced := self._names(np.arange(len(self.model.terms)) < average.space.forced):
            lines.append(("Always in", listing(forced, 20)))
        (best,), (log_weight,) = average.best(1)
        share = np.exp(log_weight - average.log_total.value)
        chance = "" if np.isnan(share) else f" (probability {share:.3g})"
        return [*lines, ("Best model", (listing(self._names(best), 20) or "no terms") + chance)]

    def _notes(self, shown: Shown) -> list[str]:
        average, level = self._average, f"{100 * (1 - shown.alpha):g}%"
        notes = [
            "Pr(in) is the probability that the term is in the model; otherwise its slope is 0. "
            f"Intervals are {shown.intervals}, with probability at least {level}."
        ]
        if isinstance(average, Exploration):
            notes.append(
                f"The largest Monte Carlo error of Pr(in) is {average.inclusion_mcse.max():.2g}, "
                f"and the largest R-hat between chains {average.rhat.max():.3f}; see diagnostics()."
            )
            fitted = self._joint.fitted
            if fitted.weights[fitted.q >= average.space.df - 2].sum() > _NOTABLE_SHARE:
                notes.append(
                    "Some probable models have almost as many columns as rows. A few of them have "
                    "huge slopes, so the search's sds are rough; rely on the intervals."
                )
        elif self._joint.sampling_error() > _NOTABLE_ERROR:
            notes.append(
                "Means, sds and Pr(in) are exact. Intervals and Pr(>0) rest on the leading models "
                "and a sample of the others; marginal(name).mcse has the error."
            )
        if not average.space.full_rank:
            notes.append("Models with collinear terms, or too many for the rows, have no weight.")
        return notes + ([self.search_warning] if self.search_warning else [])

    def plot_inclusion(self, n: int = 50, *, ax: Axes | None = None) -> Figure:
        """Bars for the `n` highest inclusion probabilities, with a search's error bars."""
        probs, errors = self.inclusion_probs, self.inclusion_mcse
        return plots.inclusion(probs, errors, check_count("n", n), ax)

    def plot_models(self, n: int = 100, *, terms: int = 50, ax: Axes | None = None) -> Figure:
        """The `n` best models as columns as wide as their probabilities, shaded by slopes' signs.

        The rows are the most probable `terms` among those that these models use.
        """
        average, space = self._average, self._average.space
        models, log_weights = average.best(check_count("n", n))
        signs = space.signs(models)[:, np.argsort(space.terms)]
        known = not np.isnan(average.log_total.value)
        total = average.log_total.value if known else np.logaddexp.reduce(log_weights)
        shares, rows = np.exp(log_weights - total), check_count("terms", terms)
        return plots.models(self.inclusion_probs, signs, shares, known, rows, ax)
