"""The exact posterior over models, from one walk over all of them."""

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import Progress, progress_bar
from bayesreg.averaging.average import Moments, WeightedModels
from bayesreg.averaging.sampling import Largest, PrioritySample
from bayesreg.averaging.shrinkage import FixedG, Shrinkage
from bayesreg.averaging.space import ModelSpace
from bayesreg.averaging.tree import Tree
from bayesreg.posterior.base import Estimate

MOST_MODELS = 2**30
_KEPT_WHOLE = 2**16  # up to this many models, all are remembered
_SAMPLED = 2**13  # past that, this many stand for them
_BEST = 1000


def estimated_seconds(space: ModelSpace, shrinkage: Shrinkage) -> float:
    """A rough cost of enumerating, from sizes alone so that the choice of method is repeatable."""
    if space.count > MOST_MODELS:
        return np.inf
    undecided = space.widths[space.forced :][::-1].cumsum()[::-1]
    nodes = np.minimum(2.0 ** np.arange(space.optional), space.count)
    per_model = 1e-7 if isinstance(shrinkage, FixedG) else 2e-7
    return float(space.count * per_model + 4e-10 * nodes @ undecided.astype(float) ** 3)


class Enumeration:
    """A `ModelAverage` with no Monte Carlo error."""

    def __init__(
        self, space: ModelSpace, shrinkage: Shrinkage, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.space, self.shrinkage, self._progress = space, shrinkage, progress
        sample = PrioritySample(_KEPT_WHOLE if space.count <= _KEPT_WHOLE else _SAMPLED, rng)
        tree, self.moments, self._best = self._walk(_BEST, sample)
        self._sample = sample.weighted()

        total = tree.by_size.sum()
        tree.with_and_without[0, : space.forced] = total
        self.inclusion, self.exclusion = tree.with_and_without / tree.with_and_without.sum(axis=0)
        self.inclusion_mcse: Array = np.zeros(len(space.widths))
        self.size_probs: Array = tree.by_size / total
        self.count = int(tree.counts.sum())
        self.log_total = Estimate(float(tree.peak + np.log(total)))
        present = tree.counts > 0
        by_size = np.log(tree.counts[present]) + space.log_prior[present]
        self.log_prior_mass = Estimate(float(np.logaddexp.reduce(by_size)))

    def best(self, count: int) -> tuple[Mask, Array]:
        codes, log_weights = self._best
        if len(codes) < min(count, self.count):
            codes, log_weights = self._walk(count, None)[2]
        order = np.argsort(-log_weights, kind="stable")[:count]
        return self.space.decode(codes[order]), log_weights[order]

    def representatives(self, rng: np.random.Generator) -> WeightedModels:
        codes, own, standing_for = self._sample
        weights = np.exp(standing_for - self.log_total.value)
        return WeightedModels(self.space.decode(codes), weights, np.exp(own - standing_for))

    def _walk(
        self, keep: int, sample: PrioritySample | None
    ) -> tuple[Tree, Moments | None, tuple[Indices, Array]]:
        best = Largest(keep)
        with progress_bar(self._progress, "Enumerating", self.space.count, " models") as advance:

            def visit(codes: Indices, log_weights: Array) -> None:
                best.offer(log_weights, codes, log_weights)
                if sample is not None:
                    sample.add(codes, log_weights)
                advance(len(codes))

            tree = Tree(self.space, self.shrinkage, visit)
            whole = tree.walk()
        # The tree holds s first and the slopes backwards.
        p = len(self.space.columns)
        mean, root = whole.mean[::-1, 0][:p], whole.root[:, ::-1, 0][:, :p]
        return tree, Moments(mean, root, tree.squares / tree.by_size.sum()), best.collect()
