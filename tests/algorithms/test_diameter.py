"""The diameter against a table of all pairs."""

import pickle

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from daskclust import DaskclustError, InputError, diameter, farthest_first

SEEDS = st.integers(0, 1 << 30)


def sphere(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 24))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@settings(max_examples=12)
@given(SEEDS, st.integers(10, 150), st.sampled_from(["auto", 2, 5]))
def test_the_interval_holds_the_diameter_and_exact_closes_it(measure, varied_rows, seed, block, size):
    rows = varied_rows(seed, 150)
    table = measure.distances(rows, rows)
    with dask.config.set({"daskclust.block-rows": block, "daskclust.fan-in": 2, "scheduler": "sync"}):
        found = diameter(rows, coreset_size=size, **measure.arguments)
        exact = diameter(rows, coreset_size=size, exact=True, **measure.arguments)
    assert found.lower <= table.max() <= found.upper and found.n_passes == 1
    assert found.lower == pytest.approx(table[tuple(found.indices)], rel=1e-4)
    assert exact.lower == exact.upper == pytest.approx(table.max(), rel=1e-12)
    assert table[tuple(exact.indices)] == pytest.approx(table.max(), rel=1e-12)
    from_each_row = table.max(axis=1)
    assert from_each_row.max() * (1 - 1e-12) <= exact.lower <= 2 * from_each_row.min() * (1 + 1e-12)


@pytest.mark.filterwarnings("ignore::daskclust.DaskclustWarning")
@settings(max_examples=12)
@given(SEEDS, st.integers(2, 7))
def test_k_centers_give_the_classic_estimate(measure, varied_rows, seed, k):
    rows = varied_rows(seed, 150)
    centers = farthest_first(rows, k, **measure.arguments)
    estimate = measure.distances(rows[centers.indices], rows[centers.indices]).max()
    found = diameter(rows, coreset_size=k, **measure.arguments)
    assert found.lower == pytest.approx(estimate, rel=1e-4)
    assert measure.distances(rows, rows).max() <= found.upper <= (estimate + 2 * centers.radii[-1]) * 1.001


@pytest.mark.parametrize("block", [None, 3])
def test_two_squares(Q, block, force_blocks):
    force_blocks(block)
    found = diameter(Q)
    assert found.indices.tolist() == [0, 7]
    assert (found.lower, found.upper) == pytest.approx((144.2498, 144.2498), abs=1e-4)


@pytest.mark.parametrize("block", [1 << 18, 30_000])
def test_two_sweeps_would_mislead(block, force_blocks):
    inner = np.random.default_rng(0).uniform(-0.7, 0.7, (200_000, 2)) + np.array([5, 0])
    rows = np.vstack([[(0, 0), (10, 0), (5, 8), (5, -8)], inner])
    force_blocks(block)
    for found in (diameter(rows), diameter(rows, exact=True)):
        assert (found.lower, found.upper) == pytest.approx((16, 16)) and found.indices.tolist() == [2, 3]


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_exact_gives_the_lowest_of_tied_pairs_for_any_blocks(metric, force_blocks):
    rows = np.random.default_rng(1).integers(0, 12, (5000, 3)).astype("f4")
    table = cdist(rows, rows, metric)
    for block, scheduler in [(5000, "threads"), (700, "threads"), (1100, "sync")]:
        force_blocks(block)
        with dask.config.set(scheduler=scheduler):
            found = diameter(rows, metric=metric, exact=True)
        assert found.lower == table.max() and found.n_passes == 3
        assert tuple(found.indices) == np.unravel_index(table.argmax(), table.shape)


def test_in_many_columns_one_ball_gives_the_bound():
    found = diameter(sphere(5000))
    assert found.lower <= pdist(sphere(5000)).max() <= found.upper < 2.3


def test_one_read(make_store, chunk_reads):
    store = make_store(sphere(6000), (1000, 24))
    chunk_reads.clear()
    diameter(store)
    assert set(chunk_reads.values()) == {1}


@pytest.mark.parametrize("limit", ["distances", "summary-bytes"])
def test_past_its_limit_exact_fails_with_the_interval(limit, monkeypatch, force_blocks):
    rows = sphere(5000)
    if limit == "distances":
        monkeypatch.setattr("daskclust.algorithms.diameter.MOST_WORK", 1000)
    else:
        force_blocks(1000, summary_bytes=100_000)
    with pytest.raises(DaskclustError, match=f"between 1.*{limit}") as caught:
        diameter(rows, exact=True)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.lower <= pdist(rows).max() <= error.upper
    assert error.lower == pytest.approx(pdist(rows[error.indices])[0])


def test_a_function_that_is_no_metric_has_no_bound_but_can_be_searched():
    rows = sphere(300)

    def steep(a, b):
        return cdist(a, b) ** 6

    assert diameter(rows, metric=steep, coreset_size=8).upper == np.inf
    assert diameter(rows, metric=steep, coreset_size=8, exact=True).upper == steep(rows, rows).max()


@pytest.mark.parametrize("n_rows", [1, 5, 9000])
@pytest.mark.parametrize("exact", [False, True])
def test_equal_rows_have_diameter_zero(n_rows, exact):
    assert diameter(np.full((n_rows, 2), 0.1), exact=exact)[:2] == (0, 0)


def test_omitted_rows_keep_their_numbers(force_blocks):
    force_blocks(2)
    rows = np.array([np.nan, np.nan, 3, -4, 0, 9, 1])[:, None]
    assert diameter(rows, nan_policy="omit", coreset_size=2, exact=True).indices.tolist() == [3, 5]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (np.empty((0, 2)), {}, "no rows"),
        ([[1.0], [np.nan]], {}, "Row 1"),
        ([[1.0], [2.0]], {"coreset_size": 1}, "coreset_size is 1"),
        ([[1.0], [2.0]], {"exact": "no"}, "exact is 'no'"),
    ],
)
def test_bad_requests_are_refused(rows, arguments, message):
    with pytest.raises(InputError, match=message):
        diameter(rows, **arguments)
