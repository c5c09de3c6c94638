"""The interfaces of a model and of a fit, for the code that lies below their classes."""

from typing import Any, Protocol, runtime_checkable

from bayesreg._util.arrays import Array
from bayesreg.design import Design
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.priors.base import Prior


class Model(Protocol):
    """A design joined to a prior."""

    design: Design
    specification: Prior

    def results(self, solution: Solution) -> Any:
        """The `PosteriorResults` of a solution."""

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


@runtime_checkable
class Fit(Protocol):
    """What comparing or labelling a fit needs of `PosteriorResults`, which imports that code."""

    model: Model
    problem: Problem
    solution: Solution
    label_prefix: str

    @property
    def df_model(self) -> int: ...
