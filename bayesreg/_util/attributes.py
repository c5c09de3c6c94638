"""What to call instead, for names that users bring from statsmodels and R."""

from collections.abc import Iterable

from bayesreg.exceptions import suggest

_INSTEAD = {
    "fit": "bayes_ols has already fitted the model, so drop .fit().",
    "t_test_pairwise": 'Use t_test("a = b") for each pair.',
    "compare_f_test compare_lr_test compare_lm_test": (
        'Ask the larger fit for f_test("a = 0, b = 0"), which names the terms that the other lacks.'
    ),
    "get_influence outlier_test": "Use to_statsmodels(), which has it.",
    "to_statsmodels": "With instruments, use compare_ols() for the classical estimates.",
    "llf aic bic": "With instruments there is no likelihood of the response alone.",
    "save": "Keep the data and the call; pickle carries a fit within one version.",
    "get_robustcov_results HC0_se HC1_se HC2_se HC3_se": (
        'Fit with cov_type="HC3", or cluster="firm".'
    ),
    "coef coefficients": "Use params.",
    "residuals": "Use resid.",
    "vcov": "Use cov_params().",
    "hdi hpd": 'Use conf_int(kind="hpd").',
    "ols OLS lm wls WLS": "Use bayes_ols(formula, data), or FlatModel(y, X).fit() for arrays.",
    "add_constant summary_col": "Use statsmodels' own, which works with bayesreg.",
    "load": "Use datasets.load(name).",
}
_ADVICE = {name: advice for names, advice in _INSTEAD.items() for name in names.split()}


def no_attribute(owner: str, name: str, known: Iterable[str]) -> AttributeError:
    """The error for a missing attribute, with the way to do what was probably meant."""
    hint = ""
    if not name.startswith("_"):
        public = (candidate for candidate in known if not candidate.startswith("_"))
        hint = f" {_ADVICE[name]}" if name in _ADVICE else suggest(name, public)
    return AttributeError(f"{owner} has no attribute {name!r}.{hint}")
