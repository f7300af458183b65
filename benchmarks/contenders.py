"""Every k-means in the race. Each goes from a store to centers, which it yields, and then to labels.

Libraries are imported inside the functions, so that a process holds only the one that it measures.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import zarr

from benchmarks.reading import load, load_tenth

Laps = Iterator[np.ndarray | None]
Contender = Callable[..., Laps]
"""Given the store, k and the seed."""


def _daskclust(store: Path, k: int, seed: int, **options: Any) -> Laps:
    import daskclust

    model = daskclust.KMeans(k, random_state=seed, **options).fit(store)
    yield model.cluster_centers_
    np.asarray(model.labels_)
    yield None


def _faiss(store: Path, k: int, seed: int, *, kind: str = "Kmeans", plusplus: bool = False) -> Laps:
    import faiss

    rows = load(store, np.float32)
    tuned = {
        "init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS,
        "max_points_per_centroid": 1024,
        "niter": 50,
    }
    options = {"min_points_per_centroid": 1, "seed": seed} | (tuned if plusplus else {})
    model = getattr(faiss, kind)(rows.shape[1], k, **options)
    model.train(rows)
    yield model.centroids
    faiss.knn(rows, model.centroids, 1)
    yield None


def _tenth_then_faiss(store: Path, k: int, seed: int) -> Laps:
    import faiss

    rows = load_tenth(store, seed)
    model = faiss.Kmeans(rows.shape[1], k, min_points_per_centroid=1, seed=seed)
    model.train(rows)
    yield model.centroids
    faiss.knn(load(store, np.float32), model.centroids, 1)
    yield None


def _superkmeans(store: Path, k: int, seed: int) -> Laps:
    from superkmeans import SuperKMeans

    rows = load(store, np.float32)
    # By default it picks its two-level method from the rows alone, then advises against it at small k.
    model = SuperKMeans(k, rows.shape[1], hierarchical=False if k <= 128 else None, seed=seed)
    centers = model.train(rows)
    yield centers
    model.assign(rows, centers)
    yield None


def _estimator(model: Any, store: Path) -> Laps:
    rows = load(store, np.float32)
    yield model.fit(rows).cluster_centers_
    if not hasattr(model, "labels_"):
        model.predict(rows)
    yield None


def _sklearn(store: Path, k: int, seed: int) -> Laps:
    from sklearn.cluster import KMeans

    return _estimator(KMeans(k, copy_x=False, random_state=seed), store)


def _minibatch(store: Path, k: int, seed: int) -> Laps:
    from sklearn.cluster import MiniBatchKMeans

    return _estimator(MiniBatchKMeans(k, batch_size=4096, compute_labels=False, random_state=seed), store)


def _intelex(store: Path, k: int, seed: int) -> Laps:
    from sklearnex.cluster import KMeans

    return _estimator(KMeans(k, copy_x=False, random_state=seed), store)


def _bkmeans(store: Path, k: int, seed: int) -> Laps:
    from bkmeans import BKMeans

    return _estimator(BKMeans(n_clusters=k, random_state=seed), store)


def _dask_ml(store: Path, k: int, seed: int, *, matched: bool = False) -> Laps:
    import dask.array as da
    from dask_ml.cluster import KMeans

    # It makes dozens of passes, so it is at its best with the rows held in memory.
    rows = da.from_zarr(zarr.open_array(store, mode="r")).persist()
    options = {"oversampling_factor": 2 * k, "init_max_iter": 5, "max_iter": 20} if matched else {}
    model = KMeans(k, random_state=seed, **options).fit(rows)
    yield model.cluster_centers_
    model.labels_.compute()
    yield None


def warm_up(name: str, sample: Path) -> None:
    """Run a contender on a small store, so that imports and compiling are left out of its times."""
    list(CONTENDERS[name](sample, 8, 0))
    if name.startswith("daskclust"):
        # A small input is solved whole; these settings send it through the summaries too.
        with dask.config.set({"daskclust.block-rows": 1000}):
            list(CONTENDERS[name](sample, 8, 0, coreset_size=256))


FAST, BALANCED, BEST = EFFORTS = ("daskclust fast", "daskclust balanced", "daskclust best")
PARALLEL = "daskclust k-means‖"
TENTH = "10% of chunks, then faiss"

CONTENDERS: dict[str, Contender] = {
    **{name: partial(_daskclust, effort=name.split()[1]) for name in EFFORTS},
    PARALLEL: partial(_daskclust, init="k-means||", max_iter=20),
    "faiss": _faiss,
    "faiss k-means++": partial(_faiss, plusplus=True),
    "faiss SuperKmeans": partial(_faiss, kind="SuperKmeans"),
    TENTH: _tenth_then_faiss,
    "SuperKMeans": _superkmeans,
    "MiniBatchKMeans": _minibatch,
    "scikit-learn": _sklearn,
    "scikit-learn-intelex": _intelex,
    "dask-ml": _dask_ml,
    "dask-ml matched": partial(_dask_ml, matched=True),
    "bkmeans": _bkmeans,
}
