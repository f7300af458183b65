"""k-center: farthest-first summaries merged up the tree, a solve on the root, and passes that repair it."""

import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskclust.algorithms.coreset import preview
from daskclust.algorithms.covers import CoverTree
from daskclust.algorithms.model import Solution
from daskclust.algorithms.plan import TreePlan, effort_of, stream
from daskclust.algorithms.settings import Settings, check_count, check_enough
from daskclust.core.cover import Cover
from daskclust.core.crew import Crew
from daskclust.core.farthest import traverse
from daskclust.core.front import rounding
from daskclust.core.kcenter import Problem, Search
from daskclust.core.metrics import Metric
from daskclust.core.summaries import Summary
from daskclust.errors import InputError
from daskclust.passes import Node, Run, fan_in
from daskclust.points import Block, Census, Points

_SOLVE = 1
_LARGEST_SHARE = 2048
_CAUTION = 0.5
# Rows this close to the radius are the next to stick out, so a repair takes them on too.
_NEARLY_MISSED = 0.8


class _Dial(NamedTuple):
    """What an ``effort`` stands for."""

    leaf: int
    """The fewest rows for each center in a block's summary."""
    root: int
    repairs: int
    search: Search


_DIALS = {
    "fast": _Dial(3, 16, 0, Search(12, 2e6, 0.02, 8)),
    "balanced": _Dial(6, 64, 0, Search(60, 1e7, 0.004, 24)),
    "best": _Dial(16, 128, 4, Search(400, 2e8, 0.0005, 96)),
}


class Solved(NamedTuple):
    solution: Solution
    positions: np.ndarray
    """Of the centers in the summary."""
    radius: float
    """On the summary."""


class Audit(NamedTuple):
    """What a pass learns of the rows that the centers serve worst."""

    largest: np.ndarray
    """The ``n_outliers + 1`` largest distances, with the least of them first."""
    missed: Cover
    """A summary of the rows near the radius or beyond it."""


def fit_kcenter(points: Points, settings: Settings, run: Run) -> Solution:
    """Centers that are rows, with bounds on the best radius and on theirs.

    One pass, in which a task holds one block or ``fan_in`` summaries. Each repair is one more. After repairs,
    or with outliers, a last pass measures the radius, and the best centers measured are returned.
    """
    k, z, metric = settings.n_clusters, settings.n_outliers, settings.goal.metric
    plan, repairs = cover_plan(points, settings)
    automatic = settings.coreset_size == "auto" and not plan.whole
    tree = CoverTree(plan, max(plan.least, _LARGEST_SHARE) if automatic else plan.root, k + z, metric, z > 0)
    root, solved = tree.summarise(points, "kcenter-summarise", run, partial(_solve_root, settings))
    repairs *= root.depth > 0
    if not repairs and not z:
        return _widened(solved.solution, points, metric)

    best, radius, n_iter = solved.solution, np.inf, 0
    while True:
        beyond = _NEARLY_MISSED * solved.radius if n_iter < repairs else np.inf
        leaf, merge = (
            partial(_audit, tree, _as_stored(solved.solution, points), z, beyond),
            partial(_merge_audits, tree, z),
        )
        audit: Audit = run.reduce(points, "kcenter-check", leaf, merge, fan_in=plan.fan_in)
        if audit.largest[0] < radius:
            best, radius = solved.solution, float(audit.largest[0])
        elif audit.largest[0] <= solved.radius * (1 + rounding(best.centers, metric)):
            break  # no gain, and the summary is not to blame
        new = np.flatnonzero(~np.isin(audit.missed.ids, root.ids))
        if not len(new):
            break
        # The summary counts the new rows already. Counting them twice only makes the solve more careful.
        root, n_iter = Cover.join([root, Cover.of(audit.missed.rows[new], audit.missed.ids[new])]), n_iter + 1
        solved = run.call(points, "kcenter-repair", partial(_solve, settings, root, n_iter, solved.positions))
    upper = radius * (1 + rounding(best.centers, metric)) if metric.triangle else None
    return best._replace(n_iter=n_iter, upper_bound=upper, cutoff=radius if z else None)


def two_round(points: Points, k: int, metric: Metric, run: Run) -> Solution:
    """MapReduce farthest-first: k rows of each block, one union, and k rows of that.

    One pass; the last task holds k rows for each block. The radius is at most 4 times the optimum.
    """
    check_count("k", k, 1)
    union = TreePlan(k, sys.maxsize, k, fan_in(), None, points.tiling.n_blocks)
    tree = CoverTree(union, k, k, metric, True)
    solution = tree.summarise(points, "kcenter-summarise", run, partial(_traverse_union, k, metric))
    return _widened(solution, points, metric)


