"""A mixture of t distributions inside linear inequalities: the region's probability, and draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.student import log_sum_exp
from bayesreg.distributions.tails import log_t_interval
from bayesreg.posterior.base import Estimate, LinearPredictive, Region, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.mixture import Components, Mixture
from bayesreg.posterior.truncated.tilting import Polytope
from bayesreg.posterior.truncated.tilting.geometry import intersect_parallel
from bayesreg.posterior.truncated.tilting.polytope import TARGET

_SUBDIVISIONS = 4  # of each grid cell, when drawing the mixing parameter
_LATTICE_POINTS = 40_000  # shared among the nodes
_SHARE_ERROR = 3e-3  # of a node's share of the draws, which chance moves several times as much
_WIDEST_STEP = 0.75  # in log λ, at which the trapezoid rule is far within the draws' own error
_NODES_AT_ONCE = 2048  # each may hold a k × k matrix
_EXACT = 1e-9  # a smaller relative error is rounding, and is reported as none
_SKIPPED_IF_SIMULATED, _SKIPPED_IF_EXACT = 1e-6, 1e-11  # shares of probability, under each error


def merge_parallel(region: Region) -> Region:
    """The same region with one row for each direction; a row of zeros stays only if it fails."""
    A, lower, upper = region.A, region.lower, region.upper
    if not (used := A.any(axis=1)).all():
        if not ((lower < 0) & (upper > 0))[~used].all():
            return Region(np.zeros_like(A[:1]), np.zeros(1), np.zeros(1))
        A, lower, upper = A[used], lower[used], upper[used]
    leads = np.array([row[row != 0][0] for row in A])
    rows = A / leads[:, None]
    # Coefficients come in any units, so each weight is compared in its own leading digits.
    mantissas, exponents = np.frexp(rows)
    keys = np.hstack([mantissas.round(13), exponents])
    first, lower, upper = intersect_parallel(keys, lower, upper, leads)
    return Region(rows[first], lower, upper)


def log_interval_probabilities(parts: Components, region: Region) -> Array:
    """The (J, m) log probabilities of each inequality alone, under each component."""
    loc, variance = parts.project(LinearPredictive(region.A))
    scale = np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    with np.errstate(over="ignore"):
        return log_t_interval((region.lower - loc) / scale, (region.upper - loc) / scale, parts.df)


def _stride(t: Array, weights: Array, step: float) -> int:
    """The steps in the sd of a density's modes, which its Fisher information gives."""
    information = 4 * np.sum((np.diff(np.sqrt(weights / weights.sum())) / np.diff(t)) ** 2)
    return max(int(max(information, _WIDEST_STEP**-2) ** -0.5 / step + _EXACT), 1)


