"""What a family of responses must provide, given each row's linear index η = x'β + offset."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.inference.contributions import Contributions, Squares
from bayesreg.inference.restriction import Substitution
from bayesreg.linalg.triangular import log_determinant
from bayesreg.posterior.base import Parameter, Sample
from bayesreg.priors.base import BoundPrior

#: S values of each parameter beside β, as columns that broadcast against (S, m) indices.
Values: TypeAlias = Mapping[str, Array]
#: A quantity to predict, as a function of the indices and those values.
Prediction: TypeAlias = Callable[[Array, Values], Array]


class Observations(NamedTuple):
    """Some rows, on the columns of the coefficients that are left free."""

    X: Array  # (n, k)
    offset: Array
    y: Array
    weights: Array  # how many times each row counts

    def coefficients(self, indices: Array | float) -> Array:
        """The β whose indices are nearest to these."""
        target = indices - self.offset
        if not target.any():
            return np.zeros(self.X.shape[1])
        return np.asarray(np.linalg.lstsq(self.X, target)[0])


def observations(rows: Rows, substitution: Substitution | None = None) -> Observations:
    """A design's rows, on the columns of the coefficients that equalities leave free."""
    X, n = rows.X, len(rows.X)
    offset = np.zeros(n) if rows.offset is None else rows.offset
    if substitution is not None:
        X, offset = X @ substitution.basis, offset + X @ substitution.origin
    return Observations(X, offset, rows.y, rows.counts.astype(float))


def index(X: Array, others: Array, offset: Array | float = 0.0) -> Array:
    """A (d + 1, n) index, from its (n, k) weights on β, (m, n) on the rest, and its offset."""
    return np.vstack([X.T, others, np.broadcast_to(offset, len(X))])


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a response given its index.

    It is fitted in *working parameters*: k that stand for β, then one for each of `parameters`.
    """

    #: Flat coefficients have the same meaning, and so cancel in a Bayes factor, within a kind.
    kind: ClassVar[str]
    #: Whether the response may be labels.
    labelled: ClassVar[bool] = False
    #: Whether cut points take the intercept's place, and whether there is an error variance σ².
    cut_points: ClassVar[bool] = False
    has_variance: ClassVar[bool] = False
    #: How many of the last working parameters are scales whose posterior may be far from normal.
    scales: ClassVar[int] = 0

    @property
    @abstractmethod
    def name(self) -> str:
        """The model's name, which follows "bayes_" in the function that fits it."""

    @abstractmethod
    def describe(self, response: str) -> str:
        """The model in words, for the summary."""

    @property
    def unit(self) -> float:
        """The sd of an index that one row's information gives: √c in the g-prior."""
        return 1.0

    @property
    def measure(self) -> Hashable:
        """What the likelihood is a density against. Only fits that share it can be compared."""
        return "probabilities"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest response."""
        return 0.0, np.inf

    @property
    def levels(self) -> Array | None:
        """Every possible response, if they are few."""
        return None

    def for_design(self, design: Design, kept: Rows | None) -> Self:
        """The family with what it learns from the response. `kept` are the rows, if at hand."""
        return self

    @abstractmethod
    def possible(self, y: Array) -> Mask:
        """Which responses the model can produce."""

    @abstractmethod
    def complaint(self, response: str, found: str) -> str:
        """The error for responses that it cannot; `found` has their values and rows."""

    # Fitting

    @abstractmethod
    def contributions(self, data: Observations) -> list[Contributions]:
        """The log likelihood of some rows, in the working parameters."""

    @abstractmethod
    def start(self, data: Observations) -> Array:
        """Working parameters at which the likelihood is not zero."""

    def other_starts(self, data: Observations, prior: BoundPrior) -> list[Array]:
        """Working parameters near any further modes that the prior may give."""
        return []

    def log_prior(self, prior: BoundPrior) -> tuple[list[Contributions], float]:
        """The log prior of the working parameters: its contributions and a constant.

        A flat coefficient has density 1/`unit`, so that it means the same under either link.
        """
        root, (p, m) = prior.rows(), (len(prior.root), len(self.parameters))
        normal = Squares(index(root, np.zeros((m, p)), -root @ prior.mean)[None], np.ones(p))
        flat = prior.flat.sum() + len(self.flat_parameters)
        return [normal], log_determinant(prior.root) - flat * float(np.log(self.unit))

    def check(self, data: Observations, prior: BoundPrior) -> None:  # noqa: B027
        """Refuse a posterior that is improper for another reason than separation."""

    def tail_indices(self, data: Observations, prior: BoundPrior) -> tuple[float, dict[str, float]]:
        """The orders below which β, and any of `parameters`, have posterior moments."""
        return np.inf, {}

    def natural(self, points: Array) -> Sample:
        """β and `parameters` at (S, d) working parameters."""
        k = points.shape[1] - len(self.parameters)
        others = {name: points[:, k + j].copy() for j, (name, _) in enumerate(self.parameters)}
        return Sample(points[:, :k], others)

    def working(self, sample: Sample) -> Array:
        """The inverse of `natural`."""
        return np.column_stack([sample.beta, *(sample.parameters[n] for n, _ in self.parameters)])

    @property
    def flat_parameters(self) -> tuple[str, ...]:
        """Those of `parameters` whose prior is flat."""
        return ()

    def prior_parameters(self) -> Mapping[str, Distribution]:
        """The prior marginal of each of `parameters` but σ²."""
        return {}

    def describe_prior(self, linear: str) -> str:
        """The prior in words, given the words that a linear model would use."""
        return linear.removesuffix("; p(sigma^2) ~ 1/sigma^2")

    # Predicting

    @abstractmethod
    def mean(self, eta: Array, values: Values) -> Array:
        """The expected response."""

    def responses(self, eta: Array, values: Values) -> Array:
        """The usual predictions, (·, S, m): the mean, or else each of `shares`."""
        return self.mean(eta, values)[None]

    @abstractmethod
    def slopes(self, eta: Array, values: Values) -> Array:
        """Their derivatives in the index."""

    @abstractmethod
    def variance(self, eta: Array, values: Values) -> Array: ...

    @abstractmethod
    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        """Pr(response ≤ y)."""

    @abstractmethod
    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        """A response for each index."""

    @property
    def shares(self) -> tuple[Hashable, ...]:
        """The levels whose probabilities are the usual prediction, where the mean is not."""
        return ()

    @property
    def predictions(self) -> dict[Hashable, Prediction]:
        """What `which=` can ask for."""
        return {"mean": self.mean, "linear": lambda eta, _: eta}
