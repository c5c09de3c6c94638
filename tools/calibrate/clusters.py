"""How often clustered 95% intervals cover a true effect of zero, with few or unequal clusters."""

import numpy as np
from statsmodels.regression.linear_model import OLS

import bayesreg as br

RUNS = 2000
LEAST = 0.93  # four standard errors under 95%


def treated(count, rng):
    """Fifty clusters of ten rows, of which some are treated."""
    cluster = np.repeat(np.arange(50), 10)
    return cluster, 1.0 * (cluster < count)


def five(rng):
    cluster = np.repeat(np.arange(5), 20)
    return cluster, rng.normal(size=5)[cluster]


def unequal(rng):
    """Thirty clusters, whose sizes fall from 400 rows to 2."""
    cluster = np.repeat(np.arange(30), np.maximum(400 / np.arange(1, 31) ** 1.5, 2).astype(int))
    return cluster, rng.normal(size=30)[cluster]


DESIGNS = {
    **{f"{n} treated clusters of 50": lambda rng, n=n: treated(n, rng) for n in (2, 3, 5, 25)},
    "5 clusters, x constant in each": five,
    "30 clusters of very unequal size": unequal,
}


def covers(design, rng):
    """Whether each interval covers, where a fifth of the errors' variance is the cluster's."""
    cluster, x = design(rng)
    y = rng.normal(size=cluster[-1] + 1)[cluster] / 2 + rng.normal(size=len(x))
    X = np.column_stack([np.ones(len(x)), x])
    plain = OLS(y, X).fit(cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True)
    fit = br.bayes_ols("y ~ x", {"y": y, "x": x, "g": cluster}, cluster="g", progress=False)
    return plain.pvalues[1] > 0.05, fit.pvalues["x"] > 0.05


def main():
    print(f"| coverage of 95% intervals, {RUNS:,} runs | statsmodels | `cluster=` |\n|---|---|---|")
    failed = False
    for seed, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(seed)
        plain, adjusted = np.mean([covers(design, rng) for _ in range(RUNS)], axis=0)
        print(f"| {name} | {plain:.1%} | {adjusted:.1%} |", flush=True)
        failed |= adjusted < LEAST
    return failed
