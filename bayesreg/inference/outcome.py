"""What every inference routine takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesreg.posterior.protocol import Estimate, Posterior
from bayesreg.progress import Progress


@dataclass(frozen=True)
class Simulation:
    """How to simulate, where that is needed."""

    draws: int = 4000
    seed: int = 0
    progress: Progress = "auto"

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that no answer depends on what came before."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def independent_draws(self, k: int) -> int:
        """Independent draws cost so little that small models take many more than `draws`."""
        return self.draws * min(max(500 // max(k, 1), 1), 25)


@dataclass(frozen=True)
class Known:
    """Evidence that needs no further work."""

    value: float

    def __call__(self) -> Estimate:
        return Estimate(self.value)


@dataclass(frozen=True)
class Inference:
    """A posterior, and log p(y) with density 1 for a flat coefficient and 1/σ² for `nu = 0`.

    `log_evidence` is called at most once, on first use. It must pickle, and may raise a
    ComparisonError where no reliable estimate can be made.
    """

    posterior: Posterior
    log_evidence: Callable[[], Estimate]
