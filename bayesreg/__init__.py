"""Bayesian regression for people who know statsmodels.

Examples
--------
>>> import bayesreg as br
>>> fit = br.bayes_ols("log(wage) ~ educ", br.datasets.load("wages"))
>>> fit.prob("educ > 0") > 0.999
True
"""

import importlib
from typing import TYPE_CHECKING, Any

from bayesreg._util.attributes import no_attribute

__version__ = "0.2.0"

if TYPE_CHECKING:
    from bayesreg.public import *  # noqa: F403
else:
    # Names load on first use, as SciPy's do, so a Dask worker imports only the layers it runs.

    def __getattr__(name: str) -> Any:
        alone = name == "bayes_ols"  # it needs none of the other models
        module = importlib.import_module("bayesreg.api" if alone else "bayesreg.public")
        if not alone and name != "__all__" and name not in module.__all__:
            raise no_attribute("bayesreg", name, module.__all__)
        globals()[name] = getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
