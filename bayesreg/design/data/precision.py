"""The precision in which the data were stored, which decides when columns count as collinear.

Stata keeps most numbers in single precision. A difference of two such columns then misses their
exact difference by a part in ten million, and least squares would fit that rounding error. The
precision shows in the values, also after a cast to double precision, a change of units or a trip
through text.
"""

import itertools
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import SINGULAR
from bayesreg.design.data.table import Table
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import inverse_if_regular

_SAMPLE = 256  # values of each column that are looked at
_SINGLE = 2.0**-22  # the relative error of a few operations in single precision
_SINGLE_DIGITS = 9  # text needs at most so many digits to hold a single
_ROUNDED_DIGITS = 6  # text with fewer digits may well be exact
_ALIKE = 0.01  # the least singular value of columns that are nearly collinear
_COARSEST = 5 * 10.0**-_ROUNDED_DIGITS


def sample_floats(table: Table) -> dict[str, Array]:
    """Some values from all through each column of floats."""
    step = max(len(table.index) // _SAMPLE, 1)
    return {
        name: values[::step].astype(float)
        for name, values in table.columns.items()
        if values.dtype.kind == "f" and values.ndim == 1
    }


def merge_samples(left: Array, right: Array) -> Array:
    """Two samples of a column, thinned to about the size of one."""
    both = np.append(left, right)
    return both[:: max(len(both) // _SAMPLE, 1)]


@np.errstate(all="ignore")
def rounding_that_matters(statistic: Statistic, samples: Mapping[str, Array]) -> dict[str, float]:
    """The columns' rounding errors, or none if the rank of X cannot depend on them."""
    R = statistic.R
    if len(R) > 100 + 10 * len(samples) and not rounding_errors(samples):
        return {}  # beside many dummies, that is the quicker test
    return rounding_errors(samples) if may_be_rounding(R, statistic.column_norms) else {}


def may_be_rounding(R: Array, norms: Array) -> bool:
    """Whether some column of X is so near the span of the others that its precision matters."""
    return inverse_if_regular(R[:-1, :-1], norms[:-1] * (_COARSEST / SINGULAR)) is None


def rounding_errors(samples: Mapping[str, Array]) -> dict[str, float]:
    """The relative rounding error of each column that has less than double precision."""
    errors, short = {}, []
    for name, sample in samples.items():
        values = np.abs(sample[(np.abs(sample) > 1e-30) & (np.abs(sample) < 1e30)])
        whole = np.all(values % 1 == 0)
        if _fits_bits(values, 24 if whole and np.all(values < 2**24) else 18):
            continue  # whole numbers, halves and quarters are exact
        if _fits_bits(values, 24):
            errors[name] = _SINGLE
        elif not whole and (digits := _decimal_digits(values)) <= _SINGLE_DIGITS:
            if digits >= _ROUNDED_DIGITS:
                errors[name] = max(_SINGLE, 5 * 10.0**-digits)
            else:
                short.append(name)
        elif not whole and (step := _relative_step(sample)):
            errors[name] = max(_SINGLE, 2 * step)
    # Beside a column such as 5.1000004, one such as 8.1 was single precision too.
    return dict.fromkeys(short, _SINGLE) | errors if errors else {}


def _relative_step(sample: Array) -> float:
    """The spacing of singles that have been shifted or rescaled, over the largest; else zero.

    Their differences are still whole multiples of one step, which is widest at one of the ends.
    """
    values = np.unique(sample[np.isfinite(sample)])
    for end in (values[:8], values[-8:]) if len(values) >= 16 else ():
        steps = np.diff(end)
        for first, second in itertools.pairwise(steps):
            step = second / Fraction(first / second).limit_denominator(2**22).denominator
            multiples, relative = 4 * steps / step, step / np.abs(values).max()
            if 2**-27 < relative < 2**-18 and np.abs(multiples - np.rint(multiples)).max() < 0.01:
                return float(relative)
    return 0.0


def _fits_bits(values: Array, bits: int) -> bool:
    return _is_whole(np.frexp(values)[0] * 2.0**bits)


def _decimal_digits(values: Array) -> int:
    leading = values / 10.0 ** np.floor(np.log10(values))
    return next((d for d in range(1, _SINGLE_DIGITS + 1) if _is_whole(leading * 10 ** (d - 1))), 17)


def _is_whole(values: Array) -> bool:
    """Tell whether values are whole, to the 15 digits that text files usually keep."""
    return bool(np.all(np.abs(values - np.rint(values)) <= 1e-14 * values))


def coarseness(
    R: Array, norms: Array, sources: Sequence[frozenset[str]], errors: Mapping[str, float]
) -> Array:
    """How many times coarser than double precision each column of X is.

    `sources` has the numeric variables that each column is computed from.
    """
    errors = dict(errors)
    # A formula's own powers and products are exact in the stored values. Where they are nearly
    # alike, the one rounding error that they share cancels, and cannot be what tells them apart.
    for name in list(errors):
        own = [j for j, names in enumerate(sources) if name in names and norms[j] > 0]
        if len(own) > 1 and np.linalg.svd(R[:, own] / norms[own], compute_uv=False)[-1] < _ALIKE:
            del errors[name]
    worst = [max((errors.get(name, 0.0) for name in names), default=0.0) for names in sources]
    return np.asarray(np.maximum(np.array(worst) / SINGULAR, 1))
