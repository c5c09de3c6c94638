"""The language of `marginal`, `prob` and `restrict`: parsed here, never passed to `eval`.

A quantity is built from numbers, coefficients and parameters with + - * / ** ^ and the functions
exp, expm1, log, log10, log1p, sqrt, abs, min and max. A statement compares quantities with
< <= > >= = == != and joins comparisons with & (and, a comma), | (or) and ~ (not). A comparison
that names a term, such as C(region) = 0, is made of each of the term's coefficients.
"""

from bayesreg.hypotheses.meaning import Comparison, Quantity, Statement
from bayesreg.hypotheses.monotone import Monotone
from bayesreg.hypotheses.names import Names
from bayesreg.hypotheses.parser import MAX_DEPTH, MAX_LENGTH, parse_quantity, parse_statement
from bayesreg.hypotheses.tree import Linear

__all__ = [
    "MAX_DEPTH",
    "MAX_LENGTH",
    "Comparison",
    "Linear",
    "Monotone",
    "Names",
    "Quantity",
    "Statement",
    "parse_quantity",
    "parse_statement",
]
