"""The chains' current models, and the fit and posterior odds of every model one term away.

A chain keeps an orthonormal basis Q for its columns X, and W = (QX)⁻¹. Adding a column is one
Gram–Schmidt step and dropping one is a reflection, so a move costs (rows × model size) rather
than (candidates)². What each candidate would add is read from its residual sum of squares,
kept up to date by subtraction. That loses digits on nearly dependent candidates, which are
therefore refitted from the triangular factor instead.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import SINGULAR
from bayesreg.averaging.batched import inverse_quadratic
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.space import ModelSpace

_DOUBTFUL = 1e-8  # a residual sum of squares under this is not trusted
_SPARE_SLOTS = 2  # columns that a model can gain before the arrays must grow


class Chains:
    """Least squares on the optional terms `included`, a row a chain, given the forced ones."""

    def __init__(self, space: ModelSpace, included: Mask) -> None:
        self.space, self.included = space, included
        self.base = space.forced_columns
        data = space.rows[self.base :, self.base :]
        self.X, self.y = np.ascontiguousarray(data[:, :-1].T), data[:, -1].copy()
        self.widths = space.widths[space.forced :]
        self.starts = space.starts[space.forced :] - self.base
        self.doubtful = max(_DOUBTFUL, (100 * SINGULAR * space.rounding[:-1].max()) ** 2)
        # Terms of one width are handled together: their positions, and (width, terms) columns.
        self.groups = []
        for width in np.unique(self.widths):
            terms = np.flatnonzero(self.widths == width)
            self.groups.append((terms, self.starts[terms] + np.arange(width)[:, None]))
        self.products = [np.einsum("itr,jtr->ijt", self.X[c], self.X[c]) for _, c in self.groups]
        self.rebuild()

    def rebuild(self) -> None:
        """Start every chain's factors afresh, shedding the rounding that moves have gathered."""
        count = len(self.included)
        self.q = self.included @ self.widths
        slots = int(self.q.max()) + _SPARE_SLOTS
        self.Q = np.zeros((count, slots, len(self.y)))
        self.W = np.zeros((count, slots, slots))
        self.used = np.zeros((count, slots), dtype=bool)
        self.slot = np.zeros((count, len(self.X)), dtype=np.intp)  # of each included column
        self.grams = [np.empty((len(c), len(c), count, len(t))) for t, c in self.groups]
        for chain in range(count):
            self._refactor(chain)

    def neighbours(self, allowed: Mask) -> tuple[Array, Array]:
        """Return 1 − R² of each chain, and after each flip; NaN where the rank would fall short."""
        z = self.Q @ self.y
        resid = self.y - (z[:, None] @ self.Q)[:, 0]
        u = np.einsum("cr,cr->c", resid, resid)
        slopes, scores = (self.W @ z[:, :, None])[:, :, 0], resid @ self.X.T
        chain = np.arange(len(u))[:, None]
        flipped, doubted = np.empty(allowed.shape), np.empty(allowed.shape, dtype=bool)
        for (terms, columns), gram in zip(self.groups, self.grams, strict=True):
            # Dropping a term adds b'V⁻¹b to u; adding one takes away r'E(E'E)⁻¹E'r.
            where = terms if len(self.groups) > 1 else slice(None)
            inside, slots = self.included[:, where], self.slot[:, columns].transpose(1, 0, 2)
            if len(columns) == 1:
                V = np.einsum("cst,cst->cs", self.W, self.W)[chain, slots][None]
            else:
                V = (self.W @ self.W.mT)[chain, slots[:, None], slots]
            v = np.where(inside, slopes[chain, slots], scores[:, columns].transpose(1, 0, 2))
            change, least = inverse_quadratic(np.where(inside, V, gram), v, self.doubtful)
            flipped[:, where] = u[:, None] + np.where(inside, change, -change)
            if len(columns) > 1:
                least = np.where(inside, 1 / (np.einsum("iict->ct", V) + 1), least)
            doubted[:, where] = least <= self.doubtful
        saturated = ~self.included & (self.q[:, None] + self.widths == self.space.df - self.base)
        doubted |= (flipped < _DOUBTFUL * u[:, None]) & ~saturated
        flipped[saturated] = 0.0
        doubted &= allowed
        if doubted.any():
            chains, terms = np.nonzero(doubted)
            models = self.included[chains]
            models[np.arange(len(chains)), terms] ^= True
            flipped[chains, terms] = self.space.unexplained(self.space.with_forced(models))
        return u, flipped

    def flip(self, chains: Indices, terms: Indices) -> None:
        """Put each term in, or take it out of, the matching chain's model."""
        dropping, widths = self.included[chains, terms], self.widths[terms]
        self.included[chains, terms] = ~dropping
        self.q[chains] += np.where(dropping, -widths, widths)
        self._make_room()
        inexact = np.zeros(len(self.q), dtype=bool)
        for offset in range(int(widths.max(initial=0))):
            columns, moving = self.starts[terms] + offset, widths > offset
            add, drop = moving & ~dropping, moving & dropping
            entering, leaving = np.zeros((2, len(self.q), len(self.y)))
            entering[chains[add]] = self._add(chains[add], columns[add])
            leaving[chains[drop]], variance = self._drop(chains[drop], columns[drop])
            inexact[chains[drop]] |= variance > 1 / _DOUBTFUL
            along = (entering + leaving) @ self.X.T
            sign = np.zeros((len(self.q), 1))
            sign[chains, 0] = np.where(dropping, 1.0, -1.0)
            for (_, block), gram in zip(self.groups, self.grams, strict=True):
                part = along[:, block].transpose(1, 0, 2)
                gram += part[:, None] * (part * sign)
        # Dropping a nearly dependent column leaves its large rounding errors behind.
        for chain in np.flatnonzero(inexact):
            self._refactor(int(chain))

    def move(self, chains: Indices, models: Mask) -> None:
        """Put each of these chains at a new model."""
        self.included[chains], self.q[chains] = models, models @ self.widths
        self._make_room()
        for chain in chains.tolist():
            self._refactor(chain)

    def _make_room(self) -> None:
        if (short := int(self.q.max()) - self.used.shape[1]) > 0:
            more = (0, short + _SPARE_SLOTS)
            self.Q = np.pad(self.Q, [(0, 0), more, (0, 0)])
            self.W = np.pad(self.W, [(0, 0), more, more])
            self.used = np.pad(self.used, [(0, 0), more])

    def _add(self, chains: Indices, columns: Indices) -> Array:
        """Extend the bases by Gram–Schmidt, done twice, and return the new directions."""
        Q, x = self.Q[chains], self.X[columns, None]
        inner = x @ Q.mT
        e = x - inner @ Q
        e -= (e @ Q.mT) @ Q
        inverse_length = 1 / np.sqrt(np.einsum("cir,cir->ci", e, e))
        direction: Array = e[:, 0] * inverse_length
        slot = self.used[chains].argmin(axis=1)
        self.Q[chains, slot] = direction
        slopes = (self.W[chains] @ inner.mT)[:, :, 0]
        self.W[chains, :, slot] = slopes * -inverse_length
        self.W[chains, slot, slot] = inverse_length[:, 0]
        self.used[chains, slot] = True
        self.slot[chains, columns] = slot
        return direction

    def _drop(self, chains: Indices, columns: Indices) -> tuple[Array, Array]:
        """Reflect each column's own direction into its slot; return it, and its (X'X)⁻¹ entry."""
        Q, W, slot = self.Q[chains], self.W[chains], self.slot[chains, columns]
        own = np.arange(len(chains)), slot
        h = W[own]
        variance = np.einsum("cs,cs->c", h, h)
        h /= np.sqrt(variance)[:, None]
        pivot = h[own]
        h[own] += np.copysign(1.0, pivot)
        scaled = h / (1 + np.abs(pivot))[:, None]
        Q -= np.einsum("cs,cr->csr", scaled, (h[:, None] @ Q)[:, 0])
        W -= np.einsum("cs,ct->cst", (W @ h[:, :, None])[:, :, 0], scaled)
        direction = Q[own]
        Q[own] = W[own] = W[own[0], :, slot] = 0.0
        self.Q[chains], self.W[chains] = Q, W
        self.used[chains, slot] = False
        return direction, variance

    def _refactor(self, chain: int) -> None:
        columns = np.flatnonzero(self.included[chain].repeat(self.widths))
        q = len(columns)
        basis, R = np.linalg.qr(self.X[columns].T)
        self.Q[chain], self.W[chain] = 0.0, 0.0
        self.Q[chain, :q], self.W[chain, :q, :q] = basis.T, np.linalg.inv(R)
        self.used[chain] = np.arange(self.used.shape[1]) < q
        self.slot[chain, columns] = np.arange(q)
        inner = self.X @ basis
        for (_, block), whole, gram in zip(self.groups, self.products, self.grams, strict=True):
            gram[:, :, chain] = whole - np.einsum("itq,jtq->ijt", inner[block], inner[block])


