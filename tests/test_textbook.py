import numpy as np
from scipy.spatial.distance import cdist

from daskclust import textbook

ROWS = np.random.default_rng(0).standard_normal((300, 3))


def farthest_first(rows, k):
    picks = [0]
    while len(picks) < k:
        picks.append(cdist(rows, rows[picks]).min(1).argmax())
    return rows[picks]


def test_lloyd_takes_the_plain_steps(force_blocks):
    force_blocks(70)
    centers = ROWS[:5]
    for _ in range(3):
        labels = cdist(ROWS, centers).argmin(1)
        centers = np.array([ROWS[labels == c].mean(0) for c in range(5)])
    np.testing.assert_allclose(textbook.lloyd(ROWS, ROWS[:5], max_iter=3, tol=0), centers, 1e-12)


def test_lloyd_from_random_rows_starts_on_rows_and_ends_on_means():
    assert (cdist(textbook.lloyd(ROWS, 5, max_iter=0, random_state=0), ROWS).min(1) == 0).all()
    centers = textbook.lloyd(ROWS, 5, tol=0, random_state=0)
    labels = cdist(ROWS, centers).argmin(1)
    np.testing.assert_allclose(centers, [ROWS[labels == c].mean(0) for c in range(5)])


def test_mr_kmeans_runs_the_algorithm_on_each_block_and_once_on_the_weighted_union(force_blocks):
    force_blocks(30, fan_in=2)
    calls = []

    def first_rows(points, weights, size, rng):
        calls.append((points, weights))
        return np.arange(size)

    np.testing.assert_array_equal(textbook.mr_kmeans(ROWS, 4, first_rows), ROWS[:4])
    blocks = np.split(ROWS, 10)
    assert len(calls) == 11
    np.testing.assert_array_equal(calls[-1][0], np.concatenate([b[:4] for b in blocks]))
    np.testing.assert_array_equal(calls[-1][1], np.ravel([np.bincount(cdist(b, b[:4]).argmin(1)) for b in blocks]))


def test_mr_kmeans_finds_far_clusters_by_default(force_blocks):
    force_blocks(50)
    rows = ROWS + 1000 * (np.arange(300) % 3)[:, None]
    assert sorted(textbook.mr_kmeans(rows, 3, random_state=0)[:, 0].round(-3)) == [0, 1000, 2000]


def test_mr_farthest_first_is_farthest_first_on_the_union_of_each_blocks(force_blocks):
    force_blocks(30, fan_in=2)
    union = np.concatenate([farthest_first(block, 4) for block in np.split(ROWS, 10)])
    np.testing.assert_array_equal(textbook.mr_farthest_first(ROWS, 4), farthest_first(union, 4))
