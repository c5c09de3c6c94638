"""Advice about absorbed effects."""

import numpy as np
import pandas as pd
from advice import PANEL, case, having, ols

AGED = having(age=PANEL.year - PANEL.firm)

CROWD = pd.DataFrame(np.random.default_rng(0).integers(5100, size=(40_000, 5)), columns=[*"abcxy"])

CASES = [
    case(
        "not of absorbed effects",
        lambda: ols("y ~ x | firm + year", cluster="firm").fixed_effects_frame("year"),
        lambda: ols("y ~ x | firm + year", cluster="firm").fixed_effects["year"],
        lambda: ols("y ~ x + C(year) | firm", cluster="firm"),
    ),
    case(
        "out of reach for three large factors",
        lambda: ols("y ~ x | a + b + c", CROWD).loo(),
        lambda: ols("y ~ x | a", CROWD).loo(),
    ),
    case(
        "Compute any other factor as a column",
        lambda: ols("y ~ x | I(year > 2004)"),
        lambda: ols("y ~ x | firm + g:year"),
        lambda: ols("y ~ x | late", having(late=PANEL.year > 2004)),
        lambda: ols("y ~ I(a | b)", having(a=PANEL.x > 0, b=PANEL.z > 0)),
    ),
    case(
        "or in absorb=, not both",
        lambda: ols("y ~ x | firm", absorb="year"),
        lambda: ols("y ~ x | firm + year"),
        lambda: ols(absorb=["firm", "year"]),
    ),
    case(
        "absorb fewer factors",
        lambda: ols("y ~ x + age | firm + year", AGED),
        lambda: ols("y ~ x | firm + year", AGED),
        lambda: ols("y ~ x + age:z | firm + year", AGED),
        lambda: ols("y ~ x + age | firm", AGED),
    ),
    case(
        "Absorb some",
        lambda: ols().fixed_effects,
        lambda: ols("y ~ x | firm").fixed_effects["firm"],
    ),
]
