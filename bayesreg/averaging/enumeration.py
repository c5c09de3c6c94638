"""Enumeration: the exact posterior over models, from a walk down the binary tree of choices.

A node holds the triangular factor of the undecided columns and y, given the terms taken so far.
Taking a term drops its rows; leaving it out deletes its columns and restores the triangle. Most
nodes have few columns left, so a model costs a few dozen operations (Furnival and Wilson 1974).

Posterior moments pass back up. A taken term's slopes come by back substitution, and the two
branches merge as a mixture. Covariances travel as triangular roots, so that nothing cancels.
"""

from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import Progress, progress_bar
from bayesreg.averaging.average import Moments, PrioritySample, WeightedModels
from bayesreg.averaging.batched import triangularize
from bayesreg.averaging.bayes_factors import FixedG, PriorOnG
from bayesreg.averaging.space import ModelSpace, independent
from bayesreg.posterior.base import Estimate

MOST_MODELS = 2**30  # a few minutes' work
_KEPT_WHOLE = 2**16  # up to this many models, all are remembered
_SAMPLED = 2**13  # past that, this many stand for them
_MODEL_SECONDS, _FLOP_SECONDS = 1e-7, 4e-10  # rough costs of a leaf, and of a step of a reflection
_BEST = 1000  # models remembered; asking for more takes another walk
_BATCH_ENTRIES = 2**18  # numbers in one batch of nodes, which must fit the cache
_LEAST_LOG_SHARE = -150.0  # keeps roots of negligible branches clear of underflow


def estimated_seconds(space: ModelSpace, g_prior: PriorOnG) -> float:
    """A rough cost of enumerating, from sizes alone so that the choice of method is repeatable."""
    if space.count > MOST_MODELS:
        return np.inf
    undecided = space.widths[space.forced :][::-1].cumsum()[::-1]
    nodes = np.minimum(2.0 ** np.arange(space.optional), space.count)
    per_model = _MODEL_SECONDS * (1 if isinstance(g_prior, FixedG) else 2)
    return float(space.count * per_model + _FLOP_SECONDS * nodes @ undecided.astype(float) ** 3)


