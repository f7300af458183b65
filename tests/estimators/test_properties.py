"""Results against plain float64 references, over generated data and chunkings."""

from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import daskclust
from daskclust import KCenter, KMeans, KMedian

METRICS = ["euclidean", "manhattan", "chebyshev", ("minkowski", 3), "cosine"]
OBJECTIVES = {KMeans: "kmeans", KMedian: "kmedian", KCenter: "kcenter"}


def distances(rows, centers, metric="euclidean"):
    rows, centers = np.asarray(rows, np.float64), np.asarray(centers, np.float64)
    if metric == "cosine":
        return cdist(*(a / np.linalg.norm(a, axis=1, keepdims=True) for a in (rows, centers)))
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}.get(metric) or metric[1]
    return np.linalg.norm(rows[:, None] - centers, p, axis=2)


def cost_of(estimator, nearest, weights):
    if estimator is KCenter:
        return nearest[weights > 0].max()
    return weights @ nearest ** (2 if estimator is KMeans else 1)


@st.composite
def tables(draw, dtypes=("f4", "f8", ">f8")):
    """Distinct rows, the same rows in uneven chunks (some empty, columns split), and a plan's settings."""
    n, width = draw(st.integers(20, 300)), draw(st.sampled_from([2, 3, 17, 40]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rows = rng.normal(size=(n, width)) + 4 * rng.integers(3, size=(n, 1))
    rows = (rows * draw(st.sampled_from([1e-3, 1, 1e4]))).astype(draw(st.sampled_from(dtypes)))
    edges = [0, *sorted(draw(st.lists(st.integers(0, n), max_size=5))), n]
    chunks = tuple(b - a for a, b in pairwise(edges)), draw(st.integers(max(1, width // 3), width))
    plan = {"daskclust.block-rows": draw(st.integers(n // 8, n)), "daskclust.fan-in": draw(st.integers(2, 4))}
    return rows, da.from_array(rows, chunks=chunks), plan


def whole_weights(n):
    return np.resize([1.0, 3, 0, 2, 1], n)


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("estimator", OBJECTIVES)
@given(table=tables(), k=st.integers(1, 6), size=st.sampled_from(["auto", 24]))
def test_everything_fitted_agrees_with_brute_force(estimator, metric, table, k, size):
    rows, X, plan = table
    weights = whole_weights(len(rows))
    with dask.config.set(plan, scheduler="sync"):
        model = estimator(k, metric=metric, coreset_size=size, random_state=0).fit(X, sample_weight=weights)
        assignment = model.assign(X)
        labels, assigned, table = dask.compute(model.labels_, assignment.distances, model.transform(X))
        cost = daskclust.cost(
            X, model.cluster_centers_, objective=OBJECTIVES[estimator], metric=metric, sample_weight=weights
        )
        expected = distances(rows, model.cluster_centers_, metric)
        nearest = expected.min(axis=1)
        close = {"rtol": 1e-5 if rows.itemsize == 4 else 1e-10}
        close["atol"] = close["rtol"] * (1 if metric == "cosine" else expected.mean())
        assert_allclose(table, expected, **close)
        assert_allclose(assigned, nearest, **close)
        assert_allclose(expected[np.arange(len(rows)), labels], nearest, **close)
        assert_allclose([model.cost_, cost], cost_of(estimator, nearest, weights), rtol=10 * close["rtol"])
        assert_array_equal(model.cluster_sizes_, np.bincount(labels, minlength=k))
    if (indices := getattr(model, "center_indices_", None)) is not None:
        assert len(set(indices)) == k and weights[indices].all()
        assert_allclose(np.diag(distances(rows[indices], model.cluster_centers_, metric)), 0, **close)


@given(table=tables(["f8"]), k=st.integers(1, 5), steps=st.integers(0, 3))
def test_lloyd_passes_match_the_plain_algorithm(table, k, steps):
    rows, X, plan = table
    weights = np.linspace(0.5, 2, len(rows))
    centers = rows[:k]
    with dask.config.set(plan):
        model = KMeans(k, init=centers, max_iter=steps, tol=0).fit(X, sample_weight=weights)
    for _ in range(steps):
        labels = distances(rows, centers).argmin(axis=1)
        centers = [np.average(rows[labels == j], axis=0, weights=weights[labels == j]) for j in range(k)]
    assert_allclose(model.cluster_centers_, centers, atol=1e-10 * np.abs(rows).max())


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
@given(table=tables(["f8"]), standardize=st.booleans())
def test_weights_act_as_repeated_rows(estimator, table, standardize):
    rows, X, plan = table
    weights = whole_weights(len(rows))
    options = {"init": rows[[0, 1, 3]] * 1.01, "max_iter": 3, "tol": 0, "standardize": standardize}
    repeated = estimator(3, **options).fit(np.repeat(rows, weights.astype(int), axis=0))
    with dask.config.set(plan):
        weighted = estimator(3, **options).fit(X, sample_weight=weights)
        assert weighted.cost_ == pytest.approx(repeated.cost_, rel=1e-6)
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-6 * np.abs(rows).max())


@pytest.mark.parametrize("method", ["auto", "cells", "sensitivity", "kmeans++", "farthest", "uniform"])
@given(table=tables())
def test_a_coreset_is_small_and_keeps_the_total_weight(method, table):
    rows, X, plan = table
    weights = whole_weights(len(rows))
    with dask.config.set(plan):
        summary = daskclust.coreset(X, 3, method=method, size=16, sample_weight=weights, random_state=0)
    assert 3 <= len(summary.points) <= 16
    assert summary.weights.min() > 0
    assert summary.weights.sum() == pytest.approx(weights.sum())
    if method == "cells":
        assert_allclose(summary.weights @ summary.points, weights @ rows, atol=1e-3 * np.abs(rows).max())
    elif method != "auto":
        assert_array_equal(summary.points, rows[summary.indices])


def test_standardizing_is_a_fit_of_scaled_rows_with_centers_in_the_original_units(Estimator, lay, blobs):
    rows = np.column_stack([blobs * [1, 1e4, 1e-4] + 50, np.full(len(blobs), 7.0)])
    mean, scale = rows.mean(axis=0), np.append(rows[:, :3].std(axis=0), 1)
    model = Estimator(6, standardize=True, random_state=0).fit(lay(rows, 700))
    table = distances((rows - mean) / scale, (model.cluster_centers_ - mean) / scale)
    assert model.cluster_sizes_.min() > 900
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert model.cost_ == pytest.approx(cost_of(Estimator, table.min(axis=1), np.ones(len(rows))))
    assert_allclose(model.transform(rows[:5]), table[:5], atol=1e-9)


@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}], ids=str)
def test_inputs_are_left_unchanged(Estimator, lay, blobs, options, writeable):
    arrays = blobs[:900], whole_weights(900), blobs[:6].copy()
    rows, weights, init = arrays
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = writeable
    for more in ({"coreset_size": 60}, {"max_iter": 2} if Estimator is KCenter else {"init": init}):
        model = Estimator(6, random_state=0, **options, **more).fit(lay(rows, 200), sample_weight=weights)
        model.score(rows, sample_weight=weights)
        assert not any(np.shares_memory(model.cluster_centers_, array) for array in arrays)
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)


def test_a_function_gives_the_answer_of_the_named_metric(Estimator, lay, blobs):
    X = lay(blobs[:600], 100)
    ours = Estimator(6, metric=lambda A, B: cdist(A, B, "chebyshev"), random_state=0).fit(X)
    assert ours.cost_ == pytest.approx(Estimator(6, metric="chebyshev", random_state=0).fit(X).cost_, rel=0.02)
    assert_array_equal(ours.labels_, distances(blobs[:600], ours.cluster_centers_, "chebyshev").argmin(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_with_no_tolerance_lloyd_stops_once_no_label_changes(lay, dtype):
    rows = np.random.default_rng(0).lognormal(sigma=2, size=(600, 40)).astype(dtype)
    rows[rows < 3] = 0
    centers, labels, steps = rows[:8], None, 0
    while not np.array_equal(labels, labels := distances(rows, centers).argmin(axis=1)):
        centers, steps = [rows[labels == j].mean(axis=0, dtype=np.float64) for j in range(8)], steps + 1
    assert KMeans(8, init=rows[:8], tol=0).fit(lay(rows, 200)).n_iter_ <= steps + 2
