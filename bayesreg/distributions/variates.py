"""Random variates for millions of different parameters at once.

NumPy draws these one by one. Textbook methods on whole arrays are two or three times as quick.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, single

_SMALL_MEAN = 6.0  # below which Poisson probabilities are added up
_LARGEST_MEAN = 1e18  # beyond which a count is its mean, to nine digits
_LARGEST_DF = 1e30  # which gives a normal


def _angles(shape: int | tuple[int, ...], rng: np.random.Generator) -> Array:
    """Uniform angles in single precision, whose cosines are ten times quicker."""
    return np.asarray(rng.random(shape, np.float32) * np.float32(2 * np.pi))


def _normals(size: int, rng: np.random.Generator) -> Array:
    """Standard normals in single precision, by Box and Muller's (1958) method."""
    angles = _angles((size + 1) // 2, rng)
    radii = np.sqrt(2 * single(rng.standard_exponential(len(angles))))
    return np.concatenate([radii * np.cos(angles), radii * np.sin(angles)])[:size]


def student_t(df: Array | float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Student's t, by Bailey's (1994) polar method. An infinite `df` gives normals."""
    df, squares = np.minimum(df, _LARGEST_DF), rng.standard_exponential(shape)
    squares *= 2 / df
    np.expm1(squares, out=squares)
    squares *= df
    return np.asarray(np.sqrt(squares, out=squares) * np.cos(_angles(shape, rng)))


@np.errstate(all="ignore")
def gamma(shapes: Array, count: int, rng: np.random.Generator) -> Array:
    """(count, S) gammas with S shapes and scale 1, by Marsaglia and Tsang's (2000) rejection."""
    small = shapes < 1
    d = shapes + small - 1 / 3
    t = _normals(count * len(d), rng).reshape(count, len(d)) * single((9 * d) ** -0.5)
    u = rng.random(t.shape, np.float32)
    # Their squeeze accepts most. The test of the rest cancels too much for single precision.
    doubt = np.flatnonzero(~(u >= np.square(t * t) * single(1.8 * d)))
    x, own = t.take(doubt).astype(float), d[doubt % len(d)]
    ratio = np.exp((np.log1p(x) - x * (1 - x * (1 / 2 - x / 3))) * 3 * own)
    rejected = ~(u.take(doubt) >= 1 - ratio)
    root = np.add(t, 1, dtype=float)
    v = root * d
    v *= np.square(root, out=root)
    v.put(doubt[rejected], rng.standard_gamma(own[rejected] + 1 / 3))
    if small.any():  # a gamma(a) is a gamma(a + 1) times U^(1/a)
        logs = rng.standard_exponential(out=root)
        v *= np.exp(np.multiply(logs, small / -shapes, out=logs), out=logs)
    return np.asarray(v)


@np.errstate(all="ignore")
def poisson(means: Array, rng: np.random.Generator) -> Array:
    """Poisson counts, by inverting the cdf."""
    counts = means.copy("K")
    flat = counts.ravel("K")
    small = np.flatnonzero(flat < _SMALL_MEAN)
    large = np.flatnonzero((flat >= _SMALL_MEAN) & (flat < _LARGEST_MEAN))
    flat[small] = _small_quantiles(flat[small], rng.random(len(small)))
    flat[large] = poisson_quantiles(flat[large], _normals(len(large), rng).astype(float))
    return counts


def _small_quantiles(means: Array, left: Array, count: int = 0, mass: Array | None = None) -> Array:
    """Take the probability of each count from `left` until it runs out, three counts at a time."""
    mass, passed = np.exp(-means) if mass is None else mass, np.zeros(len(means), np.int8)
    for k in range(count + 1, count + 4):
        left -= mass
        passed += left > 0
        mass *= means
        mass *= 1 / k
    counts = passed + float(count)
    if len(on := np.flatnonzero((left > 0) & (mass > 1e-17))):
        counts[on] = _small_quantiles(means[on], left[on], count + 3, mass[on])
    return np.asarray(counts)


def poisson_quantiles(means: Array, z: Array) -> Array:
    """The quantiles at Φ(z), for means of 6 or more.

    As in Giles's (2016) Algorithm 955, the cdf is needed only where the error of the Cornish-Fisher
    expansion leaves the whole part in doubt. The bound on that error holds for |z| < 8.5.
    """
    sd, square = np.sqrt(means), z * z + 2
    x = square / sd
    x *= -1 / 72
    x += sd
    x *= z
    x += means
    x += square * (1 / 6)
    error = (square * (square - 2) + 4) / (100 * means)
    most = np.floor(x + error)
    counts = np.floor(np.subtract(x, error, out=x), out=x).clip(0, None, out=x)
    doubt = np.flatnonzero(counts < most)
    while len(doubt):
        doubt = doubt[special.pdtr(counts[doubt], means[doubt]) < special.ndtr(z[doubt])]
        counts[doubt] += 1
        doubt = doubt[counts[doubt] < most[doubt]]
    return np.asarray(counts)
