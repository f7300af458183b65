"""The textbook algorithms, exactly, as thin compositions of the code that the estimators use.

Each returns its centers. k-means++ is `daskclust.kmeans_plusplus`, and farthest-first `daskclust.farthest_first`.
"""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from daskclust.algorithms.coreset import tree_coreset
from daskclust.algorithms.fit import fit, padded
from daskclust.algorithms.kcenter import two_round
from daskclust.algorithms.model import Solution
from daskclust.algorithms.plan import TreePlan, stream
from daskclust.algorithms.settings import Settings, draw_seed
from daskclust.core.crew import Crew
from daskclust.core.seeding import plusplus
from daskclust.core.summaries import Summariser, Summary, ask
from daskclust.errors import InputError
from daskclust.estimators.functions import begin
from daskclust.io import sources
from daskclust.passes import Run, fan_in

__all__ = ["lloyd", "mr_farthest_first", "mr_kmeans"]


def lloyd(
    X: Any,
    centers: Any,
    *,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> np.ndarray:
    """Lloyd's iteration, one pass a step, from an array of ``centers`` or from that many random rows."""
    k, init = (int(centers), "random") if isinstance(centers, Integral) else (len(centers), centers)
    settings = Settings(
        "kmeans", k, draw_seed(random_state), init=init, max_iter=max_iter, tol=tol, nan_policy=nan_policy
    )
    return fit(sources.open(X, weights=sample_weight), settings, Run()).centers


def mr_kmeans(
    X: Any,
    k: int,
    algorithm: Callable[..., Any] | None = None,
    *,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> np.ndarray:
    """Two-round MapReduce k-means: ``algorithm`` picks k rows of each block, and then k of their union.

    Each pick of the first round weighs as much as the rows nearest to it. ``algorithm(points, weights, size, rng)``
    returns row numbers, and is plain k-means++ by default. If it is an a-approximation, this is an O(a²) one.
    """
    if algorithm is not None and not callable(algorithm):
        raise InputError(f"algorithm is {algorithm!r}; give a function A(points, weights, size, rng).")
    points, settings, run = begin(
        X, sample_weight, random_state, objective="kmeans", n_clusters=k, metric=metric, nan_policy=nan_policy
    )
    n_blocks = points.tiling.n_blocks
    one_union = TreePlan(k, k * n_blocks, k, fan_in(), None, n_blocks)
    summariser = Summariser(settings.goal, algorithm or "kmeans++")
    return padded(
        tree_coreset(
            points, summariser, one_union, k, settings.seed, run, partial(_second_round, summariser, settings)
        ),
        k,
    ).centers


def _second_round(summariser: Summariser, settings: Settings, union: Summary, crew: Crew) -> Solution:
    k, rng = min(settings.n_clusters, len(union.points)), stream(settings.seed)
    if callable(summariser.method):
        return Solution(union.points[ask(summariser.method, union, k, rng)])
    return Solution(union.points[plusplus(union.points, union.weights, k, settings.goal, rng, crew=crew)])


def mr_farthest_first(
    X: Any, k: int, *, metric: Any = "euclidean", triangle_inequality: bool = False, nan_policy: str = "raise"
) -> np.ndarray:
    """Two-round MapReduce k-center: farthest-first picks k rows of each block, and then k of their union.

    The radius is within 4x of the optimum.
    """
    points, settings, run = begin(
        X,
        None,
        0,
        objective="kcenter",
        n_clusters=k,
        metric=metric,
        triangle_inequality=triangle_inequality,
        nan_policy=nan_policy,
    )
    return padded(two_round(points, k, settings.goal.metric, run), k).centers
