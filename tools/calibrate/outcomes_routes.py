"""Calibration of the sandwich, the route for many rows and random intercepts in these models.

The last two draw the parameters from the prior, so the posterior's cdf at the truth is uniform.
A sandwich has no such model, so its check is how often 95% intervals cover, with clustered errors.
"""

import warnings

import numpy as np
from scipy import special, stats

import bayesreg as br
from tools.calibrate.outcomes import LEVEL

MODELS = ["logit", "probit", "poisson", "negbin", "tobit", "ordered"]
LEAST_COVERAGE = 0.9  # three standard errors under 95%, for the replications below
REPLICATIONS = 180


def respond(model, eta, u):
    """Responses at the quantiles u of their distributions, where alpha and sigma are 1."""
    latent = eta + (special.logit(u) if model == "logit" else special.ndtri(u))
    if model == "poisson":
        return stats.poisson.ppf(u, np.exp(eta))
    if model == "negbin":
        return np.floor(np.log1p(-u) / special.log_expit(eta))
    if model == "ordered":
        return np.digitize(latent, [-0.3, 0.8])
    return np.maximum(latent, 0) if model == "tobit" else (latent > 0) * 1


def coverage(model):
    """Ten unequal clusters, three of them treated, whose latent errors correlate at 0.2."""
    rng, covered = np.random.default_rng(MODELS.index(model)), []
    g = np.repeat(np.arange(10), [20, 40, 80, 15, 20, 30, 40, 50, 60, 100])
    fitter, truth = getattr(br, f"bayes_{model}"), np.array([0.4, 0.3])
    for _ in range(REPLICATIONS):
        x, d = (rng.normal(size=len(g)) + rng.normal(size=10)[g]) / 2, (g < 3) * 1
        u = special.ndtr(0.2**0.5 * rng.normal(size=10)[g] + 0.8**0.5 * rng.normal(size=len(g)))
        data = {"y": respond(model, truth @ [x, d], u), "x": x, "d": d, "g": g}
        plain = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
        fits = fitter("y ~ x + d", data, cluster="g"), fitter("y ~ x + d", data, **plain)
        ends = np.vstack([fit.conf_int().loc[["x", "d"]] for fit in fits]).T
        covered.append((ends[0] < np.tile(truth, 2)) & (np.tile(truth, 2) < ends[1]))
    return np.mean(covered, axis=0)


def many_rows(model, rng):
    """Thirty thousand rows, with a dummy for fifteen of them."""
    n = 30_000
    x, d, (a, b, c) = rng.normal(size=n), (np.arange(n) < 15) * 1, rng.normal(0, [0.5, 0.5, 1.5])
    data = {"y": respond(model, a + b * x + c * d, rng.random(n)), "x": x, "d": d}
    prior = {"x": (0, 0.5), "d": (0, 1.5)}  # so many rows leave the others' priors no weight
    truth = {"x": b, "d": c} | {"negbin": {"alpha": 1}, "tobit": {"sigma": 1}}.get(model, {})
    return data, {"prior": prior}, truth


def random_intercepts(model, rng):
    """Fifteen groups of four rows."""
    g, x, (a, b) = np.arange(60) % 15, rng.normal(size=60), rng.normal(0, 0.5, 2)
    tau = rng.exponential({"logit": 2, "probit": np.sqrt(np.pi / 2)}.get(model, 1))
    eta, truth = a + b * x + rng.normal(0, tau, 15)[g], {"Intercept": a, "x": b, "tau": tau}
    if model == "negbin":
        truth["alpha"] = alpha = rng.exponential() ** 2
        eta += np.log(rng.gamma(1 / alpha, alpha, 60))
    y = rng.poisson(np.exp(eta)) if model in MODELS[2:] else respond(model, eta, rng.random(60))
    options = {"prior": br.Normal(0, sd=0.5), "errors": br.RandomIntercept("g")}
    return {"y": y, "x": x, "g": g}, options, truth


def positions(route, model, count):
    """The posterior cdf at the truth: one row a fit, one column a parameter."""
    rng, cdfs = np.random.default_rng(MODELS.index(model)), []
    for seed in range(count):
        data, options, truth = route(model, rng)
        formula = "y ~ x + d" if "d" in data else "y ~ x"
        fitter = getattr(br, f"bayes_{model}")
        fit = fitter(formula, data, **options, draws=200, seed=seed, progress=False)
        cdfs.append([fit.marginal(name).cdf(value) for name, value in truth.items()])
    return np.array(cdfs)


def main():
    failed = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", br.BayesRegWarning)  # of the few draws and clusters
        print(
            "| model | cluster=, x | cluster=, d | cov_type, x | cov_type, d |\n" + "|---" * 5 + "|"
        )
        for model in MODELS:
            rates = coverage(model)
            failed |= rates[:2].min() < LEAST_COVERAGE
            print(f"| {model} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
        print("\n| model | route | 50% covers | 95% covers | least p-value |\n" + "|---" * 5 + "|")
        for route, models, count in ((many_rows, MODELS, 50), (random_intercepts, MODELS[:4], 40)):
            for model in models:
                cdfs = positions(route, model, count)
                folded = np.abs(2 * cdfs - 1)
                least = stats.kstest(np.hstack([cdfs, folded]), "uniform").pvalue.min()
                least = min(least * 2 * folded.shape[1], 1)  # Bonferroni's bound
                failed |= least < LEVEL
                rates = " | ".join(f"{np.mean(folded <= level):.1%}" for level in (0.5, 0.95))
                name = route.__name__.replace("_", " ")
                print(f"| {model} | {name} | {rates} | {least:.3f} |", flush=True)
    return failed
