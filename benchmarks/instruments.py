"""`bayes_iv` against two-stage least squares, from the call to estimates, errors and intervals."""

import numpy as np
import pandas as pd

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report


def by_linearmodels(controls, part, data):
    from linearmodels.iv import IV2SLS

    fit = IV2SLS.from_formula(f"y ~ 1 + {controls} + [{part}]", data).fit(cov_type="unadjusted")
    return fit.params, fit.std_errors, fit.conf_int()


def by_pyfixest(controls, part, data):
    import pyfixest

    fit = pyfixest.feols(f"y ~ {controls} | {part}", data, vcov="iid")
    return fit.coef(), fit.se(), fit.confint()


def against_the_faster(work, controls, part, data, repeats, target=None):
    formula = f"y ~ {controls} + [{part}]"
    ours = best_time(lambda: report(br.bayes_iv(formula, data, progress=False)), repeats)
    peers = {"linearmodels": by_linearmodels, "pyfixest": by_pyfixest}
    times = {
        name: best_time(lambda call=call: call(controls, part, data), repeats)
        for name, call in peers.items()
        if installed(name)
    }
    faster = min(times, key=times.get, default="linearmodels")
    return Row(work, ours, faster, times.get(faster), target)


def run():
    card = br.datasets.load("card")
    regions = pd.get_dummies(card["region"], prefix="region", drop_first=True, dtype=int)
    card = card.join(regions).assign(y=np.log(card["wage"]), expersq=card["exper"] ** 2)
    controls = " + ".join(["exper", "expersq", "black", "smsa", "south", "smsa66", *regions])
    yield against_the_faster("`bayes_iv`, Card's data", controls, "educ ~ nearc4", card, 30, 5)

    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(500_000, 15))).add_prefix("v")
    data["x"] = 0.1 * data["v10"] + data["v13"] + data["v14"]
    data["y"] = data["x"] + data["v0"] + data["v14"]
    controls = " + ".join(data.columns[:10])
    yield against_the_faster("`bayes_iv`, 500,000 × 14", controls, "x ~ v10 + v11 + v12", data, 2)