class Enumeration:
    """The posterior over models, summed over every one of them."""

    def __init__(
        self, space: ModelSpace, g_prior: PriorOnG, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.space, self.g_prior, self._progress = space, g_prior, progress
        sample = PrioritySample(_KEPT_WHOLE if space.count <= _KEPT_WHOLE else _SAMPLED, rng)
        best = PrioritySample(_BEST)
        tree = Tree(space, g_prior, [best, sample])
        self.moments: Moments | None = tree.walk(progress)
        self._best, self._sample = best.weighted(), sample.weighted()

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
        codes, log_weights, _ = self._best
        if len(codes) < min(count, self.count):
            best = PrioritySample(count)
            Tree(self.space, self.g_prior, [best]).walk(self._progress)
            codes, log_weights, _ = best.weighted()
        ranking = np.argsort(-log_weights, kind="stable")[:count]
        return self.space.decode(codes[ranking]), log_weights[ranking]

    def representatives(self, rng: np.random.Generator) -> WeightedModels:
        codes, own, standing_for = self._sample
        weights = np.exp(standing_for - self.log_total.value)
        return WeightedModels(weights, np.exp(own - standing_for), None, self.space.decode(codes))


class Nodes(NamedTuple):
    """Nodes at one depth, along the last axis."""

    R: Array  # (d + 1, d + 1, batch) for d undecided columns
    path: Indices  # (3, batch): code, optional terms taken, columns taken
    rounding: Array  # (d, batch); no rows where every model has full rank

    def select(self, which: slice | Indices) -> "Nodes":
        return Nodes(self.R[..., which], self.path[:, which], self.rounding[:, which])


class Branch(NamedTuple):
    """The models under each node, as a posterior for s = g/(1+g) and the undecided slopes.

    Variables run s, last slope, ..., first slope, so that each new one extends the triangle.
    """

    log_weight: Array  # (batch,)
    noise: Array  # (batch,) E sS, which is (m − 2) E sσ²
    mean: Array  # (1 + d, batch)
    root: Array  # upper triangles F, covariance F'F; without s where g is fixed

    def select(self, which: slice | Indices) -> "Branch":
        return Branch(*(part[..., which] for part in self))


class Tree:
    """One walk over all the models of `space`, which offers each of them to the `samples`."""

    def __init__(self, space: ModelSpace, g_prior: PriorOnG, samples: list[PrioritySample]) -> None:
        self.space, self.g_prior, self.samples = space, g_prior, samples
        # Totals of prior × Bayes factor, all in units of exp(self.peak).
        self.peak = -np.inf
        self.with_and_without = np.zeros((2, len(space.widths)))
        self.by_size = np.zeros(space.optional + 1)
        self.squares = 0.0  # weighted total of S
        self.counts = np.zeros(space.optional + 1, dtype=np.intp)  # models of each size

    def walk(self, progress: Progress) -> Moments:
        """Fill the totals, and return the moments of the average over the whole tree."""
        # glibc keeps freed memory only up to twice the largest block that it has seen freed.
        # Without this block every batch would fault its pages in afresh, doubling the time.
        np.empty(_BATCH_ENTRIES * 12)
        R = self.space.factor[:, :, None].copy()
        R[:, -1] *= -1  # with −y, a row of R times (β, s) is zero at the posterior mean
        base, rounding = self.space.forced_columns, np.empty((0, 1))
        if not self.space.full_rank:
            rounding = self.space.rounding[:-1, None].copy()
            independent(R, rounding, base)  # passes the forced columns' rounding on to the others
        root = Nodes(R[base:, base:], np.array([[0], [0], [base]]), rounding[base:])
        with progress_bar(progress, "Enumerating", self.space.count, " models") as self._advance:
            whole = self._extend(self._descend(self.space.forced, root), R[:base])
        slopes = slice(-1, -len(self.space.columns) - 1, -1)  # they run backwards, after s
        squares = self.squares / self.by_size.sum()
        return Moments(whole.mean[slopes, 0], whole.root[:, slopes, 0], squares)

    def _descend(self, term: int, nodes: Nodes) -> Branch:
        """The average over the models under each node, where `term` is the next to decide."""
        if term == len(self.space.widths):
            return self._leaves(nodes)
        count = nodes.R.shape[-1]
        if count > 1 and nodes.R.size > _BATCH_ENTRIES:
            halves = slice(count // 2), slice(count // 2, None)
            averaged = zip(*(self._descend(term, nodes.select(h)) for h in halves), strict=True)
            return Branch(*(np.concatenate(parts, axis=-1) for parts in averaged))

        width = int(self.space.widths[term])
        allowed, taken = self._take(term, nodes)
        rows = nodes.R[:width] if allowed is None else nodes.R[:width, :, allowed]
        remaining = triangularize(nodes.R[:, width:].copy(), band=width)
        left = Nodes(remaining, nodes.path, nodes.rounding[width:])
        children = Nodes(*(np.concatenate(pair, axis=-1) for pair in zip(left, taken, strict=True)))
        below = self._descend(term + 1, children)
        without = below.select(slice(count))
        with_term = self._extend(below.select(slice(count, None)), rows)
        weights = self._scaled(below.log_weight)
        self.with_and_without[:, term] += weights[count:].sum(), weights[:count].sum()
        if allowed is None:
            return _merge(without, with_term)
        whole = _pad(without, width)
        for part, merged in zip(whole, _merge(without.select(allowed), with_term), strict=True):
            part[..., allowed] = merged
        return whole

    def _take(self, term: int, nodes: Nodes) -> tuple[Indices | None, Nodes]:
        """Which nodes may take `term` (None for all), and their children that do."""
        space, width = self.space, int(self.space.widths[term])
        step = [1 << (term - space.forced), 1, width]
        path, rounding = nodes.path + np.array(step)[:, None], nodes.rounding.copy()
        taken = Nodes(nodes.R[width:, width:], path, rounding[width:])
        if space.full_rank and not space.parents[term]:
            return None, taken
        may = path[0] & space.needs(term) == space.needs(term)
        if not space.full_rank:
            may &= independent(nodes.R, rounding, width) & (path[2] <= space.df)
        allowed = np.flatnonzero(may)
        return allowed, taken.select(allowed)

    def _leaves(self, nodes: Nodes) -> Branch:
        codes, sizes, columns = nodes.path
        moments = self.g_prior.moments(columns, nodes.R[0, 0] ** 2)
        log_weight = moments.log_bf + self.space.log_prior.take(sizes)
        self._raise_peak(float(log_weight.max()))
        weights = self._scaled(log_weight)
        self.by_size += np.bincount(sizes, weights, len(self.by_size))
        self.counts += np.bincount(sizes, minlength=len(self.counts))
        self.squares += float(np.einsum("b,b->", weights, moments.squares))
        for sample in self.samples:
            sample.add(codes, log_weight)
        self._advance(len(codes))
        mean = np.broadcast_to(moments.mean, (1, len(codes)))
        root = np.empty((0, 0, len(codes))) if moments.sd is None else moments.sd[None, None]
        return Branch(log_weight, moments.noise, mean, root)

    def _raise_peak(self, peak: float) -> None:
        if peak > self.peak:
            rescale = np.exp(self.peak - peak)
            self.with_and_without *= rescale
            self.by_size *= rescale
            self.squares *= rescale
            self.peak = peak

    def _scaled(self, log_weight: Array) -> Array:
        relative = log_weight - self.peak
        return np.exp(relative, out=relative)

    def _extend(self, branch: Branch, rows: Array) -> Branch:
        """Add the slopes of a taken term, by back substitution in the rows that it dropped."""
        width, known, random = len(rows), len(branch.mean), len(branch.root)
        grown = _pad(branch, width)
        # With m ≤ 2 the variance is infinite, which the caller reports.
        sd = np.sqrt(branch.noise / max(self.space.df - 2, 1))
        for i in range(width):
            row, k, j = rows[width - 1 - i], known + i, random + i
            later, scale = row[: -k - 1 : -1], -1 / row[-k - 1]
            np.einsum("ib,ib->b", later, grown.mean[:k], out=grown.mean[k])
            grown.mean[k] *= scale
            np.einsum("ijb,jb->ib", grown.root[:j, :j], later[k - j :], out=grown.root[:j, j])
            grown.root[j, j] = sd
            grown.root[: j + 1, j] *= scale
        return grown


def _pad(branch: Branch, width: int) -> Branch:
    """Append `width` slopes that are zero."""
    (known, count), random = branch.mean.shape, len(branch.root)
    mean, root = np.zeros((known + width, count)), np.zeros((random + width, random + width, count))
    mean[:known], root[:random, :random] = branch.mean, branch.root
    return Branch(branch.log_weight, branch.noise, mean, root)


def _merge(without: Branch, with_term: Branch) -> Branch:
    """Mix two branches: covariance p₀C₀ + p₁C₁ + p₀p₁δδ', δ their means' difference."""
    log_odds = with_term.log_weight - without.log_weight
    p1 = np.exp(log_odds.clip(_LEAST_LOG_SHARE, -_LEAST_LOG_SHARE, out=log_odds), out=log_odds)
    p0 = 1 / (1 + p1)
    p1 *= p0
    log_weight = np.maximum(without.log_weight, with_term.log_weight)
    log_weight -= np.log(np.maximum(p0, p1))
    known, small, large = len(without.mean), len(without.root), len(with_term.root)
    mean = with_term.mean * p1
    mean[:known] += without.mean * p0
    noise = p0 * without.noise + p1 * with_term.noise

    # Interleaving the two triangles under δ leaves column j empty below row 2j + 2.
    stack = np.zeros((2 * large, large, len(p0)))
    stack[0] = with_term.mean[-large:]
    stack[0, :small] -= without.mean[known - small :]
    r0, r1 = np.sqrt(p0, out=p0), np.sqrt(p1, out=p1)
    stack[0] *= r0 * r1
    np.multiply(with_term.root, r1, out=stack[1::2])
    np.multiply(without.root, r0, out=stack[2 : 2 * small + 1 : 2, :small])
    return Branch(log_weight, noise, mean, triangularize(stack, band=2, slope=2))
