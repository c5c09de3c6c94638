"""Our own words are ASCII, so that a console or a file in any encoding can take them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from advice import BELIEF, BY_FIRM, CLUSTER, HAC, PANEL, bma, chunks, having, ols, quietly
from literals import literals, raised_literals

import bayesreg as br

pytestmark = pytest.mark.slow

ROOT = Path(br.__file__).parent.parent
PROPER = br.Conjugate(0, sd=2, nu=5, s2=1)
PRIORS = ["flat", "g", "hyper-g", "hyper-g/n", "zellner-siow", "ridge", "lasso", "horseshoe"]
PRIORS += [BELIEF, PROPER, br.Normal(0, sd=2, nu=5, s2=1), br.Lasso(shape=1, rate=1)]
ERRORS = ["t", br.StudentT(df=4), br.Heteroskedastic("z"), br.RandomIntercept("firm")]
FITS = {
    **{repr(prior): lambda prior=prior: ols(prior=prior) for prior in PRIORS},
    **{repr(errors): lambda errors=errors: ols(errors=errors) for errors in ERRORS},
    "AR": lambda: ols(errors=br.AR(2), **BY_FIRM),
    "weights": lambda: ols(weights="w"),
    "absorb": lambda: ols(absorb="firm"),
    "cluster": lambda: ols(**CLUSTER),
    "HAC": lambda: ols(**HAC, **BY_FIRM),
    "chunks": lambda: ols(data=chunks()),
    "arrays": lambda: br.FlatModel(PANEL.y.to_numpy(), PANEL[["x"]].to_numpy()).fit(),
    "restricted": lambda: ols("y ~ x + z", prior=PROPER).restrict("x >= 2 & z = 0"),
    "conflict": lambda: quietly(ols, prior={"x": (-5, 0.1)}),
    "unidentified": lambda: quietly(ols, "y ~ C(firm) + C(firm > 5)"),
    "average": bma,
    "search": lambda: bma(method="mcmc", prior="hyper-g", model_prior=br.Bernoulli(0.3)),
}


@pytest.mark.parametrize("kind", FITS)
def test_summaries_and_reprs(kind):
    fit = FITS[kind]()
    summary = fit.summary()
    shown = [fit, fit.model, fit.prior, fit.posterior, summary, summary.as_csv()]
    shown += [fit.posterior.summary(), fit.marginal("sigma2"), fit.prob("sigma2 >= 1")]
    assert [text for part in shown for text in (str(part), repr(part)) if not text.isascii()] == []


def test_comparisons():
    fits = ols("y ~ x + z", prior="g"), ols(prior="g")
    shown = [fits[0].bayes_factor(fits[1], method=m) for m in ("exact", "bic", "fractional")]
    shown += [br.compare(*fits), fits[0].loo(), fits[0].compare_ols(), fits[0].sensitivity()]
    shown += [bma().top_models(), ols(errors="t").diagnostics()]
    assert "".join(f"{part} {part!r}" for part in shown).isascii()


def test_the_users_own_names_are_kept():
    summary = ols("y ~ β", having(β=PANEL.x)).summary()
    assert "β" in str(summary)
    assert "β" in summary.as_csv()


@pytest.mark.parametrize("name", br.datasets.names())
def test_descriptions_of_the_data(name):
    assert br.datasets.describe(name).isascii()


def test_sentences_in_the_source():
    assert len(raised_literals()) > 200
    assert [text for text in raised_literals() if not text.isascii()] == []
    # Helpers build messages too. Of their sentences, only a plot's labels may go beyond ASCII.
    sentences = {text for text in literals() if re.search(r"[a-z]+ [a-z]+ ", text, re.IGNORECASE)}
    labels = {text.split()[0] for text in sentences if not text.isascii()}
    assert labels == {"±", "prior"}  # of Monte Carlo errors, and "prior if σ² were known"


def test_the_readme_prints_to_a_windows_file(tmp_path):
    page = (ROOT / "README.md").read_text(encoding="utf-8")
    script = tmp_path / "readme.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), "utf-8")
    settings = {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=os.environ | settings, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert b"sigma" in done.stdout
    assert done.stdout.isascii()
