"""R-hat and effective sample sizes of Vehtari et al. (2021), for all columns at once.

The tests hold these to arviz-stats, which takes longer to run than most samplers here.
"""

import numpy as np
import scipy
from scipy import special

from bayesreg._util.arrays import Array, single
from bayesreg.posterior.base import Sample

_HIGHEST_RHAT = 1.02
_FEWEST_EFFECTIVE = 400
_SUSPECTS = 8


def _halves(sample: Sample) -> Array:
    """Every parameter's chains cut in two, as (parameters, half chains, draws)."""
    columns = np.vstack([sample.beta.T, *sample.parameters.values()])
    count = max(sample.chains, 1)
    chains = columns[:, : columns.shape[1] // count * count].reshape(len(columns), count, -1)
    half = chains.shape[2] // 2
    return np.concatenate([chains[:, :, :half], chains[:, :, -half:]], axis=1)


def _normal_scores(chains: Array) -> Array:
    """Replace each draw by the normal quantile of its rank; ties share their mean rank."""
    rows = chains.reshape(len(chains), -1)
    size = rows.shape[1]
    quantiles = special.ndtri((np.arange(2 * size) / 2 + 0.625) / (size + 0.25))
    scores = np.empty_like(rows)
    for row, out in zip(rows, scores, strict=True):
        _, which, counts = np.unique(row, return_inverse=True, return_counts=True)
        out[:] = quantiles[2 * np.cumsum(counts) - counts - 1][which]
    return scores.reshape(chains.shape)


def _rhat(chains: Array) -> Array:
    """Gelman and Rubin's √(total variance / variance within chains)."""
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(1 - 1 / chains.shape[2] + chains.mean(2).var(1, ddof=1) / within))


def _ess(chains: Array) -> Array:
    """The effective sample size, by Geyer's initial monotone sequence."""
    _, count, n = chains.shape
    means, length = chains.mean(axis=2, keepdims=True), scipy.fft.next_fast_len(2 * n, real=True)
    spectrum = scipy.fft.rfft(chains - means, length)
    covariance = (
        scipy.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, :n] / n
    )
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    rho[:, 0] = 1
    pairs = np.minimum.accumulate(rho[:, : n - 1 : 2] + rho[:, 1::2], axis=1)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1
    return np.asarray(count * n / np.maximum(time, 1 / np.log10(count * n)))


def _rhat_and_bulk(chains: Array) -> tuple[Array, Array]:
    scores = _normal_scores(chains)
    folded = _normal_scores(np.abs(chains - np.median(chains, axis=(1, 2), keepdims=True)))
    return np.maximum(_rhat(scores), _rhat(folded)), _ess(scores)


@np.errstate(all="ignore")
def diagnose(sample: Sample) -> tuple[Array, Array, Array, Array]:
    """R-hat, bulk and tail effective sizes, and the mean's error, of β and then the parameters.

    A column that a restriction fixes has NaN for the first three, and no error.
    """
    chains = _halves(sample)
    sd = (chains - chains[:, :1, :1]).std(axis=(1, 2), ddof=1)
    ends = np.quantile(chains, [0.05, 0.95], axis=(1, 2), keepdims=True)
    tail = np.fmin(*(_ess((chains <= end).astype(float)) for end in ends))
    rhat, bulk, tail = np.where(sd > 0, [*_rhat_and_bulk(chains), tail], np.nan)
    return rhat, bulk, tail, np.where(sd > 0, sd / np.sqrt(_ess(chains)), 0.0)


@np.errstate(all="ignore")
def worst(sample: Sample) -> tuple[Array, Array]:
    """R-hat and bulk effective size of the few columns that a quick look finds slowest."""
    chains = _halves(sample)
    if len(chains) > _SUSPECTS:
        rows = chains.reshape(len(chains), -1)
        ranks = single(np.zeros(rows.shape))
        for row, out in zip(rows, ranks, strict=True):
            out[np.argsort(row)] = np.arange(len(row))
        chains = chains[np.argsort(_ess(ranks.reshape(chains.shape)))[:_SUSPECTS]]
    rhat, ess = _rhat_and_bulk(chains)
    return np.nan_to_num(rhat, nan=np.inf, posinf=np.inf), np.nan_to_num(ess, nan=1.0)


def poor(rhat: Array, ess_bulk: Array) -> str | None:
    """What is wrong with the chains and what to do about it, or None if they can be trusted."""
    highest, fewest = np.nanmax(rhat, initial=1.0), np.nanmin(ess_bulk, initial=np.inf)
    if highest <= _HIGHEST_RHAT and fewest >= _FEWEST_EFFECTIVE:
        return None
    return (
        f"The chains have not mixed well: the largest R-hat is {highest:.3f} (at most "
        f"{_HIGHEST_RHAT} is wanted) and the smallest effective sample size {fewest:,.0f} (at "
        f"least {_FEWEST_EFFECTIVE}). Fit again with several times as many draws=. If R-hat stays "
        "high, the posterior may have several modes: see plot_trace(), and use fewer terms or a "
        "tighter prior."
    )
