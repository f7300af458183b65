import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskclust.core.clustering import Clustering
from daskclust.core.crew import ALONE, Crew
from daskclust.core.effort import EFFORTS
from daskclust.core.metrics import EUCLIDEAN, Metric
from daskclust.core.objective import Objective
from daskclust.core.solve import solve
from daskclust.core.summaries import Summary

KMEANS = Objective.of("kmeans", EUCLIDEAN)
BALANCED = EFFORTS["balanced"]


def assert_in_step(state):
    table = cdist(state.rows, state.centers, "sqeuclidean")
    np.testing.assert_allclose(table[np.arange(len(table)), state.labels], table.min(1), atol=1e-9)
    assert state.cost == pytest.approx(state.weights @ table.min(1))
    np.testing.assert_allclose(state.totals, np.bincount(state.labels, state.weights, state.k), atol=1e-9)


@given(seed=st.integers(0, 2**31), k=st.integers(1, 9))
def test_labels_sums_and_cost_stay_true_through_splits_and_removals(seed, k):
    rng = np.random.default_rng(seed)
    summary = Summary(rng.standard_normal((300, 2)), rng.random(300) + 0.1)
    state = Clustering(summary, summary.points[:k], KMEANS, ALONE)
    first = state.cost
    state.descend(10, 0)
    assert_in_step(state)
    assert state.cost < first
    state.split(np.array([0]), summary.points[None, -2:])
    state.descend(3, 0)
    assert_in_step(state)
    state.remove(np.array([k // 2]))
    state.descend(3, 0)
    assert_in_step(state)


@pytest.mark.parametrize("name", ["kmeans", "kmedian"])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", cdist])
@given(seed=st.integers(0, 2**31), k=st.integers(1, 4))
def test_no_single_swap_improves_row_centers(name, metric, seed, k):
    rng = np.random.default_rng(seed)
    summary = Summary(rng.standard_normal((25, 2)), rng.random(25) + 0.1)
    goal = Objective.of(name, Metric.of(metric), "rows")
    picks = solve(summary, k, goal, BALANCED, rng, ALONE)[1]
    table = cdist(summary.points, summary.points, "euclidean" if metric is cdist else metric) ** goal.power
    cost = summary.weights @ table[picks].min(0)
    for slot, row in itertools.product(range(k), range(25)):
        swapped = np.append(np.delete(picks, slot), row)
        assert summary.weights @ table[swapped].min(0) >= cost * (1 - 1e-6)


@pytest.mark.parametrize("distinct", [700, 1500, None])
def test_two_level_seeding_gives_every_center_rows(distinct):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((distinct or 20_000, 24)).astype("f4")
    rows = rows[rng.zipf(1.2, 20_000) % distinct] if distinct else rows
    centers = solve(Summary(rows), 1000, KMEANS, EFFORTS["fast"], rng, ALONE)[0]
    assert len(set(EUCLIDEAN.nearest(rows, centers).labels)) == min(1000, len(np.unique(rows, axis=0)))


@pytest.mark.parametrize(("name", "centers"), [("kmeans", "free"), ("kmedian", "free"), ("kmedian", "rows")])
def test_threads_change_no_bit(name, centers):
    summary = Summary(np.random.default_rng(0).standard_normal((6000, 40)).astype("f4"))
    goal, effort = Objective.of(name, EUCLIDEAN, centers), EFFORTS["fast"]._replace(n_init=2)
    with ThreadPoolExecutor(2) as pool:
        shared, alone = (
            solve(summary, 50, goal, effort, np.random.default_rng(1), crew)[0] for crew in (Crew(pool, 3), ALONE)
        )
    np.testing.assert_array_equal(shared, alone)
