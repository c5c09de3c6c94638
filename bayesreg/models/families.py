"""One model class for each family of priors. `bayes_ols` picks among them."""

from bayesreg.exceptions import PriorError
from bayesreg.models.base import BayesModel
from bayesreg.priors.bound import Prior
from bayesreg.priors.default import GPrior, Ridge, ShrinkagePrior, ZellnerPrior
from bayesreg.priors.stated import Conjugate, Flat, Normal


class FlatModel(BayesModel):
    """Regression under p(β, σ²) ∝ 1/σ².

    Examples
    --------
    >>> FlatModel([1.0, 3.0, 2.0, 5.0], [[1, 0], [1, 1], [1, 2], [1, 3]]).fit().params.round(1)
    const    1.1
    x1       1.1
    dtype: float64
    """

    accepts, default = Flat, Flat()


class ConjugateModel(BayesModel):
    """Regression under the normal–inverse gamma prior, `Conjugate`.

    Examples
    --------
    >>> model = ConjugateModel([1.0, 3.0], [[1], [1]], Conjugate(0, V=0.5, nu=3, s2=1))
    >>> model.fit().params.round(1).tolist()
    [1.0]
    """

    accepts = Conjugate


class NormalModel(BayesModel):
    """Regression under `Normal`, a prior on β that is independent of σ².

    Examples
    --------
    >>> model = NormalModel([1.0, 3.0, 2.0], [[1], [1], [1]], Normal(2, sd=1))
    >>> model.fit().params.round(1).tolist()
    [2.0]
    """

    accepts = Normal


class GPriorModel(BayesModel):
    """Regression under `GPrior` (the default), `HyperG`, `HyperGN` or `ZellnerSiow`.

    Examples
    --------
    >>> import bayesreg as br
    >>> GPriorModel.from_formula("price ~ lotsize", br.datasets.load("houses")).prior
    Prior: Zellner's g-prior on the slopes, g = 546 (n); flat intercept; p(sigma^2) ~ 1/sigma^2
    """

    accepts, default = ZellnerPrior, GPrior()


class ShrinkageModel(BayesModel):
    """Regression under `Ridge` (the default), `Lasso` or `Horseshoe`.

    Examples
    --------
    >>> import bayesreg as br
    >>> ShrinkageModel.from_formula("y ~ .", br.datasets.load("growth")).fit().nobs
    72
    """

    accepts, default = ShrinkagePrior, Ridge()


def model_class(prior: Prior) -> type[BayesModel]:
    for family in (FlatModel, ConjugateModel, NormalModel, GPriorModel, ShrinkageModel):
        if isinstance(prior, family.accepts):
            return family
    raise PriorError(f"No model class takes a {type(prior).__name__}.")
