"""Calls that can take long on a finished fit show a bar, if the fit was asked to."""

import pytest

import bayesreg as br


@pytest.mark.parametrize("progress", [True, False])
def test_predictions_and_sensitivity_follow_the_fits_choice(progress, capsys):
    houses = br.datasets.load("houses")
    fit = br.bayes_ols("price ~ lotsize", houses, {"lotsize": (0, 1)}, progress=progress)
    fit.get_prediction().conf_int()
    assert ("Predicting" in capsys.readouterr().err) is progress
    fit.sensitivity(scales=[1, 2])
    assert ("Refitting" in capsys.readouterr().err) is progress
