import itertools
import math
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import chisquare

import daskclust
from daskclust.algorithms import seeding
from daskclust.core.effort import EFFORTS
from daskclust.core.metrics import EUCLIDEAN
from daskclust.core.objective import Objective
from daskclust.passes import Run

KMEANS = Objective.of("kmeans", EUCLIDEAN)
OUT_OF_CORE = {"daskclust.summary-bytes": 1, "scheduler": "synchronous"}


def d2_chance(rows, weights, picks):
    table, chance, masses = cdist(rows, rows, "sqeuclidean"), 1.0, weights
    for n, pick in enumerate(picks, 1):
        chance *= masses[pick] / masses.sum()
        masses = weights * table[list(picks[:n])].min(0)
    return chance


@pytest.mark.parametrize(("chunks", "config"), [(None, {}), (None, OUT_OF_CORE), ((1, 0, 3), OUT_OF_CORE)])
def test_plain_draws_follow_the_d2_distribution(chunks, config):
    rows, weights = np.array([[0.0], [2.0], [3.0], [6.0]]), np.array([1.0, 2.0, 1.0, 0.5])
    forced = {"daskclust.block-rows": 2, "daskclust.fan-in": 2} if chunks else {}
    with dask.config.set(config | forced):
        points = daskclust.open(da.from_array(rows, (chunks, 1)) if chunks else rows, weights=weights)
        draws = [daskclust.kmeans_plusplus(points, 3, random_state=seed)[1] for seed in range(500)]
    seen, orders = Counter(map(tuple, draws)), list(itertools.permutations(range(4), 3))
    assert chisquare([seen[o] for o in orders], [500 * d2_chance(rows, weights, o) for o in orders]).pvalue > 1e-3


@pytest.mark.parametrize("config", [{}, OUT_OF_CORE])
def test_the_mean_cost_of_plain_draws_is_within_the_proven_ratio(config):
    rows = np.array([0, 1, 2, 30, 31, 500, 502, 9000, 9001.0])[:, None]
    optimum = min(
        sum(part.var() * len(part) for part in np.split(rows, cuts)) for cuts in itertools.combinations(range(1, 9), 3)
    )
    with dask.config.set(config):
        seeds = [daskclust.kmeans_plusplus(rows, 4, random_state=seed)[0] for seed in range(100)]
    mean = np.mean([cdist(rows, centers, "sqeuclidean").min(1).sum() for centers in seeds])
    assert optimum <= mean <= 8 * (math.log(4) + 2) * optimum


def test_out_of_core_draws_take_few_passes_and_greedy_ones_cost_less(force_blocks):
    rows = np.random.default_rng(0).standard_normal((3000, 2))
    force_blocks(1000, summary_bytes=1)
    points, costs = daskclust.open(rows), {}
    for trials, most_passes in [(1, 4), (5, 45)]:
        run = Run()
        seeds = seeding.d2_sampling(points, 40, KMEANS, trials, 0, run)
        np.testing.assert_array_equal(seeds.centers, rows[seeds.ids])
        assert len(set(seeds.ids)) == 40
        assert run.n_passes <= most_passes
        costs[trials] = daskclust.cost(rows, seeds.centers)
    assert costs[5] < costs[1]


@pytest.mark.parametrize(("k", "unit"), [(2, 1.0), (60, 1.0), (60, 1e-30), (60, 1e30)])
def test_the_passes_of_kmeans_parallel_depend_on_neither_k_nor_units(k, unit, force_blocks):
    force_blocks(700)
    rows, run = (np.random.default_rng(0).standard_normal((2000, 3)) * unit).astype("f4"), Run()
    seeds = seeding.parallel(daskclust.open(rows), k, KMEANS, 2.0, 5, EFFORTS["balanced"], 0, run)
    assert (len(seeds.centers), run.n_passes) == (k, 7)
    assert seeds.preview.weights.sum() == 2000
    assert len(seeds.preview.points) == pytest.approx(10 * k, abs=4 * math.sqrt(10 * k))


def test_scant_oversampling_still_gives_k_centers():
    rows = np.random.default_rng(0).standard_normal((500, 2))
    centers = daskclust.kmeans_parallel(rows, 30, oversampling_factor=0.01, n_rounds=1, random_state=0)
    assert len(np.unique(centers, axis=0)) == 30
