"""Models of such responses whose rows depend on each other: sandwiches and random intercepts."""

from dataclasses import replace
from typing import Any

from bayesreg.design import Design, ExtraColumns
from bayesreg.exceptions import BayesRegError, DataError, IdentificationError, PriorError
from bayesreg.inference.base import Simulation
from bayesreg.likelihoods.outcomes.family import Family
from bayesreg.likelihoods.outcomes.grouped import GroupedOutcome
from bayesreg.likelihoods.outcomes.robust import OutcomeSandwich, RobustOutcome
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.random_intercept import RandomIntercept
from bayesreg.likelihoods.sandwich.cov_type import CovType
from bayesreg.models.arguments import check_cov_type
from bayesreg.models.families import FlatModel, NormalModel
from bayesreg.models.outcomes import OutcomeModel
from bayesreg.priors.base import Prior
from bayesreg.priors.normal import Flat, Normal


def read_dependence(family: Family, prior: Prior, covariance: CovType, errors: Any) -> ExtraColumns:
    """Check `errors` and the sandwich against each other, and return the columns they read."""
    if not (errors is None or isinstance(errors, RandomIntercept)):
        raise PriorError(
            f"bayes_{family.name} has no errors={errors!r:.60}. Give "
            'errors=RandomIntercept("group"), or use cluster= for robust intervals.'
        )
    if covariance.kind in ("HC2", "HC3"):
        raise BayesRegError(
            f"{covariance.argument} corrects the residuals of least squares, and "
            f'bayes_{family.name} has none. Use cov_type="HC1" or, to correct for leverage, give '
            "cluster= a different label for each row."
        )
    # Only the tobit's g-prior is scaled by an error variance.
    check_cov_type(covariance, prior if family.has_variance else Flat(), errors)
    return ExtraColumns(covariance.keywords.pop("groups", None), errors.groups if errors else None)


def outcome_model(
    design: Design, family: Family, prior: Prior, covariance: CovType
) -> OutcomeModel:
    """The model that the design's groups, or a kind of sandwich, call for."""
    if covariance.kind != "nonrobust":
        design = design.with_time() if covariance.kind == "HAC" else design
        return RobustOutcomeModel(design, family, prior, covariance)
    return (OutcomeModel if design.grouping is None else GroupedOutcomeModel)(design, family, prior)


class RobustOutcomeModel(OutcomeModel):
    """A family under a sandwich posterior, which the linear model's exact routines compute."""

    def __init__(self, design: Design, family: Family, prior: Prior, covariance: CovType) -> None:
        super().__init__(design, family, prior)
        plain, self.bound_prior = self.likelihood, replace(self.bound_prior, zellner=False)
        sandwich = OutcomeSandwich(design, covariance, plain=plain)
        self.likelihood = RobustOutcome(design, self.family, kept=plain.kept, sandwich=sandwich)

    @property
    def prior_in_words(self) -> str:
        """The coefficients' prior. The other parameters' is flat."""
        return super().prior_in_words.removesuffix("; sqrt(alpha) ~ exponential(1)")

    def problem(self, simulation: Simulation) -> Problem:
        flat = self.bound_prior.flat.all()
        routine = FlatModel.routines[Flat] if flat else NormalModel.routines[Normal]
        return replace(super().problem(simulation), routine=routine)


class GroupedOutcomeModel(OutcomeModel):
    """A family with random intercepts."""

    def __init__(self, design: Design, family: Family, prior: Prior) -> None:
        super().__init__(design, family, prior)
        self.likelihood = GroupedOutcome(design, self.family, kept=self.likelihood.kept)
        if len(self.likelihood.levels) < 2:
            raise DataError(
                f"{design.grouping} has one group, and random intercepts need at least two."
            )
        # Only a Poisson has no error or dispersion of its own for a lone row's effect to mimic.
        if family.name != "poisson" and len(self.likelihood.levels) == design.statistic.n:
            raise IdentificationError(
                f"Each group of {design.grouping} has one row, so its effect cannot be told from "
                "that row's own error, and the data do not identify tau. Fit without errors=, or "
                "name a column whose groups have several rows."
            )

    @property
    def prior_in_words(self) -> str:
        """The prior as the summary describes it."""
        return f"{super().prior_in_words}; tau ~ exponential with mean {self.family.unit:.3g}"
