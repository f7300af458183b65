"""Swap search for centers that are rows, with no table of all pairs."""

import numpy as np

from daskclust.core.crew import Crew
from daskclust.core.effort import Effort
from daskclust.core.groups import Groups, cluster_costs
from daskclust.core.metrics import TABLE_ENTRIES
from daskclust.core.objective import Objective
from daskclust.core.summaries import Summary
from daskclust.kernels.swaps import best_swaps

_BATCH = 96
_MOST_SWEEPS = 30


class _Medoids:
    """Centers that are rows, with every row's cost at its nearest and its second."""

    def __init__(self, summary: Summary, picks: np.ndarray, goal: Objective, crew: Crew) -> None:
        self.rows, self.weights, self.goal, self.crew = summary.points, summary.masses, goal, crew
        self.picks = picks.copy()
        self.labels, self.costs, self.second = self._search(self.rows)
        self._add_up()

    def price(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each candidate saves, and the center that it replaces."""
        savings, leaving = np.empty(len(candidates)), np.zeros(len(candidates), np.int64)
        step = max(6, min(24, TABLE_ENTRIES // len(self.rows) // 6 * 6))

        def fill(begin: int, end: int) -> None:
            for first in range(begin, end, step):
                part = slice(first, min(end, first + step))
                table = self._table(candidates[part])
                if len(self.picks) == 1:
                    savings[part] = self.cost - np.einsum("ij,j->i", table, self.weights)
                else:
                    state = (self.weights, self.labels, self.costs, self.second, self.losses)
                    best_swaps(table, *state, savings[part], leaving[part])

        self.crew.split(fill, len(candidates), len(candidates) * len(self.rows) * (self.rows.shape[1] + 20))
        return savings, leaving

    def swap(self, center: int, row: int) -> None:
        table = self._table(np.array([self.picks[center], row]))
        touched = np.flatnonzero(table.min(axis=0) <= self.second * (1 + 1e-3))
        self.picks[center] = row
        self.labels[touched], self.costs[touched], self.second[touched] = self._search(self.rows[touched])
        self._add_up()

    def _table(self, candidates: np.ndarray) -> np.ndarray:
        return self.goal.costs(self.goal.metric.table(self.rows, self.rows[candidates]))

    def _search(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = self.goal.metric.nearest(rows, self.rows[self.picks], self.crew, second=True)
        return found.labels, self.goal.costs(found.reduced), self.goal.costs(found.second)

    def _add_up(self) -> None:
        errors = cluster_costs(self.labels, self.costs, self.weights, len(self.picks))[1]
        self.losses = cluster_costs(self.labels, self.second, self.weights, len(self.picks))[1] - errors
        self.cost = errors.sum()


def swap_search(
    summary: Summary, picks: np.ndarray, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> tuple[np.ndarray, float]:
    """Swap a center for a row while that lowers the cost. Returns the centers' positions and the cost.

    Where the effort allows, every row is tried, and no single swap improves the result: for k-median that is
    within 5x of the optimum on these rows (Arya et al., 2004). Otherwise each sweep tries the rows nearest to
    the centers, and a random draw of the others.
    """
    state, n = _Medoids(summary, picks, goal, crew), len(summary.points)
    count = int(max(effort.swap_work / n, effort.search // 2 * len(picks)))
    for _ in range(_MOST_SWEEPS):
        before, candidates = state.cost, rng.permutation(n if count >= n else _promising(state, count, rng))
        for first in range(0, len(candidates), _BATCH):
            batch = candidates[first : first + _BATCH]
            savings = state.price(batch)[0]
            for i in np.argsort(-savings, kind="stable")[: np.count_nonzero(savings > 1e-7 * state.cost)]:
                (saving,), (center,) = state.price(batch[i : i + 1])  # an earlier swap may have changed it
                if saving > 1e-7 * state.cost:
                    state.swap(center, batch[i])
        crew.report(state.cost)
        if before - state.cost <= (0 if count >= n else 10 * effort.tolerance * before):
            break
    return state.picks, state.cost


def _promising(state: _Medoids, count: int, rng: np.random.Generator) -> np.ndarray:
    by_cost = np.argsort(state.costs, kind="stable")
    among = Groups.by_label(state.labels[by_cost], len(state.picks))
    rank = np.arange(len(by_cost)) - np.repeat(among.starts[:-1], np.diff(among.starts))
    near = by_cost[among.members[rank <= 0.7 * count / len(state.picks)]]
    return np.union1d(near, rng.integers(len(by_cost), size=int(0.3 * count)))
