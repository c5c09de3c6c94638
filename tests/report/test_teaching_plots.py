"""Joint regions, the likelihood's curve, HPD shading and prior checks, read back from figures."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import bayesreg as br

HOUSES = br.datasets.load("houses").iloc[::12]
FORMULA = "price ~ bedrooms + stories"
OLS = smf.ols(FORMULA, HOUSES).fit()


def regions(figure):
    return [region.get_paths()[0] for region in figure.axes[0].collections]


def test_the_flat_priors_region_is_the_confidence_ellipse():
    (edge,) = regions(br.bayes_ols(FORMULA, HOUSES).plot_joint("bedrooms", "stories", levels=0.9))
    pvalues = [OLS.f_test((np.eye(3)[1:], point)).pvalue for point in edge.vertices[::40]]
    assert min(pvalues) == pytest.approx(0.1)
    assert np.median(pvalues) == pytest.approx(0.1)


def test_a_region_from_draws_has_the_ellipses_probability_and_area():
    exact, sampled = (br.bayes_ols(FORMULA, HOUSES, method=m) for m in ("auto", "gibbs"))
    fresh = exact.sample(20_000, 1)[["bedrooms", "stories"]].to_numpy()
    ellipses, contours = (regions(f.plot_joint("bedrooms", "stories")) for f in (exact, sampled))
    for level, ellipse, contour in zip((0.5, 0.95), ellipses, contours, strict=True):
        inside = contour.contains_points(fresh)
        assert inside.mean() == pytest.approx(level, abs=0.025)
        assert np.mean(inside == ellipse.contains_points(fresh)) > 0.94


def test_a_region_keeps_within_a_restriction():
    fit = br.bayes_ols(FORMULA, HOUSES).restrict("stories > 20000")
    _, outer = regions(fit.plot_joint("stories", "sigma"))
    assert outer.vertices[:, 0].min() >= 20_000
    inside = outer.contains_points(fit.sample(5000, 1)[["stories", "sigma2"]] ** [1, 0.5])
    assert inside.mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("fit", [br.bayes_ols, br.bma])
def test_the_likelihoods_curve_is_the_t_of_least_squares(fit):
    figure = fit(FORMULA, HOUSES, br.GPrior(1)).plot("stories", likelihood=True)
    (line,) = (line for line in figure.axes[0].lines if line.get_label().startswith("likelihood"))
    t = stats.t(OLS.df_resid, OLS.params["stories"], OLS.bse["stories"])
    np.testing.assert_allclose(line.get_ydata(), t.pdf(line.get_xdata()))


def test_the_hpd_shade_has_equal_heights_at_its_ends():
    ax = br.bayes_ols(FORMULA, HOUSES).plot("sigma2", shade=0.8, kind="hpd").axes[0]
    x = ax.collections[0].get_paths()[0].vertices[:, 0]
    exact, ends = stats.invgamma(OLS.df_resid / 2, scale=OLS.ssr / 2), [x.min(), x.max()]
    assert np.diff(exact.cdf(ends))[0] == pytest.approx(0.8, abs=0.01)
    assert exact.pdf(ends[0]) / exact.pdf(ends[1]) == pytest.approx(1, abs=0.06)


def test_a_prior_check_shows_where_the_prior_puts_the_responses():
    prior = br.Normal([-1e6, 0, 0], sd=1, nu=50, s2=1)
    ax = br.NormalModel.from_formula(FORMULA, HOUSES, prior).prior.plot_predictive_check().axes[0]
    data, *replicates = ax.lines
    assert data.get_xdata()[-1] == HOUSES.price.max() < ax.get_xlim()[1]
    assert np.median([line.get_xdata() for line in replicates]) == pytest.approx(-1e6, abs=10)
