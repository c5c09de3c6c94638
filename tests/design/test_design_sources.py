"""Every source gives the fit to the same rows in one frame."""

import io
import itertools
import os
import pickle
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from design_checks import assert_same, chunked
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from bayesreg import DataError

pytestmark = pytest.mark.slow

MODELS = [
    ("y ~ x + log(z) + b", {}),
    ("y ~ g*x + h + C(k)", {"weights": "w"}),
    ("y ~ center(x) + poly(z, 3) + bs(w, df=4) + standardize(center(x)**2)", {}),
    ("y ~ x + g.str.upper()", {"absorb": "firm", "weights": "w"}),
]

SOURCES = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(),
    "list of frames": lambda frame: [frame[:100], frame[100:]],
    "arrow batches": lambda frame: lambda: iter(pa.Table.from_pandas(frame).to_batches(70)),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=6),
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_sources(kind, formula, options, holed):
    holed["h"] = holed.h.astype(str)
    fit, expected = (br.bayes_ols(formula, d, **options) for d in (SOURCES[kind](holed), holed))
    assert_same(fit, expected)
    assert_allclose(fit.model.exog, expected.model.exog, atol=1e-11)
    assert_array_equal(fit.resid.index, expected.resid.index)
    assert_allclose(fit.resid, expected.resid, atol=1e-10)
    assert_allclose(fit.bayes_factor(expected, method="bic").log, 0, atol=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(MODELS),
    st.lists(st.integers(0, 240), max_size=6),
    st.sampled_from(["g", "firm", "x", "k"]),
)
def test_any_cut_gives_the_same_fit(pristine, model, cuts, order):
    frame = pristine.sort_values(order, ignore_index=True)
    frame.loc[:29, "x"] = np.nan
    edges = [0, *sorted(cuts), 240]
    chunks = [frame[start:stop] for start, stop in itertools.pairwise(edges)]
    assert_same(
        br.bayes_ols(model[0], lambda: chunks, **model[1]),
        br.bayes_ols(model[0], frame, **model[1]),
    )


def test_dtypes_that_change_between_chunks(data):
    data = data.astype({"firm": object, "k": object, "b": object})
    data.loc[:39, "g"] = None  # floats, in the first chunk
    data.loc[100, "k"] = data.loc[140, "b"] = None  # integers, then floats; booleans, then objects
    data.loc[200:205, "firm"] = "unlisted"  # integers, then text
    text = data.to_csv(index=False)
    whole, chunks = (
        pd.read_csv(io.StringIO(text)),
        lambda: pd.read_csv(io.StringIO(text), chunksize=40),
    )
    for formula, absorb in [("y ~ g.str[0] + C(k) + b + C(firm)", None), ("y ~ g + k", "firm")]:
        fit = br.bayes_ols(formula, chunks, absorb=absorb)
        assert_same(fit, br.bayes_ols(formula, whole, absorb=absorb))
        original = br.bayes_ols(formula, data, absorb=absorb)
        assert_allclose(fit.bayes_factor(original, method="bic").log, 0, atol=1e-8)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    assert_same(
        br.bayes_ols("y ~ x", chunks, **clustered), br.bayes_ols("y ~ x", whole, **clustered)
    )
    with pytest.raises(DataError, match=r"firm holds numbers in chunk \d.*'unlisted'.*chunk 6"):
        br.bayes_ols("y ~ firm", chunks)


@pytest.mark.parametrize(
    ("formula", "absorb", "passes"),
    [
        ("y ~ x + log(z) + b", None, 1),
        ("y ~ x", "g", 1),
        ("y ~ g + center(x) + poly(z, 2)", None, 2),
    ],
)
def test_passes_are_few(formula, absorb, passes, holed):
    calls = []

    def chunks():
        calls.append(1)
        return chunked(holed, 50)()

    fit = br.bayes_ols(formula, chunks, absorb=absorb)
    fit.bayes_factor(br.bayes_ols(formula, holed, absorb=absorb), method="bic")
    fit.update(holed)
    assert len(calls) == passes


def test_one_shot_iterators(holed):
    fit = br.bayes_ols("y ~ x", chunked(holed, 50)())
    assert_same(pickle.loads(pickle.dumps(fit)), br.bayes_ols("y ~ x", holed))
    with pytest.raises(DataError, match="fresh iterator"):
        _ = fit.resid
    with pytest.raises(DataError, match=r"g must be learnt.*fresh iterator"):
        br.bayes_ols("y ~ g", chunked(holed, 50)())
    formula = "y ~ C(g, levels=['north', 'south', 'west'])"
    assert_same(br.bayes_ols(formula, chunked(holed, 50)()), br.bayes_ols(formula, holed))


