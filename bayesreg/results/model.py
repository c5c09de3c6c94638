"""What results need from the model that was fitted, which lies in a layer above them."""

from typing import Any, Protocol, Self

from bayesreg._util.arrays import Array
from bayesreg.design import Design
from bayesreg.inference.base import Simulation
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.problem import Problem
from bayesreg.priors.base import Prior


class Model(Protocol):
    """A design joined to a prior."""

    design: Design
    specification: Prior
    errors: ErrorModel | None

    @property
    def prior_in_words(self) -> str: ...

    @property
    def constant(self) -> Array | None:
        """The c with Xc = 1, if the columns span a constant; zeros under absorbed effects."""

    @property
    def endog(self) -> Array: ...

    @property
    def exog(self) -> Array: ...

    @property
    def endog_names(self) -> str: ...

    @property
    def exog_names(self) -> list[str]: ...

    def problem(self, simulation: Simulation) -> Problem:
        """The likelihood and the prior, with no restriction."""

    def extended(self, new_data: Any, weights: Any, absorb: Any) -> Self:
        """The same model on its own rows and the new ones."""
