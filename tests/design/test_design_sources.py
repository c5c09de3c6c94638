"""Every source gives the design of the same rows in one frame."""

import io
import itertools
import operator
import os
import pickle
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from design_checks import assert_same, build, chunked
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayesreg.design import observation_mismatch
from bayesreg.exceptions import DataError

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
    design, expected = (build(formula, d, **options) for d in (SOURCES[kind](holed), holed))
    assert_same(design, expected)
    rows = design.rows()
    assert_allclose(rows.X, expected.rows().X, atol=1e-11)
    assert_array_equal(rows.index, expected.rows().index)
    assert_array_equal(rows.positions, expected.rows().positions)
    assert observation_mismatch(design, expected) is None


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(MODELS),
    st.lists(st.integers(0, 240), max_size=6),
    st.sampled_from(["g", "firm", "x", "k"]),
)
def test_any_cut_gives_the_same_design(pristine, model, cuts, order):
    frame = pristine.sort_values(order, ignore_index=True)
    frame.loc[:29, "x"] = np.nan
    edges = [0, *sorted(cuts), 240]
    chunks = [frame[start:stop] for start, stop in itertools.pairwise(edges)]
    assert_same(build(model[0], lambda: chunks, **model[1]), build(model[0], frame, **model[1]))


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
        design = build(formula, chunks, absorb=absorb)
        assert_same(design, build(formula, whole, absorb=absorb))
        assert observation_mismatch(design, build(formula, data, absorb=absorb)) is None
    assert len(design.reduce(lambda block: set(block.groups[0]), operator.or_, groups="firm")) == 21
    with pytest.raises(DataError, match=r"firm holds numbers in chunk \d.*'unlisted'.*chunk 6"):
        build("y ~ firm", chunks)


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

    design = build(formula, chunks, absorb=absorb)
    assert observation_mismatch(design, build(formula, holed, absorb=absorb)) is None
    design.extend(holed)
    assert len(calls) == passes


def test_one_shot_iterators(holed):
    design = build("y ~ x", chunked(holed, 50)())
    assert_same(pickle.loads(pickle.dumps(design)), build("y ~ x", holed))
    with pytest.raises(DataError, match="fresh iterator"):
        design.rows()
    with pytest.raises(DataError, match=r"g must be learnt.*fresh iterator"):
        build("y ~ g", chunked(holed, 50)())
    formula = "y ~ C(g, levels=['north', 'south', 'west'])"
    assert_same(build(formula, chunked(holed, 50)()), build(formula, holed))


def test_a_source_that_changes(data):
    for later in (data[1:], data[::-1], data.assign(g=data.g[::-1].values), data[:0]):
        versions = iter([data, later])
        with pytest.raises(DataError, match="different rows on a later pass"):
            build("y ~ x + g", lambda versions=versions: [next(versions)])
    sizes = itertools.count(31, 17)
    design = build("y ~ x + g", lambda: chunked(data, next(sizes))())
    assert_array_equal(design.rows().y, data.y)


def test_errors_name_the_chunk(data):
    def failing():
        yield data
        raise OSError("disk")

    with pytest.raises(DataError, match=r"chunk 2 failed. OSError: disk"):
        build("y ~ x", failing)
    with pytest.raises(DataError, match=r"In chunk 2: .*no column 'x'"):
        build("y ~ x", [data, data.drop(columns="x")])
    data.loc[130, "z"] = 0
    with pytest.raises(DataError, match=r"In chunk 3: log\(z\).*row 130"):
        build("y ~ log(z)", chunked(data, 50))
    with pytest.raises(DataError, match=r"In partition 1: log\(z\).*row 130"):
        build("y ~ log(z)", dd.from_pandas(data, npartitions=2))
    with pytest.raises(DataError, match="name of a column"):
        build("y ~ x", chunked(data, 50), weights=data.w)


def test_a_source_that_cannot_be_pickled_still_predicts(data):
    lock = threading.Lock()
    design = pickle.loads(pickle.dumps(build("y ~ x", lambda: [data] if lock else [])))
    assert_array_equal(design.new_rows(data).X[:, 1], data.x)
    with pytest.raises(DataError, match="could not be pickled"):
        design.rows()


def test_progress(data, capsys):
    for source in (data, chunked(data, 50), dd.from_pandas(data, npartitions=3)):
        build("y ~ x", source)
        assert capsys.readouterr().err == ""
        build("y ~ x", source, progress=True)
        assert "Reading" in capsys.readouterr().err


def test_dask_reads_only_the_columns_used(data):
    asked = set()

    def load(number, columns=None):
        asked.update(columns or data.columns)
        return data[60 * number : 60 * (number + 1)][columns or data.columns]

    frame = dd.from_map(load, range(4), meta=data[:0])
    assert_same(build("y ~ x", frame, weights="w"), build("y ~ x", data, weights="w"))
    assert asked == {"y", "x", "w"}


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    # Any free port: with None the scheduler still takes 8787, which two test processes would share.
    with LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster:
        yield cluster


def test_a_cluster_reduces_on_its_workers(cluster, holed):
    frame = dd.from_pandas(holed, npartitions=9)
    with Client(cluster):
        for formula, options in [*MODELS, ("y ~ C(g, Treatment('west'))", {})]:
            design = build(formula, frame, **options)
            assert_same(design, build(formula, holed, **options))
        assert os.getpid() not in design.reduce(lambda _: {os.getpid()}, operator.or_)
        assert_array_equal(design.rows().y, holed.dropna(subset=["y", "g"]).y)
        with pytest.raises(DataError, match=r"In partition \d: log\(x\)"):
            build("y ~ log(x)", frame)


def test_a_killed_worker_changes_nothing(cluster, holed, tmp_path):
    flag, driver = tmp_path / "died", os.getpid()

    def fatal(part):
        if 150 in part.index and os.getpid() != driver and not flag.exists():
            flag.touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(holed, npartitions=9)
    with Client(cluster):
        design = build("y ~ x + g", frame.map_partitions(fatal, meta=frame._meta), absorb="firm")
    assert flag.exists()
    assert_same(design, build("y ~ x + g", holed, absorb="firm"))
