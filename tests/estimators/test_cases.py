"""Small inputs with known answers, each for a kind of fault that clustering tools are prone to."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import daskclust
from daskclust import DaskclustWarning, InputError, KCenter, KMeans, KMedian
from daskclust.passes import events, watching

Q_COSTS = {KMeans: 16, KMedian: 8 * 2**0.5, KCenter: 8**0.5}


def ordered(model):
    centers = model.cluster_centers_
    return centers[np.argsort(centers[:, 0])]


def assert_solves_q(model):
    labels = np.asarray(model.labels_)
    assert_array_equal(labels, np.repeat([labels[0], 1 - labels[0]], 4))
    assert_array_equal(model.cluster_sizes_, [4, 4])
    assert model.cost_ == pytest.approx(Q_COSTS[type(model)], rel=1e-5)
    if not isinstance(model, KCenter):
        assert_allclose(ordered(model), [[1, 1], [101, 101]], atol=1e-2 if isinstance(model, KMedian) else 0)


def test_empty_blocks_change_nothing(Estimator, lay, Q):
    assert_solves_q(Estimator(2, random_state=0).fit(lay(Q, (0, 4, 0, 4))))


@pytest.mark.parametrize("chunk", [10, 3, 1])
def test_unknown_lengths_are_learned_and_the_labels_can_be_saved(Estimator, Q, chunk, force_blocks, tmp_path):
    force_blocks(chunk)
    padded = da.from_array(np.insert(Q, [2, 8], -1, axis=0), chunks=(chunk, 2))
    X = padded[padded[:, 0] >= 0]
    model = Estimator(2, random_state=0).fit(X)
    assert_solves_q(model)
    model.labels_.rechunk(4).to_zarr(tmp_path / "labels.zarr")
    assert_array_equal(da.from_zarr(tmp_path / "labels.zarr"), model.predict(Q))
    model.write(X, tmp_path / "out")
    assert_array_equal(da.from_zarr(tmp_path / "out" / "result.zarr" / "labels"), model.predict(Q))


def test_blocks_may_be_smaller_than_k(Estimator, lay):
    X = lay(list(range(10)), 1)
    model = Estimator(10, random_state=0).fit(X)
    assert model.cost_ == 0
    assert_array_equal(ordered(model).ravel(), range(10))
    with pytest.raises(InputError, match=r"(?s)(?=.*\b11\b)(?=.*\b10\b)"):
        Estimator(11).fit(X)


def test_labels_keep_the_order_of_the_rows(Estimator, lay):
    X = lay([100 * (i % 3) for i in range(1000)], (7, 500, 93, 400))
    model = Estimator(3, random_state=0).fit(X)
    labels = np.asarray(model.labels_)
    assert sorted(labels[:3]) == [0, 1, 2]
    assert_array_equal(labels, np.resize(labels[:3], 1000))
    assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("coreset_size", ["auto", 200])
@pytest.mark.parametrize("shuffled", [False, True])
def test_every_blob_is_found_when_each_chunk_holds_only_one(Estimator, lay, shuffled, coreset_size):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(10), 300)
    truth = rng.permutation(truth) if shuffled else truth
    rows = 50 * rng.normal(size=(10, 64))[truth] + rng.normal(size=(3000, 64))
    labels = np.asarray(Estimator(10, coreset_size=coreset_size, random_state=0).fit(lay(rows, 300)).labels_)
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 10


@pytest.mark.parametrize(("estimator", "center", "cost"), [(KMeans, 2, 48), (KMedian, 0, 8)])
def test_a_center_is_not_a_mean_of_block_means(lay, estimator, center, cost):
    model = estimator(1, random_state=0).fit(lay([0, 0, 0, 8], (3, 1)))
    assert_allclose(model.cluster_centers_, [[center]], atol=1e-6)
    assert model.cost_ == pytest.approx(cost)


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_ten_rows_among_a_million_get_a_center(Estimator, lay, effort):
    # One center on the million costs k-median 1.25e6, and two cost 0.97e6. The ten must outweigh that gain.
    far = 1e5 if Estimator is KMedian else 1e4
    rows = np.random.default_rng(0).standard_normal((1_000_010, 2))
    rows[500_000:500_010] = far
    model = Estimator(2, effort=effort, random_state=0).fit(lay(rows, 62_500))
    assert_allclose(ordered(model)[1], [far, far], rtol=1e-6)


def test_large_k_holds_no_table_of_rows_by_centers():
    rows = np.random.default_rng(0).random((250_000, 2), np.float32)
    KMeans(4, random_state=0).fit(rows[:1000])
    tracemalloc.start()
    try:
        model = KMeans(4000, effort="fast", random_state=0).fit(da.from_array(rows, chunks=-1))
        labels, score = model.predict(rows), model.score(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6
    assert len(np.unique(labels)) == 4000
    assert -score == pytest.approx(np.square(rows - model.cluster_centers_[labels].astype(float)).sum(), rel=1e-5)


def test_float32_far_from_the_origin_keeps_its_digits(Estimator, lay):
    values = 1e6 + np.array([0, 1, 10, 11])
    rows = np.tile(np.concatenate([values, -values]), 20_000).astype(np.float32)[:, None]
    model = Estimator(4, random_state=0).fit(lay(rows, 20_001))
    assert model.cost_ == pytest.approx({KMeans: 40_000, KMedian: 80_000, KCenter: 1}[Estimator])
    middles = [-1000010.5, -1000000.5, 1000000.5, 1000010.5]
    assert_allclose(ordered(model).ravel(), middles, rtol=0, atol=0 if Estimator is KMeans else 0.5)


def test_sums_do_not_stall_at_the_limit_of_float32(lay):
    model = KMeans(1, random_state=0).fit(lay(np.tile(np.float32([[0], [2]]), (20_000_000, 1)), 1_000_000))
    assert_array_equal(model.cluster_centers_, [[1]])
    assert model.cost_ == 4e7


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_narrow_types_do_not_overflow(Estimator, lay, dtype):
    rows = np.repeat([[20] * 4, [250] * 4], 1000, axis=0).astype(dtype)
    model = Estimator(2, random_state=0).fit(lay(rows, 300))
    assert_array_equal(ordered(model), [[20] * 4, [250] * 4])
    assert model.cost_ == 0


def test_a_model_labels_any_type_and_order_alike(Estimator, lay, Q):
    model = Estimator(2, random_state=0).fit(lay(Q, 3))
    for rows in (*(Q.astype(t) for t in ("f4", "u2", ">f8", ">i4", "f2")), np.asfortranarray(Q)):
        assert_array_equal(model.predict(lay(rows, 3)), model.labels_)


@pytest.mark.parametrize("seed", range(5))
def test_a_row_of_no_weight_is_never_a_seed(Estimator, lay, seed):
    X = lay([0, 10, 1e6], 1)
    inits = [{}] if Estimator is KCenter else [{"init": i} for i in ("coreset", "k-means++", "k-means||", "random")]
    for init in inits:
        model = Estimator(2, random_state=seed, **init).fit(X, sample_weight=[1, 1, 0])
        assert_array_equal(ordered(model), [[0], [10]])
        assert model.cost_ == 0
        assert_array_equal(model.cluster_centers_[np.asarray(model.labels_)], [[0], [10], [10]])


@pytest.mark.parametrize(("estimator", "center", "cost"), [(KMeans, 1, 12), (KMedian, 0, 4)])
def test_weights_count_in_the_cost_however_they_are_chunked(lay, estimator, center, cost):
    X, weights = lay([0, 4], 1), da.from_array(np.array([3.0, 1.0]), chunks=2)
    model = estimator(1, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, [[center]], atol=1e-6)
    assert model.cost_ == pytest.approx(cost)
    assert model.score(X, sample_weight=weights) == pytest.approx(-cost)


@pytest.mark.parametrize(("values", "distinct"), [([1, 2, 3] * 100, 3), ([7] * 300, 1)])
def test_too_few_distinct_rows_end_with_a_warning(Estimator, lay, values, distinct):
    with pytest.warns(DaskclustWarning, match=rf"\b{distinct}\b.*distinct"):
        model = Estimator(5, random_state=0).fit(lay(values, 70))
    assert model.cost_ == 0
    assert model.cluster_centers_.shape == (5, 1)
    assert model.n_passes_ <= 2


@pytest.mark.parametrize(("estimator", "cost"), [(KMeans, 1), (KMedian, 2)])
def test_an_empty_cluster_is_relocated(lay, estimator, cost):
    model = estimator(2, init=[[100], [1e6]]).fit(lay([100, 101, 110, 111], 1))
    assert_allclose(ordered(model), [[100.5], [110.5]], atol=0 if estimator is KMeans else 0.5)
    assert model.cost_ == pytest.approx(cost)


@pytest.mark.parametrize(("estimator", "power"), [(KMeans, 2), (KMedian, 1)])
def test_labels_and_cost_belong_to_the_centers_returned(lay, estimator, power):
    values = [100, 101, 110, 111]
    model = estimator(2, init=[[100], [1e6]], max_iter=1).fit(lay(values, 1))
    table = np.abs(np.subtract.outer(values, model.cluster_centers_.ravel()))
    assert model.n_iter_ == 1
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert model.cost_ == pytest.approx((table.min(axis=1) ** power).sum())


def test_tiny_chunks_are_read_a_shard_at_a_time(tmp_path):
    # With no shard stored, the plan is the same and there are no 100,000 chunks to write.
    zarr.create_array(tmp_path / "a.zarr", shape=(1_000_000, 8), chunks=(10, 8), shards=(100_000, 8), dtype="f4")
    assert 2 <= daskclust.open(tmp_path / "a.zarr").tiling.n_blocks <= 20


def test_tiny_chunks_in_shards_give_the_answer_of_the_plain_array(Estimator, blobs, make_store, force_blocks):
    force_blocks(1000)
    store, seen = make_store(blobs, (10, 3), shards=(1000, 3)), []
    with watching(seen.append):
        model = Estimator(6, random_state=0).fit(store)
    assert [event.n_blocks for event in seen if isinstance(event, events.PassStarted)] == [6]
    assert_array_equal(model.cluster_centers_, Estimator(6, random_state=0).fit(blobs).cluster_centers_)


def test_a_fit_leaves_thread_and_dask_settings_as_they_were(Estimator, lay, blobs):
    X = lay(blobs, 1000)
    Estimator(6, random_state=0).fit(X)
    with threadpool_limits(2):
        before = threadpool_info(), dask.config.serialize(dask.config.config)
        Estimator(6, random_state=0).fit(X).score(X)
        assert (threadpool_info(), dask.config.serialize(dask.config.config)) == before


def test_rows_as_centers(lay, Q):
    for estimator, cost in ((KMedian, 8 + 4 * 2**0.5), (KMeans, 32)):
        model = estimator(2, centers="rows", random_state=0).fit(lay(Q, 3))
        assert model.cost_ == pytest.approx(cost)
        assert model.center_indices_.dtype == np.int64
        assert_array_equal(model.cluster_centers_, Q[model.center_indices_])


@pytest.mark.parametrize(("metric", "center", "cost"), [("manhattan", 0, 2), ("euclidean", 0.2113, 1.9319)])
def test_the_median_is_that_of_the_metric(lay, metric, center, cost):
    model = KMedian(1, metric=metric, random_state=0).fit(lay(np.array([[0.0, 0], [1, 0], [0, 1]]), 1))
    assert_allclose(model.cluster_centers_, [[center, center]], atol=1e-3)
    assert model.cost_ == pytest.approx(cost, abs=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_median_may_lie_on_a_repeated_row(lay, metric):
    model = KMedian(1, metric=metric, random_state=0).fit(lay([1, 1, 1, 1, 7, 9, 30], 4))
    assert_allclose(model.cluster_centers_, [[1]], atol=1e-6)
    assert model.cost_ == pytest.approx(43)


def test_cosine_centers_ignore_the_length_of_rows(lay):
    model = KMeans(1, metric="cosine", random_state=0).fit(lay(np.array([[1.0, 0], [0, 100]]), 1))
    assert_allclose(model.cluster_centers_, [[0.5**0.5] * 2])
    assert model.cost_ == pytest.approx(1.1716, abs=1e-4)


def test_under_cosine_a_zero_row_is_missing(Estimator, lay):
    X = lay(np.array([[1.0, 0], [0, 0], [0, 100]]), 1)
    with pytest.raises(InputError, match="Row 1 is all zeros"):
        Estimator(1, metric="cosine").fit(X)
    model = Estimator(1, metric="cosine", nan_policy="omit", random_state=0).fit(X)
    assert_array_equal(model.labels_, [0, -1, 0])
    assert model.n_omitted_ == 1
    assert np.linalg.norm(model.cluster_centers_) == pytest.approx(1)
