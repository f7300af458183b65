"""From points and settings to a model: scale, seed, refine."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from daskclust.algorithms import seeding
from daskclust.algorithms.assign import Assigner, count_rows
from daskclust.algorithms.coreset import planned_coreset, solve_summary
from daskclust.algorithms.kcenter import fit_kcenter
from daskclust.algorithms.lloyd import lloyd, snap_to_rows
from daskclust.algorithms.model import Model, Preview, Solution
from daskclust.algorithms.plan import effort_of, for_many_passes, refining_passes, stream
from daskclust.algorithms.scaling import Moments, prepare
from daskclust.algorithms.settings import Settings, check_enough
from daskclust.core.seeding import greedy_trials
from daskclust.errors import DaskclustWarning, InputError
from daskclust.passes import Run
from daskclust.points import Points
from daskclust.points.block import working_dtype

_RESTART = 7
_DOMINANT_SHARE = 0.75


def fit(points: Points, settings: Settings, run: Run) -> Model:
    """Fit any objective. With the default settings it makes one pass."""
    before = run.n_passes
    if not isinstance(settings.init, str):
        settings = replace(settings, init=as_centers(settings.init, "init", points, settings.n_clusters))
    points = prepared(points, settings, run)
    if settings.objective == "kcenter":
        solution = fit_kcenter(points, settings, run)
    elif not isinstance(settings.init, str) or settings.init == "coreset" or settings.n_init in ("auto", 1):
        solution = _seed_and_refine(points, settings, run)
    else:
        seeds = stream(settings.seed, _RESTART).integers(1 << 32, size=settings.n_init)
        tries = [_seed_and_refine(points, replace(settings, seed=int(seed), n_init=1), run) for seed in seeds]
        solution = min(tries, key=lambda s: count_rows(points, Assigner(settings.goal, s.centers), run).cost)
    return as_model(solution, points, settings, run, run.n_passes - before)


def prepared(points: Points, settings: Settings, run: Run) -> Points:
    """Refuse what the shape alone rules out, then scale."""
    if points.n_rows is not None:
        check_enough(settings.n_clusters, points.n_rows)
    return prepare(points, settings.goal.metric, run, standardize=settings.standardize, nan_policy=settings.nan_policy)


def as_centers(values: object, name: str, points: Points, k: int | None = None) -> np.ndarray:
    """A user's centers as a finite (k, columns) array, in a type that holds them and the rows."""
    try:
        centers = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not an array of numbers. Give one row for each center.") from None
    if centers.ndim > 2 or (centers.ndim == 1 and points.n_features == 1):
        centers = centers.reshape(len(centers), -1)
    if centers.ndim != 2 or not len(centers) or centers.shape != (k or len(centers), points.n_features):
        raise InputError(
            f"{name} has shape {centers.shape}; it must be ({k or 'k'}, {points.n_features}), "
            "with one row for each center and one column for each of the data's."
        )
    if not np.isfinite(centers).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite centers.")
    narrow = np.clip(centers, -1e15, 1e15).astype(working_dtype(points.dtype))
    return narrow if (narrow == centers).all() else centers


def scale_centers(centers: np.ndarray, points: Points) -> np.ndarray:
    scaled = points.scaling.apply(centers)
    if not np.isfinite(scaled).all():
        raise InputError("A center is all zeros, so it has no direction for the cosine metric. Give another.")
    return scaled


def _seed_and_refine(points: Points, settings: Settings, run: Run) -> Solution:
    k, goal, seed = settings.n_clusters, settings.goal, settings.seed
    max_iter = refining_passes(settings, points)
    if max_iter or (isinstance(settings.init, str) and settings.init != "coreset"):
        points = for_many_passes(points)
    if not isinstance(settings.init, str):
        centers = scale_centers(settings.init, points)
        start = snap_to_rows(points, centers, goal, run) if goal.rule == "rows" else Solution(centers)
    elif settings.init == "coreset":
        start = planned_coreset(points, settings, run, partial(solve_summary, settings))
    elif settings.init == "k-means||":
        start = seeding.parallel(points, k, goal, 2.0, 5, effort_of(settings), seed, run)
    elif settings.init == "k-means++":
        start = seeding.d2_sampling(points, k, goal, greedy_trials(k), seed, run)
    else:
        start = seeding.random_rows(points, k, goal, seed, run)
    start = top_up(points, start if goal.rule == "rows" else start._replace(ids=None), settings, run)
    return lloyd(points, start, settings, max_iter, run)


def top_up(points: Points, solution: Solution, settings: Settings, run: Run) -> Solution:
    """A summary can hold fewer distinct rows than the data do. The centers that it lacks come from all rows."""
    if len(solution.centers) == settings.n_clusters or not solution.depth:
        return solution
    return seeding.d2_sampling(points, settings.n_clusters, settings.goal, 1, settings.seed, run, solution)


def padded(solution: Solution, k: int) -> Solution:
    """Exactly ``k`` centers: where the data have too few distinct rows, the last is repeated, with a warning."""
    found = len(solution.centers)
    if found == k:
        return solution
    warnings.warn(
        f"The data have only {found} distinct {'row' if found == 1 else 'rows'}, fewer than the {k} centers "
        "asked for. The other centers are repeats, and their clusters are empty.",
        DaskclustWarning,
        stacklevel=4,
    )
    again = np.minimum(np.arange(k), found - 1)
    return solution._replace(centers=solution.centers[again], ids=None if solution.ids is None else solution.ids[again])


def as_model(solution: Solution, points: Points, settings: Settings, run: Run, n_passes: int) -> Model:
    solution, undo, census = padded(solution, settings.n_clusters), points.scaling.undo, run.census
    preview = solution.preview
    return Model(
        settings,
        points.features,
        points.scaling,
        undo(solution.centers),
        None if solution.ids is None else points.row_numbers(solution.ids),
        preview and Preview(undo(preview.points), preview.weights),
        solution.n_iter,
        n_passes,
        census.n_rows if census else points.n_rows or 0,
        census.n_omitted if census else 0,
        solution.depth,
        solution.lower_bound,
        solution.upper_bound,
        solution.cutoff,
        _dominance(preview, points) if preview and not settings.standardize else (),
    )


def _dominance(preview: Preview, points: Points) -> tuple[str, ...]:
    """Named columns tend to come in different units, and then one of them can decide every cluster."""
    if points.features.names is None or points.n_features < 2:
        return ()
    squares = Moments.of(*preview).squares
    if not squares.max() > _DOMINANT_SHARE * squares.sum():
        return ()
    return (
        f"Column {points.features.name(int(squares.argmax()))} holds about {squares.max() / squares.sum():.0%} of the "
        "variance, so it decides the clusters nearly alone. standardize=True (--standardize) "
        "gives every column an equal say.",
    )
