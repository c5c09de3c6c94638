from pathlib import Path

import pytest

from bayesreg import datasets


@pytest.fixture(scope="session")
def wages():
    return datasets.load("wages")


@pytest.fixture(scope="session")
def houses():
    return datasets.load("houses")


@pytest.fixture(scope="session")
def reference_dir():
    """Reference data that are kept beside the checkout, not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data are not beside this checkout")
    return folder
