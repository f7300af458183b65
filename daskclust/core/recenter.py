"""The rules that give a cluster its center, each exact for the labels that it is given."""

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.groups import Groups, cluster_costs, cluster_minima, cluster_offsets, mean_offsets
from daskclust.core.metrics import TABLE_ENTRIES
from daskclust.core.objective import Objective

# Multiply-adds that one call may spend on geometric medians or medoids, beyond a first few steps.
_WORK = 4e6


def recenter(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    goal: Objective,
    crew: Crew = ALONE,
) -> np.ndarray:
    """Free centers by the objective's rule. An empty cluster's stays where it is."""
    if goal.rule == "mean":
        return shifted(centers, mean_offsets(*cluster_offsets(rows, weights, labels, centers)), goal)
    among = Groups.by_label(labels, len(centers))
    if goal.metric.name == "manhattan":
        return _column_medians(rows, weights, among, centers, crew)
    return _geometric_medians(rows, weights, labels, among, centers, goal, crew)


def shifted(centers: np.ndarray, offsets: np.ndarray, goal: Objective) -> np.ndarray:
    """``centers + offsets``, back on the unit sphere under the cosine metric."""
    moved = centers + offsets
    if goal.metric.unit:
        lengths = np.linalg.norm(moved, axis=1, keepdims=True)
        moved = np.where(lengths > 1e-12, moved / np.maximum(lengths, 1e-12), centers)
    return moved.astype(centers.dtype)


def _column_medians(
    rows: np.ndarray, weights: np.ndarray, among: Groups, centers: np.ndarray, crew: Crew
) -> np.ndarray:
    medians, columns = centers.copy(), np.arange(rows.shape[1])

    def fill(begin: int, end: int) -> None:
        for c in range(begin, end):
            if len(members := among.list(c)):
                values = np.ascontiguousarray(rows[members].T)
                order = values.argsort(axis=1)
                running = weights[members][order].cumsum(axis=1)
                medians[c] = values[columns, order[columns, (2 * running >= running[:, -1:]).argmax(axis=1)]]

    crew.split(fill, len(centers), 300 * rows.size)
    return medians


def _geometric_medians(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    among: Groups,
    centers: np.ndarray,
    goal: Objective,
    crew: Crew,
) -> np.ndarray:
    """Weiszfeld's iteration, in Vardi and Zhang's form (2000), which can leave a center that is on a row."""
    k = len(centers)
    own = Groups.of_table(np.arange(k, dtype=np.int32)[:, None])

    def measure(medians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = goal.metric.nearest(rows, medians, crew, among=among, candidates=own)
        distances = np.sqrt(among.unsort(found.reduced))
        return distances, cluster_costs(labels, distances, weights, k)[1]

    distances, costs = measure(centers)
    for _ in range(int(np.clip(_WORK / (rows.size + 30 * len(rows)), 2, 300))):
        on = distances == 0
        sums, totals = cluster_offsets(rows, weights / np.where(on, np.inf, distances), labels, centers)
        pull = np.linalg.norm(sums, axis=1)
        free = np.maximum(pull - np.bincount(labels[on], weights[on], k), 0) / np.where(pull > 0, pull, 1)
        centers, before = shifted(centers, free[:, None] * mean_offsets(sums, totals), goal), costs
        distances, costs = measure(centers)
        if (before - costs <= 1e-13 * before).all():
            break
    # The iteration only creeps towards a median that is a row, so the nearest row is tried as it is.
    closest = cluster_minima(labels, distances, k)[1]
    return np.where(((closest >= 0) & (measure(rows[closest])[1] < costs))[:, None], rows[closest], centers)


def medoids(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, centers: np.ndarray, goal: Objective
) -> np.ndarray:
    """The position of each cluster's cheapest member, or -1 where none beats its center.

    A large cluster tries only the members nearest to its center.
    """
    among, best = Groups.by_label(labels, len(centers)), np.full(len(centers), -1)
    for c in np.flatnonzero(np.diff(among.starts)):
        members = among.list(c)
        inside = rows[members]
        now = goal.costs(goal.metric.table(inside, centers[c : c + 1]))[0]
        tried = np.argsort(now, kind="stable")[: max(16, TABLE_ENTRIES // len(members))]
        costs = np.einsum("ij,j->i", goal.costs(goal.metric.table(inside, inside[tried])), weights[members])
        if costs.min() < (now * weights[members]).sum() * (1 - 1e-9):
            best[c] = members[tried[costs.argmin()]]
    return best
