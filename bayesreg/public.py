"""Every public name. The package loads this on first use."""

import bayesreg.datasets as datasets
from bayesreg.api import bayes_ols, compare
from bayesreg.averaging.model import AveragedModel, bma
from bayesreg.averaging.model_priors import Bernoulli, BetaBinomial
from bayesreg.averaging.results import AveragedResults
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import (
    BayesRegError,
    BayesRegWarning,
    ComparisonError,
    DataError,
    FormulaError,
    IdentificationError,
    PriorError,
)
from bayesreg.instruments.model import bayes_iv
from bayesreg.instruments.results import InstrumentedResults
from bayesreg.likelihoods.autoregressive import AR
from bayesreg.likelihoods.heteroskedastic import Heteroskedastic
from bayesreg.likelihoods.random_intercept import RandomIntercept
from bayesreg.likelihoods.student.model import StudentT
from bayesreg.models.families import (
    ConjugateModel,
    FlatModel,
    GPriorModel,
    NormalModel,
    ShrinkageModel,
)
from bayesreg.outcomes import (
    bayes_logit,
    bayes_negbin,
    bayes_ordered,
    bayes_poisson,
    bayes_probit,
    bayes_tobit,
)
from bayesreg.priors.g import GPrior, HyperG, HyperGN, ZellnerSiow
from bayesreg.priors.normal import Conjugate, Flat, Normal
from bayesreg.priors.shrinkage import Horseshoe, Lasso, Ridge
from bayesreg.results.base import PosteriorResults
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.contrasts import JointTest, SeparateTests, TermTests
from bayesreg.results.loo import LooResults
from bayesreg.results.margins.effects import MarginalEffects
from bayesreg.results.outcomes import OutcomeResults
from bayesreg.results.prediction import PredictionResults
from bayesreg.results.prior_view import PriorView
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.views import PosteriorView

__all__ = [
    "AR",
    "AveragedModel",
    "AveragedResults",
    "BayesFactor",
    "BayesRegError",
    "BayesRegWarning",
    "BayesRegressionResults",
    "Bernoulli",
    "BetaBinomial",
    "ComparisonError",
    "Conjugate",
    "ConjugateModel",
    "DataError",
    "Flat",
    "FlatModel",
    "FormulaError",
    "GPrior",
    "GPriorModel",
    "Heteroskedastic",
    "Horseshoe",
    "HyperG",
    "HyperGN",
    "IdentificationError",
    "InstrumentedResults",
    "JointTest",
    "Lasso",
    "LooResults",
    "Marginal",
    "MarginalEffects",
    "Normal",
    "NormalModel",
    "OutcomeResults",
    "PosteriorResults",
    "PosteriorView",
    "PredictionResults",
    "PriorError",
    "PriorView",
    "RandomIntercept",
    "Ridge",
    "SeparateTests",
    "ShrinkageModel",
    "StudentT",
    "TermTests",
    "ZellnerSiow",
    "bayes_iv",
    "bayes_logit",
    "bayes_negbin",
    "bayes_ols",
    "bayes_ordered",
    "bayes_poisson",
    "bayes_probit",
    "bayes_tobit",
    "bma",
    "compare",
    "datasets",
]
