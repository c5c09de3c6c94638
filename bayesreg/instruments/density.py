"""The posterior density of the effects β, with every other parameter integrated out.

Take one endogenous regressor. Let β = OLS + c tan θ and v = (−sin θ, cos θ), let P be the 2 × 2
matrix of the products of [x̃ e] that the instruments explain, and let s = g/(1 + g). Then

    p(θ | data) ∝ ∫ (1 + g)^(−1−k/2) |I − sP|^(−(N−1)/2) (1 − s v'Pv)^((N−2)/2) dg.

At g = 0 this is flat in θ, so without instruments β is Cauchy about OLS. The mode is at LIML.

With m regressors, the first stages form a chain: combination j is regressed on the error u, the
combinations before it and the instruments, with a g of its own. (Under one shared g, a strong first
stage would make an irrelevant one look strong.) The density of the direction ω = (−t, 1) is

    Πⱼ ∫ (1 + g)^(−1−k/2) Dⱼ^(−νⱼ/2) Dⱼ₋₁^((νⱼ−1)/2) dg,        νⱼ = N − 1 − (m − j),

where Dⱼ is the determinant of I − sP on the span of u and the first j combinations. Those are the
part of P's j + 1 weakest eigenvectors that is orthogonal to u. The formula is exact for a chain
that is chosen beforehand. The data choose this one, so for m > 1 it is an approximation.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.distributions.student import log_sum_exp
from bayesreg.instruments.reduced_form import ReducedForm
from bayesreg.instruments.sandwich import Covariance


class Density(ABC):
    """The likelihood of t, relative to a model in which the instruments are irrelevant."""

    form: ReducedForm
    nu: float  # νₘ
    step: float  # what each link of the chain takes from ν

    @property
    @abstractmethod
    def strength(self) -> float:
        """A bound on the g that the data favour."""

    @abstractmethod
    def log_determinants(self, t: Array) -> Iterator[Array]:
        """log D₀, …, log Dₘ, for each row of t and each node of g."""

    @abstractmethod
    def log_exogenous(self) -> float:
        """The log likelihood of the model in which X is uncorrelated with the error."""

    def log_fixed(self, t: Array) -> float:
        """The log likelihood of the model in which the effects are known."""
        return float(self(t[None])[0])

    def __call__(self, t: Array) -> Array:
        """The log likelihood of each row of t."""
        _, k, m = self.form.sizes
        size = max(SMALL_BLOCK // (len(self.rule[0]) + (m * k) ** 2), 16)
        blocks = (t[start : start + size] for start in range(0, len(t), size))
        return np.concatenate([self.chain(self.log_determinants(b), self.nu) for b in blocks])

    def on_eigenvectors(self, t: Array) -> Array:
        """Each ω, of length 1, in the eigenvectors of P."""
        axes = self.form.roots[1]
        w = axes[:, -1] - t @ axes[:, :-1].T
        return np.asarray(w / np.sqrt(np.vecdot(w, w))[:, None])

    def chain(self, log_determinants: Iterator[Array], nu: float) -> Array:
        """The log of the product of the m integrals over g."""
        before, total, m = next(log_determinants), np.zeros(1), self.form.sizes[2]
        for j, after in enumerate(log_determinants, start=1):
            own = nu - (m - j) * self.step
            terms = (self.rule[1] - own / 2 * after) + (own - self.step) / 2 * before
            before, total = after, total + log_sum_exp(terms, axis=-1)
        return total

    @cached_property
    def rule(self) -> tuple[Array, Array]:
        """Nodes for 1 − s, and the logs of their weights under (1 + g)^(−1−k/2) dg.

        It is the trapezoid rule in log g, with steps that grow in the two exponential tails.
        """
        k = self.form.sizes[1]
        low, high, h = -np.log(k) - 4, np.log1p(self.strength) + 4, min(0.4, 0.7 / np.sqrt(k))
        x = np.arange(low - 3.4, high + np.log1p(70 / k), h)
        left, right = np.exp(low - x), np.exp(x - high)
        log_g = x - left + right
        log_complement = -np.logaddexp(0, log_g)
        weights = log_g + (1 + k / 2) * log_complement + np.log(h * (1 + left + right))
        return np.exp(log_complement), weights


@dataclass(frozen=True, eq=False)
class NormalDensity(Density):
    """The formula above, for independent normal errors of one variance."""

    form: ReducedForm
    step = 1.0

    @property
    def nu(self) -> float:  # type: ignore[override]
        return self.form.N - 1

    @property
    def strength(self) -> float:
        return float(self.form.N * (1 / self.form.roots[0][-1] - 1))

    def _shrunk(self, left: Array) -> Array:
        """1 − s r at each node of g, for each 1 − r."""
        return self.rule[0] + np.outer(left, 1 - self.rule[0])

    def log_determinants(self, t: Array) -> Iterator[Array]:
        B, squares = self._shrunk(self.form.roots[0]), self.on_eigenvectors(t) ** 2
        yield np.log(squares @ B)
        for j in range(2, len(B)):
            inside = squares[:, :j].sum(axis=1, keepdims=True)
            across = (squares[:, :j] @ (1 / B[:j])) * (squares[:, j:] @ B[j:])
            yield np.log(B[:j].prod(axis=0) * (inside + across / inside))
        yield np.log(B).sum(axis=0)

    # The free model amounts to Jeffreys' prior on the reduced form's covariance, times a Cauchy
    # prior on β given that. The two models below have the same Jeffreys' prior, so it cancels.

    def log_fixed(self, t: Array) -> float:
        return float(self.chain(self.log_determinants(t[None]), self.nu + 1)[0])

    def log_exogenous(self) -> float:
        logs = np.log(self._shrunk((self.form.residuals[:, :-1] ** 2).sum(axis=0))).cumsum(axis=0)
        return float(self.chain(iter([np.zeros(1), *logs]), self.nu)[0])


@dataclass(frozen=True, eq=False)
class SandwichDensity(Density):
    """The same chain for G clusters, or rows, whose scores are normal with unknown covariance.

    Each link then has k columns, and Dⱼ = 1 − s Qⱼ/(G − 1 + Qⱼ). Qⱼ is the Wald statistic of the
    instruments for u and the first j combinations, so Q₀ is Anderson and Rubin's.
    """

    form: ReducedForm
    covariance: Covariance

    @property
    def nu(self) -> float:  # type: ignore[override]
        return self.covariance.nu

    @property
    def step(self) -> float:  # type: ignore[override]
        return self.covariance.step

    @cached_property
    def strength(self) -> float:
        return float(self._wald(np.eye(len(self.form.canonical))[None])[0])

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The instruments' coefficients for each eigenvector of P, and their covariance."""
        (p, k, _), axes = self.form.sizes, self.form.roots[1]
        root = np.tensordot(axes, self.covariance.root[:, p:], 1)
        return axes @ self.form.variates[p : p + k].T, np.tensordot(root, root, (2, 2))

    def _wald(self, combinations: Array) -> Array:
        """The Wald statistic of the instruments for each (j, m + 1) set of combinations."""
        z, V = self._moments
        moments = (combinations @ z).reshape(len(combinations), -1)
        pairs = combinations[:, :, None, :, None] * combinations[:, None, :, None, :]
        variances = np.tensordot(pairs, V, ([3, 4], [0, 2])).swapaxes(2, 3)
        solved = np.linalg.solve(variances.reshape(*moments.shape, -1), moments[:, :, None])
        return np.asarray(np.vecdot(moments, solved[:, :, 0]))

    def walds(self, t: Array) -> list[Array]:
        """Q₀, …, Qₘ₋₁ for each row of t."""
        w, m = self.on_eigenvectors(t), t.shape[1]
        chain = np.zeros((len(t), m, m + 1))
        chain[:, 0] = w
        for j in range(1, m):  # the part of eigenvectors 0 to j that is new, and orthogonal to ω
            length = np.linalg.norm(w[:, :j], axis=1)
            chain[:, j, :j], chain[:, j, j] = w[:, :j] * (w[:, j] / length)[:, None], -length
        return [self._wald(chain[:, : j + 1]) for j in range(m)]

    def _logs(self, walds: list[Array]) -> Iterator[Array]:
        for wald in [*walds, np.array([self.strength])]:
            ratio = wald[:, None] / self.covariance.df
            yield np.log1p(self.rule[0] * ratio) - np.log1p(ratio)

    def log_determinants(self, t: Array) -> Iterator[Array]:
        return self._logs(self.walds(t))

    def log_exogenous(self) -> float:
        """The likelihood at OLS, with a Q₀ that allows for OLS's being an estimate too."""
        p, k, m = self.form.sizes
        moments = self.form.variates[p : p + k, -1]
        walds = self.walds(np.zeros((1, m)))
        shift = moments @ np.linalg.solve(self.covariance.at_ols, moments) - walds[0]
        return float(self.chain(self._logs([wald + shift for wald in walds]), self.nu)[0])
