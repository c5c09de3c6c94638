"""Separation: a direction in which the likelihood never falls (Albert and Anderson 1984).

Each index u = a'θ may go to +∞, to −∞ or neither way. The rows are separated if some v ≠ 0 moves
every index only as it may: Gv ≥ 0 and Ev = 0. A flat prior along v leaves the posterior improper.
"""

from collections.abc import Sequence

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import SINGULAR
from bayesreg.inference.contributions import Contributions, IndexDensity
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.linalg.triangular import triangle

_LARGEST_SD = 1e4  # in orthonormal coordinates; beyond it, rounding could pass for curvature
_ZERO = 1e-8  # of a singular value or a constraint, where the columns are orthonormal
_SLACK = 1e-6  # above the tolerance of the linear program
_BATCH = 500  # constraints that join the linear program at a time


@np.errstate(all="ignore")
def overlap_is_certain(density: IndexDensity, mode: Mode) -> bool:
    """Whether Newton's last step proves that the rows are not separated.

    After the step, the linearised slopes λ = f′ + f″ a'step have Σ λa = 0. If each keeps the sign
    of its index, no v exists, by Stiemke's theorem.
    """
    if not np.linalg.norm(mode.root) < _LARGEST_SD:
        return False
    step = mode.root @ (density.gradient(mode.centre[None])[0] @ mode.root)
    for part in density.parts:
        u, moves = part.at(mode.centre[None]), step @ part.indices[:, :-1]
        slopes, signs = part.slopes(u), part.signs() * part.weights
        change = np.einsum("jlsn,ln->jn", np.array(part.curvatures(u, slopes)), moves)
        if not (signs * np.array(slopes)[:, 0] >= 2 * np.abs(signs * change)).all():
            return False
    return True


def _unit_rows(A: Array) -> Array:
    lengths = np.linalg.norm(A, axis=1)
    return np.asarray(A[lengths > 0] / lengths[lengths > 0, None])


class Cone:
    """The directions v with Gv ≥ 0 and Ev = 0, searched by linear programming."""

    def __init__(self, parts: Sequence[Contributions]) -> None:
        A = np.vstack([index[:-1].T for part in parts for index in part.indices])
        shapes = [(part.signs(), part.indices[:, 0].shape) for part in parts]
        signs = np.concatenate([np.broadcast_to(*shape).ravel() for shape in shapes])
        sizes = np.abs(A).max(axis=0)
        sizes[sizes == 0] = 1
        G = _unit_rows(A[signs != 0] * signs[signs != 0, None] / sizes)
        E = _unit_rows(A[signs == 0] / sizes)
        one_way = (G >= 0).all(axis=0) | (G <= 0).all(axis=0)
        #: The parameters that separate the rows on their own.
        self._alone = one_way & G.any(axis=0) & ~E.any(axis=0)
        _, lengths, axes = np.linalg.svd(triangle(np.vstack([G, E])))
        kept = lengths > SINGULAR * lengths[0]
        whitener = axes[kept].T / lengths[kept]
        _, lengths, axes = np.linalg.svd(triangle(E @ whitener))
        free = whitener @ axes[lengths < _ZERO].T
        free[np.linalg.norm(free, axis=1) < SINGULAR * np.linalg.norm(free)] = 0  # only rounding
        moves = G @ free
        self._basis = free / sizes[:, None]  # v = basis z
        self._G = _unit_rows(moves[np.linalg.norm(moves, axis=1) > _ZERO])

    def separating(self, spreads: Array, slopes: Mask) -> Mask:
        """Few parameters, and `slopes` if possible, without which the rows would overlap.

        `spreads` are the sds of the parameters' columns, which make their sizes comparable.
        """
        named = np.array(self._alone)
        while len(self._G):
            v = self._shortest(self._G.mean(axis=0), spreads, np.where(slopes, 1, _SLACK), named)
            if v is None:
                break
            moved = (np.abs(v) > _SLACK * np.abs(v[slopes]).max(initial=_SLACK)) & ~named
            if not moved.any():
                break
            named |= moved & slopes if (moved & slopes).any() else moved
        return np.asarray(named)

    def can_raise(self, j: int) -> bool:
        """Whether some direction raises parameter j."""
        row, ones = self._basis[j], np.ones(len(self._basis))
        if not (len(self._G) and row.any()):
            return False
        lengths = np.linalg.norm(self._basis, axis=1)
        spreads = 1 / np.where(lengths > 0, lengths, 1)
        return (
            self._shortest(row * spreads[j], spreads, ones, np.zeros(len(ones), bool)) is not None
        )

    def _shortest(self, normal: Array, spreads: Array, costs: Array, fixed: Mask) -> Array | None:
        """The standardised v with normal'z = 1 and v[fixed] = 0 that has the least Σ costs·|v|."""
        from scipy.optimize import linprog

        G, M = self._G, spreads[:, None] * self._basis
        M = M / np.abs(M).max()
        M[np.abs(M) < SINGULAR] = 0
        (d, r), equalities = M.shape, np.vstack([normal, _unit_rows(M[fixed])])
        sizes = np.block([[M, -np.eye(d)], [-M, -np.eye(d)]])
        active = np.arange(len(G)) % (len(G) // _BATCH + 1) == 0
        while True:  # few constraints bind, so add only those that the solution breaks
            rows = np.vstack([np.pad(-G[active], ((0, 0), (0, d))), sizes])
            A_eq, b_eq = np.pad(equalities, ((0, 0), (0, d))), np.eye(len(equalities))[0]
            objective = np.append(np.zeros(r), costs)
            best = linprog(objective, rows, np.zeros(len(rows)), A_eq, b_eq, bounds=(None, None)).x
            if best is None:
                return None
            margins = np.where(active, 0, G @ best[:r])
            if margins.min() > -_ZERO:
                return np.asarray(M @ best[:r])
            active[np.argsort(margins)[:_BATCH]] = True
