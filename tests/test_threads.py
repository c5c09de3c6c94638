"""The limit on BLAS threads holds while it is needed, and never outlives that."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

import bayesreg as br
from bayesreg.threads import one_blas_thread


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_users_restore_the_setting():
    growth = br.datasets.load("growth")
    br.bayes_ols("y ~ .", growth)  # loads both libraries
    with threadpool_limits(2, "blas"):
        before = counts()
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: br.bayes_ols("y ~ .", growth), range(20)))
        assert counts() == before
