"""What the dynamic forecast of any model offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Rows
from bayesreg.design.dynamics import Dynamics
from bayesreg.distributions.base import Distribution
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.problem import Solution

_QUICK_ROWS = 50  # rows for which `draws` pairs of paths are quick; fewer rows take more paths
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class Forecast(ABC):
    """The predictive distribution of new rows that take lags from each other."""

    solution: Solution
    dynamics: Dynamics
    rows: Rows  # with no NaN among the weights
    weightless: Mask  # the rows that lacked a weight or offset, and so have no response
    levels: bool  # whether to add to a differenced response what it subtracts

    @cached_property
    def _fixed(self) -> Array:
        return self.dynamics.fixed_columns()

    @property
    def _size(self) -> int:
        """The number of draws behind every summary."""
        simulation, count = self.solution.problem.simulation, len(self.rows.X)
        size = int(simulation.draws * np.clip(np.sqrt(_QUICK_ROWS / count), 1 / 4, 5))
        if size * count > _MOST_CELLS:
            raise BayesRegError(
                f"A dynamic forecast of {count:,} rows on {size:,} paths would not fit in memory. "
                f"Predict at most {_MOST_CELLS // size:,} rows a call, with all the periods of a "
                "unit together, or fit with fewer draws."
            )
        return size

    def linked(self) -> tuple[Indices, Self]:
        """The rows that the simulation needs, and their forecast, which ignores the others."""
        at, dynamics = self.dynamics.linked()
        return at, replace(
            self, dynamics=dynamics, rows=self.rows.take(at), weightless=self.weightless[at]
        )

    @property
    @abstractmethod
    def complete(self) -> Mask:
        """The rows that have all their inputs, as do the rows whose responses they need."""

    @abstractmethod
    def distribution(self, at: Indices, obs: bool, one_step: float) -> Distribution:
        """Some rows' marginals. A one-step forecast has moments below the order `one_step`."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator, obs: bool) -> Array:
        """(size, m) joint draws of the responses, or without `obs` of their expectations."""
