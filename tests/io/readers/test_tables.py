"""Parquet files and tables in memory."""

import decimal
import gc
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskclust.errors import InputError
from daskclust.io.sources import ids_of_rows, open, open_like, rows_of_ids
from daskclust.passes import Run

FORMS = ["pandas", "dask", "arrow", "parquet", "csv"]


@pytest.fixture
def frame(X):
    frame = pd.DataFrame(X, columns=["a", "b", "heat_index", "w"]).assign(w=lambda f: f.w.abs())
    frame.loc[3, "b"] = np.nan
    return frame.assign(user_id=np.arange(200) * 3, town="Bath")


def held(frame, form, folder):
    if form in ("parquet", "csv"):
        path = folder / f"table.{form}"
        frame.to_csv(path, index=False) if form == "csv" else frame.to_parquet(path, row_group_size=70)
        return path
    return {"pandas": lambda f: f, "dask": lambda f: dd.from_pandas(f, 3), "arrow": pa.table}[form](frame)


def embeddings(rows, start=0, kind=None):
    ids = pa.array([f"doc{start + i}" for i in range(len(rows))], pa.string())
    return pa.table({"id": ids, "embedding": pa.array(list(rows), kind or pa.list_(pa.float64()))})


@pytest.mark.parametrize("form", FORMS)
def test_numbers_are_used_ids_carried_and_the_rest_named(frame, form, tmp_path, read, flat, force_blocks):
    force_blocks(50)
    points = open(held(frame, form, tmp_path), weights="w")
    whole = read(points)
    assert points.features.names == ("a", "b", "heat_index")
    assert_array_equal(whole.rows, flat(frame[["a", "b", "heat_index"]]))
    assert_array_equal(whole.weights, frame.w.where(frame.b.notna()))
    assert whole.ids == {"user_id": frame.user_id.tolist()}
    assert "Columns left out: 'town'." in points.notes


@pytest.mark.parametrize("form", FORMS)
def test_new_columns_are_matched_by_name(frame, form, tmp_path, read):
    fitted = open(frame, exclude="w")
    source = held(frame[frame.columns[::-1]].assign(extra=1.5), form, tmp_path)
    for new in source, open(source):
        assert_array_equal(read(open_like(new, fitted.features)).rows, read(fitted).rows)
    with pytest.raises(InputError, match="fitted on the columns 'a'"):
        open_like(held(frame.drop(columns="a"), form, tmp_path), fitted.features)


@pytest.mark.parametrize("form", FORMS)
def test_ids_and_row_numbers_translate_both_ways(frame, form, tmp_path, force_blocks):
    force_blocks(50)
    points = open(held(frame, form, tmp_path))
    assert rows_of_ids(points, ["450", 9, "0"], Run()).tolist() == [150, 3, 0]
    assert ids_of_rows(points, [150, 3, 199, 0], Run()).to_pydict() == {"user_id": [450, 9, 597, 0]}
    with pytest.raises(InputError, match="has the id '1'"):
        rows_of_ids(points, [1], Run())
    with pytest.raises(InputError, match="belongs to rows"):
        rows_of_ids(open(points, ids="town"), ["Bath"], Run())


@pytest.mark.parametrize("form", ["pandas", "dask", "parquet"])
def test_a_named_index_is_carried(frame, form, tmp_path, read):
    points = open(held(frame.rename(columns={"user_id": "n"}).set_index("n"), form, tmp_path))
    assert read(points).ids == {"n": frame.user_id.tolist()} and points.n_features == 4


@pytest.mark.parametrize("form", ["pandas", "arrow", "parquet"])
def test_nullable_boolean_and_decimal_columns(form, tmp_path, read):
    frame = pd.DataFrame({"n": pd.array([2**40, None], "Int64"), "b": [True, False], "d": [decimal.Decimal("1.5")] * 2})
    assert_array_equal(read(open(held(frame, form, tmp_path))).rows, [[2**40, 1, 1.5], [np.nan] * 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["a", "z"]}, "no column 'z'. It has 'a'"),
        ({"exclude": "z"}, "no column 'z'"),
        ({"columns": "town"}, "'town' .* does not hold numbers"),
        ({"weights": "town"}, "'town' .* does not hold numbers"),
        ({"exclude": ["a", "b", "heat_index", "w"]}, "no column of numbers"),
        ({"features": "a"}, "is a table"),
        ({"columns": ["a", "a"]}, "twice"),
    ],
)
def test_a_bad_choice_of_columns_is_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        open(frame, **options)


