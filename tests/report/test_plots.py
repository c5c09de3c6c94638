"""Plots draw the right numbers, for every kind of fit, and keep their text readable."""

import itertools
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fit_kinds import FIRMS, FORMULA, KINDS, NAMED, PROPER, fit_of, ols
from matplotlib.text import Text
from scipy import stats

import bayesreg as br

pytestmark = pytest.mark.slow


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found.get_data()


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def band(collection, x):
    corners = collection.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def assert_readable(figure):
    """No title, label or legend leaves the figure or covers another."""
    figure.draw_without_rendering()
    parts = list(figure.legends)
    for ax in figure.axes:
        parts += [ax.title, ax.xaxis.label, ax.yaxis.label]
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            parts += [t.label1 for t in axis.get_major_ticks() if low <= t.get_loc() <= high]
    parts = [p for p in parts if not isinstance(p, Text) or (p.get_text() and p.get_visible())]
    boxes = [(part, part.get_window_extent()) for part in parts]
    for part, box in boxes:
        assert figure.bbox.padded(1).contains(*box.p0), part
        assert figure.bbox.padded(1).contains(*box.p1), part
    for (a, first), (b, second) in itertools.combinations(boxes, 2):
        assert not first.padded(-1).overlaps(second), (a, b)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit(kind):
    fit = fit_of(kind)
    slope = fit.params.index[-2] if kind != "average" else "value"
    figure = fit.plot(ols=True)
    assert_readable(figure)
    x, density = line(next(ax for ax in figure.axes if ax.get_title() == slope), "posterior")
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.03)
    assert np.trapezoid(x * density, x) == pytest.approx(fit.params[slope], rel=0.03)

    centres, _ = line(fit.plot_coefficients().axes[0], "posterior")
    assert centres == pytest.approx(fit.params.drop(["Intercept", "const"], errors="ignore"))

    ax = fit.plot_prediction(slope).axes[0]
    x, y = ax.collections[-1].get_offsets().T
    grid = ax.lines[0].get_xdata()
    lower, upper = np.array([band(ax.collections[0], at) for at in grid]).T
    covered = (y > np.interp(x, grid, lower)) & (y < np.interp(x, grid, upper))
    assert len(y) == fit.nobs
    assert covered.mean() > 0.88

    observed, *replicated = fit.plot_predictive_check().axes[0].lines
    x, density = observed.get_data()
    assert np.trapezoid(x * density, x) == pytest.approx(FIRMS["invest"].mean(), abs=0.02)
    means = [np.trapezoid(x * curve.get_ydata(), x) for curve in replicated]
    assert np.mean(means) == pytest.approx(FIRMS["invest"].mean(), abs=0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_priors_and_sensitivity_draw_or_refuse(kind):
    fit = fit_of(kind)
    if kind in ("flat", "absorb", "average"):
        with pytest.raises(br.PriorError, match=r"state a proper prior|no prior distribution"):
            fit.prior.plot()
    else:
        assert all(ax.lines for ax in fit.prior.plot().axes)
    if kind in ("flat", "average"):
        with pytest.raises(br.BayesRegError, match="prior="):
            fit.plot_sensitivity()
    else:
        ax = fit.plot_sensitivity(scales=[1, 2]).axes[-1]
        assert ax.lines[0].get_ydata()[0] == pytest.approx(fit.params[ax.get_title()])


def test_densities_are_the_exact_ones():
    fit, reference = fit_of("flat"), smf.ols(FORMULA, FIRMS).fit()
    value, sigma2 = fit.plot(["value", "sigma2"], ols=True).axes
    x, density = line(value, "posterior")
    student = stats.t(reference.df_resid, reference.params["value"], reference.bse["value"])
    assert density == pytest.approx(student.pdf(x))
    x, density = line(sigma2, "posterior")
    assert density == pytest.approx(stats.invgamma(217 / 2, scale=reference.ssr / 2).pdf(x))
    marks = [ax.lines[-1].get_xdata()[0] for ax in (value, sigma2)]
    assert marks == pytest.approx([reference.params["value"], reference.scale])
    assert "improper" in value.figure.legends[0].get_title().get_text()
    assert value.get_xlabel() == ""


def test_prior_alone_shows_what_sigma_adds():
    model = br.ConjugateModel.from_formula(FORMULA, FIRMS, br.Conjugate(1, V=4, nu=5, s2=9))
    marginal, conditional = model.prior.plot("value").axes[0].lines
    assert marginal.get_ydata() == pytest.approx(stats.t(5, 1, 6).pdf(marginal.get_xdata()))
    assert conditional.get_ydata() == pytest.approx(stats.norm(1, 6).pdf(conditional.get_xdata()))


def test_a_conflicting_prior_stays_in_view():
    left, right = ols(br.Conjugate(0, V=10, nu=200, s2=100)).plot("sigma2").axes[0].get_xlim()
    assert left < 48 < 100 < right


def test_heavy_tails_get_a_log_axis():
    ax = fit_of("hyper-g").plot("g").axes[0]
    x, density = line(ax, "posterior")
    assert ax.get_xscale() == "log"
    assert np.trapezoid(density, np.log(x)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("shade", "lower", "upper"),
    [
        ("value < 0.78", -np.inf, 0.78),
        ((0.78, None), 0.78, np.inf),
        ("0.8 < value < 0.85", 0.8, 0.85),
    ],
)
def test_shading(shade, lower, upper):
    marginal = fit_of("flat").marginal("value")
    ax = fit_of("flat").plot("value", shade=shade).axes[0]
    x = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert marginal.cdf([x.min(), x.max()]) == pytest.approx(marginal.cdf([lower, upper]), abs=0.02)
    assert f"{marginal.cdf(upper) - marginal.cdf(lower):.3f}" in ax.get_xlabel()


def test_point_masses():
    assert "fixed at 0.3" in fit_of("fixed").plot("capital").axes[0].get_xlabel()
    fit = fit_of("average")
    ax, inclusion = fit.plot("year").axes[0], fit.inclusion_probs["year"]
    x, density = line(ax, "posterior")
    assert np.trapezoid(density, x) == pytest.approx(inclusion, rel=0.01)
    assert ax.lines[1].get_xydata()[1] == pytest.approx([0, 1 - inclusion])


def test_coefficients_side_by_side():
    fit, other = fit_of("conjugate"), smf.ols("invest ~ year + value", FIRMS).fit()
    figure = fit.plot_coefficients(fit_of("fixed"), other, ols=True, alpha=0.1)
    ax = figure.axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["value", "capital", "year"]
    assert legend(figure) == ["(1) unrestricted", "(2) capital = 0.3", "(3) OLS", "(4) OLS"]
    references = [fit, fit_of("fixed"), other, smf.ols(FORMULA, FIRMS).fit()]
    for bars, reference in zip(ax.collections, references, strict=True):
        ends = bars.get_segments()[0][:, 0]
        assert ends == pytest.approx(reference.conf_int(0.1).loc["value"].to_numpy())
    assert len({line.get_marker() for line in ax.lines[:4]}) == 4


def test_prediction_bands_are_statsmodels(houses):
    formula = "price ~ np.log(lotsize) + bedrooms + aircon + C(stories)"
    fit, reference = br.bayes_ols(formula, houses), smf.ols(formula, houses).fit()
    ax = fit.plot_prediction("lotsize", at={"aircon": "yes"}).axes[0]
    grid = ax.lines[0].get_xdata()
    held = {"bedrooms": houses["bedrooms"].mean(), "aircon": "yes", "stories": 2}
    expected = reference.get_prediction(pd.DataFrame({"lotsize": grid, **held})).summary_frame()
    assert ax.lines[0].get_ydata() == pytest.approx(expected["mean"])
    for collection, kind in zip(ax.collections, ["obs", "mean"], strict=False):
        ends = np.array([band(collection, at) for at in grid])
        assert ends == pytest.approx(expected[[f"{kind}_ci_lower", f"{kind}_ci_upper"]].to_numpy())
    partial = reference.resid + reference.predict(houses.assign(**held))
    assert np.asarray(ax.collections[-1].get_offsets())[:, 1] == pytest.approx(partial)
    raw = fit.plot_prediction("lotsize", adjust=False).axes[0].collections[-1].get_offsets()
    assert np.array_equal(raw, houses[["lotsize", "price"]])


@pytest.mark.parametrize(
    "term", ["text", "kind", "flag", "C(count)", "I(count > 1)", "day.dt.year"]
)
def test_prediction_along_any_type_of_column(term):
    i = np.arange(90)
    data = pd.DataFrame({"text": np.array(["b", "a", "$c$"])[i % 3], "flag": i % 2 == 0})
    data["kind"] = pd.Categorical(data["text"], ["b", "unused", "a", "$c$"])
    data["count"] = pd.array(np.where(i == 7, None, i % 4), "Int64")
    data["day"] = pd.date_range("2000", periods=90, freq="MS")
    data["x"], data["y"] = np.sin(i), np.cos(i) + i % 3
    fit = br.bayes_ols(f"y ~ x + {term}", data)
    for name in fit.model.design.variables:
        figure = fit.plot_prediction(name)
        assert np.isfinite(figure.axes[0].lines[0].get_ydata()).all()
        assert len(figure.axes[0].collections[-1].get_offsets()) == fit.nobs
        assert_readable(figure)


def test_the_curve_under_ar_errors_is_no_forecast():
    fit = fit_of("ar1")
    x, curve = fit.plot_prediction("value").axes[0].lines[0].get_data()
    assert curve == pytest.approx(np.dot(fit.params, [x**0, x, FIRMS["capital"].mean() + 0 * x]))


@pytest.mark.parametrize(("column", "known", "new"), [("firm", "IBM", "Acme"), ("year", 1940, 1)])
def test_the_curve_is_for_a_new_group_unless_one_is_named(column, known, new):
    fit = ols(errors=br.RandomIntercept(column))
    for at, group in [(None, new), ({column: known}, known)]:
        ax = fit.plot_prediction("value", at=at).axes[0]
        x = ax.lines[0].get_xdata()[0]
        row = {"value": [x], "capital": [FIRMS["capital"].mean()], column: [group]}
        expected = fit.get_prediction(row).conf_int(obs=True)[0]
        assert band(ax.collections[0], x) == pytest.approx(expected)


def test_many_rows_are_thinned_evenly():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 200_000)
    fit = br.bayes_ols("y ~ x", {"x": x, "y": x + rng.normal(size=len(x))})
    figure = fit.plot_prediction("x")
    shown = np.asarray(figure.axes[0].collections[-1].get_offsets())[:, 0]
    assert np.histogram(shown, 5)[0] == pytest.approx([1000] * 5, abs=5)
    assert "of 200,000 rows" in figure.legends[0].get_title().get_text()


