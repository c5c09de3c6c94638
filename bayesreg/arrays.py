"""Names for the array types used throughout, and the range of their numbers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

#: Data, coefficients and sds lie between this and its reciprocal, so that squares cannot overflow.
LARGEST = 1e120
