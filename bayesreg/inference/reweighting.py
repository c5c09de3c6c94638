"""Draws made under some priors, reused under the same prior with every sd scaled.

The likelihood is the same throughout, so the pooled draws come from it times a mixture of their
priors, each divided by its marginal likelihood. A draw's importance weight is the new prior over
that mixture, and the weights' sum is a Bayes factor. Resampling by weight then gives draws from the
new posterior, which is known as sampling-importance-resampling.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.base import Inference
from bayesreg.inference.mcmc.bridge import solve_bridge
from bayesreg.posterior.base import Estimate, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.priors.base import BoundPrior

_LEAST_EFFECTIVE = 0.95  # share of one fit's draws, once repeats are allowed for
_LEAST_OVERLAP = 0.1  # share of one fit's draws, to link two fits; identical ones have 0.5
# No point may have a log weight further above the mean, or a peak that no draw found could matter.
_MOST_LOG_WEIGHT = 4.0
_EVERYWHERE = np.linspace(-300, 300, 2401)


@dataclass(frozen=True)
class Source:
    """A sampler's fit of the free coefficients, under the stated prior times `scale`."""

    scale: float
    prior: BoundPrior
    posterior: Draws
    log_evidence: Callable[[], Estimate]

    @cached_property
    def spreads(self) -> Array:
        """All that a weight depends on: log λ or the log of β's squared distance, as at scale 1."""
        prior, (beta, parameters, _) = self.prior, self.posterior.draws
        if prior.hyper is not None:
            own = np.log(parameters[prior.hyper.name]) / prior.hyper.power
        else:
            z = (beta - prior.mean) @ prior.rows().T
            own = np.log(np.vecdot(z, z) / (parameters["sigma2"] if prior.scaled else 1))
        return np.asarray(own + 2 * np.log(self.scale))

    def log_prior(self, spreads: Array, scale: float) -> Array:
        """Scaling every sd shifts that number's prior, which without a hyperprior is log χ²."""
        x, hyper = spreads - 2 * np.log(scale), self.prior.hyper
        return (len(self.prior.root) * x - np.exp(x)) / 2 if hyper is None else hyper.log_density(x)


@dataclass(frozen=True)
class Pool:
    """Sources whose posteriors overlap. Each has its log marginal likelihood over its draws."""

    sources: list[Source]
    offsets: list[float]  # up to a constant
    size: int  # the draws of a whole fit

    def _log_ratios(self, spreads: Array, scale: float) -> Array:
        """Each source's part of the mixture, and then the new prior, over the mixture."""
        log_prior = self.sources[0].log_prior
        new = log_prior(spreads, scale)  # taken away first, or far out it would swamp the offsets
        logs = np.array([log_prior(spreads, each.scale) - new for each in self.sources])
        logs -= np.array(self.offsets)[:, None]
        return np.asarray([*logs, np.zeros(len(new))] - np.logaddexp.reduce(logs))

    def _log_weights(self, scale: float) -> tuple[Array, Array]:
        """The draws' weights for each source and then for `scale`, and what they summed to."""
        logs = self._log_ratios(np.concatenate([each.spreads for each in self.sources]), scale)
        totals = special.logsumexp(logs, axis=1)
        return logs - totals[:, None], totals

    @np.errstate(all="ignore")
    def effective(self, scale: float) -> float:
        """Kish's effective draws at `scale`, as a share of a whole fit's."""
        return float(1 / np.exp(2 * self._log_weights(scale)[0][-1]).sum() / self.size)

    @np.errstate(all="ignore")
    def resample(self, scale: float, more: bool) -> Inference | None:
        """The fit at `scale`, or None if a new fit would be more precise.

        It has a whole fit's draws or, if allowed `more`, enough to lose little by resampling.
        """
        logs, totals = self._log_weights(scale)
        log_mean = totals[-1] - np.log(logs.shape[1])
        if not self._log_ratios(_EVERYWHERE, scale)[-1].max() - log_mean < _MOST_LOG_WEIGHT:
            return None
        count = logs.shape[1] + 2 * self.size if more else self.size  # systematic resampling
        picked = np.exp(logs[-1]).cumsum().searchsorted((np.arange(count) + 0.5) / count)
        if count**2 / np.sum(np.bincount(picked) ** 2) < _LEAST_EFFECTIVE * self.size:
            return None
        samples = [each.posterior.draws for each in self.sources]
        beta = np.concatenate([sample.beta for sample in samples])[picked]
        parameters = {
            name: np.concatenate([sample.parameters[name] for sample in samples])[picked]
            for name in samples[0].parameters
        }
        # The nearest source gives the evidence, or the stated fit if near, since its error cancels.
        squares = np.exp(2 * logs[-1] - logs[:-1]).sum(axis=1)  # the mean squared weight from each
        j = np.lexsort([[each.scale != 1 for each in self.sources], squares.clip(2)])[0]

        def log_evidence() -> Estimate:
            value, error = self.sources[j].log_evidence()
            own = np.sqrt(abs(squares[j] - 1) / self.size)
            return Estimate(value + totals[-1] - totals[j] - self.offsets[j], np.hypot(error, own))

        draws = Sample(beta, parameters, samples[0].chains)
        return Inference(replace(self.sources[j].posterior, draws=draws), log_evidence)


@np.errstate(all="ignore")
def pools(sources: Sequence[Source]) -> list[Pool]:
    """Runs of neighbouring scales, each linked to the next by Meng and Wong's (1996) bridge."""
    rising, size = sorted(sources, key=lambda source: source.scale), len(sources[0].spreads)
    found = [Pool(rising[:1], [0.0], size)]
    for a, b in pairwise(rising):
        at_a, at_b = (
            a.log_prior(x, b.scale) - a.log_prior(x, a.scale) for x in (a.spreads, b.spreads)
        )
        bridge = solve_bridge(at_b, np.ones(len(at_b)), at_a)
        if bridge is not None and bridge[1].sum() > _LEAST_OVERLAP * size:
            found[-1].sources.append(b)
            found[-1].offsets.append(found[-1].offsets[-1] + bridge[0])
        else:
            found.append(Pool([b], [0.0], size))
    return found