def test_a_statistic_finds_the_misfit(houses):
    fit = br.bayes_ols("price ~ lotsize", houses)
    assert fit.plot_predictive_check(stats.skew).axes[0].get_title().startswith("0.0%")
    share = fit.plot_predictive_check(np.mean).axes[0].get_title().partition("%")[0]
    assert 43 < float(share) < 57


def test_sensitivity_of_a_bayes_factor():
    scales, factors = (
        fit_of("conjugate").plot_sensitivity("capital = 0").axes[0].lines[0].get_data()
    )
    widest = ols(br.Conjugate(0, sd=2 * scales[-1], nu=5, s2=0.3))
    assert factors[-1] == pytest.approx(widest.bayes_factor("capital = 0").log)


def test_trace():
    fit = fit_of("t")
    figure = fit.plot_trace()
    assert [ax.get_title() for ax in figure.axes] == [*fit.params.index, "sigma2", "df"]
    lines = [line for line in figure.axes[1].lines if len(line.get_xdata()) > 2]
    chains = np.array([line.get_ydata() for line in lines])
    assert len(chains) > 1
    assert (np.diff(np.concatenate([line.get_xdata() for line in lines])) > 0).all()  # no overlap
    assert chains.mean() == pytest.approx(fit.params["value"], abs=3 * fit.bse["value"] / 20)
    assert_readable(figure)


