"""Simulation-based calibration of binary, count, censored and ordered fits (Talts et al. 2018).

Parameters are drawn from the prior and data from the model, so the posterior's cdf at the truth is
uniform. The data alone choose the sampler, so that also holds among the fits of each sampler.
"""

import warnings
from collections import defaultdict

import numpy as np
from scipy import stats

import bayesreg as br

FAMILIES = ["logit", "probit", "poisson", "negbin", "tobit", "ordered probit", "ordered logit"]
SIZES = [(300, 0.5, 150), (12, 1.5, 100), (12, 4.0, 200)]  # rows, the prior's sd, and data sets
LEVEL = 0.001  # of each test
FEWEST = 25  # fits by each sampler


def simulate(family, n, sd, rng):
    """A fitter, data, its options, and the true value of each parameter; None to draw again."""
    x, d = rng.uniform(-1.5, 1.5, n), (np.arange(n) % 4 == 0) * 1.0
    a, b, c = rng.normal(0, sd, 3)
    truth, options = {"Intercept": a, "x": b, "d": c}, {"prior": br.Normal(0, sd=sd)}
    eta = a + b * x + c * d
    error = rng.logistic(size=n) if family.endswith("logit") else rng.normal(size=n)
    if family in ("logit", "probit"):
        y = (eta + error > 0) * 1
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
    elif family == "negbin":
        truth["alpha"] = alpha = rng.exponential() ** 2
        y = rng.poisson(np.exp(eta) * rng.gamma(1 / alpha, alpha, n))
    elif family == "tobit":
        truth["sigma"] = sigma = np.sqrt(6 / rng.chisquare(6))
        y, options["prior"] = np.maximum(eta + sigma * error, 0), br.Normal(0, sd=sd, nu=6, s2=1)
    else:
        # Flat over a range that no posterior leaves, once the data show every level.
        cuts = np.sort(rng.uniform(-10 - 6 * sd, 10 + 6 * sd, 2))
        y = np.searchsorted(cuts, eta - a + error)
        if len(set(y)) < 3:
            return None
        truth = {"x": b, "d": c, "cut1": cuts[0], "cut2": cuts[1]}
        options["link"] = family.split()[1]
    return getattr(br, f"bayes_{family.split()[0]}"), {"y": y, "x": x, "d": d}, options, truth


def positions(family):
    """For each sampler, the posterior cdf at the truth: one row a fit, one column a parameter."""
    found, rng = defaultdict(list), np.random.default_rng(FAMILIES.index(family))
    for n, sd, count in SIZES:
        for seed in range(count):
            while (case := simulate(family, n, sd, rng)) is None:
                pass
            fitter, data, options, truth = case
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", br.BayesRegWarning)  # of the few draws
                fit = fitter("y ~ x + d", data, **options, draws=400, seed=seed, progress=False)
            cdfs = [fit.marginal(name).cdf(value) for name, value in truth.items()]
            found[fit.solution.inference.method].append(cdfs)
    return found


def main():
    print("| model | sampler | fits | 50% covers | 95% covers | least p-value |")
    print("|---" * 6 + "|")
    failed = False
    for family in FAMILIES:
        found = positions(family)
        failed |= sum(len(cdfs) >= FEWEST for cdfs in found.values()) < 2
        for method, cdfs in sorted(found.items()):
            folded = np.abs(2 * np.array(cdfs) - 1)  # uniform too, and shows a wrong spread
            least = min(stats.kstest(u, "uniform").pvalue for u in np.hstack([cdfs, folded]).T)
            least = min(least * 2 * folded.shape[1], 1)  # Bonferroni's bound
            failed |= least < LEVEL
            rates = " | ".join(f"{np.mean(folded <= level):.1%}" for level in (0.5, 0.95))
            print(f"| {family} | {method} | {len(cdfs)} | {rates} | {least:.3f} |", flush=True)
    return failed
