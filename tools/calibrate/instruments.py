"""How often `bayes_iv`'s 95% intervals cover a fixed effect, from no instruments to strong ones.

The concentration is π'Z'Zπ over the first stage's error variance, which is about k (F − 1).
"""

import itertools

import numpy as np
import pandas as pd

import bayesreg as br

LEAST = 0.93
N = 1000


def errors(rng, n, correlation, m=1):
    """u, and the errors of m first stages."""
    u = rng.normal(size=n)
    return u, correlation * u[:, None] + np.sqrt(1 - correlation**2) * rng.normal(size=(n, m))


def covers(Z, u, V, concentrations, data=(), **options):
    """Whether each interval holds its effect, which is 1. Regressor j loads on every m-th z."""
    k, m = Z.shape[1], len(concentrations)
    signal = (Z - Z.mean(axis=0)) @ (np.arange(k)[:, None] % m == np.arange(m))
    X = signal * np.sqrt(concentrations) / np.linalg.norm(signal, axis=0) + V
    xs, zs = [f"x{j}" for j in range(m)], [f"z{j}" for j in range(k)]
    frame = dict(zip([*xs, *zs], [*X.T, *Z.T], strict=True), y=X.sum(axis=1) + u, **dict(data))
    formula = f"y ~ [{' + '.join(xs)} ~ {' + '.join(zs)}]"
    fit = br.bayes_iv(formula, frame, draws=1000, progress=False, **options)
    return [0.025 < fit.prob(f"{x} < 1") < 0.975 for x in xs]


def independent(rng, k, concentration, correlation):
    concentrations = np.atleast_1d(concentration)
    u, V = errors(rng, N, correlation, len(concentrations))
    return covers(rng.normal(size=(N, k)), u, V, concentrations)


def robust(rng, k, concentration, correlation):
    """The errors' sd grows with the first instrument."""
    Z, concentrations = rng.normal(size=(N, k)), np.atleast_1d(concentration)
    (u, V), sd = errors(rng, N, correlation, len(concentrations)), np.hypot(1, 2 * Z[:, 0]) / 5**0.5
    return covers(Z, u * sd, V * sd[:, None], concentrations, cov_type="HC1")


def clustered(rng, G, sizes, k, concentration):
    """Half of the variance of the instruments and the errors is common to a cluster."""
    shares = np.ones(G) if sizes == "equal" else np.exp(np.linspace(0, 4, G))
    g = np.repeat(np.arange(G), np.ceil(600 * shares / shares.sum()).astype(int))
    concentrations = np.atleast_1d(concentration) * len(g) / G / 4  # about the design effect
    own, common = (errors(rng, n, 0.9, len(concentrations)) for n in (len(g), G))
    u, V = ((a + b[g]) / 2**0.5 for a, b in zip(own, common, strict=True))
    Z = rng.normal(size=(len(g), k)) + rng.normal(size=(G, k))[g]
    return covers(Z, u, V, concentrations, {"g": g}, cluster="g")


def controls(rng, G, carrying, concentration):
    """The intercept, a control that varies within clusters, and a dummy for a few of them."""
    g = np.repeat(np.arange(G), 20)
    own, common = (errors(rng, n, 0.5) for n in (len(g), G))
    u, V = (a + b[g] for a, b in zip(own, common, strict=True))
    z, w = rng.normal(size=(2, len(g)))
    x = z * np.sqrt(2 * concentration / len(g)) + V[:, 0] + w + 1
    data = {"y": x + u, "x": x, "z": z, "w": w, "d": 1.0 * (g < carrying), "g": g}
    fit = br.bayes_iv("y ~ w + d + [x ~ z]", data, cluster="g", progress=False)
    return [0.025 < fit.prob(f"{name} < 0") < 0.975 for name in ("Intercept", "w", "d")]


ONE = list(itertools.product((1, 4, 30, 180), (0, 1, 10, 100), (0.3, 0.9)))
TWO = [(k, (1000, weak), 0.9) for k in (4, 30) for weak in (0, 10)] + [(4, (1000, 1000), 0.9)]
CLUSTERS = [
    (10, "equal", 1),
    (20, "unequal", 1),
    (50, "unequal", 4),
    (50, "equal", 12),
    (36, "unequal", 12),
]
STRENGTHS = [(0, 100), (20, 200), (1000, 400)]  # with their runs
#: Each study's title, its function, the names of its arguments, and (runs, arguments) pairs.
STUDIES = [
    (
        "One endogenous regressor",
        independent,
        ["instruments", "concentration", "correlation"],
        [(60 if cell[0] == 180 else 600 if cell[1] == 100 else 150, cell) for cell in ONE],
    ),
    (
        "Two endogenous regressors",
        independent,
        ["instruments", "concentrations", "correlation"],
        [({0: 150, 10: 300, 1000: 700}[cell[1][1]], cell) for cell in TWO],
    ),
    (
        "Robust errors",
        robust,
        ["instruments", "concentration", "correlation"],
        [(300, (k, strength, 0.9)) for k, strength in [(1, 10), (4, 0), (4, 400), (30, 100)]],
    ),
    (
        "Clusters",
        clustered,
        ["clusters", "sizes", "instruments", "concentration"],
        [(runs, (*cell, strength)) for cell in CLUSTERS for strength, runs in STRENGTHS]
        + [(150, (50, "equal", 4, (1000, 10)))],
    ),
    (
        "Controls with clusters",
        controls,
        ["clusters", "with the dummy", "concentration"],
        [(300, cell) for cell in [(20, 2, 200), (40, 4, 10), (10, 5, 200)]],
    ),
]


def main(times=1):
    """Print the coverage of each design, with `times` as many data sets as usual."""
    failed = False
    for title, study, names, cells in STUDIES:
        print(f"\n{title}\n\n| {' | '.join(names)} | data sets | covered |")
        print("|---" * (len(names) + 2) + "|")
        for number, (runs, cell) in enumerate(cells):
            rng = np.random.default_rng(number)
            rates = pd.DataFrame(study(rng, *cell) for _ in range(runs * times)).mean()
            shown = ", ".join(f"{rate:.1%}" for rate in rates)
            print(f"| {' | '.join(map(str, cell))} | {runs * times} | {shown} |", flush=True)
            failed |= bool((rates < LEAST).any())
    return failed