def test_a_curve_beside_a_spike_is_as_tall_as_its_share():
    fit = br.bma("rating ~ .", br.datasets.load("attitude"), "g")
    (ax,) = fit.plot("critical").axes
    share = line(ax, "posterior")[1].max() / ax.get_ylim()[1]
    assert share == pytest.approx(fit.inclusion_probs["critical"], rel=1e-6)


def test_the_prior_keeps_its_colour():
    fit = br.bayes_ols(FORMULA, FIRMS, {"value": (0, 1)})
    alone, beside = (
        next(each.get_color() for each in figure.axes[0].lines if each.get_label() == "prior")
        for figure in (fit.prior.plot("value"), fit.plot("value"))
    )
    assert alone == beside


def test_a_few_wild_replicates_do_not_squeeze_the_rest(houses):
    fit = br.bayes_ols("price ~ lotsize", houses, errors=br.StudentT(1))
    heights = [bar.get_height() for bar in fit.plot_predictive_check(np.max).axes[0].patches]
    assert sum(heights) == 500
    assert max(heights) < 250


def test_a_dummy_is_drawn_as_two_levels(houses):
    data = houses.assign(cool=(houses.aircon == "yes") * 1)
    (ax,) = br.bayes_ols("price ~ cool + lotsize", data).plot_prediction("cool").axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]


