"""How often the shrinkage priors cover σ at fixed truths, with more columns than rows."""

import warnings

import numpy as np

import bayesreg as br

SIGNALS = {"noise": [], "three slopes": [3, -2, 1.5]}
WIDE_CASES = [  # prior, rows, columns, data sets
    ("ridge", 50, 200, 200),
    ("ridge", 100, 1000, 25),
    ("lasso", 50, 200, 50),
    ("horseshoe", 50, 200, 50),
]


def wide_sigma(prior, n, p, slopes, seed):
    """The 95% interval and median of σ, which is 1, for one data set of independent columns."""
    rng = np.random.default_rng([seed, n, p, len(slopes)])
    X = rng.normal(size=(n, p))
    y = X[:, : len(slopes)] @ slopes + rng.normal(size=n)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", br.BayesRegWarning)
        fit = br.ShrinkageModel(y, np.c_[np.ones(n), X], prior).fit(draws=200, progress=False)
    return fit.marginal("sigma").ppf([0.025, 0.5, 0.975])


def main():
    """No theorem fixes these rates, so they are reported and not judged."""
    print("Coverage of sigma = 1 with more columns than rows\n")
    print("| prior | rows x columns | truth | data sets | 95% interval covers | median sigma |")
    print("|---" * 6 + "|")
    for prior, n, p, count in WIDE_CASES:
        for truth, slopes in SIGNALS.items():
            found = [wide_sigma(prior, n, p, slopes, seed) for seed in range(count)]
            lower, median, upper = np.transpose(found)
            rate, typical = np.mean((lower < 1) & (upper > 1)), np.median(median)
            cells = f"{prior} | {n} x {p} | {truth} | {count} | {rate:.0%} | {typical:.2f}"
            print(f"| {cells} |", flush=True)
