"""The limit on BLAS threads holds while it is needed, and never outlives that."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import lapack
from threadpoolctl import threadpool_info, threadpool_limits

import bayesreg as br
from bayesreg._util.threads import one_blas_thread

NO_THREADS = 77


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def overlap(first):
    """Leave the context `first` while another thread, which entered later, is still in ours."""
    entered, leave = Event(), Event()

    def second():
        with one_blas_thread():
            entered.set()
            leave.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with first:
            later = pool.submit(second)
            entered.wait(60)
            during = counts()
        leave.set()
        later.result()
    assert during == {1}


def counts_in_the_evidence(frame):
    """The counts at the first factoring for a marginal likelihood, which is found after the fit."""
    fit, seen = br.bayes_ols("x0 ~ x1 + x2", frame[:100], "lasso", draws=1000), set()
    factor = lapack.dpotrf

    def watched(*arguments):
        if not seen:
            seen.update(counts())
        return factor(*arguments)

    with patch.object(lapack, "dpotrf", watched):
        fit.sensitivity(scales=[1])
    return seen


def main():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 20))).add_prefix("x")
    br.bayes_ols("x0 ~ .", frame)  # loads both libraries
    before = counts()
    if before <= {1}:
        sys.exit(NO_THREADS)
    assert counts_in_the_evidence(frame) == {1}
    overlap(one_blas_thread())
    assert counts() == before
    overlap(threadpool_limits(1, "blas"))
    assert counts() == before
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: br.bayes_ols("x0 ~ .", frame), range(20)))
        assert counts() == before
    br.bayes_ols("x0 ~ .", dd.from_pandas(frame, npartitions=8), cov_type="HC1")
    assert counts() == before
    with threadpool_limits(1, "blas"):  # no idle worker has kept control of the setting
        assert counts() == {1}


@pytest.mark.slow
def test_fits_in_threads_restore_the_setting():
    threads = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "2")
    environment = os.environ | threads | {"PYTHONPATH": str(Path(br.__file__).parents[1])}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    if done.returncode == NO_THREADS:
        pytest.skip("BLAS has one thread here")
    assert done.returncode == 0, done.stderr.decode()


if __name__ == "__main__":
    main()