def test_sensitivity_says_which_side_favours_which(houses):
    fit = br.bayes_ols("price ~ lotsize + bedrooms", houses, "g")
    (ax,) = fit.plot_sensitivity("bedrooms = 0", [0.5, 1]).axes
    sides = {text.get_text(): text.xyann[1] > 0 for text in ax.texts}
    assert sides == {"favours this fit": True, "favours bedrooms = 0": False}


def test_two_hundred_coefficients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 200))).add_prefix("regressor ")
    fit = br.FlatModel(X.iloc[:, 150] + rng.normal(size=400), X).fit()
    figure = fit.plot_coefficients()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(X.columns)
    assert_readable(figure)
    figure = fit.plot()
    assert "regressor 150" in [ax.get_title() for ax in figure.axes]
    assert "15 of 200" in figure.legends[0].get_title().get_text()
    assert_readable(figure)


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_awkward_names_stay_text(style):
    names = ["$\\nonsense$", "_x", "a<b & 50%", "very long " * 12 + "name", "tick`tick"]
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 5)), columns=names)
    fit = br.NormalModel(pd.Series(rng.normal(size=40), name="$y^$"), X, br.Normal(0, sd=1)).fit()
    with plt.style.context(style):
        side_by_side = fit.plot_coefficients(fit, names=["_first", "$\\second$"])
        others = [fit.plot(), fit.prior.plot(), fit.plot_prediction(names[0])]
        for figure in [side_by_side, *others, fit.plot_predictive_check()]:
            assert_readable(figure)
        data = figure.axes[0].lines[0]
        assert data.get_color() == plt.rcParams["text.color"]
    assert legend(side_by_side) == ["_first", "\\$\\second\\$"]


def test_plots_use_the_callers_axes_and_change_no_setting():
    fit, before = fit_of("conjugate"), dict(plt.rcParams)
    figure, axes = plt.subplots(3, 2)
    size, axes = tuple(figure.get_size_inches()), axes.ravel()
    returned = [
        fit.plot(["value", "sigma"], ax=axes[:2]),
        fit.plot_coefficients(ax=axes[2]),
        fit.plot_prediction("value", ax=axes[3]),
        fit.plot_predictive_check(ax=axes[4]),
        fit.plot_sensitivity("value = 0", ax=axes[5]),
    ]
    assert all(one is figure for one in returned)
    assert all(ax.lines for ax in axes)
    assert (len(plt.get_fignums()), tuple(figure.get_size_inches())) == (1, size)
    assert dict(plt.rcParams) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.plot("valeu"), "value"),
        (lambda fit: fit.plot([]), "list of names"),
        (lambda fit: fit.plot(shade=95), "0.95"),
        (lambda fit: fit.plot(shade=(2, 1)), "increasing"),
        (lambda fit: fit.plot(shade="value > capital"), "one parameter"),
        (lambda fit: fit.plot("capital", shade="value > 0"), "add that to params"),
        (lambda fit: fit.plot(ax="left"), "matplotlib axes"),
        (lambda fit: fit.prior.plot("capital"), "improper"),
        (lambda fit: fit.plot_coefficients(0.9), "params="),
        (lambda fit: fit.plot_coefficients(params="sigma"), "not one"),
        (lambda fit: fit.plot_coefficients(fit, names=["a"]), "each of the 2"),
        (lambda fit: fit.plot_prediction("log(value)"), "reads value, capital"),
        (lambda fit: fit.plot_prediction("value", at={"capitol": 1}), "'capital'"),
        (lambda fit: fit.plot_prediction("value", at={"capital": [1, 2]}), "one value"),
        (lambda fit: fit.plot_predictive_check(np.sort), "one finite number"),
        (lambda fit: fit.plot_trace(), "no trace"),
    ],
)
def test_refusals_name_the_way_out_and_leave_no_figure(call, message):
    with pytest.raises(br.BayesRegError, match=message):
        call(ols(NAMED))
    assert not plt.get_fignums()


def test_too_few_axes_are_refused():
    with pytest.raises(br.BayesRegError, match="4 panel"):
        ols(PROPER).plot(ax=plt.subplots()[1])


def test_matplotlib_is_needed_only_to_plot():
    script = """
import sys, bayesreg as br
fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
fit.plot()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in done.stderr.splitlines()[-1]
