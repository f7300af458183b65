"""Compile the kernels into Numba's cache, which has no lock, before several test processes share it."""

import dask
import numpy as np

import daskclust

if __name__ == "__main__":
    for dtype in (np.float32, np.float64):
        rows = np.random.default_rng(0).normal(size=(4000, 4)).astype(dtype)
        for metric in ("euclidean", "manhattan", "chebyshev", ("minkowski", 3)):
            for estimator in (daskclust.KMeans, daskclust.KMedian, daskclust.KCenter):
                with dask.config.set({"daskclust.block-rows": 1000}):
                    estimator(4, metric=metric, coreset_size=200, random_state=0).fit(rows).transform(rows)
            daskclust.farthest_first(rows, 8, metric=metric)
            daskclust.diameter(rows, metric=metric, exact=True)
        daskclust.KMeans(4, effort="best", random_state=0).fit(rows)
        daskclust.KMeans(4, init="k-means||", random_state=0).fit(rows)
        daskclust.sweep(rows, [2, 3], random_state=0)
