"""What an enumeration and a search have in common: a posterior over models."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.shrinkage import Shrinkage
from bayesreg.averaging.space import ModelSpace
from bayesreg.posterior.base import Estimate


class Moments(NamedTuple):
    """The averaged posterior's moments, in the space's units and order."""

    mean: Array  # of the slopes
    root: Array  # F, where their covariance is F'F
    squares: float  # E S, which is (m − 2) E σ²


@dataclass(frozen=True)
class WeightedModels:
    """Models whose weighted sums estimate the posterior's without bias."""

    models: Mask
    weights: Array
    own: Array  # the share of each weight that is the model's own; 1 unless it was sampled
    chains: Indices | None = None  # where a search met each; otherwise they are independent


class ModelAverage(Protocol):
    """A posterior over the models of `space`."""

    space: ModelSpace
    shrinkage: Shrinkage
    inclusion: Array  # probability of each term
    exclusion: Array  # 1 − inclusion, with all its digits when small
    inclusion_mcse: Array
    size_probs: Array  # of 0, 1, 2, ... optional terms
    moments: Moments | None  # where they are known exactly

    @property
    def log_total(self) -> Estimate:
        """log Σ exp(log weight), where a model's weight is prior × Bayes factor."""

    @property
    def log_prior_mass(self) -> Estimate:
        """The log prior probability of the models that heredity and rank allow."""

    def best(self, count: int) -> tuple[Mask, Array]:
        """The `count` most probable models, best first, and their log weights."""

    def representatives(self, rng: np.random.Generator) -> WeightedModels:
        """All the models, or a sample that stands for them."""
