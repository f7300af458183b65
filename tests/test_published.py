"""Quality on reference data sets, against their true clusters and their published costs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import daskclust
from benchmarks import published


def finds_every_cluster(centers, means):
    """Fränti's centroid index is 0: each true mean is the nearest of some center, and the other way round."""
    table = cdist(centers, means)
    return len(set(table.argmin(axis=0))) == len(set(table.argmin(axis=1))) == len(means)


def arranged(folder, name, order):
    rows, means = published.sipu(folder, name)
    return (np.random.default_rng(0).permutation(rows) if order == "shuffled" else rows), means


@pytest.mark.parametrize("order", ["as stored", "shuffled"])
@pytest.mark.parametrize("name", published.SIPU)
def test_every_true_cluster_is_found_in_19_of_20_seeds(reference_data, name, order):
    rows, means = arranged(reference_data, name, order)
    models = [daskclust.KMeans(len(means), random_state=seed).fit(rows) for seed in range(20)]
    assert sum(finds_every_cluster(model.cluster_centers_, means) for model in models) >= 19


@pytest.mark.parametrize("order", ["as stored", "shuffled"])
@pytest.mark.parametrize("name", ["birch1", "birch2"])
def test_birch_is_solved_through_64_blocks_and_two_reducing_levels(reference_data, name, order):
    rows, means = arranged(reference_data, name, order)
    with published.in_blocks(len(rows), 64, 8):
        models = [daskclust.KMeans(100, coreset_size=6400, random_state=seed).fit(rows) for seed in range(20)]
    assert min(model.model_.depth for model in models) >= 2
    assert sum(finds_every_cluster(model.cluster_centers_, means) for model in models) >= 19


@pytest.mark.parametrize("k", [25, 200])
def test_float32_rows_of_many_magnitudes_get_their_nearest_center(reference_data, k):
    with np.load(reference_data / "uci" / "kddcup99_10pct.npz") as file:
        rows = file["X"].astype(np.float32)
    model = daskclust.KMeans(k, random_state=0).fit(rows)
    for part, labels in zip(np.array_split(rows, 20), np.array_split(model.labels_, 20), strict=True):
        table = cdist(part, model.cluster_centers_)
        assert (table[np.arange(len(part)), labels] <= 1.0001 * table.min(axis=1)).all()


@pytest.mark.parametrize("k", [20, 50, 100])
def test_kmeans_parallel_matches_its_papers_spam_table(reference_data, k):
    ratios = published.spam_ratios(reference_data, "k-means||", k)
    assert max(ratios.values()) <= 1.05, ratios


@pytest.mark.parametrize("k", [20, 50, 100])
def test_plain_kmeans_plusplus_lands_on_its_row_of_the_spam_table(reference_data, k):
    ratios = published.spam_ratios(reference_data, "k-means++", k)
    assert ratios == pytest.approx({"seed": 1, "final": 1}, abs=0.15)


@pytest.mark.parametrize("objective", published.TSPLIB)
def test_tsplib_costs_are_near_the_published_ones(reference_data, objective):
    # The benchmark runs every instance.
    ratios = [instance.solve(seed=0)[0] for instance in published.tsplib(reference_data, objective)[::3]]
    assert 0.95 < np.mean(ratios) <= published.TSPLIB[objective][2]


@pytest.mark.parametrize("name", ["s1", "s2", "a1", "dim32"])
def test_a_sweep_suggests_the_true_k(reference_data, name):
    rows, means = published.sipu(reference_data, name)
    assert daskclust.sweep(rows, range(2, 65), random_state=0).suggested_k == len(means)