class Truncation:
    """A mixture truncated to a region R, which has probability ∫ Pr(R | t) p(t) dt.

    The least likely inequality alone gives a closed-form bound b(t) ≥ Pr(R | t). The grid
    integrates b(t) p(t), and minimax tilting supplies the ratio Pr(R | t) / b(t) at its nodes.
    """

    def __init__(self, mixture: Mixture, region: Region, rng: np.random.Generator) -> None:
        self.mixture, self.region, self.rng = mixture, merge_parallel(region), rng
        self._polytopes: dict[float, Polytope] = {}

    def _log_b(self, t: Array) -> Array:
        blocks = map(self.mixture.given, np.array_split(t, len(t) // _NODES_AT_ONCE + 1))
        each = [log_interval_probabilities(parts, self.region) for parts in blocks]
        return np.asarray(np.concatenate(each).min(axis=1, initial=0))

    def _log_b_times_p(self, t: Array) -> Array:
        assert self.mixture.mixing is not None
        return self.mixture.mixing.grid.log_f(t) + self._log_b(t) if len(t) else t

    @cached_property
    def tilted(self) -> Mixture:
        """The mixture reweighted by b(t), since a remote region moves σ² or g far away."""
        if (mixing := self.mixture.mixing) is None:
            return self.mixture
        grid = replace(mixing.grid, log_f=self._log_b_times_p)
        return replace(self.mixture, mixing=replace(mixing, grid=grid))

    @cached_property
    def _log_bound(self) -> float:
        """log ∫ b(t) p(t) dt, which is the exact log probability if there is one inequality."""
        if self.mixture.mixing is None or self.tilted.mixing is None:
            return float(self._log_b(np.zeros(1))[0])
        return min(self.tilted.mixing.grid.log_integral - self.mixture.mixing.grid.log_integral, 0)

    def _polytope(self, t: float) -> tuple[Polytope, Components]:
        part = self.mixture.given(np.array([t]))
        if t not in self._polytopes:
            loc, A = self.region.A @ part.mean[0], self.region.A
            lower, upper = self.region.lower - loc, self.region.upper - loc
            self._polytopes[t] = Polytope(part.loadings(A)[0], lower, upper, part.df)
        return self._polytopes[t], part

    @cached_property
    def _by_node(self) -> tuple[Array, Array, Array, Array]:
        """For the nodes that matter: t, log Pr(region | t), its error, and its log share."""
        return self._at_nodes(1, _LATTICE_POINTS, TARGET)

    @cached_property
    def _for_draws(self) -> tuple[Array, Array, Array, Array]:
        """The same, as far as draws need it. A latent t needs only one node in each of its sds."""
        if not self.mixture.latent or self.tilted.mixing is None:
            return self._by_node
        step = self.tilted.mixing.grid.step
        for stride in range(_stride(self.tilted.nodes, self.tilted.weights, step), 0, -1):
            t, _, _, shares = found = self._at_nodes(stride, 0, _SHARE_ERROR)
            if len(t) > 1 and stride <= _stride(t, np.exp(shares - shares.max()), step):
                break
        return found

    def _at_nodes(
        self, stride: int, points: int, target: float
    ) -> tuple[Array, Array, Array, Array]:
        nodes, weights = self.tilted.nodes[::stride], self.tilted.weights[::stride] * stride
        heaviest, bounds = np.argsort(-weights), self._log_b(nodes)
        remaining = np.cumsum(weights[heaviest][::-1])[::-1]
        found, total, variance = [], -np.inf, 0.0
        for j, rest in zip(heaviest, remaining, strict=True):
            skipped = _SKIPPED_IF_SIMULATED if variance > _EXACT**2 else _SKIPPED_IF_EXACT
            if rest <= np.exp(total) * skipped:
                break
            size = int(points * weights[j])
            log_p, error = self._polytope(nodes[j])[0].log_probability(self.rng, size, target)
            share = np.log(weights[j]) + log_p - bounds[j]
            found.append((nodes[j], log_p, error, share))
            total, variance = np.logaddexp(total, share), variance + (error * weights[j]) ** 2
            if log_p == -np.inf and len(found) == 1:
                break  # an empty region is empty at every node
        t, log_ps, errors, shares = np.array(sorted(found)).T
        return t, log_ps, errors, shares

    @cached_property
    def log_probability(self) -> Estimate:
        return self.estimate(for_draws=False)

    def estimate(self, *, for_draws: bool) -> Estimate:
        """log Pr(region), either in full or from only the work that draws need."""
        if (self.region.lower >= self.region.upper).any():
            return Estimate(-np.inf)
        if len(self.region.A) <= 1:
            return Estimate(self._log_bound)
        _, _, errors, shares = self._for_draws if for_draws else self._by_node
        if (total := float(log_sum_exp(shares))) == -np.inf:
            return Estimate(-np.inf)
        error = np.linalg.norm(errors * np.exp(shares - total))
        return Estimate(min(self._log_bound + total, 0.0), float(error) if error > _EXACT else 0.0)

    def _cells(self) -> tuple[Array, Array, float]:
        """Values of t, their probabilities given the region, and the width that each stands for."""
        if self.mixture.mixing is None:
            return np.zeros(1), np.ones(1), 0.0
        nodes, log_ps, _, shares = self._for_draws
        if self.mixture.latent:  # the nodes integrate t out, and nobody sees that it is discrete
            return nodes, np.exp(shares - log_sum_exp(shares)), 0.0
        grid = self.mixture.mixing.grid
        width = grid.step / _SUBDIVISIONS
        offsets = width * (np.arange(_SUBDIVISIONS) + (1 - _SUBDIVISIONS) / 2)
        t = (nodes[:, None] + offsets).ravel()
        ratios = np.interp(t, nodes, log_ps - self._log_b(nodes))
        logs = self._log_b_times_p(t) + ratios
        return t, np.exp(logs - log_sum_exp(logs)), width

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """Independent draws from inside the region."""
        t, probabilities, width = self._cells()
        counts = rng.multinomial(size, probabilities / probabilities.sum())
        betas, variances = [], []
        for value, count in zip(t[counts > 0], counts[counts > 0], strict=True):
            polytope, part = self._polytope(value)
            beta, sigma2 = part.draw(*polytope.sample(count, rng))
            betas.append(beta)
            variances.append(sigma2)
        spread = np.repeat(t, counts) + width * rng.uniform(-0.5, 0.5, size)
        parameters = {"sigma2": np.concatenate(variances), **self.mixture.mixed(spread)}
        # Shuffle by writing each cell's draws to their places, which spares a copy of them all.
        order, shuffled = rng.permutation(size), np.empty((size, betas[0].shape[1]))
        places = np.empty_like(order)
        places[order] = np.arange(size)
        for beta, at in zip(betas, np.split(places, counts[counts > 0].cumsum()[:-1]), strict=True):
            shuffled[at] = beta
        return Sample(shuffled, {name: values[order] for name, values in parameters.items()})


@dataclass(frozen=True, kw_only=True)
class TruncatedDraws(Draws):
    """Stored draws from a truncated mixture, which can always make fresh ones."""

    truncation: Truncation

    @classmethod
    def of(cls, truncation: Truncation, size: int) -> "TruncatedDraws":
        mixture = truncation.mixture
        k = mixture.components.mean.shape[1]
        tail_index = float(np.min(mixture.linear(np.eye(k)).tail_index))
        others = {
            name: float(np.min(mixture.parameter(name).tail_index)) for name in mixture.parameters
        }
        draws = truncation.sample(size, truncation.rng)
        return cls(draws, tail_index, others, truncation=truncation)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.truncation.sample(size, rng)
