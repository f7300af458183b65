"""`farthest_first` against the plain greedy loop, in memory and in sweeps."""

from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import daskclust
from daskclust import DaskclustWarning, InputError, farthest_first
from daskclust.core.farthest import traverse
from daskclust.core.metrics import Metric


def greedy(rows, n, distances=cdist, start=(0,)):
    """The picks after ``start``, and the radius after each."""
    gaps, picks, radii = distances(rows, rows[list(start)]).min(axis=1), [], []
    for _ in range(n):
        picks.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, distances(rows, rows[picks[-1:]])[:, 0])
        radii.append(gaps.max())
    return picks, radii


def lazy(rows):
    return replace(daskclust.open(rows), in_memory=False)


def blobs(n_rows, n_columns, n_blobs=24, seed=0):
    rng = np.random.default_rng(seed)
    middles = 100 * rng.normal(size=(n_blobs, n_columns))
    return middles[rng.integers(n_blobs, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


@pytest.fixture(params=["one block", "blocks in memory", "sweeps"])
def laid_out(request, force_blocks):
    """Opens a short list of rows in each of the ways that a traversal can meet them."""
    if request.param != "one block":
        force_blocks(2, fan_in=2, summary_bytes=128 if request.param == "sweeps" else None)
    opener = lazy if request.param == "sweeps" else daskclust.open
    return lambda values: opener(np.array(values, float).reshape(len(values), -1))


@pytest.mark.parametrize("sweeps", [False, True])
def test_picks_are_the_greedy_ones_under_every_metric(measure, sweeps, force_blocks):
    rows = blobs(3000, 3)
    force_blocks(700, summary_bytes=25_000)
    picked = farthest_first(lazy(rows) if sweeps else rows, 61, **measure.arguments)
    picks, radii = greedy(rows, 60, measure.distances)
    assert picked.indices.tolist() == [0, *picks]
    np.testing.assert_allclose(picked.radii[1:], radii, rtol=1e-7)
    assert (picked.n_passes > 1) == sweeps


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize("n_columns", [1, 3, 40])
def test_ties_go_to_the_lowest_row_whatever_the_blocks(dtype, n_columns, force_blocks):
    rows = np.random.default_rng(1).integers(0, {1: 250, 3: 9, 40: 2}[n_columns], (9000, n_columns)).astype(dtype)
    picks, radii = greedy(rows, 199)
    whole = farthest_first(rows, 200)
    force_blocks(1700, fan_in=2, summary_bytes=2000 * (20 + 4 * n_columns))
    for picked in (whole, farthest_first(rows, 200), farthest_first(lazy(rows), 200)):
        assert picked.indices.tolist() == [0, *picks]
        assert picked.radii[1:].tolist() == radii


def test_same_bits_for_any_blocks_and_scheduler(force_blocks):
    rows = (1000 + np.random.default_rng(2).normal(size=(12_000, 48))).astype("f4")
    whole = farthest_first(rows, 150)
    assert whole.indices[1:].tolist() == greedy(rows, 149)[0]
    force_blocks(2500, summary_bytes=400_000)
    for scheduler in ("sync", "threads"):
        with dask.config.set(scheduler=scheduler):
            picked = farthest_first(lazy(rows), 150)
        assert np.array_equal(picked.indices, whole.indices) and np.array_equal(picked.radii, whole.radii)


@given(st.integers(0, 1 << 30), st.integers(5, 60), st.integers(1, 30), st.sampled_from([64, 400, 4000]))
def test_any_chunking_of_unknown_lengths_with_gaps(seed, n_rows, block, budget):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-5, 5, (n_rows, 2)) + np.arange(n_rows)[:, None] / 128
    rows[rng.choice(n_rows, 2), 1] = np.nan
    kept = np.flatnonzero(~np.isnan(rows[:, 1]))
    array = da.from_array(rows, chunks=(block, 2))
    with dask.config.set({"daskclust.block-rows": block, "daskclust.summary-bytes": budget, "scheduler": "sync"}):
        picked = farthest_first(array[array[:, 0] < 99], 3, nan_policy="omit")
        continued = farthest_first(array[array[:, 0] < 99], 2, start=kept[-1:], nan_policy="omit")
    assert picked.indices.tolist() == kept[[0, *greedy(rows[kept], 2)[0]]].tolist()
    assert continued.indices.tolist() == kept[greedy(rows[kept], 2, start=[-1])[0]].tolist()


def test_regions_save_passes_on_separated_blobs(force_blocks, monkeypatch):
    rows = blobs(60_000, 2, 40)
    force_blocks(15_000, summary_bytes=100_000)
    picked = farthest_first(lazy(rows), 40)
    assert picked.indices[1:].tolist() == greedy(rows, 39)[0]
    monkeypatch.setattr("daskclust.algorithms.farthest.region_anchors", lambda *_: None)
    assert picked.n_passes <= 0.6 * farthest_first(lazy(rows), 40).n_passes


def test_a_store_that_fits_the_pool_is_read_once(make_store, chunk_reads):
    store = make_store(blobs(4000, 3), (500, 3))
    chunk_reads.clear()
    assert farthest_first(store, 50).n_passes == 1
    assert set(chunk_reads.values()) == {1}


def test_raster_starts_at_the_first_complete_pixel_in_c_order(force_blocks):
    cube = np.random.default_rng(3).normal(size=(2, 8, 8))
    cube[0, 0, :5] = np.nan
    force_blocks(16, summary_bytes=600)
    raster = xr.DataArray(da.from_array(cube, chunks=(2, 4, 4)), dims=("band", "y", "x"))
    picked = farthest_first(daskclust.open(raster, features="band"), 9, nan_policy="omit")
    assert (picked.indices - 5).tolist() == [0, *greedy(cube.reshape(2, -1).T[5:], 8)[0]]


def test_a_starting_set_is_continued(laid_out):
    picked = farthest_first(laid_out([0, 1, 40, 43, 100, 101]), 2, start=[0])
    assert (picked.indices.tolist(), picked.radii.tolist()) == ([5, 3], [43, 3])


def test_a_long_start_gives_the_rest_of_the_same_traversal():
    rows = blobs(8000, 2)
    whole = farthest_first(rows, 500)
    rest = farthest_first(rows, 100, start=[*whole.indices[:400], 0])
    assert np.array_equal(rest.indices, whole.indices[400:]) and np.array_equal(rest.radii, whole.radii[400:])


def test_repeated_rows_are_never_picked_twice(laid_out):
    with pytest.warns(DaskclustWarning, match="2 rows are distinct"):
        picked = farthest_first(laid_out([5, 5, 5, 9, 9, 9]), 4)
    assert (picked.indices.tolist(), picked.radii.tolist()) == ([0, 3, 1, 2], [4, 0, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "indices"),
    [
        ({"radius": 3}, [0, 5, 3]),
        ({"radius": 2.9}, [0, 5, 3, 2]),
        ({"radius": 3, "n": 2}, [0, 5]),
        ({"radius": 500}, [0]),
        ({"radius": 0, "n": 99}, [0, 5, 3, 2, 1, 4]),
        ({"radius": 500, "start": [1]}, []),
    ],
)
def test_stops_at_a_radius(laid_out, arguments, indices):
    picked = farthest_first(laid_out([0, 1, 40, 43, 100, 101]), **arguments)
    assert picked.indices.tolist() == indices and len(picked.radii) == len(indices)


def test_standardize_measures_in_scaled_units():
    rows = blobs(500, 2) * [1, 1000]
    picked = farthest_first(rows, 10, standardize=True)
    picks, radii = greedy(rows / rows.std(axis=0), 9)
    assert picked.indices[1:].tolist() == picks and picked.n_passes == 2
    np.testing.assert_allclose(picked.radii[1:], radii)


@pytest.mark.parametrize("opener", [daskclust.open, lazy])
def test_a_function_that_is_no_metric_is_never_pruned(opener, force_blocks):
    rows = blobs(4000, 2)
    force_blocks(1500, summary_bytes=30_000)

    def steep(a, b):
        return cdist(a, b) ** 6 + 1e-12

    assert farthest_first(opener(rows), 120, metric=steep).indices[1:].tolist() == greedy(rows, 119, steep)[0]


def test_traverse_labels_each_row_with_its_nearest_pick():
    rows = blobs(20_000, 3).astype("f4")
    found = traverse(rows, 200, Metric.of("euclidean"))
    table = cdist(rows, rows[found.picks], "sqeuclidean")
    assert np.array_equal(found.labels, table.argmin(axis=1))
    np.testing.assert_allclose(found.reduced, table.min(axis=1))
    assert found.gaps[-1] == found.reduced.max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "number of rows to pick"),
        ({"n": 0}, "n is 0"),
        ({"n": 7}, "only 6 rows"),
        ({"n": 2, "radius": -1}, "radius is -1"),
        ({"n": 2, "start": [6]}, "no row 6"),
        ({"n": 2, "start": [0.5]}, "row numbers"),
        ({"n": 2, "start": [True, False]}, "mask"),
        ({"n": 2, "metric": "hamming"}, "unknown"),
        ({"n": 2, "metric": lambda a, b: -cdist(a, b)}, "negative"),
        ({"n": 2, "metric": lambda a, b: np.zeros(len(a))}, "shape"),
    ],
)
def test_bad_requests_are_refused(laid_out, arguments, message):
    with pytest.raises(InputError, match=message):
        farthest_first(laid_out([0, 1, 40, 43, 100, 101]), **arguments)


def test_missing_values_are_named_or_omitted(laid_out):
    with pytest.raises(InputError, match="Row 0"):
        farthest_first(laid_out([np.nan, np.nan, 1, 9, 4]), 2)
    assert farthest_first(laid_out([np.nan, np.nan, 1, 9, 4]), 2, nan_policy="omit").indices.tolist() == [
        2,
        3,
    ]
    with pytest.raises(InputError, match="None of the 5 rows"):
        farthest_first(laid_out([np.nan] * 5), 2, nan_policy="omit")


def test_the_family_gives_the_same_bits_on_a_cluster(make_store, force_blocks):
    store = make_store(blobs(6000, 3).astype("f4"), (1000, 3))
    force_blocks(1000, fan_in=2, summary_bytes=30_000)

    def results():
        model = daskclust.KCenter(5, n_outliers=2, max_iter=1, random_state=0).fit(store)
        return [*farthest_first(store, 30), *daskclust.diameter(store, exact=True), model.center_indices_]

    expected = results()
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **local):
        np.testing.assert_equal(results(), expected)
