"""Two absorbed factors against pyfixest: firms and years, and workers and firms."""

from collections.abc import Iterator

import numpy as np

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report
from benchmarks.large import FORMULA, sample

WORKERS, PERIODS = 10**5, 10
TWO_WAY = f"{FORMULA} | first + second"


def panel(levels, moving=None):
    """A million rows. Levels are drawn at random, unless a share of workers is `moving`."""
    frame, rng = sample(WORKERS * PERIODS, levels), np.random.default_rng(0)
    first, second = (rng.integers(size, size=len(frame)) for size in (WORKERS, levels))
    if moving is not None:
        first = np.arange(WORKERS).repeat(PERIODS)
        starts = (rng.random(len(frame)) < moving) | (np.arange(len(frame)) % PERIODS == 0)
        second = second[starts][np.cumsum(starts) - 1]
    effects = rng.standard_normal(WORKERS)[first] + rng.standard_normal(levels)[second]
    return frame.assign(first=first, second=second, x0=frame.x0 + effects, y=frame.y + 2 * effects)


def two_way(work, frame, target, solver="MapDemeaner"):
    ours = best_time(lambda: report(br.bayes_ols(TWO_WAY, frame, progress=False)))
    theirs = None
    if installed("pyfixest"):
        import pyfixest

        def peer():
            demeaner = getattr(pyfixest, solver)()
            fit = pyfixest.feols(TWO_WAY, frame, vcov="iid", fixef_rm="none", demeaner=demeaner)
            return fit.coef(), fit.se(), fit.confint()

        theirs = best_time(peer, repeats=2)
    return Row(f"two absorbed factors, 1e6 x 10: {work}", ours, "pyfixest", theirs, target)


def run() -> Iterator[Row]:
    yield two_way("1e5 and 20 levels", panel(20), 3)
    yield two_way("1e5 and 1e4 levels, well mixed", panel(10**4), 3)
    # pyfixest's default, alternating projections, is its slower solver where few workers move.
    yield two_way("the same, 2% moving a period", panel(10**4, 0.02), 10, "LsmrDemeaner")
