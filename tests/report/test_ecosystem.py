"""Fits work in other people's packages: tables, TeX, ArviZ and worker processes."""

import multiprocessing
import operator
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import joblib
import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fit_kinds import FIRMS, FORMULA, KINDS, fit_of, ols
from scipy import stats
from statsmodels.iolib.summary2 import summary_col

import bayesreg as br
from bayesreg.likelihoods.problem import Problem

OLS = smf.ols(FORMULA, FIRMS).fit()
INFO = {"N": lambda fit: f"{fit.nobs:.0f}"}


@pytest.fixture
def az():
    return pytest.importorskip("arviz", minversion="1.0")


def test_summary_col_takes_every_kind_beside_ols():
    fits = [OLS, *map(fit_of, KINDS)]
    table = summary_col(fits, model_names=["OLS", *KINDS], stars=True, info_dict=INFO).tables[0]
    assert set(table.loc["N"]) == {"220"}
    named = ["Intercept", "value", "capital", "R-squared", "R-squared Adj."]
    assert table.loc[named, "flat"].equals(table.loc[named, "OLS"])
    assert table.loc["capital", "fixed"] == "0.3000"  # and no stars
    for kind in set(KINDS) - {"arrays"}:
        fit, row = fit_of(kind), table.index.get_loc("value")
        assert table[kind].iloc[row].rstrip("*") == f"{fit.params['value']:.4f}"
        assert table[kind].iloc[row + 1] == f"({fit.bse['value']:.4f})"


def test_maketables_takes_every_kind_beside_ols():
    options = {"coef_fmt": "b:.4f [ci95l:.4f, ci95u:.4f]", "model_stats": ["N", "r2", "adj_r2"]}
    table = maketables.ETable([OLS, *map(fit_of, KINDS)], **options).df
    assert table.iloc[:, 1].equals(table.iloc[:, 0])  # the flat fit's column is OLS's
    assert set(table.loc[("stats", "Observations")]) == {"220"}
    for kind, cell in zip(KINDS, table.loc[("coef", "value")].iloc[1:], strict=True):
        if kind != "arrays":
            assert f"{fit_of(kind).conf_int().loc['value', 1]:.4f}" in cell


def test_maketables_marks_each_of_several_absorbed_factors():
    firms = br.datasets.load("grunfeld")
    fits = [br.bayes_ols(f"invest ~ value | {by}", firms) for by in ("firm", "firm + year")]
    marks = maketables.ETable(fits).df.loc["fe"]
    assert marks.T.to_dict("list") == {"firm": ["x", "x"], "year": ["-", "x"]}