def _as_stored(solution: Solution, points: Points) -> np.ndarray:
    """The centers as a model measures from them: it keeps the input's units, and scaling twice rounds."""
    return points.scaling.apply(points.scaling.undo(solution.centers))


def _widened(solution: Solution, points: Points, metric: Metric) -> Solution:
    """With an upper bound that allows for the rounding in `_as_stored`."""
    if solution.upper_bound is None:
        return solution
    stored = _as_stored(solution, points)
    moved = np.flatnonzero((stored != solution.centers).any(axis=1))
    drift = metric.expand(metric.nearest(solution.centers[moved], stored).reduced.max(initial=0))
    return solution._replace(upper_bound=solution.upper_bound + 2 * float(drift))


def cover_plan(points: Points, settings: Settings) -> tuple[TreePlan, int]:
    """The tree, with several rows for each center and about two for each outlier, and the most repairs."""
    k, z, dial = settings.n_clusters, settings.n_outliers, _DIALS[settings.effort]
    leaf, root = (-(-(each * k + 2 * z) // (k + z)) for each in (dial.leaf, dial.root))
    plan = TreePlan.of(points, k + z, settings.coreset_size, effort_of(settings)._replace(leaf=leaf, root=root))
    repairs = dial.repairs if settings.max_iter == "auto" else int(settings.max_iter)
    return plan, 0 if plan.whole else repairs


def _solve_root(settings: Settings, root: Cover, census: Census, crew: Crew) -> tuple[Cover, Solved]:
    check_enough(settings.n_clusters, census.n_rows, census.n_weighted)
    if settings.n_outliers >= census.n_weighted:
        raise InputError(
            f"n_outliers is {settings.n_outliers:,}, which leaves none of the {census.n_weighted:,} rows "
            "to cluster. Use fewer."
        )
    return root, _solve(settings, root, 0, None, crew)


def _solve(settings: Settings, root: Cover, number: int, start: np.ndarray | None, crew: Crew) -> Solved:
    problem = Problem(root, settings.n_clusters, settings.n_outliers, settings.goal.metric, crew)
    # Each repair shows more of the rows that matter, so less need be allowed for those unseen.
    cautious = replace(problem, caution=_CAUTION / (1 + number))
    centers = cautious.solve(_DIALS[settings.effort].search, stream(settings.seed, _SOLVE, number), start)
    radius = float(problem.metric.expand(problem.place(centers).radius))
    return Solved(_solution(problem, centers), centers, radius)


def _traverse_union(k: int, metric: Metric, union: Cover, census: Census, crew: Crew) -> Solution:
    check_enough(k, census.n_rows, census.n_weighted)
    return _solution(Problem(union, k, 0, metric, crew), traverse(union.rows, k, metric, crew, nearest=False).picks)


def _solution(problem: Problem, centers: np.ndarray) -> Solution:
    root, (lower, upper) = problem.cover, problem.bounds(centers)
    shown = preview(Summary(root.rows, root.counts))
    return Solution(root.rows[centers], root.ids[centers], shown, 0, root.depth, lower, upper)


def _audit(tree: CoverTree, centers: np.ndarray, z: int, beyond: float, block: Block) -> Audit:
    metric = tree.metric
    # The same call on the same rows as when they are labelled, so that the cutoff parts them to the bit.
    distances = metric.expand(metric.nearest(block.rows, centers, block.crew).reduced)
    if block.weights is not None:
        distances[block.weights == 0] = 0
    far = np.flatnonzero(distances > beyond)
    far = far[np.argsort(-distances[far], kind="stable")]  # a traversal starts at the first
    size = tree.plan.least
    missed = Cover.of(block.rows[far], block.ids(far)).reduce(size, size, metric, block.crew)
    return Audit(_largest(distances, z + 1), missed)


def _merge_audits(tree: CoverTree, z: int, audits: list[Audit], node: Node) -> Audit:
    largest, missed = zip(*audits, strict=True)
    return Audit(_largest(np.concatenate(largest), z + 1), tree.merge(list(missed), node))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` largest values, of which the least comes first."""
    return np.partition(values, -count)[-count:] if len(values) >= count else values
