"""The advice in every message works when it is followed."""

import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from advice import BY_FIRM, CLUSTER, ERRORS, HAC, chunks, message_of, numbers_in, ols
from literals import HOLE, literals, raised_literals

pytestmark = pytest.mark.slow

FILES = sorted(set(Path(__file__).parent.glob("*_advice.py")) - {Path(__file__)})
SUBJECTS = [importlib.import_module(path.stem) for path in FILES]
CASES = [case for subject in SUBJECTS for case in subject.CASES]

# A clause that opens with one of these tells the reader what to do.
VERBS = (
    "add|ask|average|call|check|choose|clean|combine|compare|compute|convert|drop|fill|filter|fit|"
    "give|involve|join|keep|leave|multiply|name|pass|predict|put|read|refit|remove|rename|rescale|"
    "rewrite|round|run|say|see|set|sort|spell|state|take|try|use|write"
)
COMMAND = re.compile(rf"(?:^ ?|[.;:,] (?:or )?)(?:{VERBS}) \S", re.IGNORECASE)
SECOND_SENTENCE = re.compile(r"\. +[A-Z]")

# Text that reads like advice and has no case, by a phrase of it.
NO_ADVICE = [
    "Call | None",
    "An iterator may have been used up",
    "A model has one response.",
    "see summary_frame()",  # a repr
    "see diagnostics().",  # two notes under a summary
    "its size comes from the prior",
    "in sds; choose with params=",  # two captions
    "parameters; choose with params=",
]
OUT_OF_REACH = [
    # Another environment is needed.
    "Plots need matplotlib",
    "needs Python 3.12 or later",
    'pip install "arviz>=1"',
    # A hundred million numbers are needed.
    "Use to_arviz(pointwise=False)",
    # No small example is known: other checks, or a second method, come first.
    "cannot be copied",
    "integers in some chunks and floats in others",
    "no longer keeps any row",
    "apart. Use fewer terms",
    "to estimate their marginal likelihood",
    "to say what share any one holds",
    "No value satisfies all of the inequalities",
    "too nearly redundant",
    "too thin or too remote",
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.phrase)
def test_following_the_advice_gives_an_answer(case):
    plt.switch_backend("Agg")
    message = message_of(case.fails)
    assert case.phrase in message
    assert message.isascii()
    for way_out in case.ways_out:
        numbers = numbers_in(way_out())
        assert numbers.size
        assert np.isfinite(numbers).all()
    plt.close("all")


def unfollowed(cases):
    """The advice in the source that is in the message of none of the cases."""
    advice = {text for text in literals() if COMMAND.search(text)}
    advice |= {text for text in raised_literals() if SECOND_SENTENCE.search(text)}
    messages = [message_of(case.fails) for case in cases]
    return {text for text in advice if not any(says(message, text) for message in messages)}


def says(message, text):
    """Whether a message holds the fixed parts of a text, in order."""
    for part in text.split(HOLE):
        if part not in message:
            return False
        message = message.partition(part)[2] if part else message
    return True


def test_all_advice_has_a_case():
    left = unfollowed(CASES)
    excused = NO_ADVICE + OUT_OF_REACH
    assert sorted(text for text in left if not any(phrase in text for phrase in excused)) == []
    # Each excuse covers one text, so none is stale and none hides a new message.
    assert [phrase for phrase in excused if sum(phrase in text for text in left) != 1] == []


def test_advice_without_a_case_is_noticed():
    fewer = [case for case in CASES if case.phrase != 'write "y ~ 1"']
    (text,) = unfollowed(fewer) - unfollowed(CASES)
    assert text.startswith("The model has no columns.")


SETTINGS = {
    "cluster": CLUSTER,
    "HAC": HAC | BY_FIRM,
    "absorb": {"absorb": "firm"} | CLUSTER,
    "chunks": {"data": chunks()},
    "weights": {"weights": "w"},
    **{repr(errors): {"errors": errors} | BY_FIRM for errors in ERRORS},
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_usual_way_out_works_in_every_setting(setting):
    """Many messages say to state a belief, whatever else the fit was given."""
    fit = ols("y ~ x + z", prior={"z": (0, 1)}, **SETTINGS[setting])
    answers = [fit.bayes_factor("z = 0"), fit.bayes_factor("z > 0"), fit.sensitivity("z = 0")]
    assert np.isfinite(numbers_in([*answers, fit.compare_ols()])).all()
