"""The event-study figure, coefficients of very different sizes, and plots of marginal effects."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesreg as br

HOUSES = br.datasets.load("houses")
CASTLE = br.datasets.load("castle").assign(
    rel=lambda d: (d.year - d.first_year).clip(-2, 2).fillna(-1),
    text=lambda d: d.rel.astype(int).astype(str),
    first=lambda d: pd.Categorical(d.rel.astype(int), [-1, -2, 0, 1, 2]),
)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def labels(ticks):
    return [label.get_text() for label in ticks]


@pytest.mark.parametrize(
    ("term", "asked"),
    [
        ("C(rel, Treatment(-1))", "C(rel, Treatment(-1))"),
        ("C(rel, Treatment(-1))", "C(rel)"),
        ("C(text, Treatment('-1'))", "text"),
        ("C(first)", "C(first)"),
    ],
)
def test_an_event_study_has_its_levels_in_order_and_the_reference_at_zero(term, asked):
    fit = br.bayes_ols(f"log(homicide) ~ {term} + C(year)", CASTLE, absorb="state")
    (ax,) = fit.plot_coefficients(asked, orient="vertical").axes
    assert labels(ax.get_xticklabels()) == ["-2", "-1", "0", "1", "2"]
    table = fit.summary_frame().filter(like=term, axis=0)
    table = table.iloc[np.argsort([float(name.split("[T.")[1][:-1]) for name in table.index])]
    estimates, _, reference = ax.lines
    assert np.delete(estimates.get_ydata(), 1) == pytest.approx(table["mean"].to_numpy())
    assert reference.get_xydata().tolist() == [[1, 0]]
    bars = np.array([bar for bar in ax.collections[0].get_segments() if len(bar)])
    assert bars[:, 0, 0].tolist() == [0, 2, 3, 4]
    assert bars[:, :, 1] == pytest.approx(table[["ci_lower", "ci_upper"]].to_numpy())


def test_dummies_times_a_number_are_levels_but_other_contrasts_are_not():
    fit = br.bayes_ols("price ~ lotsize * C(stories) + C(garage, Sum)", HOUSES)
    (ax,) = fit.plot_coefficients("lotsize:C(stories)", orient="vertical").axes
    assert labels(ax.get_xticklabels()) == ["1", "2", "3", "4"]
    (ax,) = fit.plot_coefficients("C(garage, Sum)", orient="vertical").axes
    assert labels(ax.get_xticklabels()) == [f"C(garage, Sum)[S.{level}]" for level in range(3)]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_precise_small_coefficient_stands_clear_of_the_zero_line(unit):
    data = HOUSES.assign(lotsize=HOUSES.lotsize * unit)
    fit = br.bayes_ols("price ~ lotsize + bedrooms + bathrooms", data)
    figure = fit.plot_coefficients()
    figure.draw_without_rendering()
    large, ax = figure.axes
    assert labels(large.get_yticklabels()) == ["bedrooms", "bathrooms"]
    assert labels(ax.get_yticklabels()) == ["lotsize"]
    zero, lower = ax.transData.transform([(0, 0), (fit.conf_int()[0]["lotsize"], 0)])[:, 0]
    assert lower - zero > 0.5 * ax.bbox.width
    assert len(fit.plot_coefficients("bedrooms", "bathrooms").axes) == 1
    (written,) = fit.plot_coefficients(ax=plt.subplots()[1]).axes[0].texts
    number = float(written.get_text().replace("\N{MINUS SIGN}", "-"))
    assert number == pytest.approx(fit.params["lotsize"], rel=1e-3)


def test_effects_are_drawn_along_the_values_of_at_with_a_series_for_each_group():
    fit = br.bayes_ols("price ~ log(lotsize) * aircon + bedrooms", HOUSES)
    effects = fit.margins(["lotsize", "bedrooms"], at={"lotsize": [9e3, 3e3, 6e3]}, by="aircon")
    figure, means = effects.plot(), effects.summary_frame()["mean"]
    assert [ax.get_title() for ax in figure.axes] == ["lotsize", "bedrooms"]
    assert labels(figure.legends[0].get_texts()) == ["aircon = no", "aircon = yes"]
    x, y = figure.axes[0].lines[1].get_data()
    assert list(x) == [3e3, 6e3, 9e3]
    assert list(y) == [means["lotsize", size, "yes"] for size in x]
    (ax,) = fit.margins("lotsize", by="aircon").plot().axes
    assert labels(ax.get_xticklabels()) == ["no", "yes"]
    (ax,) = fit.margins(["aircon", "bedrooms"]).plot().axes
    assert labels(ax.get_yticklabels()) == ["aircon[T.yes]", "bedrooms"]
