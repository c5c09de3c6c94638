"""Names for the array types used throughout."""

from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def single(values: Array) -> Array:
    """A copy in single precision."""
    return cast(Array, values.astype(np.float32))


def row_sums(values: Array) -> Array:
    """The sum of each row, by BLAS, which is several times quicker than `sum`."""
    return values @ np.ones(values.shape[1], values.dtype)
