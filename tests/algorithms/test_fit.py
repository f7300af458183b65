import warnings

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import daskclust

SHAPES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "few values": lambda rng, shape: rng.integers(1, 4, shape),
    "mostly one row": lambda rng, shape: 1 + rng.random(shape) * (rng.random((shape[0], 1)) < 0.01),
    "far away": lambda rng, shape: 1e6 + rng.standard_normal(shape),
    "tiny": lambda rng, shape: 1e-25 * rng.standard_normal(shape),
    "huge": lambda rng, shape: 1e25 * rng.standard_normal(shape),
}


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from(list(SHAPES)),
    estimator=st.sampled_from([daskclust.KMeans, daskclust.KMedian]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    init=st.sampled_from(["coreset", "coreset", "k-means||", "k-means++"]),
    effort=st.sampled_from(["fast", "balanced"]),
)
def test_awkward_data_get_centers_that_are_all_used_and_an_exact_cost(seed, shape, estimator, metric, init, effort):
    rng = np.random.default_rng(seed)
    n, d, k = rng.choice([40, 3000]), rng.choice([1, 3, 20]), int(rng.choice([1, 2, 7, 30]))
    rows = SHAPES[shape](rng, (n, d)).astype(rng.choice(["f4", "f8"]))
    weights = rng.lognormal(0, rng.choice([0, 1, 8]), n)
    size = [k, 8 * k, "auto"][rng.integers(3)]
    model = estimator(k, metric=metric, init=init, effort=effort, coreset_size=size, random_state=seed)
    model.set_params(max_iter="auto" if init == "coreset" else 2)
    with dask.config.set({"daskclust.block-rows": int(rng.choice([n, n // 5]))}), warnings.catch_warnings():
        warnings.simplefilter("ignore", daskclust.DaskclustWarning)
        model.fit(rows, sample_weight=weights)
    table = cdist(rows, model.cluster_centers_, "euclidean" if metric == "euclidean" else "cityblock")
    power = 2 if estimator is daskclust.KMeans else 1
    assert model.cost_ == pytest.approx(weights @ table.min(1) ** power, rel=1e-5, abs=0)
    if size == "auto" and init == "coreset":
        assert np.count_nonzero(model.cluster_sizes_) == min(k, len(np.unique(rows, axis=0)))
