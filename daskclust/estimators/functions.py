"""The public functions that return a summary, seeds or a cost."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from daskclust.algorithms import seeding
from daskclust.algorithms.assign import Assigner, count_rows
from daskclust.algorithms.coreset import planned_coreset
from daskclust.algorithms.fit import as_centers, padded, prepared, scale_centers, top_up
from daskclust.algorithms.model import Solution
from daskclust.algorithms.plan import effort_of, for_many_passes
from daskclust.algorithms.scaling import prepare
from daskclust.algorithms.settings import Settings, check_count, draw_seed
from daskclust.errors import InputError
from daskclust.io import sources
from daskclust.passes import Run
from daskclust.points import Points


class Coreset(NamedTuple):
    points: np.ndarray
    weights: np.ndarray
    """They add up to the weight of all rows."""
    indices: np.ndarray | None
    """The points' row numbers; None when they are the means of cells."""
    depth: int
    """The most times that any row was summarised on its way up the tree."""


def begin(X: Any, sample_weight: Any, random_state: Any, **arguments: Any) -> tuple[Points, Settings, Run]:
    """Check the arguments, which are fields of `Settings`, and open ``X`` in the units that they ask for."""
    settings, run = Settings(seed=draw_seed(random_state), **arguments), Run()
    return prepared(sources.open(X, weights=sample_weight), settings, run), settings, run


def centers_and_rows(solution: Solution, k: int, points: Points) -> tuple[np.ndarray, np.ndarray]:
    solution = padded(solution, k)
    assert solution.ids is not None
    return solution.centers, points.row_numbers(solution.ids)


def coreset(
    X: Any,
    n_clusters: int,
    *,
    objective: str = "kmeans",
    method: Any = "auto",
    size: int | str = "auto",
    effort: str = "balanced",
    metric: Any = "euclidean",
    triangle_inequality: bool = False,
    sample_weight: Any = None,
    standardize: bool = False,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> Coreset:
    """A small weighted set of points on which ``n_clusters`` centers cost about what they do on ``X``. One pass.

    ``method`` and ``size`` are the ``coreset`` and ``coreset_size`` of `KMeans`, which describes the rest. For the
    objective ``"kcenter"`` the automatic method is ``"farthest"``.

    Examples
    --------
    >>> summary = coreset(np.arange(1000.0).reshape(-1, 1), 2, size=100, random_state=0)
    >>> len(summary.points) <= 100, round(summary.weights.sum())
    (True, 1000)
    """
    points, settings, run = begin(
        X,
        sample_weight,
        random_state,
        objective=objective,
        n_clusters=n_clusters,
        coreset="farthest" if (objective, method) == ("kcenter", "auto") else method,
        coreset_size=size,
        effort=effort,
        metric=metric,
        triangle_inequality=triangle_inequality,
        standardize=standardize,
        nan_policy=nan_policy,
    )
    root = planned_coreset(points, settings, run)
    indices = None if root.ids is None else points.row_numbers(root.ids)
    return Coreset(np.array(points.scaling.undo(root.points)), np.array(root.masses), indices, root.depth)


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    n_local_trials: int = 1,
    objective: str = "kmeans",
    metric: Any = "euclidean",
    sample_weight: Any = None,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Centers and their row numbers, by true D² sampling over all rows (D sampling for ``"kmedian"``).

    With one trial the expected k-means cost is within 8(ln k + 2) of the optimum, and a few passes do. With
    ``n_local_trials`` above 1 each center is the best of that many draws, and large data take a pass for each.

    Examples
    --------
    >>> sorted(kmeans_plusplus([[0.0], [0.0], [9.0]], 2)[0].ravel().tolist())
    [0.0, 9.0]
    """
    check_count("n_local_trials", n_local_trials, 1)
    points, settings, run = begin(
        X,
        sample_weight,
        random_state,
        objective=objective,
        n_clusters=n_clusters,
        metric=metric,
        nan_policy=nan_policy,
    )
    seeds = seeding.d2_sampling(for_many_passes(points), n_clusters, settings.goal, n_local_trials, settings.seed, run)
    return centers_and_rows(seeds, n_clusters, points)


def kmeans_parallel(
    X: Any,
    n_clusters: int,
    *,
    oversampling_factor: float = 2.0,
    n_rounds: int = 5,
    objective: str = "kmeans",
    effort: str = "balanced",
    metric: Any = "euclidean",
    sample_weight: Any = None,
    nan_policy: str = "raise",
    random_state: Any = None,
) -> np.ndarray:
    """Centers by k-means‖, in ``n_rounds + 2`` passes whatever k and the data's units are.

    Each round draws about ``oversampling_factor * n_clusters`` candidates.
    """
    check_count("n_rounds", n_rounds, 1)
    if not isinstance(oversampling_factor, Real) or not 0 < float(oversampling_factor) < np.inf:
        raise InputError(f"oversampling_factor is {oversampling_factor!r}; use a positive multiple of k, such as 2.")
    points, settings, run = begin(
        X,
        sample_weight,
        random_state,
        objective=objective,
        n_clusters=n_clusters,
        effort=effort,
        metric=metric,
        nan_policy=nan_policy,
    )
    seeds = seeding.parallel(
        for_many_passes(points),
        n_clusters,
        settings.goal,
        float(oversampling_factor),
        n_rounds,
        effort_of(settings),
        settings.seed,
        run,
    )
    return padded(top_up(points, seeds, settings, run), n_clusters).centers


def cost(
    X: Any,
    centers: Any,
    *,
    objective: str = "kmeans",
    metric: Any = "euclidean",
    sample_weight: Any = None,
    nan_policy: str = "raise",
) -> float:
    """The exact cost of ``X`` at any centers, in one pass.

    That is the weighted sum of squared distances for ``"kmeans"``, of distances for ``"kmedian"``, and the
    largest distance for ``"kcenter"``.

    Examples
    --------
    >>> cost([[0.0], [4.0]], [[1.0]], sample_weight=[3, 1])
    12.0
    """
    goal, run = Settings(objective, 1, 0, metric=metric).goal, Run()
    points = prepare(sources.open(X, weights=sample_weight), goal.metric, run, nan_policy=nan_policy)
    return count_rows(points, Assigner(goal, scale_centers(as_centers(centers, "centers", points), points)), run).cost