def log_weights_of(space: ModelSpace, g_prior: PriorOnG, models: Mask) -> Array:
    """The log of prior × Bayes factor of each model; −∞ where heredity or rank rules it out."""
    q, u = models @ space.widths, np.full(len(models), np.nan)
    allowed = (q <= space.df) & (space.eligible(models) >= models).all(axis=1)
    u[allowed] = space.unexplained(models[allowed])
    logs, valid = np.full(len(models), -np.inf), ~np.isnan(u)
    log_prior = space.log_prior[models[valid].sum(axis=1) - space.forced]
    logs[valid] = g_prior.log_bf(q[valid], u[valid]) + log_prior
    return logs


class ScoredChains(Chains):
    """Chains with the posterior odds of each flip, which adds or drops one term."""

    def __init__(self, space: ModelSpace, g_prior: PriorOnG, included: Mask) -> None:
        super().__init__(space, included)
        self.g_prior = g_prior
        edges = [(t, p) for t, parents in enumerate(space.parents) for p in parents]
        self.child, self.parent = np.array(edges, dtype=np.intp).reshape(-1, 2).T - space.forced

    def odds(self) -> tuple[Array, Array]:
        """Each model's log weight, and the log odds of each flip (−∞ if it is barred)."""
        space, inside = self.space, self.included
        direction = 1 - 2 * inside.astype(np.intp)
        q, size = self.q + self.base, inside.sum(axis=1)
        q_flipped = q[:, None] + direction * self.widths
        allowed = (q_flipped <= space.df) & ~self._barred(inside)
        u, u_flipped = self.neighbours(allowed)
        allowed &= u_flipped >= 0
        here = self.g_prior.log_bf(q, u) + space.log_prior[size]
        q_there, u_there = np.where(allowed, q_flipped, 0), np.where(allowed, u_flipped, 1.0)
        there = self.g_prior.log_bf(q_there.ravel(), u_there.ravel()).reshape(allowed.shape)
        there += space.log_prior[size[:, None] + direction]
        return here, np.where(allowed, there - here[:, None], -np.inf)

    def _barred(self, inside: Mask) -> Mask:
        """Heredity: a term cannot enter before its parents, nor leave before its children."""
        barred = np.zeros_like(inside)
        if len(self.child):
            chain, edge = np.nonzero(~inside[:, self.parent])
            barred[chain, self.child[edge]] = True
            chain, edge = np.nonzero(inside[:, self.child])
            barred[chain, self.parent[edge]] = True
        return barred
