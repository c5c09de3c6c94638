"""Every public name. The package loads this on first use."""

import bayesreg.datasets as datasets
from bayesreg.api import bayes_ols, compare
from bayesreg.exceptions import (
    BayesRegError,
    BayesRegWarning,
    ComparisonError,
    DataError,
    FormulaError,
    IdentificationError,
    PriorError,
)
from bayesreg.models.averaged import AveragedModel, bma
from bayesreg.models.families import (
    ConjugateModel,
    FlatModel,
    GPriorModel,
    NormalModel,
    ShrinkageModel,
)
from bayesreg.posterior.marginal import Marginal
from bayesreg.priors.default import GPrior, Horseshoe, HyperG, HyperGN, Lasso, Ridge, ZellnerSiow
from bayesreg.priors.errors import AR, Heteroskedastic, RandomIntercept, StudentT
from bayesreg.priors.model_space import Bernoulli, BetaBinomial
from bayesreg.priors.stated import Conjugate, Flat, Normal
from bayesreg.results.averaged import AveragedResults
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.loo import LooResults
from bayesreg.results.prediction import PredictionResults
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.views import PosteriorView, PriorView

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
    "Lasso",
    "LooResults",
    "Marginal",
    "Normal",
    "NormalModel",
    "PosteriorView",
    "PredictionResults",
    "PriorError",
    "PriorView",
    "RandomIntercept",
    "Ridge",
    "ShrinkageModel",
    "StudentT",
    "ZellnerSiow",
    "bayes_ols",
    "bma",
    "compare",
    "datasets",
]
