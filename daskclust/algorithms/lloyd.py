"""Lloyd's iteration over all rows, one pass a step."""

from functools import partial
from typing import NamedTuple

import numpy as np

from daskclust.algorithms.coreset import with_enough_rows
from daskclust.algorithms.model import Solution
from daskclust.algorithms.plan import TreePlan, effort_of, stream
from daskclust.algorithms.settings import Settings, check_enough
from daskclust.core.crew import Crew
from daskclust.core.groups import cluster_costs, cluster_minima, cluster_offsets, mean_offsets
from daskclust.core.objective import Objective
from daskclust.core.recenter import medoids, recenter, shifted
from daskclust.core.summaries import Summary, sensitivity
from daskclust.passes import Node, Run
from daskclust.passes.events import Improved
from daskclust.points import Block, Census, Points

_SAMPLE = 6
_ROUNDING = 1e-13


class _Totals(NamedTuple):
    cost: float
    weights: np.ndarray
    far_costs: np.ndarray
    far_rows: np.ndarray
    far_ids: np.ndarray
    """Each cluster's costliest row, to which a center with no rows can move."""
    members: np.ndarray | Summary
    """For means, each cluster's sum of offsets from its center. For other rules, its rows or a sample of them."""


class _Step(NamedTuple):
    cost: float
    """Of the centers before the step."""
    centers: np.ndarray
    ids: np.ndarray | None
    settled: bool


def lloyd(points: Points, start: Solution, settings: Settings, max_iter: int, run: Run) -> Solution:
    """Assign every row and re-center every cluster, up to ``max_iter`` times.

    Means are exact, and stop when their squared shifts add up to ``tol`` times the mean variance of a column.
    Medians and medoids are exact while the data fit the root summary; beyond that they come from a sample of
    each cluster. They stop when the cost falls by less than ``tol`` of itself, and a step that raised it is undone.
    """
    goal, k = settings.goal, len(start.centers)
    plan = TreePlan.of(points, k, "auto", effort_of(settings)) if goal.rule != "mean" else None
    now, previous, cost = start, start, np.inf
    for n_iter in range(1, max_iter + 1):
        step = run.reduce(
            points,
            f"{goal.name}-refine",
            partial(_leaf, goal, now.centers, plan, settings.seed),
            partial(_merge, goal, now.centers, plan, settings.seed),
            finish=partial(_step, goal, now.centers, now.ids, settings.tol),
            fan_in=plan.fan_in if plan else None,
        )
        run.emit(Improved(f"{goal.name}-refine", step.cost))
        if plan and step.cost > cost:
            return previous._replace(n_iter=n_iter)
        # With the labels fixed, means still wobble in their last bits.
        stalled = step.cost >= cost * (1 - max(_ROUNDING, settings.tol if plan else 0))
        previous, cost = now, step.cost
        now = now._replace(centers=step.centers, ids=step.ids, n_iter=n_iter)
        if step.settled or stalled:
            break
    return now


def _sample(
    whole: Summary, labels: np.ndarray, costs: np.ndarray, k: int, size: int, rng: np.random.Generator
) -> Summary:
    size = max(size, 2 * k)
    return whole if len(whole.points) <= size else whole.keep(*sensitivity(whole.weights, labels, costs, k, size, rng))


def _leaf(goal: Objective, centers: np.ndarray, plan: TreePlan | None, seed: int, block: Block) -> _Totals:
    block, k = block.weighted(), len(centers)
    labels, reduced, _ = goal.metric.nearest(block.rows, centers, block.crew)
    costs = goal.costs(reduced)
    weights, errors = cluster_costs(labels, costs, block.weights, k)
    least, far = cluster_minima(labels, -costs, k)
    far_rows, far_ids = np.zeros(centers.shape), np.zeros(k, np.int64)
    far_rows[far >= 0], far_ids[far >= 0] = block.rows[far[far >= 0]], block.ids(far[far >= 0])
    members: np.ndarray | Summary
    if plan is None:
        members = cluster_offsets(block.rows, block.weights, labels, centers)[0]
    else:
        whole = Summary(block.rows, block.weights, block.ids(np.arange(len(labels))))
        members = _sample(whole, labels, costs, k, plan.leaf_size(block.length), stream(seed, _SAMPLE, 0, block.index))
    return _Totals(float(errors.sum()), weights, -least, far_rows, far_ids, members)


