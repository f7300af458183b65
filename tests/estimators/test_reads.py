"""How often the data are read, and that one seed gives one answer wherever it runs."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal

import daskclust
from daskclust import DaskclustError, KCenter, KMeans, KMedian

TOO_FEW_TO_HOLD = 200_000


@pytest.fixture
def store(blobs, make_store, force_blocks):
    """12 chunks, two to a block."""
    force_blocks(1000, fan_in=2)
    return make_store(blobs, (500, 3))


def times_read(chunk_reads):
    """How often each of the 12 chunks was read since the last call."""
    counts = set(chunk_reads.values()) or {0}
    assert len(chunk_reads) in (0, 12) and len(counts) == 1, chunk_reads
    chunk_reads.clear()
    return counts.pop()


@pytest.mark.parametrize("coreset_size", ["auto", 100])
@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_fit_reads_each_chunk_once(Estimator, store, chunk_reads, effort, coreset_size):
    model = Estimator(6, effort=effort, coreset_size=coreset_size, random_state=0).fit(store)
    assert times_read(chunk_reads) == model.n_passes_ == 1


@pytest.mark.parametrize("opener", [zarr.open_array, da.from_zarr, daskclust.open, str])
def test_predict_is_lazy_and_reads_each_chunk_once(Estimator, blobs, store, chunk_reads, opener):
    model = Estimator(6, random_state=0).fit(blobs)
    labels = model.predict(opener(store))
    assert isinstance(labels, da.Array)
    assert times_read(chunk_reads) == 0
    assert_array_equal(labels.compute(), model.labels_)
    assert times_read(chunk_reads) == 1


def test_labels_and_distances_come_from_one_read(blobs, store, chunk_reads):
    assignment = KMeans(6, random_state=0).fit(blobs).assign(store)
    dask.compute(assignment.labels, assignment.distances)
    assert times_read(chunk_reads) == 1


def test_cost_and_sizes_take_one_read_at_first_use_and_are_kept(Estimator, store, chunk_reads):
    model = Estimator(6, random_state=0).fit(store)
    chunk_reads.clear()
    assert model.cost_ > 0
    assert times_read(chunk_reads) == 1
    assert model.cluster_sizes_.sum() == 6000 and model.cost_ > 0
    assert times_read(chunk_reads) == 0


def test_the_cost_of_a_store_that_changed_since_the_fit_is_an_error(Estimator, store):
    model = Estimator(6, random_state=0).fit(store)
    zarr.open_array(store, mode="r+")[:500] = 1.0
    with pytest.raises(DaskclustError, match="changed"):
        _ = model.cost_


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"max_iter": 2, "tol": 0},
        {"init": "k-means||", "max_iter": 3},
        {"effort": "best"},
    ],
    ids=str,
)
def test_every_further_read_is_counted(store, chunk_reads, force_blocks, options):
    force_blocks(1000, fan_in=2, summary_bytes=TOO_FEW_TO_HOLD)
    model = KMeans(9, coreset_size=100, random_state=0, **options).fit(store)
    # Fetching a first seed reads a single block, which is no pass.
    assert min(chunk_reads.values()) == model.n_passes_ > 1
    assert sum(chunk_reads.values()) <= 12 * model.n_passes_ + 2


@pytest.mark.parametrize("opener", [str, da.from_zarr])
@pytest.mark.parametrize("options", [{"max_iter": 2, "tol": 0}, {"init": "k-means||", "max_iter": 3}], ids=str)
def test_rows_that_fit_are_read_once_for_many_passes(store, chunk_reads, force_blocks, opener, options):
    model = KMeans(9, coreset_size=100, random_state=0, **options)
    weights = np.arange(6000) % 3
    held = model.fit(opener(store), sample_weight=weights).cluster_centers_
    assert times_read(chunk_reads) == 1 < model.n_passes_
    assert model.cost_ > 0 and times_read(chunk_reads) == 1  # the model keeps no rows
    force_blocks(1000, fan_in=2, summary_bytes=TOO_FEW_TO_HOLD)
    assert_array_equal(model.fit(opener(store), sample_weight=weights).cluster_centers_, held)
    assert times_read(chunk_reads) == model.n_passes_


def test_a_sweep_reads_twice(store, chunk_reads):
    assert daskclust.sweep(store, range(2, 12), random_state=0).suggested_k == 6
    assert times_read(chunk_reads) == 2


def test_numpy_in_gives_numpy_out(Estimator, blobs, force_blocks):
    force_blocks(1000)
    model = Estimator(6, random_state=0).fit(blobs)
    outputs = [model.labels_, model.predict(blobs), model.transform(blobs), model.assign(blobs).distances]
    assert {type(output) for output in outputs} == {np.ndarray}


@pytest.fixture(scope="module")
def client():
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **places) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "model",
    [
        *(KMeans(9, coreset=method) for method in ("cells", "sensitivity", "kmeans++", "farthest", "uniform")),
        KMeans(9, init="k-means||", max_iter=3, standardize=True),
        KMeans(9, init="k-means++", max_iter=2),
        KMeans(9, effort="best", metric="cosine"),
        KMedian(9),
        KMedian(9, centers="rows", metric="manhattan"),
        KCenter(9, n_outliers=3),
    ],
    ids=repr,
)
def test_one_seed_gives_the_same_bits_on_every_scheduler(model, store, client):
    weights = np.random.default_rng(1).random(6000)
    results = []
    for config in ({"scheduler": "sync", "num_workers": 1}, {"num_workers": 3}, {"scheduler": client}):
        with dask.config.set(config):
            model.set_params(coreset_size=200, random_state=7).fit(store, sample_weight=weights)
            results.append((model.cluster_centers_.tobytes(), model.cost_, np.asarray(model.labels_).tobytes()))
    assert results[0] == results[1] == results[2]


def test_the_active_client_does_the_work(store, client):
    with dask.config.set(scheduler=client), get_task_stream(client) as stream:
        KMeans(6, random_state=0).fit(store)
    assert len([task for task in stream.data if "kmeans" in str(task["key"])]) >= 6


def test_other_seeds_give_other_answers(store):
    first, second = (KMeans(20, coreset_size=200, random_state=seed).fit(store) for seed in (0, 1))
    assert not np.array_equal(first.cluster_centers_, second.cluster_centers_)
