import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import daskclust
from daskclust.core.summaries import Summariser


def heaviest(points, weights, size, rng):
    return np.argsort(-weights * rng.random(len(points)))[:size]


@pytest.mark.parametrize("method", ["cells", "sensitivity", "kmeans++", "farthest", "uniform", heaviest])
@given(seed=st.integers(0, 2**31), block=st.integers(20, 300), fan_in=st.integers(2, 5))
def test_weight_is_conserved_at_every_merge(method, seed, block, fan_in):
    rng = np.random.default_rng(seed)
    rows, weights = rng.standard_normal((400, 2)), rng.integers(0, 4, 400)
    reduce, ratios = Summariser.reduce, []

    def watched(self, whole, *arguments):
        summary = reduce(self, whole, *arguments)
        ratios.append(summary.masses.sum() / whole.masses.sum())
        return summary

    config = {"daskclust.block-rows": block, "daskclust.fan-in": fan_in}
    with dask.config.set(config), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Summariser, "reduce", watched)
        root = daskclust.coreset(rows, 2, method=method, size=16, sample_weight=weights, random_state=seed)
    assert root.depth >= 2
    assert len(root.points) <= 16
    np.testing.assert_allclose([*ratios, root.weights.sum() / weights.sum()], 1)
    if method != "cells":
        np.testing.assert_array_equal(root.points, rows[root.indices])


@pytest.mark.parametrize("method", ["uniform", "cells", "sensitivity", "kmeans++", "farthest"])
def test_only_a_uniform_sample_misses_outliers(method, force_blocks):
    force_blocks(10_000)
    rows = np.random.default_rng(0).standard_normal((100_000, 2))
    outliers = rows[[5, 41_000, 99_999]] = np.array([[500.0, 0], [0, 500], [-500, 0]])
    root = daskclust.coreset(rows, 4, method=method, size=200, random_state=0)
    kept = cdist(outliers, root.points).min(1) < 1e-9
    assert kept.tolist() == [method != "uniform"] * 3


@pytest.mark.parametrize("estimator", [daskclust.KMeans, daskclust.KMedian])
@pytest.mark.parametrize("method", ["farthest", "kmeans++", heaviest])
def test_any_summary_feeds_both_objectives_through_a_deep_tree(estimator, method, force_blocks):
    force_blocks(200, fan_in=3)
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=3000)
    rows = rng.standard_normal((3000, 2)) + 100 * truth[:, None]
    model = estimator(4, coreset=method, coreset_size=60, random_state=0).fit(rows)
    assert model.model_.depth >= 3
    assert len(set(zip(truth, model.labels_, strict=True))) == 4


def test_centers_that_a_summary_lacks_come_from_all_rows():
    rows = np.zeros((50_000, 1))
    rows[[7, 30_000]] = [[1], [2]]
    assert daskclust.KMeans(3, coreset="uniform", coreset_size=10, random_state=0).fit(rows).cost_ == 0


def test_a_budget_too_small_for_k_is_refused_with_its_numbers(force_blocks):
    force_blocks(100, summary_bytes=1000)
    with pytest.raises(daskclust.InputError, match=r"50 points takes 3,200 bytes.*allows 1,000"):
        daskclust.KMeans(50).fit(np.random.default_rng(0).random((1000, 2)))


def test_a_cramped_summary_is_made_up_for_by_passes(force_blocks):
    force_blocks(1000, summary_bytes=20_000)
    model = daskclust.KMeans(50, random_state=0).fit(np.random.default_rng(0).random((5000, 2)))
    assert 1 < model.n_passes_ <= 4
