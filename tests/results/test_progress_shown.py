"""Calls that can take long on a finished fit show a bar, if the fit was asked to."""

import io
import sys
import threading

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


class Screen(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def write(self, text):
        count = super().write(text)
        if text.strip():
            self.written.set()
        return count


def test_work_of_unknown_length_shows_a_clock_and_clears_it_after_an_error(monkeypatch):
    fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("bayesreg._util.progress._PATIENCE", 0.01)
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    threads = threading.active_count()

    def slow(y):
        screen.written.wait(60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit.predictive_pvalue(slow)
    first, *_, last, _ = screen.getvalue().split("\r")[1:]
    assert first.startswith("Simulating: ")
    assert last.isspace()
    assert threading.active_count() == threads
