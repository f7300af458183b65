"""NumPy and Dask arrays, and weights."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskclust.errors import InputError
from daskclust.io.sources import open, open_like
from daskclust.points import Features


def lengths(size):
    """Any chunking of an axis, empty chunks included."""
    cuts = st.lists(st.integers(0, size), max_size=4)
    return cuts.map(lambda inner: tuple(np.diff([0, *sorted(inner), size]).tolist()))


def test_a_numpy_array_is_sliced_without_a_copy(X, force_blocks):
    force_blocks(64)
    points = open(X)
    assert points.in_memory and points.tiling.n_blocks == 4
    assert all(np.shares_memory(points.rows.read(i), X) for i in range(4))


def test_opening_a_numpy_array_imports_nothing_heavy():
    heavy = "pandas", "pyarrow", "xarray", "zarr", "dask.array", "distributed", "sklearn", "h5py"
    code = f"import sys, daskclust; daskclust.open([[1.0]]); print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "convert", [list, np.asfortranarray, lambda a: a.astype(object), lambda a: a.astype(">f2"), np.uint8]
)
def test_every_form_of_numbers_gives_the_same_rows(Q, read, convert):
    assert_array_equal(read(open(convert(Q))).rows, Q)


@pytest.mark.parametrize("convert", [np.asarray, da.from_array, zarr.array])
def test_one_dimension_is_one_column(read, convert):
    assert read(open(convert(np.arange(1.0, 4)))).rows.tolist() == [[1], [2], [3]]


def test_masked_values_and_nodata_are_missing_and_the_input_is_unchanged(read):
    values = np.array([[1, 2], [-9, 3], [4, 5]])
    for points in open(np.ma.masked_equal(values, -9)), open(values, nodata=-9):
        assert_array_equal(read(points).rows, [[1, 2], [np.nan] * 2, [4, 5]])
    assert values[1, 0] == -9


def test_nodata_matches_in_the_precision_of_the_array(read):
    values = np.array([[-9999.9], [1]], np.float32)
    assert_array_equal(read(open(values, nodata=np.float64(-9999.9))).rows, [[np.nan], [1]])


def test_columns_of_an_array_are_chosen_by_number_again_for_new_data(X, read):
    points = open(X, columns=[3, 1])
    assert_array_equal(read(points).rows, X[:, [3, 1]])
    assert_array_equal(read(open_like(2 * X, points.features)).rows, 2 * X[:, [3, 1]])
    assert_array_equal(read(open(X, exclude=0)).rows, X[:, 1:])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([["a", "b"]], {}, "holds text"),
        (np.array([[1, "2"]], object), {}, "holds text"),
        ([[1, 2], [3]], {}, "all of one length"),
        ([[{}]], {}, "as numbers"),
        (np.ones((2, 2), complex), {}, "Complex"),
        (np.empty((0, 2)), {}, "no rows"),
        (da.empty((0, 2)), {}, "no rows"),
        (np.empty((2, 0)), {}, "no columns"),
        (3.0, {}, "single value"),
        (scipy.sparse.eye(3).tocsr(), {}, "Sparse"),
        (np.ones((2, 3, 4)), {}, r"--features.*dim_0 \(2\), dim_1 \(3\), dim_2 \(4\)"),
        (np.ones((2, 3, 4)), {"features": "band"}, "no dimension 'band'"),
        (np.ones((2, 3)), {"features": [0, 1]}, "every dimension"),
        (np.ones((2, 3)), {"columns": [5]}, "no column '5'"),
        (np.ones((2, 3)), {"weights": [1, 2, 3]}, "one weight for each row"),
        (np.ones((2, 3)), {"weights": "coslat"}, "latitude"),
        (np.ones((2, 3)), {"nodata": "none"}, "nodata"),
        (np.ones((2, 3)), {"ids": "id"}, "is an array"),
        (np.ones((2, 3)), {"storage_options": {"anon": True}}, "path or a URL"),
    ],
)
def test_bad_input_is_refused_with_its_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        open(source, **options)


def test_new_data_must_have_the_fitted_number_of_columns(X):
    with pytest.raises(InputError, match=r"4 features.*3 features"):
        open_like(X, Features.plain(3))


@given(st.data())
def test_any_chunking_of_rows_and_of_weights_gives_the_same_rows(read, flat, data):
    shape = data.draw(st.lists(st.integers(1, 7), min_size=2, max_size=4))
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(0, len(shape) - 1))]
    row_axes = [axis for axis in range(len(shape)) if axis not in axes]
    values = np.arange(np.prod(shape), dtype=float).reshape(shape)
    weights = np.random.default_rng(0).random([shape[axis] for axis in row_axes])
    lazy = [da.from_array(a, tuple(data.draw(lengths(n)) for n in a.shape)) for a in (values, weights)]
    most = data.draw(st.integers(1, 30))
    with dask.config.set({"daskclust.block-rows": most, "scheduler": "synchronous"}):
        whole = read(open(lazy[0], features=axes, weights=lazy[1]))
    assert_array_equal(whole.rows, flat(values.transpose(*row_axes, *axes), len(axes)))
    assert_array_equal(whole.weights, weights.ravel())
    assert max(whole.lengths) <= most


def test_a_huge_dask_chunk_is_computed_once_for_all_its_blocks(X, read, force_blocks):
    force_blocks(30)
    calls = []
    lazy = da.from_array(X, X.shape).map_blocks(lambda chunk: calls.append(1) or chunk, meta=X[:0])
    assert len(read(open(lazy)).lengths) == 7
    assert len(calls) == 1


@pytest.mark.parametrize("kind", ["filtered", "numpy", "rechunked"])
def test_unknown_lengths_are_learned_and_take_weights(X, read, kind):
    lazy, keep, weights = da.from_array(X, (50, 3)), X[:, 0] > 0, np.arange(200.0)
    given = {
        "filtered": da.from_array(weights, 50)[lazy[:, 0] > 0],
        "numpy": weights[keep],
        "rechunked": da.from_array(weights, 70)[da.from_array(keep, 70)],
    }
    points = open(lazy[lazy[:, 0] > 0], weights=given[kind])
    whole = read(points)
    assert_array_equal(whole.rows, X[keep])
    assert_array_equal(whole.weights, weights[keep])
    assert points.n_rows == keep.sum()


def test_weights_filtered_unlike_the_rows_are_refused(X, read):
    lazy = da.from_array(X, (50, 4))
    with pytest.raises(InputError, match="rows but"):
        read(open(lazy[lazy[:, 0] > 0], weights=lazy[:, 0][lazy[:, 0] > 1]))


@pytest.mark.parametrize("convert", [list, da.from_array, lambda w: zarr.array(w, chunks=7)])
def test_flat_weights_follow_row_order_in_a_raster(read, convert, force_blocks):
    force_blocks(5)
    points = open(da.ones((2, 4, 6), chunks=2), features=0, weights=convert(np.arange(1.0, 25)))
    assert_array_equal(read(points).weights, np.arange(1, 25))


def test_points_are_returned_as_they_are_or_with_weights(X, read):
    points = open(X)
    assert open(points) is points and open_like(points, points.features) is points
    assert_array_equal(read(open(points, weights=2.5)).weights, np.full(200, 2.5))
    assert points.weights is None
