"""The averaged posterior as a finite mixture, with a component for each model and value of g.

Columns stand as in the `ModelSpace`, where they and the response have unit length.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.averaging.average import ModelAverage, WeightedModels, WeightedSample, thin
from bayesreg.averaging.batched import solve_triangles
from bayesreg.averaging.bayes_factors import FixedG, ModelMoments
from bayesreg.linalg.triangular import add_rows

WHOLE = 2**16  # a mixture with up to this many components is kept whole
SAMPLED = 2**12  # a larger one is represented by this many
_NODES_A_MODEL = 16  # about how many values of g matter within one model
_STORED_NUMBERS = 2**24  # in the models' factors, which bounds their count when terms are wide
_FEWEST_MODELS = 64  # that are fitted, however wide
_NEGLIGIBLE = 1e-13  # a probability that would not show in any answer
_SWEEPS = 3  # of raking, which starts close to its targets


class Batch(NamedTuple):
    """Least squares for models with q columns each."""

    models: Indices  # (B,)
    columns: Indices  # (B, q)
    slopes: Array  # (B, q)
    root: Array  # (B, q, q), with (X'X)⁻¹ = root root'

    def select(self, which: Mask) -> "Batch":
        return Batch(self.models[which], self.columns[which], self.slopes[which], self.root[which])


@dataclass(frozen=True)
class Components(WeightedSample):
    """Components of the mixture: a model and a value of g each."""

    model: Indices
    shrinkage: Array  # s = g / (1 + g)
    squares: Array  # S

    def given(self, loc: Array, variance: Array) -> tuple[Array, Array]:
        """Each one's Aβ has location s Ab, and m times its squared scale is S s A(X'X)⁻¹A'."""
        return self.shrinkage[:, None] * loc, (self.squares * self.shrinkage)[:, None] * variance


