"""Draws made under one prior, reused under the same prior with every sd scaled.

The likelihood is the same, so a draw's importance weight is the ratio of the two priors, and the
mean weight is the Bayes factor. Resampling by weight then gives draws from the new posterior,
which is known as sampling-importance-resampling.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.base import Inference
from bayesreg.posterior.base import Estimate, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.priors.base import BoundPrior

_LEAST_EFFECTIVE = 0.95  # share of the resampled draws, once repeats are allowed for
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

    def _log_spreads(self) -> Array:
        """All that a weight depends on: log λ, or else the log of β's squared distance."""
        prior, (beta, parameters, _) = self.prior, self.posterior.draws
        if prior.hyper is not None:
            return np.asarray(np.log(parameters[prior.hyper.name]) / prior.hyper.power)
        z = (beta - prior.mean) @ prior.rows().T
        return np.asarray(np.log(np.vecdot(z, z) / (parameters["sigma2"] if prior.scaled else 1)))

    def _log_ratio(self, x: Array, scale: float) -> Array:
        """Scaling every sd shifts that number's prior, which without a hyperprior is log χ²."""
        shift, hyper = 2 * np.log(scale / self.scale), self.prior.hyper
        if hyper is not None:
            return hyper.log_density(x - shift) - hyper.log_density(x)
        return np.asarray(-(len(self.prior.root) * shift + np.exp(x) * np.expm1(-shift)) / 2)

    @np.errstate(all="ignore")
    def weigh(self, scale: float) -> "Weighed | None":
        """The draws' weights at another scale, or None if those are not safely bounded."""
        logs = self._log_ratio(self._log_spreads(), scale)
        log_mean = float(special.logsumexp(logs) - np.log(len(logs)))
        if not self._log_ratio(_EVERYWHERE, scale).max() - log_mean < _MOST_LOG_WEIGHT:
            return None
        return Weighed(self, np.exp(logs - log_mean), log_mean)


@dataclass(frozen=True)
class Weighed:
    """A source's weights, which average 1, and the log Bayes factor of the new prior over its."""

    source: Source
    weights: Array
    log_factor: float

    @property
    def efficiency(self) -> float:
        return float(1 / np.mean(self.weights**2))

    def log_evidence(self) -> Estimate:
        value, error = self.source.log_evidence()
        own = np.sqrt(self.weights.var() / len(self.weights))
        return Estimate(value + self.log_factor, float(np.hypot(error, own)))


def resample(sources: Sequence[Source], scale: float) -> Inference | None:
    """The fit at `scale` from the pooled draws, or None if a new fit would be more precise."""
    usable = [weighed for source in sources if (weighed := source.weigh(scale))]
    if not usable:
        return None
    # Systematic resampling, in which each source counts for as much as its effective draws.
    totals = np.concatenate([each.weights * each.efficiency for each in usable]).cumsum()
    samples = [each.source.posterior.draws for each in usable]
    size = len(samples[0].beta)
    picked = totals.searchsorted((np.arange(size) + 0.5) / size * totals[-1])
    if size / np.sum(np.bincount(picked) ** 2) < _LEAST_EFFECTIVE:
        return None
    beta = np.concatenate([sample.beta for sample in samples])[picked]
    parameters = {
        name: np.concatenate([sample.parameters[name] for sample in samples])[picked]
        for name in samples[0].parameters
    }
    # The first good source gives the evidence. If that is the stated fit, its own error cancels.
    best = max(usable, key=lambda each: min(each.efficiency, 0.5))
    draws = Sample(beta, parameters, samples[0].chains)
    return Inference(replace(best.source.posterior, draws=draws), best.log_evidence)
