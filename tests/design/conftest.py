import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def pristine():
    rng = np.random.default_rng(7)
    n = 240
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.gamma(3, size=n),
            "k": rng.integers(1, 5, n),
            "g": rng.choice(["north", "south", "west"], n),
            "h": pd.Categorical(rng.choice(["low", "high"], n), categories=["low", "high"]),
            "b": rng.random(n) < 0.5,
            "firm": rng.integers(100, 120, n),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    frame["y"] = 1 + frame.x - 0.3 * frame.z + frame.firm % 3 + rng.normal(size=n)
    return frame


@pytest.fixture
def data(pristine):
    return pristine.copy()


@pytest.fixture
def holed(data):
    data.loc[[3, 50, 51], "x"] = np.nan
    data.loc[[7, 200], "g"] = None
    data.loc[90, "y"] = np.nan
    return data
