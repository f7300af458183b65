import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskclust.core.metrics import EUCLIDEAN
from daskclust.core.objective import Objective
from daskclust.core.summaries import Summariser, Summary
from daskclust.errors import InputError

KMEANS = Objective.of("kmeans", EUCLIDEAN)


def every_other(points, weights, size, rng):
    return np.arange(0, len(points), 2)[:size]


METHODS = ["cells", "sensitivity", "kmeans++", "farthest", "uniform", every_other]


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 2**31), n=st.integers(2, 600), size=st.integers(1, 200), weighted=st.booleans())
def test_a_summary_keeps_the_weight_and_its_size(method, seed, n, size, weighted):
    rng = np.random.default_rng(seed)
    rows = rng.standard_cauchy((n, 3)).round(rng.choice([-1, 3]))
    whole = Summary(rows, rng.lognormal(0, 3, n) if weighted else None)
    summary = Summariser(KMEANS, method).reduce(whole, size, rng)
    assert 0 < len(summary.points) <= size
    assert (summary.masses > 0).all()
    assert summary.masses.sum() == pytest.approx(whole.masses.sum(), rel=1e-9)
    if summary.ids is not None:
        np.testing.assert_array_equal(summary.points, rows[summary.ids])


def test_cells_keep_the_cost_of_one_center_exactly():
    rng = np.random.default_rng(0)
    rows, weights = rng.standard_normal((5000, 4)) + 1e4, rng.random(5000)
    cells = Summariser(KMEANS, "cells").reduce(Summary(rows, weights), 200, rng)
    center = np.full((1, 4), 1e4 + 1)
    estimate = cells.weights @ cdist(cells.points, center, "sqeuclidean")[:, 0] + cells.inner
    assert estimate == pytest.approx(weights @ cdist(rows, center, "sqeuclidean")[:, 0], rel=1e-9)


@pytest.mark.parametrize("method", ["kmeans++", "farthest", every_other])
def test_proxy_weights_are_those_of_the_nearest_rows(method):
    rng = np.random.default_rng(0)
    rows, weights = rng.standard_normal((500, 2)), rng.random(500)
    summary = Summariser(KMEANS, method).reduce(Summary(rows, weights), 20, rng)
    np.testing.assert_allclose(summary.weights, np.bincount(cdist(rows, summary.points).argmin(1), weights))


def test_a_sensitivity_sample_estimates_the_cost_of_heavy_tails():
    rng = np.random.default_rng(0)
    rows = rng.standard_cauchy((50_000, 2))
    sample = Summariser(KMEANS, "sensitivity").reduce(Summary(rows), 2000, rng)
    assert len(sample.points) > 1500
    assert sample.weights @ (sample.points**2).sum(1) == pytest.approx((rows**2).sum(), rel=0.01)


@pytest.mark.parametrize("picks", [[0.5], [], [[0]], [-1], [10], [0, 1, 2]])
def test_an_algorithm_that_returns_no_row_numbers_is_refused(picks):
    summariser = Summariser(KMEANS, lambda *_: picks)
    with pytest.raises(InputError, match="row number"):
        summariser.reduce(Summary(np.eye(10)), 2, np.random.default_rng(0))
