"""Each kind of metric with a plain float64 reference, and small inputs for brute force."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist


class Measure(NamedTuple):
    arguments: dict
    distances: Callable


def chord(a, b):
    return cdist(*(rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (a, b)))


def root_manhattan(a, b):
    return np.sqrt(cdist(a, b, "cityblock"))


MEASURES = {
    "euclidean": Measure({"metric": "euclidean"}, cdist),
    "manhattan": Measure({"metric": "manhattan"}, partial(cdist, metric="cityblock")),
    "chebyshev": Measure({"metric": "chebyshev"}, partial(cdist, metric="chebyshev")),
    "minkowski": Measure({"metric": ("minkowski", 3.5)}, partial(cdist, metric="minkowski", p=3.5)),
    "cosine": Measure({"metric": "cosine"}, chord),
    "function": Measure({"metric": root_manhattan, "triangle_inequality": True}, root_manhattan),
}


@pytest.fixture(scope="session", params=MEASURES)
def measure(request):
    return MEASURES[request.param]


@pytest.fixture(scope="session")
def varied_rows():
    """``varied_rows(seed, most)`` gives 8 to ``most`` rows: spread, heavy-tailed or full of ties."""

    def make(seed, most):
        rng = np.random.default_rng(seed)
        shape = rng.integers(8, most + 1), rng.integers(2, 5)
        return (rng.normal(size=shape), rng.standard_cauchy(shape), 1.0 * rng.integers(1, 5, shape))[seed % 3]

    return make
