"""Breathing (Fritzke, 2020): add centers where they gain most, drop the least useful, keep what lowers the cost."""

import numpy as np

from daskclust.core.clustering import Clustering
from daskclust.core.effort import Effort
from daskclust.core.groups import Groups, cluster_costs, cluster_offsets, mean_offsets
from daskclust.core.metrics import ROUGH
from daskclust.core.recenter import shifted
from daskclust.kernels.sampling import draw_pairs


def breathe(best: Clustering, rounds: int, effort: Effort, rng: np.random.Generator) -> Clustering:
    """Up to ``rounds`` breaths, each shallower after one that failed."""
    k = best.k
    depth, failures, tolerance = min(k, max(3, k // 10)), 0, effort.tolerance
    rough = tolerance * max(1, 4000 / len(best.rows))  # with few rows, one that changes sides is a large gain
    for _ in range(rounds if k > 1 else 0):
        gains, halves = _try_splits(best, rng)
        if gains.max() <= effort.hope * best.utilities().min():
            break
        # Noise makes a round that follows a failure try other clusters.
        chosen = np.argsort(-gains * rng.lognormal(0, min(0.15 * failures, 0.6), k), kind="stable")[:depth]
        chosen = chosen[gains[chosen] > 0]
        trial = best.copy()
        trial.split(chosen, halves[chosen])
        trial.descend(8, 10 * rough)
        trial.remove(_least_useful(trial, len(chosen)))
        trial.descend(20, 2 * rough)
        gained = best.cost - trial.cost
        if gained > 0:
            best = trial
            best.crew.report(best.cost)
        if gained < 3 * tolerance * best.cost:
            failures += 1
            if failures > min(effort.patience, k // 4) and depth <= max(2, k // 100):
                break
            depth = max(1 + failures % 2, depth * 2 // 3)
    return best


def _try_splits(state: Clustering, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split every cluster in two from k-means++ seeds. Returns what that gains, and the halves' centers.

    The gain tells two merged clusters from one large round one, which a cluster's cost alone does not.
    """
    k, rows, goal = state.k, state.rows, state.goal
    pairs = np.zeros((k, 2), np.int64)
    marks = rng.random((k, 2)) * np.column_stack([state.masses, state.errors])
    draw_pairs(state.labels, state.costs, state.weights, marks, pairs)
    halves = rows.take(pairs.ravel(), axis=0)
    among, own = (
        Groups.by_label(state.labels, k),
        Groups.of_table(np.arange(2 * k, dtype=np.int32).reshape(k, 2)),
    )
    found = goal.metric.nearest(rows, halves, state.crew, among=among, candidates=own, slack=ROUGH)
    halves = shifted(
        halves, mean_offsets(*cluster_offsets(rows, state.pulls, found.labels, halves, among.members)), goal
    )
    found = goal.metric.nearest(rows, halves, state.crew, among=among, candidates=own, slack=ROUGH)
    errors = cluster_costs(found.labels, goal.costs(found.reduced), state.weights[among.members], 2 * k)[1]
    return state.errors - errors[::2] - errors[1::2], halves.reshape(k, 2, -1)


def _least_useful(state: Clustering, count: int) -> np.ndarray:
    """Two centers close together each look useless alone, so a chosen center's nearest is spared."""
    ranked, nearest = np.argsort(state.utilities(), kind="stable").tolist(), state.neighbours[:, 1].tolist()
    chosen: dict[int, None] = {}
    spared = set()
    for c in ranked:
        if c not in spared:
            chosen[c] = None
            spared.add(nearest[c])
            if len(chosen) == count:
                break
    return np.array([*chosen, *(c for c in ranked if c not in chosen)][:count])
