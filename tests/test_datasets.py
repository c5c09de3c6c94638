import numpy as np
import pytest
import statsmodels.formula.api as smf

from bayesreg import datasets
from bayesreg.exceptions import BayesRegError

SHAPES = {
    "attitude": (30, 7),
    "card": (3010, 14),
    "castle": (550, 6),
    "crime": (47, 16),
    "growth": (72, 42),
    "grunfeld": (220, 5),
    "houses": (546, 12),
    "mroz": (753, 18),
    "phillips": (56, 3),
    "wages": (935, 17),
}


def test_names():
    assert datasets.names() == list(SHAPES)


@pytest.mark.parametrize("name", SHAPES)
def test_each_set_is_whole_and_described(name):
    frame, text = datasets.load(name), datasets.describe(name)
    assert frame.shape == SHAPES[name]
    assert frame.index.is_unique
    assert frame.index.notna().all()
    assert "\nSource\n" in text
    assert "\nLicence\n" in text
    columns = text.split("\nColumns\n")[1].splitlines()
    assert [line.split()[0] for line in columns] == list(frame)
    assert max(map(len, text.splitlines())) <= 80
    assert repr(text) == text


def test_each_load_is_fresh():
    first = datasets.load("houses")
    first.loc[0, "price"] = 0
    assert datasets.load("houses").price[0] == 42000


def test_wages_are_hourly_and_keep_their_gaps():
    wages = datasets.load("wages")
    np.testing.assert_allclose(wages.wage * wages.hours * 52, wages.earnings * 12, rtol=1e-6)
    gaps = wages.isna().sum()
    assert gaps[gaps > 0].to_dict() == {"brthord": 83, "meduc": 78, "feduc": 194}


def test_houses_give_the_known_estimates():
    fit = smf.ols("price ~ lotsize + bedrooms + bathrooms + stories", datasets.load("houses")).fit()
    np.testing.assert_allclose(fit.params, [-4009.55, 5.43, 2824.61, 17105.17, 7634.90], atol=0.005)


def test_the_time_series_is_in_order_and_autocorrelated():
    phillips = datasets.load("phillips")
    assert list(phillips.year) == list(range(1948, 2004))
    assert smf.ols("inflation ~ unemployment", phillips).fit().resid.autocorr() > 0.5


def test_the_panel_is_balanced():
    assert datasets.load("grunfeld").groupby("firm").year.nunique().tolist() == [20] * 11


@pytest.mark.parametrize("call", [datasets.load, datasets.describe])
def test_unknown_names_are_refused(call):
    with pytest.raises(BayesRegError, match="Did you mean 'wages'"):
        call("wage")
    for name in ["../data/wages", None, ["wages"]]:
        with pytest.raises(BayesRegError, match="must be one of"):
            call(name)
