"""The `Normal` prior by quadrature, beside the samplers that others need for it."""

import logging
import tempfile
from pathlib import Path

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report, run_r

FORMULA = "price ~ lotsize + bedrooms + bathrooms + stories"
NAMES = ["Intercept", "lotsize", "bedrooms", "bathrooms", "stories"]
MEAN, SD = [0, 10, 5000, 10000, 10000], [10000, 5, 2500, 5000, 5000]


def mcmcpack(houses):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "houses.csv"
        houses.to_csv(path)
        times = run_r(
            "MCMCpack",
            f"""d <- read.csv("{path.as_posix()}")
            once <- function() system.time(summary(MCMCregress({FORMULA}, d, mcmc = 10000,
                b0 = c{tuple(MEAN)}, B0 = diag(1 / c{tuple(SD)}^2), c0 = 5, d0 = 5 * 5000^2)))[3]
            cat(min(replicate(7, once())))""",
        )
    return times and times[0]


def bambi(houses):
    if not (installed("bambi") and installed("nutpie")):
        return None
    import bambi as bmb

    logging.getLogger("pymc").setLevel(logging.ERROR)

    def fit():
        priors = {
            n: bmb.Prior("Normal", mu=m, sigma=s) for n, m, s in zip(NAMES, MEAN, SD, strict=True)
        }
        model = bmb.Model(FORMULA, houses, priors=priors, center_predictors=False)
        draws = model.fit(inference_method="nutpie", progressbar=False, random_seed=0).posterior
        return [(draws[n].mean(), draws[n].std(), draws[n].quantile([0.025, 0.975])) for n in NAMES]

    return best_time(fit, 2)


def run():
    houses = br.datasets.load("houses")

    def fit():
        return report(br.bayes_ols(FORMULA, houses, br.Normal(MEAN, sd=SD, nu=5, s2=5000**2)))

    time = best_time(fit, 50)
    yield Row("`Normal` prior, house prices", time, "MCMCpack", mcmcpack(houses), 15)
    yield Row("`Normal` prior, house prices", time, "Bambi with nutpie, warm", bambi(houses), 300)
