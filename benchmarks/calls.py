"""Every public call, at a usual size, with ten times the rows, and with ten times the columns."""

import time

import bayesreg as br
from benchmarks.fitting import simulated
from benchmarks.harness import installed

SIZES = [(2_000, 8), (20_000, 8), (2_000, 80)]
PRIORS = {
    "flat": "flat",
    "`Normal`": br.Normal(0, sd=5, nu=3, s2=1),
    "hyper-g": "hyper-g",
}
CALLS = {
    "summary()": lambda fit, data: fit.summary().as_text(),
    "summary_frame()": lambda fit, data: fit.summary_frame(),
    'conf_int(kind="hpd")': lambda fit, data: fit.conf_int(kind="hpd"),
    "cov_params()": lambda fit, data: fit.cov_params(),
    "sigma.hpd()": lambda fit, data: fit.sigma.hpd(),
    "prob, one inequality": lambda fit, data: fit.prob("x1 > x2"),
    "prob, two": lambda fit, data: fit.prob(near(fit, 2)),
    "prob, four": lambda fit, data: fit.prob(near(fit, 4)),
    "marginal of a ratio": lambda fit, data: fit.marginal("x1 / x2").interval(),
    "sample(4000)": lambda fit, data: fit.sample(4000),
    "resid": lambda fit, data: fit.resid,
    "predict(data)": lambda fit, data: fit.predict(data),
    "get_prediction(data)": lambda fit, data: fit.get_prediction(data).summary_frame(),
    "compare_ols()": lambda fit, data: fit.compare_ols(),
    "restrict, equality": lambda fit, data: fit.restrict("x1 = x2").summary_frame(),
    "restrict, one inequality": lambda fit, data: fit.restrict(near(fit, 1)).summary_frame(),
    "restrict, four": lambda fit, data: fit.restrict(near(fit, 4)).summary_frame(),
    "bayes_factor": lambda fit, data: fit.bayes_factor("x1 = 0"),
    "sensitivity()": lambda fit, data: fit.sensitivity("x1 = 0"),
    "loo()": lambda fit, data: fit.loo(),
    "update(data)": lambda fit, data: fit.update(data).params,
}
PLOTS = {
    "plot()": lambda fit, data: fit.plot(),
    "plot_coefficients()": lambda fit, data: fit.plot_coefficients(),
    "plot_prediction(x)": lambda fit, data: fit.plot_prediction("x1"),
    "plot_predictive_check()": lambda fit, data: fit.plot_predictive_check(),
    "plot_sensitivity()": lambda fit, data: fit.plot_sensitivity(),
}
HEADER = ["call", *(f"{name}, ms" for name in PRIORS)]


def near(fit, count):
    """Inequalities that each cut the posterior in half."""
    return " & ".join(f"{name} > {value}" for name, value in fit.params[1 : count + 1].items())


def milliseconds(call, formula, data, prior):
    """The best of three, each on a new fit so that nothing is cached."""
    times = []
    for _ in range(3):
        fit, start = br.bayes_ols(formula, data, prior), time.perf_counter()
        try:
            result = call(fit, data)
        except (br.ComparisonError, br.PriorError):
            return "–"
        if hasattr(result, "canvas"):
            import matplotlib.pyplot as plt

            result.canvas.draw()
            plt.close(result)
        times.append(1000 * (time.perf_counter() - start))
    return f"{min(times):.0f}" if min(times) >= 10 else f"{min(times):.1f}"


def run():
    frames = [simulated(n, k) for n, k in SIZES]
    for name, call in (CALLS | (PLOTS if installed("matplotlib") else {})).items():
        cells = [
            " / ".join(milliseconds(call, formula, data, prior) for data, formula in frames)
            for prior in PRIORS.values()
        ]
        yield f"| {' | '.join([name, *cells])} |"