class FittedModels:
    """The models that represent `average`, each fitted by least squares."""

    def __init__(self, average: ModelAverage, rng: np.random.Generator) -> None:
        self.average, self.space, self.g_prior = average, average.space, average.g_prior
        self.sample, self.limit = _models_to_fit(average, rng)
        self.weights = self.sample.weights
        self.q, self.u = np.empty(len(self.weights), dtype=np.intp), np.empty(len(self.weights))
        self.batches = []
        for models, columns, R in self.space.factorize(self.sample.models):
            slopes, inverse = solve_triangles(R)
            self.q[models], self.u[models] = len(columns), R[-1, -1] ** 2
            root = np.ascontiguousarray(inverse.transpose(2, 0, 1))
            self.batches.append(Batch(models, columns.T, slopes.T, root))
        self._seed = int(rng.integers(2**63))

    @cached_property
    def components(self) -> Components:
        """The components that the marginals of coefficients are mixed over."""
        g, given = self.g_prior.nodes(self.q, self.u)
        given[given < _NEGLIGIBLE] = 0.0
        joint = (given * self.weights[:, None]).ravel()
        kept, weights = thin(joint, max(self.limit, len(self.q)), np.random.default_rng(self._seed))
        model, node = np.divmod(kept, len(g))
        own = self.sample.own[model] * (joint[kept] / weights)
        rest = 1 / (1 + g[node])
        chains = None if self.sample.chains is None else self.sample.chains[model]
        shrinkage = g[node] * rest
        squares = rest + shrinkage * self.u[model]
        return Components(weights / weights.sum(), own, chains, model, shrinkage, squares)

    @cached_property
    def fewer_components(self) -> Components:
        """A sample of them for predictions, which come by the thousand."""
        whole = self.components
        if whole.exact and len(whole.weights) <= SAMPLED:
            whole = replace(whole, weights=np.where(whole.weights > _NEGLIGIBLE, whole.weights, 0))
        return whole.thinned(SAMPLED, np.random.default_rng(self._seed))

    def raked(self, components: Components) -> Components:
        """A sample of components, reweighted to have each term as often as the posterior does."""
        own, models = components.own, self.sample.models[components.model]
        sample = WeightedModels(components.weights, own, None, models)
        return replace(components, weights=_rake(sample, self.average))

    def project(self, A: Array, wanted: Indices) -> tuple[Array, Array]:
        """Ab and the diagonal of A(X'X)⁻¹A' in the `wanted` models, one row a model."""
        needed = np.bincount(wanted, minlength=len(self.q)) > 0
        place = needed.cumsum() - 1
        loc, variance = np.empty((2, needed.sum(), len(A)))
        # Slopes that A ignores share one last place, which keeps tables of many slopes cheap.
        active = np.flatnonzero(A.any(axis=0))
        position = np.full(A.shape[1], len(active))
        position[active] = np.arange(len(active))
        rows = np.pad(A.T[active], [(0, 1), (0, 0)])
        # A row that picks out one slope needs only the diagonal of (X'X)⁻¹.
        joint = np.flatnonzero(np.count_nonzero(A, axis=1) > 1)
        squared, joint_rows = rows**2, rows.take(joint, axis=1)
        for batch in self.batches:
            used = needed[batch.models]
            models, columns, slopes, root = batch if used.all() else batch.select(used)
            dense = np.zeros((2, len(models), len(rows)))
            own = np.arange(len(models))[:, None], position[columns]
            dense[0][own], dense[1][own] = slopes, np.einsum("bij,bij->bi", root, root)
            loc[place[models]] = dense[0] @ rows
            spread = dense[1] @ squared
            loadings = root.mT @ joint_rows[own[1]]
            spread[:, joint] = np.einsum("bjm,bjm->bm", loadings, loadings)
            variance[place[models]] = spread
        return loc[place[wanted]], variance[place[wanted]]

    def dense(self, wanted: Indices) -> tuple[Array, Array]:
        """b and F, with (X'X)⁻¹ = F'F, in the `wanted` models, with zeros for absent slopes."""
        distinct, which = np.unique(wanted, return_inverse=True)
        p, most = len(self.space.columns), self.q[distinct].max()
        b, F = np.zeros((len(distinct), p)), np.zeros((len(distinct), most, p))
        needed = np.bincount(distinct, minlength=len(self.q)) > 0
        for batch in self.batches:
            models, columns, slopes, roots = batch.select(needed[batch.models])
            if len(models):
                at = distinct.searchsorted(models)[:, None]
                b[at, columns], F[at, : columns.shape[1], columns] = slopes, roots
        return b[which], F[which]

    @cached_property
    def moments(self) -> ModelMoments:
        """Each model's posterior moments over g."""
        return self.g_prior.moments(self.q, self.u)

    def mean(self) -> Array:
        """The mean of the slopes."""
        mean, weights = np.zeros(len(self.space.columns)), self.weights * self.moments.mean
        for models, columns, slopes, _ in self.batches:
            weighted = weights[models, None] * slopes
            mean += np.bincount(columns.ravel(), weighted.ravel(), len(mean))
        return mean

    def variances(self, A: Array) -> Array:
        """The diagonal of the covariance of Aβ, without forming that of β."""
        loc, variance = self.project(A, np.arange(len(self.q)))
        moments, weights = self.moments, self.weights
        means = loc * np.reshape(moments.mean, (-1, 1))
        total: Array = weights * moments.noise / max(self.space.df - 2, 1) @ variance
        total += weights @ (means - weights @ means) ** 2
        return total if moments.sd is None else total + weights * moments.sd**2 @ loc**2

    def root(self) -> Array:
        """F, where the covariance of the slopes is F'F."""
        # A search meets the same models again and again: the first visit takes all their weight.
        packed = np.packbits(self.sample.models, axis=1)
        _, first, labels = np.unique(packed, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(first[labels.ravel()], self.weights, len(self.q))
        moments, p = self.moments, len(self.space.columns)
        b, root = np.zeros((len(self.q), p)), np.zeros((p, p), order="F")
        sd = np.sqrt(weights * moments.noise / max(self.space.df - 2, 1))
        for batch in self.batches:
            models, columns, slopes, roots = batch.select(weights[batch.models] > 0)
            b[models[:, None], columns] = slopes
            rows = np.zeros((len(models), columns.shape[1], p))
            rows[np.arange(len(models))[:, None], :, columns] = roots * sd[models, None, None]
            root = add_rows(root, rows.reshape(-1, p))
        means, root_weights = b * np.reshape(moments.mean, (-1, 1)), np.sqrt(weights)[:, None]
        root = add_rows(root, (root_weights * (means - weights @ means))[first])
        if moments.sd is not None:
            root = add_rows(root, (root_weights * moments.sd[:, None] * b)[first])
        return root

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Joint draws of the slopes, σ² and g."""
        model = rng.choice(len(self.weights), size, p=self.weights)
        distinct, which = np.unique(model, return_inverse=True)
        g = self.g_prior.draw(self.q[distinct], self.u[distinct], which, rng)
        shrinkage = g / (1 + g)
        sigma2 = (1 / (1 + g) + shrinkage * self.u[model]) / rng.chisquare(self.space.df, size)
        slopes = np.zeros((size, len(self.space.columns)))
        for batch in self.batches:
            draws = np.flatnonzero(np.isin(model, batch.models))
            for part in np.array_split(draws, 1 + len(draws) * batch.root[0].size // LARGE_BLOCK):
                within = np.searchsorted(batch.models, model[part])
                z = rng.standard_normal((len(part), batch.columns.shape[1]))
                noise = np.einsum("bij,bj->bi", batch.root[within], z)
                noise *= np.sqrt(shrinkage[part] * sigma2[part])[:, None]
                centre = shrinkage[part, None] * batch.slopes[within]
                slopes[part[:, None], batch.columns[within]] = centre + noise
        return slopes, sigma2, g


def _models_to_fit(average: ModelAverage, rng: np.random.Generator) -> tuple[WeightedModels, int]:
    """The models to fit, and how many components to allow them."""
    space, sample = average.space, average.representatives(rng)
    nodes = 1 if isinstance(average.g_prior, FixedG) else _NODES_A_MODEL
    limit = WHOLE if sample.exact and len(sample.weights) * nodes <= WHOLE else SAMPLED
    numbers = np.mean((sample.models @ space.widths + 1.0) ** 2)
    sample = sample.thinned(int(min(limit, _FEWEST_MODELS + _STORED_NUMBERS / numbers)), rng)
    if sample.exact:
        return sample, limit
    sample = _cover(sample, average)
    return replace(sample, weights=_rake(sample, average)), limit


def _cover(sample: WeightedModels, average: ModelAverage) -> WeightedModels:
    """Add a model for each term that the sample never has, or never lacks: the best, changed."""
    space, models = average.space, sample.models
    absent = np.flatnonzero(~models.any(axis=0) & (average.inclusion > 0))
    present = np.flatnonzero(models.all(axis=0) & (average.exclusion > 0))
    if not (count := len(absent) + len(present)):
        return sample
    terms, best = np.arange(len(space.widths)), average.best(1)[0]
    least = space.with_parents(absent[:, None] == terms)
    larger = np.where(np.isnan(space.unexplained(least | best))[:, None], least, least | best)
    smaller = best & (present[:, None] != terms)
    return WeightedModels(
        np.concatenate([sample.weights, average.inclusion[absent], average.exclusion[present]]),
        np.pad(sample.own, (0, count)),
        None if sample.chains is None else np.pad(sample.chains, (0, count)),
        np.concatenate([models, larger, smaller & space.eligible(smaller)]),
    )


def _rake(sample: WeightedModels, average: ModelAverage) -> Array:
    """Rake the sampled weights to the inclusion probabilities, which are more precise."""
    known = np.where(sample.own == 1, sample.weights, 0.0)
    weights = sample.weights - known
    models = np.ascontiguousarray(sample.models.T)
    targets = np.array([average.exclusion - ~models @ known, average.inclusion - models @ known])
    for term in np.tile(np.flatnonzero(np.all(targets > 0, axis=0)), _SWEEPS):
        side = models[term].view(np.uint8)
        held = np.bincount(side, weights, 2)
        if held.all():
            weights *= (targets[:, term] / held).take(side)
    return np.asarray((weights + known) / (weights + known).sum())