def test_a_source_that_changes(data):
    for later in (data[1:], data.assign(g=data.g[::-1].values), data[:0]):
        versions = iter([data, later])
        with pytest.raises(DataError, match="different rows on a later pass"):
            br.bayes_ols("y ~ x + g", lambda versions=versions: [next(versions)])
    sizes = itertools.count(31, 17)
    fit = br.bayes_ols("y ~ x + g", lambda: chunked(data, next(sizes))())
    assert_array_equal(fit.model.endog, data.y)


def test_errors_name_the_chunk(data):
    def failing():
        yield data
        raise OSError("disk")

    with pytest.raises(DataError, match=r"chunk 2 failed. OSError: disk"):
        br.bayes_ols("y ~ x", failing)
    with pytest.raises(DataError, match=r"In chunk 2: .*no column 'x'"):
        br.bayes_ols("y ~ x", [data, data.drop(columns="x")])
    data.loc[130, "z"] = 0
    with pytest.raises(DataError, match=r"In chunk 3: log\(z\).*row 130"):
        br.bayes_ols("y ~ log(z)", chunked(data, 50))
    with pytest.raises(DataError, match=r"In partition 1: log\(z\).*row 130"):
        br.bayes_ols("y ~ log(z)", dd.from_pandas(data, npartitions=2))
    with pytest.raises(DataError, match="name of a column"):
        br.bayes_ols("y ~ x", chunked(data, 50), weights=data.w)


def test_a_source_that_cannot_be_pickled_still_predicts(data):
    lock = threading.Lock()
    fit = pickle.loads(pickle.dumps(br.bayes_ols("y ~ x", lambda: [data] if lock else [])))
    assert_allclose(fit.predict(data), np.polyval(np.polyfit(data.x, data.y, 1), data.x))
    with pytest.raises(DataError, match="could not be pickled"):
        _ = fit.resid


def test_progress(data, capsys):
    for source in (data, chunked(data, 50), dd.from_pandas(data, npartitions=3)):
        br.bayes_ols("y ~ x", source)
        assert capsys.readouterr().err == ""
        br.bayes_ols("y ~ x", source, progress=True)
        assert "Reading" in capsys.readouterr().err


def test_dask_reads_only_the_columns_used(data):
    asked = set()

    def load(number, columns=None):
        asked.update(columns or data.columns)
        return data[60 * number : 60 * (number + 1)][columns or data.columns]

    frame = dd.from_map(load, range(4), meta=data[:0])
    assert_same(br.bayes_ols("y ~ x", frame, weights="w"), br.bayes_ols("y ~ x", data, weights="w"))
    assert asked == {"y", "x", "w"}


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    # Any free port: with None the scheduler still takes 8787, which two test processes would share.
    with LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster:
        yield cluster


def test_a_cluster_reduces_on_its_workers(cluster, holed):
    frame, driver = dd.from_pandas(holed, npartitions=9), os.getpid()

    def remote(x):
        assert os.getpid() != driver
        return x

    with Client(cluster):
        for formula, options in [*MODELS, ("y ~ C(g, Treatment('west'))", {})]:
            fit = br.bayes_ols(formula, frame, **options)
            assert_same(fit, br.bayes_ols(formula, holed, **options))
        assert_same(
            br.bayes_ols("y ~ remote(x)", frame),
            br.bayes_ols("y ~ remote(x)", holed, eval_env={"remote": np.positive}),
        )
        assert_array_equal(fit.model.endog, holed.dropna(subset=["y", "g"]).y)
        with pytest.raises(DataError, match=r"In partition \d: log\(x\)"):
            br.bayes_ols("y ~ log(x)", frame)


def test_a_killed_worker_changes_nothing(cluster, holed, tmp_path):
    flag, driver = tmp_path / "died", os.getpid()

    def fatal(part):
        if 150 in part.index and os.getpid() != driver and not flag.exists():
            flag.touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(holed, npartitions=9)
    with Client(cluster):
        fit = br.bayes_ols(
            "y ~ x + g", frame.map_partitions(fatal, meta=frame._meta), absorb="firm"
        )
    assert flag.exists()
    assert_same(fit, br.bayes_ols("y ~ x + g", holed, absorb="firm"))
