"""Do intervals cover at their stated rate when the truth is drawn from the prior?

Truths and data are simulated here with plain NumPy, not by the package. The default priors are
improper in the intercept and σ, but their intervals move with location and scale, so any fixed
values of those two serve.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import bayesreg as br

ROWS, GROUPS, LEVELS = 24, 6, (0.5, 0.9)
NAMES = ["Intercept", "x1", "x2", "x3"]
MEAN, SD, NU, S2 = np.array([1, 0.5, 0, -0.5]), np.array([2, 1, 0.3, 1]), 6, 1.5


def half_cauchy(rng, size=None):
    return np.abs(rng.standard_cauchy(size))


def stated(rng, X, scaled):
    sigma = np.sqrt(NU * S2 / rng.chisquare(NU))
    return MEAN + SD * rng.normal(size=4) * (sigma if scaled else 1), sigma


def zellner(rng, X, draw_g):
    root = np.linalg.qr(X - X.mean(axis=0), mode="r")
    return np.append(1, np.sqrt(draw_g(rng)) * np.linalg.solve(root, rng.normal(size=3))), 1.0


def shrunk(rng, X, draw_scales):
    return np.append(1, draw_scales(rng) * rng.normal(size=3) / X.std(axis=0)), 1.0


PRIORS = {
    "Conjugate": (br.Conjugate(MEAN, V=SD**2, nu=NU, s2=S2), partial(stated, scaled=True)),
    "Normal": (br.Normal(MEAN, sd=SD, nu=NU, s2=S2), partial(stated, scaled=False)),
    "g": ("g", partial(zellner, draw_g=lambda rng: ROWS)),
    "hyper-g": ("hyper-g", partial(zellner, draw_g=lambda rng: rng.pareto(0.5))),
    "hyper-g/n": ("hyper-g/n", partial(zellner, draw_g=lambda rng: ROWS * rng.pareto(0.5))),
    "Zellner-Siow": ("zellner-siow", partial(zellner, draw_g=lambda rng: ROWS / rng.chisquare(1))),
    "ridge": ("ridge", partial(shrunk, draw_scales=lambda rng: half_cauchy(rng) / 3**0.5)),
    "lasso": (
        "lasso",
        partial(
            shrunk, draw_scales=lambda rng: half_cauchy(rng) * np.sqrt(rng.exponential(2, 3) / 6)
        ),
    ),
    "horseshoe": (
        "horseshoe",
        partial(shrunk, draw_scales=lambda rng: half_cauchy(rng) / 3 * half_cauchy(rng, 3)),
    ),
}


def autoregressive(rng, data):
    rho = 2 * rng.beta(2, 2) - 1
    errors = [rng.normal() / np.sqrt(1 - rho**2)]
    for _ in range(ROWS):
        errors.append(rho * errors[-1] + rng.normal())
    return np.array(errors)


def heteroskedastic(rng, data):
    z = (data.z - data.z[:ROWS].mean()) / data.z[:ROWS].std(ddof=0)
    robust_sd = 1.4826 * np.median(np.abs(z[:ROWS] - np.median(z[:ROWS])))
    return np.exp(rng.normal(0, np.clip(2 / robust_sd, 2, 10)) * z / 2) * rng.normal(size=len(data))


def grouped(rng, data, spread):
    return (spread(rng) * rng.normal(size=GROUPS))[data.group] + rng.normal(size=len(data))


ERRORS = {
    "normal": ({}, lambda rng, data: rng.normal(size=len(data))),
    "weights": ({"weights": "w"}, lambda rng, data: rng.normal(size=len(data)) / data.w**0.5),
    "t": ({"errors": "t"}, lambda rng, data: rng.standard_t(2 + rng.gamma(2, 10), len(data))),
    "AR(1)": ({"errors": br.AR(1)}, autoregressive),
    "heteroskedastic": ({"errors": br.Heteroskedastic("z")}, heteroskedastic),
    "random intercept": (
        {"errors": br.RandomIntercept("group")},
        partial(grouped, spread=half_cauchy),
    ),
}
RESTRICTIONS = {
    "": lambda beta: True,
    "x1 > 0": lambda beta: beta[1] > 0,
    "x1 > 0 & x2 > x3": lambda beta: beta[1] > 0 and beta[2] > beta[3],
}


def covers(prior, errors, restriction, seed):
    """For one simulated data set: whether each level's interval holds x1, x2, σ and a new y."""
    rng = np.random.default_rng(seed)
    (specification, draw_truth), (options, draw_errors) = PRIORS[prior], ERRORS[errors]
    X = rng.normal(size=(ROWS + 1, 3)) + rng.normal(size=(ROWS + 1, 1))
    w = rng.uniform(0.2, 2, ROWS + 1)
    data = pd.DataFrame(X, columns=NAMES[1:]).assign(
        z=rng.normal(size=ROWS + 1), w=w, group=np.arange(ROWS + 1) % GROUPS
    )
    beta, sigma = draw_truth(rng, X[:ROWS])
    while not RESTRICTIONS[restriction](beta):
        beta, sigma = draw_truth(rng, X[:ROWS])
    data["y"] = beta[0] + X @ beta[1:] + sigma * draw_errors(rng, data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", br.BayesRegWarning)  # poor chains must count too
        fit = br.bayes_ols("y ~ x1 + x2 + x3", data[:ROWS], specification, draws=1000, **options)
    fit = fit.restrict(restriction) if restriction else fit
    new = fit.get_prediction(data[ROWS:], weights=options.get("weights"))
    truths, marginals = [*beta[1:3], sigma, data.y[ROWS]], map(fit.marginal, ("x1", "x2", "sigma"))
    ends = [[marginal.interval(level) for level in LEVELS] for marginal in marginals]
    ends.append([new.conf_int(obs=True, alpha=1 - level)[0] for level in LEVELS])
    return [[a < truth < b for a, b in pairs] for truth, pairs in zip(truths, ends, strict=True)]


def coverage(case, repeats):
    """Coverage by quantity and level, and its largest distance from nominal in standard errors."""
    stream = list(" ".join(case).encode())
    rates = np.mean([covers(*case, [repeat, *stream]) for repeat in range(repeats)], axis=0)
    nominal = np.array(LEVELS)
    return rates, np.abs((rates - nominal) / np.sqrt(nominal * (1 - nominal) / repeats)).max()


CASES = [
    *[(p, e, "") for p in PRIORS for e in ERRORS if e != "weights" or p in ("Conjugate", "Normal")],
    *[(p, "normal", r) for p in ("Conjugate", "Normal", "hyper-g") for r in RESTRICTIONS if r],
]


def repeats_for(case, sampled):
    """Exact fits are so quick that they get ten times the data sets."""
    prior, errors, restriction = case
    quick = errors in ("normal", "weights") and prior not in ("lasso", "horseshoe")
    return 10 * sampled if quick and not restriction else sampled


def main(sampled=200):
    print("Coverage of x1, x2, sigma and a new y\n")
    print("| prior | errors | restriction | data sets | 50% | 90% | worst z |\n" + "|---" * 7 + "|")
    counts, worst = [repeats_for(case, sampled) for case in CASES], 0.0
    with ProcessPoolExecutor() as pool:
        results = pool.map(coverage, CASES, counts)
        for case, count, (rates, z) in zip(CASES, counts, results, strict=True):
            cells = [" ".join(f"{rate:.2f}" for rate in column) for column in rates.T]
            print(f"| {' | '.join([*case, str(count), *cells])} | {z:.1f} |", flush=True)
            worst = max(worst, z)
    return int(worst > 4.5)  # which chance alone gives about once in fifty runs