def _merge(
    goal: Objective, centers: np.ndarray, plan: TreePlan | None, seed: int, parts: list[_Totals], node: Node
) -> _Totals:
    costs, weights, far_costs, far_rows, far_ids, members = zip(*parts, strict=True)
    far = np.argmax(far_costs, axis=0), np.arange(len(centers))
    merged = np.sum(members, axis=0) if plan is None else Summary.union(members)
    if plan and len(merged.points) > plan.limit:
        labels, reduced, _ = goal.metric.nearest(merged.points, centers)
        merged = _sample(merged, labels, goal.costs(reduced), len(centers), plan.root, stream(seed, _SAMPLE, *node))
    farthest = [np.stack(field)[far] for field in (far_costs, far_rows, far_ids)]
    return _Totals(sum(costs), np.sum(weights, axis=0), farthest[0], farthest[1], farthest[2], merged)


def _step(
    goal: Objective,
    centers: np.ndarray,
    ids: np.ndarray | None,
    tol: float,
    totals: _Totals,
    census: Census,
    crew: Crew,
) -> _Step:
    check_enough(len(centers), census.n_rows, census.n_weighted)
    members, enough = totals.members, 0.0
    if not isinstance(members, Summary):
        offsets = mean_offsets(members, totals.weights)
        moved, means = shifted(centers, offsets, goal), centers + offsets
        between = np.square(means - np.average(means, axis=0, weights=totals.weights)).sum(axis=1)
        spread = totals.cost - np.einsum("ij,ij", members, offsets) + (totals.weights * between).sum()
        enough = tol * max(spread, 0) / totals.weights.sum() / centers.shape[1]
    else:
        labels = goal.metric.nearest(members.points, centers, crew).labels
        if ids is None or members.ids is None:
            moved = recenter(members.points, members.masses, labels, centers, goal, crew)
        else:
            best = medoids(members.points, members.masses, labels, centers, goal)
            moved = np.where(best[:, None] < 0, centers, members.points[best])
            ids = np.where(best < 0, ids, members.ids[best])
    empty = np.flatnonzero(totals.weights == 0)
    donors = np.argsort(-totals.far_costs, kind="stable")[: min(len(empty), np.count_nonzero(totals.far_costs > 0))]
    moved[empty[: len(donors)]] = totals.far_rows[donors]
    if ids is not None:
        ids[empty[: len(donors)]] = totals.far_ids[donors]
    settled = not len(donors) and np.square(moved - centers, dtype=np.float64).sum() <= enough
    return _Step(totals.cost, moved, ids, bool(settled))


def snap_to_rows(points: Points, centers: np.ndarray, goal: Objective, run: Run) -> Solution:
    """The row nearest to each center. One pass."""
    _, rows, ids = run.reduce(
        points,
        f"{goal.name}-snap",
        partial(_closest, goal, centers),
        _closer,
        finish=partial(with_enough_rows, len(centers)),
    )
    return Solution(rows, ids)


def _closest(goal: Objective, centers: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    block = block.weighted()
    if not len(block.rows):
        return np.full(len(centers), np.inf), centers, np.zeros(len(centers), np.int64)
    where, reduced, _ = goal.metric.nearest(centers, block.rows, block.crew)
    return reduced, block.rows[where], block.ids(where)


def _closer(parts: list[tuple[np.ndarray, ...]], _: Node) -> tuple[np.ndarray, ...]:
    fields = [np.stack(field) for field in zip(*parts, strict=True)]
    return tuple(field[fields[0].argmin(axis=0), np.arange(field.shape[1])] for field in fields)
