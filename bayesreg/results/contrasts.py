"""The results of `f_test`, `t_test` and `wald_test_terms`, with statsmodels' attribute names."""

import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_probability
from bayesreg.distributions.base import Distribution

NOT_THE_PROBABILITY = "It is not the probability that the hypothesis is true."
JOINT = (
    "The p-value is the posterior probability outside the smallest credible ellipsoid that reaches "
    "the hypothesis."
)
SINGLE = (
    "The p-value is the posterior probability outside the smallest equal-tailed credible interval "
    "that reaches the hypothesis."
)
CLASSICAL = "The p-value is from the classical Wald formula, with the options that you gave."


def _footnote(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), 78, break_on_hyphens=False)


class _Printed(ABC):
    @abstractmethod
    def summary(self) -> str:
        """The test as text, which is also its repr."""

    def __repr__(self) -> str:
        return self.summary()


@dataclass(frozen=True, eq=False, repr=False)
class JointTest(_Printed):
    """A joint test of linear equalities.

    Attributes
    ----------
    statistic : float
        The squared distance from the posterior mean to the hypothesis, over `df_num` if
        `distribution` is "F". It is measured by the scale matrix if the posterior is a t, and
        otherwise by its covariance.
    pvalue : float
        The posterior probability outside the smallest credible ellipsoid that reaches the
        hypothesis. For one restriction that is an equal-tailed interval, as in `pvalues`.
    mcse : float
        The Monte Carlo error of `pvalue`; 0 when exact.
    df_num : int
        The number of independent restrictions tested.
    df_denom : float
        The degrees of freedom of the posterior t, or NaN if it is not a t. As in statsmodels, a
        "chi2" test has its number of restrictions here.
    """

    hypothesis: str
    statistic: Any
    pvalue: float
    mcse: float
    df_num: int
    df_denom: float
    distribution: str
    meaning: str
    note: str = ""

    @property
    def fvalue(self) -> Any:
        """The statistic on the scale of F."""
        return self.statistic if self.distribution == "F" else self.statistic / self.df_num

    def summary(self) -> str:
        """The test in words."""
        df = f"{self.df_num}"
        if self.distribution == "F" and np.isfinite(self.df_denom):
            df += f", {self.df_denom:.6g}"
        p = f"= {self.pvalue:.4g}" + (f" +/- {self.mcse:.1g}" if self.mcse else "")
        p = f"< {3 * self.mcse:.1g}" if self.mcse and not self.pvalue else p  # the rule of three
        return (
            f"Test of {self.hypothesis}\n"
            f"  {self.distribution}({df}) = {np.ravel(self.statistic)[0]:.4g}, p {p}\n"
            + _footnote(self.meaning, NOT_THE_PROBABILITY, self.note)
        )


@dataclass(frozen=True, eq=False, repr=False)
class SeparateTests(_Printed):
    """A test of each row of Rβ = q by itself.

    Attributes
    ----------
    effect, sd : array
        The posterior centre of each row of Rβ, and its scale if it is a t or otherwise its sd.
        Under the flat prior they are the OLS estimate and its standard error. Where there is no
        sd, `sd` is half the width of the central 68.3% interval.
    statistic, tvalue : array
        (effect − q) / sd.
    pvalue, mcse : array, or float for one row
        Twice the smaller posterior tail at q, and its Monte Carlo error.
    df_denom : float or array
        The degrees of freedom of the posterior t, or NaN if it is not a t.
    """

    c_names: list[str]
    effect: Array
    sd: Array
    statistic: Array
    pvalue: Any
    mcse: Any
    df_denom: Any
    distribution: str
    meaning: str
    marginals: Distribution

    @property
    def tvalue(self) -> Array:
        """statsmodels' other name for `statistic`."""
        return self.statistic

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Equal-tailed credible intervals for the rows of Rβ."""
        ends = np.column_stack(self.marginals.interval(check_probability("alpha", alpha)))
        return np.where(np.isnan(self.sd)[:, None], np.nan, ends)

    def summary_frame(self, xname: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The tests as a table, under statsmodels' headings."""
        letter = "z" if self.distribution == "norm" else "t"
        columns = ["coef", "std err", letter, f"P>|{letter}|", "Conf. Int. Low", "Conf. Int. Upp."]
        values = self.effect, self.sd, self.statistic, np.ravel(self.pvalue), self.conf_int(alpha)
        index = self.c_names if xname is None else xname
        return pd.DataFrame(np.column_stack(values), index, columns)

    def summary(self, xname: Any = None, alpha: float = 0.05, title: str | None = None) -> str:
        """The table, and what it means."""
        spread = "spread" if np.isnan(self.df_denom).all() else "scale"
        headings = ["estimate", spread, "ratio", "p", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        table = self.summary_frame(xname, alpha).set_axis(headings, axis=1)
        if np.any(self.mcse):
            table.insert(4, "mcse", self.mcse)
        parts = title, _as_text(table), _footnote(self.meaning, NOT_THE_PROBABILITY)
        return "\n".join(filter(None, parts))


@dataclass(frozen=True, eq=False, repr=False)
class TermTests(_Printed):
    """A joint test of each term.

    Attributes
    ----------
    table : DataFrame
        `statistic`, `pvalue`, `df_constraint` and, for F, `df_denom`, as in `JointTest`; and
        `mcse` if anything was simulated. A term that cannot be tested has NaN.
    """

    table: pd.DataFrame
    distribution: str

    @property
    def statistic(self) -> Array:
        """Each term's statistic."""
        return self.table["statistic"].to_numpy()

    @property
    def pvalues(self) -> Array:
        """Each term's p-value."""
        return self.table["pvalue"].to_numpy()

    pvalue = pvalues

    @property
    def df_constraints(self) -> Array:
        """The number of independent restrictions in each term."""
        return self.table["df_constraint"].to_numpy()

    @property
    def df_denom(self) -> Array:
        """The degrees of freedom of each term's posterior t."""
        return self.table.reindex(columns=["df_denom"]).to_numpy()[:, 0]

    def summary_frame(self) -> pd.DataFrame:
        """The table, under statsmodels' headings."""
        names = {"statistic": self.distribution, "pvalue": f"P>{self.distribution}"}
        return self.table.rename(columns=lambda name: names.get(name, name.replace("_", " ")))

    def summary(self) -> str:
        """The table, and what it means."""
        table = self.table.rename(columns={"statistic": self.distribution})
        shown = _as_text(table.dropna(axis=1, how="all"))
        return f"{shown}\n{_footnote(JOINT, NOT_THE_PROBABILITY)}"


def _as_text(table: pd.DataFrame) -> str:
    return table.to_string(float_format=lambda x: f"{x:.0f}" if 1e3 <= abs(x) < 1e7 else f"{x:.4g}")
