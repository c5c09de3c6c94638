"""Student t errors: normal errors whose rows have gamma weights, or a density with none."""

import numpy as np
from scipy import special

from bayesreg.arrays import Array
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.errors.structure import Independent, Whitened, factor
from bayesreg.inference.sampling.gaussian import System, Tall
from bayesreg.inference.sampling.proposal import Peak, climb
from bayesreg.inference.sampling.scales import Scales
from bayesreg.inference.sampling.target import State, Target

LEAST_DF = 2.0
_DF_RATE = 0.1
_NUMBERS_AT_ONCE = 2**15


def log_df_prior(theta: Array) -> Array:
    """The density of θ = log(df − 2), when df − 2 is gamma(2, rate 0.1)."""
    return np.asarray(2 * (theta + np.log(_DF_RATE)) - _DF_RATE * np.exp(theta))


class StudentTarget(Target):
    """A point is (θ, t, log local variances, log σ² unless t is that, z).

    z is u standardised by a normal approximation given the rest, so it is nearly N(0, I).
    """

    least_efficiency = 0.25

    def __init__(self, structure: Independent, scales: Scales, k: int, df: float | None) -> None:
        super().__init__(structure, scales, k)
        self.columns = np.ascontiguousarray(structure.rows.T)
        self.fixed_df, self.errors = df, int(df is None)
        # Below this, residuals are rounding error.
        self._least_sigma2 = 0.0 if scales.squares else 1e-26 * np.median(self.columns[-1] ** 2)
        self.reference = structure.whiten(np.zeros((1, 0)))

    @property
    def block(self) -> int:
        return max(2**19 // (self.k + 1) ** 2, 1)

    def df(self, theta: Array) -> Array:
        """(J, 1) degrees of freedom."""
        if self.fixed_df is None:
            return np.asarray(LEAST_DF + np.exp(theta))
        return np.full((len(theta), 1), self.fixed_df)

    def named(self, theta: Array) -> dict[str, Array]:
        return {"df": self.df(theta)[:, 0]} if self.errors else {}

    def weighted(self, weights: Array) -> Whitened:
        return Whitened((self.columns * np.sqrt(weights)[:, None, :]).mT)

    def squared_residuals(self, u: Array) -> Array:
        residuals = np.hstack([u, -np.ones((len(u), 1))]) @ self.columns
        return np.asarray(np.square(residuals, out=residuals))

    def log_errors(self, u: Array, theta: Array, log_sigma2: Array) -> Array:
        """log p(θ) + Σ log t(residual / σ)."""
        df, n = self.df(theta)[:, 0], self.structure.height
        scaled = np.hstack([u, -np.ones((len(u), 1))]) * np.sqrt(np.exp(-log_sigma2) / df)[:, None]
        total, block = np.empty(len(df)), max(_NUMBERS_AT_ONCE // n, 8)
        for i in range(0, len(df), block):  # blocks that stay in the cache
            terms = scaled[i : i + block] @ self.columns
            total[i : i + block] = np.log1p(np.square(terms, out=terms), out=terms).sum(axis=1)
        constant = np.log(special.poch(df / 2, 0.5) / np.sqrt(df * np.pi))
        prior = log_df_prior(theta).sum(axis=1)
        return np.asarray(n * constant - (df + 1) / 2 * total + prior)

    def _approximation(self, t: Array, local: Array) -> tuple[Tall, Array]:
        local = local if self.locals else np.ones((1, self.scales.p))
        variances = local * self.scales.common(t)[:, None]
        return Tall(self.reference, variances, self.scales.squares), variances

    def points(self, state: State) -> Array:
        parts = [super().points(state), np.log(state.sigma2)][: 1 + self.scales.scaled]
        z = np.empty_like(state.u)
        for i in range(0, len(z), self.block):
            rows = slice(i, i + self.block)
            z[rows] = self._approximation(state.t[rows], state.local[rows])[0].uncolour(
                state.u[rows]
            )
        return np.hstack([*parts, z / np.sqrt(state.sigma2)])

    def _evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        scales = self.scales
        ends = np.cumsum([self.errors, scales.size, self.locals, scales.scaled])
        theta, t, logs, own, z = np.split(points, ends, axis=1)
        log_sigma2 = own if scales.scaled else t
        tall, variances = self._approximation(t, np.exp(logs))
        u = tall.colour(z * np.exp(log_sigma2 / 2))
        squares = scales.squares + (u[:, : scales.p] ** 2 / variances).sum(axis=1)
        values = (
            self.log_errors(u, theta, log_sigma2[:, 0])
            + (self.structure.height - self.k) / 2 * np.log(2 * np.pi)
            + tall.log_height
            + scales.log_variance(log_sigma2[:, 0], squares)
            + scales.log_prior(t)
            + self._log_local(logs)
        )
        return values, np.hstack([theta, t, np.exp(log_sigma2), u, np.exp(logs)])

    def _weight_starts(self) -> list[Array]:
        """All rows, and the central half, where a cluster of outliers cannot capture the fit."""
        n = self.structure.height
        if n < 4 * (self.k + 1):
            return [np.ones((1, n))]
        leverage = (np.linalg.qr(self.columns.T)[0] ** 2).sum(axis=1)
        return [np.ones((1, n)), np.where(leverage <= np.median(leverage), 1.0, 1e-3)[None]]

    def check(self, state: State) -> None:
        if not state.sigma2.min() > self._least_sigma2:
            raise IdentificationError(
                "So many rows lie exactly on one line that under Student t errors sigma runs to "
                "zero, and the posterior is improper. Give sigma^2 a proper prior, as in "
                "prior=Conjugate(nu=1, s2=1) with s2 your guess of the error variance."
            )

    def _reweight(self, weights: Array, t: Array) -> tuple[State, Array]:
        """Iterate weighted least squares towards a mode; return it and its weights."""
        scales, local = self.scales, np.ones((1, self.scales.p))
        theta, before = np.zeros((1, self.errors)), np.zeros((1, 1))
        df = self.df(theta)
        for _ in range(300):
            gaussian = System(self.weighted(weights), local, scales.squares).at(scales.common(t))
            u = gaussian.draw(0, np.zeros(gaussian.width))[None]
            squares = self.squared_residuals(u)
            if scales.scaled:
                sigma2 = gaussian.squares[:, None] / scales.df
            else:
                sigma2 = (scales.squares + weights @ squares.T) / (scales.df + self.k - scales.p)
                t = np.log(sigma2)
            state = State(theta, t, sigma2, u, local[:, : self.locals])
            self.check(state)
            earlier, weights = weights, (df + 1) / (df + squares / sigma2)
            if np.abs(weights - earlier).max() < 0.02 and abs(before / sigma2 - 1).item() < 0.02:
                break
            before = sigma2
        return state, weights

    def modes(self) -> list[tuple[State, Array]]:
        """The distinct fits that reweighting reaches from every start."""
        modes: list[tuple[State, Array]] = []
        for t in self.scale_starts():
            for start in self._weight_starts():
                state, weights = self._reweight(start, t[None])
                if all(
                    np.abs(weights - other).max() > 0.2
                    or abs(np.log(state.sigma2 / seen.sigma2)) > 0.3
                    for seen, other in modes
                ):
                    modes.append((state, weights))
        return modes

    def peaks(self) -> list[Peak]:
        found = [(self._peak(state, weights), state, weights) for state, weights in self.modes()]
        if len(found) == 1:
            return [found[0][0]]
        best, _, weights = max(found, key=lambda each: each[0].log_mass)
        others = []
        for peak, _, own in found:
            if peak is not best and peak.log_mass > best.log_mass - 20:
                self._refer_to(own)
                others.append((peak, self.evaluate(peak.centre[None], None)[1]))
        self._refer_to(weights)
        ends = np.cumsum(self.widths[:-1])
        return [best] + [
            peak._replace(centre=self.points(State(*np.split(flat, ends, axis=1)))[0])
            for peak, flat in others
        ]

    def _refer_to(self, weights: Array) -> None:
        """Base the normal approximation on the weights at a mode."""
        rows = self.weighted(weights).rows[0]
        self.reference = Whitened(factor(rows)[None])

    def _peak(self, state: State, weights: Array) -> Peak:
        """Climb in the few numbers besides z, whose shape is known."""
        self._refer_to(weights)
        start = self.points(state)[0]
        few = len(start) - self.k
        peak = climb(
            lambda x: self.log_density(np.hstack([x, np.zeros((len(x), self.k))])), start[:few]
        )
        df = self.df(peak.centre[None, : self.errors]).item()
        root = np.eye(len(start)) * np.sqrt((df + 3) / (df + 1))  # weights overstate information
        root[:few, :few] = peak.root
        return Peak(np.r_[peak.centre, np.zeros(self.k)], root, peak.log_mass)
