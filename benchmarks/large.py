"""Absorbed effects against pyfixest, and Parquet larger than memory against the time to read it.

Each Parquet measurement runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report

SIZES = (10**6, 10**7, 10**8)
FILE_ROWS = 10**6
BATCH_ROWS = 2**17
MEMORY_LIMIT = 1.5  # GB
REGRESSORS = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(REGRESSORS)


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.standard_normal(rows) for name in REGRESSORS})
    return frame.assign(y=frame.sum(axis=1) + rng.standard_normal(rows))


def absorb(levels):
    frame = sample(10**6, levels)
    frame["firm"] = np.random.default_rng(0).integers(levels, size=len(frame))
    ours = best_time(lambda: report(br.bayes_ols(FORMULA, frame, absorb="firm", progress=False)))
    theirs = None
    if installed("pyfixest"):
        import pyfixest

        def peer():
            fit = pyfixest.feols(f"{FORMULA} | firm", frame, vcov="iid", fixef_rm="none")
            return fit.coef(), fit.se(), fit.confint()

        theirs = best_time(peer, repeats=3)
    return Row(f"absorb, 1e6 rows, 10 regressors, {levels:,} levels", ours, "pyfixest", theirs, 3)


def batches(paths):
    import pyarrow.parquet as pq

    for path in paths:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(BATCH_ROWS):
                yield batch.to_pandas()


def files(paths):
    return map(pd.read_parquet, paths)


def partitions(paths):
    import dask.dataframe as dd

    return dd.read_parquet(paths)


def read_chunks(chunks, paths):
    return sum(len(frame) for frame in chunks(paths))


def read_partitions(paths):
    import dask

    # Through to_delayed, or Dask would take the lengths from the files' metadata.
    return dask.compute(*map(dask.delayed(len), partitions(paths).to_delayed()))


def fit_chunks(chunks, paths):
    return report(br.bayes_ols(FORMULA, partial(chunks, paths), progress=False))


def fit_partitions(paths):
    return report(br.bayes_ols(FORMULA, partitions(paths), progress=False))


def measure(work, paths):
    """Seconds for `work`, and this process's peak resident memory in GB."""
    seconds = best_time(partial(work, paths), repeats=3 if len(paths) <= 10 else 1)
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would start from the parent's peak
        return seconds, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def isolated(work, paths):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, work, paths).result()


def parquet(sizes):
    ways = {
        "files": (partial(read_chunks, files), partial(fit_chunks, files)),
        "Arrow batches": (partial(read_chunks, batches), partial(fit_chunks, batches)),
        "Dask": (read_partitions, fit_partitions),
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for size in sizes:
            while len(paths) < size // FILE_ROWS:
                paths.append(f"{folder}/{len(paths):03}.parquet")
                sample(FILE_ROWS, len(paths)).to_parquet(paths[-1])
            for way, (read, fit) in ways.items():
                work = f"1e{len(str(size)) - 1} rows, 10 regressors, Parquet by {way}"
                if way == "Dask" and not installed("dask"):
                    print(f"{work}: Dask is absent", file=sys.stderr)
                    continue
                (reading, _), (seconds, peak) = isolated(read, paths), isolated(fit, paths)
                yield Row(work, seconds, "reading alone", reading, 0.5 if size == 10**8 else None)
                yield Row(f"{work}, peak memory", peak, "limit", MEMORY_LIMIT, 1, "GB")


def run(sizes=SIZES) -> Iterator[Row]:
    """The largest size needs 11 GB in the temporary folder."""
    yield from map(absorb, (10**3, 10**5))
    if installed("pyarrow"):
        yield from parquet(sizes)
    else:
        print("Parquet: pyarrow is absent", file=sys.stderr)