def test_maketables_names_absorbed_effects_and_posterior_sds():
    fit = br.bayes_ols("invest ~ value", FIRMS, absorb=["firm", "year"], cluster="year")
    table = maketables.ETable([OLS, fit]).df
    assert table.loc["fe"].T.to_dict("list") == {"firm": ["-", "x"], "year": ["-", "x"]}
    assert table.loc[("stats", "S.E. type")].tolist() == ["nonrobust", "posterior sd, by: year"]
    named = maketables.ETable([fit], coef_fmt="Posterior mean:.3f (Posterior sd:.3f)")
    assert "Posterior mean (Posterior sd)" in named.notes
    assert named.df.iloc[0, 0] == f"{fit.params['value']:.3f} ({fit.bse['value']:.3f})"
    stats = maketables.ETable([fit_of(kind) for kind in KINDS], model_stats=["aic", "fvalue"]).df
    assert stats.loc[("stats", "AIC")].iloc[0] == f"{OLS.aic:,.3f}"


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs TeX")
def test_tables_of_awkward_names_compile(tmp_path):
    data = FIRMS.assign(**{"x_1": FIRMS["value"], "50% & $up": FIRMS["capital"]})
    data["kind"] = np.where(FIRMS["year"] % 2, "#a_b", "<c>")
    formula = "invest ~ x_1 + Q('50% & $up') + kind + I(year % 3)"
    fit = br.bayes_ols(formula, data, {"x_1": (0, 1)})
    parts = [
        fit.restrict("x_1 > 0").summary().as_latex(),
        br.bma(formula, data).summary().as_latex(),
        summary_col([smf.ols(formula, data).fit(), fit], stars=True, info_dict=INFO).as_latex(),
        fit.summary_frame().to_latex(escape=True),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


def new_rows(kind):
    return np.array([[1.0, 7.0, 5.0]]) if kind == "arrays" else FIRMS.tail(2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_fit_predicts_without_refitting(kind, tmp_path, monkeypatch):
    fit = fit_of(kind)
    joblib.dump(fit, tmp_path / "fit.joblib")
    monkeypatch.setattr(Problem, "solve", lambda *_: pytest.fail("refitted"))
    for loaded in (joblib.load(tmp_path / "fit.joblib"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(
            loaded.get_prediction(new_rows(kind)).summary_frame(),
            fit.get_prediction(new_rows(kind)).summary_frame(),
        )


@pytest.mark.slow
def test_fits_go_to_a_spawned_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for kind in KINDS:
            predict = operator.methodcaller("predict", new_rows(kind))
            there = pool.submit(predict, fit_of(kind)).result()
            pd.testing.assert_series_equal(there, predict(fit_of(kind)))


@pytest.mark.slow
def test_fits_come_back_from_joblib_workers():
    def fit(power):
        def local(x):
            return x**power

        return br.bayes_ols("invest ~ local(value)", FIRMS, "g")

    with joblib.parallel_config("loky", idle_worker_timeout=1):
        fits = joblib.Parallel(2)(joblib.delayed(fit)(power) for power in (1, 2))
    for power, there in zip((1, 2), fits, strict=True):
        pd.testing.assert_series_equal(there.predict(FIRMS), fit(power).predict(FIRMS))


@pytest.mark.parametrize("kind", KINDS)
def test_arviz_carries_the_fit(kind, az):
    fit = fit_of(kind)
    tree = fit.to_arviz()
    table = az.summary(tree, kind="stats", round_to="none").loc[fit.params.index]
    assert (abs(table["mean"] - fit.params) <= 0.25 * fit.bse + 1e-12).all()
    (y,) = tree.observed_data.data_vars.values()
    assert np.array_equal(y, FIRMS["invest"])
    predicted = tree.posterior_predictive[y.name].mean(["chain", "draw"])
    assert np.corrcoef(predicted, y)[0, 1] > 0.85
    assert ("log_likelihood" in tree.children) == (kind not in ("cluster", "ar1", "ar2"))
    if kind in ("flat", "conjugate", "weights", "absorb", "fixed", "t"):
        assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=0.5)


def test_arviz_log_likelihood_goes_with_its_draw(az):
    tree = fit_of("weights").to_arviz()
    draw = tree.posterior.to_dataset().isel(chain=2, draw=7).to_pandas()
    mean = draw["Intercept"] + draw["value"] * FIRMS["value"] + draw["capital"] * FIRMS["capital"]
    expected = stats.norm(mean, draw["sigma"] / np.sqrt(FIRMS["weight"])).logpdf(FIRMS["invest"])
    assert tree.log_likelihood["invest"][2, 7].to_numpy() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # inside plot_forest
def test_arviz_plots_awkward_names(az):
    data = FIRMS.assign(draw=FIRMS["capital"]).set_index("firm")
    prior = br.Normal(0, sd=5, nu=3, s2=1)
    tree = br.bayes_ols("I(invest / 2) ~ I(value / 2) + draw", data, prior, draws=400).to_arviz()
    assert list(tree.posterior)[1:3] == ["I(value ∕ 2)", "draw (variable)"]
    for plot in (az.plot_trace, az.plot_forest, az.plot_ppc_dist, az.plot_prior_posterior):
        assert plot(tree, backend="matplotlib").viz["figure"].item().axes


def test_arviz_refuses_too_many_numbers(az):
    fit = ols(draws=500_000)
    with pytest.raises(br.BayesRegError, match="pointwise=False"):
        fit.to_arviz()
    assert list(fit.to_arviz(pointwise=False).children) == ["posterior"]


def test_missing_arviz_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz_base", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[arviz\]"'):
        ols().to_arviz()


def test_other_spellings_of_a_term_share_its_row(houses):
    fit = br.bayes_ols("price ~ log(lotsize) + I(stories^2)", houses)
    ols = smf.ols("price ~ np.log(lotsize) + I(stories**2)", houses).fit()
    figure = fit.plot_coefficients(ols)
    assert len(figure.axes[0].get_yticklabels()) == 2
