"""The numerical tolerances and block sizes that more than one module uses."""

import numpy as np

#: Columns of unit length are dependent below this singular value. Dummy traps and rounded sums
#: give at most 2e-14, and NIST's Filip, which is solvable, 6e-10.
SINGULAR = 1e-13
#: A residual this small beside the numbers that were subtracted to get it is rounding error.
PERFECT = 3e-14
#: Data, coefficients and sds lie between this and its reciprocal, so that squares cannot overflow.
LARGEST = 1e120
#: A sum this small beside the sizes of its terms has cancelled, and is taken to be zero.
CANCELLATION = 1e-13

# How many numbers a loop works on at once. Small blocks stay in the processor's cache, and large
# ones share the interpreter's overhead among more rows.
TINY_BLOCK = 2**15
SMALL_BLOCK = 2**17
BLOCK = 2**19
LARGE_BLOCK = 2**21

# glibc returns freed memory to the system, and then faults it in again for the next block, which
# can triple a loop's time. It keeps twice the largest array that it has freed (see M_MMAP_THRESHOLD
# in mallopt(3)), so free one now. Its pages are never touched.
np.empty(LARGE_BLOCK + BLOCK)