def test_numbered_columns_have_no_names(X, read):
    points = open(pd.DataFrame(X))
    assert points.features.names is None and points.in_memory
    assert_array_equal(read(points).rows, X)


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 2), pa.large_list(pa.int16())])
def test_a_list_column_across_files_keeps_its_ids(Q, tmp_path, read, kind):
    for name, (start, stop) in {"part-2": (0, 5), "part-9": (5, 5), "part-10": (5, 8)}.items():
        pq.write_table(embeddings(Q[start:stop].tolist(), start, kind), tmp_path / f"{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    for source in tmp_path, tmp_path / "part-*.parquet":
        whole = read(open(source))
        assert_array_equal(whole.rows, Q)
        assert whole.ids == {"id": [f"doc{i}" for i in range(8)]}


@pytest.mark.parametrize("form", ["pandas", "dask", "arrow", "parquet"])
def test_a_lone_list_column_is_the_features(Q, form, tmp_path, read):
    with dask.config.set({"dataframe.convert-string": False}):
        source = held(pd.DataFrame({"year": range(8), "vector": list(Q)}), form, tmp_path)
        assert_array_equal(read(open(source)).rows, Q)
        assert read(open(source, columns=["vector", "year"])).rows[7].tolist() == [102, 102, 7]


@pytest.mark.parametrize(("vector", "fault"), [(None, "is null"), ([1.0], "has 1 values, where others have 2")])
@pytest.mark.parametrize("row", [0, 5])
def test_a_bad_vector_is_reported_with_its_file_and_row(Q, tmp_path, read, vector, fault, row):
    rows = Q.tolist()
    rows[row] = vector
    pq.write_table(embeddings(Q), tmp_path / "a.parquet")
    pq.write_table(embeddings(rows), tmp_path / "b.parquet", row_group_size=3)
    with pytest.raises(InputError, match=rf"b.parquet, row {row}\b.*'embedding' {fault}"):
        read(open(tmp_path))


def test_damaged_and_mismatched_files_are_named(X, tmp_path, read, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    pq.write_table(embeddings(X), tmp_path / "a.parquet")
    data, other = (tmp_path / "a.parquet").read_bytes(), tmp_path / "b.parquet"
    other.write_bytes(data[:-50])
    with pytest.raises(InputError, match=r"b\.parquet"):
        open(tmp_path)
    other.write_bytes(data[:4] + b"\xff" * 100 + data[104:])
    with pytest.raises(InputError, match=r"b.parquet, row group 0"):
        read(open(tmp_path))
    pq.write_table(embeddings(X).drop(["embedding"]), other)
    with pytest.raises(InputError, match=r"b.parquet lacks the column 'embedding'"):
        open(tmp_path)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), min_size=1, max_size=4), st.integers(1, 40))
def test_any_files_and_row_groups_give_the_rows_in_order(read, tmp_path_factory, files, most):
    folder, edges = tmp_path_factory.mktemp("parts"), np.cumsum([0, 1, *(n for n, _ in files)])
    rows = np.arange(2.0 * edges[-1]).reshape(-1, 2)
    for i, (_, group) in enumerate([(1, 1), *files]):
        pq.write_table(
            embeddings(rows[edges[i] : edges[i + 1]], edges[i]), folder / f"{i}.parquet", row_group_size=group
        )
    with dask.config.set({"daskclust.block-rows": most}):
        whole = read(open(folder))
    assert_array_equal(whole.rows, rows)
    assert whole.ids["id"] == [f"doc{i}" for i in range(len(rows))] and max(whole.lengths) <= most


def test_a_huge_row_group_is_streamed_to_scratch_in_a_counted_pass(
    frame, tmp_path, read, flat, force_blocks, small_tasks, monkeypatch
):
    monkeypatch.setattr("daskclust.io.readers.parquet._BATCH_VALUES", 50)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=190)
    force_blocks(30)
    points, run = open(tmp_path / "a.parquet", weights="w"), Run()
    unstaged = replace(open(tmp_path / "a.parquet", weights="w"), stage=None)
    for whole in read(unstaged), read(points, run):
        assert_array_equal(whole.rows, flat(frame.iloc[:, :3]))
        assert_array_equal(whole.weights[4:], frame.w[4:])
        assert whole.ids["user_id"] == frame.user_id.tolist()
    assert run.n_passes == 2 and len(list(small_tasks.glob("*/*"))) == 7
    del points
    gc.collect()
    assert not list(small_tasks.iterdir())
