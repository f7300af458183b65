"""Lloyd's iteration on weighted rows in memory, which looks only where something can have changed."""

import copy
import math

import numpy as np

from daskclust.core.crew import Crew
from daskclust.core.groups import Groups, cluster_costs, cluster_offsets
from daskclust.core.metrics import ROUGH, Nearest
from daskclust.core.objective import Objective
from daskclust.core.summaries import Summary
from daskclust.kernels.descent import move_centers, relabel, select_doubtful

# Stepping past the mean about halves the iterations; any stride under 2 still lowers the cost.
_OVERSHOOT = 1.7
_ROW_STATE = ("labels", "reduced", "second", "margins")
_CENTER_STATE = ("centers", "anchors", "sums", "totals", "changed", "stale")


def neighbour_count(n_columns: int) -> int:
    """The centers that a row is searched against. A cell has more faces in more dimensions."""
    return 12 if n_columns <= 3 else 18 if n_columns <= 64 else 48


class Clustering:
    """Free centers, and each row's label, kept in step.

    A row is searched only against the centers near its own, and only once their moves may have used up its
    *margin*, the distance from its nearest center to its second. Medians move as means do, with each row's
    weight divided by its distance (Weiszfeld), and that pull is renewed whenever costs are.

    After `descend`, the distances, `errors` and `cost` are those of the current centers.
    """

    def __init__(
        self,
        summary: Summary,
        centers: np.ndarray,
        goal: Objective,
        crew: Crew,
        labels: np.ndarray | None = None,
    ) -> None:
        self.rows, self.weights, self.inner = summary.points, summary.masses, summary.inner
        self.goal, self.crew, self.centers = goal, crew, centers.copy()
        n, d = self.rows.shape
        self.n_neighbours = neighbour_count(d)
        # In many dimensions a move is nearly at right angles to any one row, so it takes little of a margin.
        self.caution = min(0.7, 1 / math.sqrt(d)) if goal.metric.squared else 1.0
        self._spare, self._order = np.empty((2, n), np.int32)
        self.pulls, self.stale = self.weights, np.zeros(self.k, bool)
        if labels is None:
            self.labels, self.reduced, self.second = goal.metric.nearest(
                self.rows, centers, crew, slack=ROUGH, second=True
            )
            self.margins = goal.metric.expand(self.second) - goal.metric.expand(self.reduced)
            self._find_neighbours()
            self._add_up(renew=True)
        else:
            self.labels, self.stale[:] = labels, True
            self.reduced, self.second, self.margins = np.zeros((3, n), self.rows.dtype)
            self._renew_sums()
            self._find_neighbours()
            self._survey()

    @property
    def k(self) -> int:
        return len(self.centers)

    def copy(self) -> "Clustering":
        twin = copy.copy(self)
        for name in _ROW_STATE + _CENTER_STATE:
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def descend(self, iterations: int, tolerance: float) -> None:
        self.iterate(iterations, tolerance)
        self._survey()

    def iterate(self, iterations: int, tolerance: float) -> None:
        """Stop when moving the centers gains less than ``tolerance`` times the cost. They end on their means."""
        shifts, erosion = np.zeros((2, self.k))
        arguments = (
            self.goal.metric.unit,
            self.neighbours,
            self.caution,
            self.centers,
            shifts,
            erosion,
            self.stale,
        )
        for _ in range(iterations):
            gain = move_centers(self.anchors, self.sums, self.totals, self.changed, _OVERSHOOT, *arguments)
            self._search(erosion)
            if gain <= tolerance * self.cost:
                break
        move_centers(self.anchors, self.sums, self.totals, self.changed, 1.0, *arguments)

    def look_everywhere(self) -> None:
        """Search every row against every center, and find each center's neighbours again."""
        found = self.goal.metric.nearest(self.rows, self.centers, self.crew, slack=ROUGH, second=True)
        self._record(np.arange(len(self.rows), dtype=np.int32), found)
        self._find_neighbours()
        self._add_up()

    def move_to(self, centers: np.ndarray) -> None:
        self.centers, self.stale[:] = centers.copy(), True
        self._find_neighbours()
        self._survey()

    def split(self, clusters: np.ndarray, halves: np.ndarray) -> None:
        """Replace each of ``clusters`` by two centers, from ``halves`` of shape (clusters, 2, columns)."""
        count = len(clusters)
        self.centers[clusters] = halves[:, 0]
        added = (
            halves[:, 1],
            halves[:, 1],
            np.zeros((count, halves.shape[2])),
            np.zeros(count),
            *np.ones((2, count), bool),
        )
        for name, more in zip(_CENTER_STATE, added, strict=True):
            setattr(self, name, np.concatenate([getattr(self, name), more]))
        self._find_neighbours()
        erosion = np.zeros(self.k)
        erosion[clusters], self.changed[clusters] = np.inf, True
        self._search(erosion)

    def remove(self, clusters: np.ndarray) -> None:
        """Drop centers, and give their rows to the nearest that are left."""
        keep = np.ones(self.k, bool)
        keep[clusters] = False
        orphans, left = (
            np.flatnonzero(~keep[self.labels]).astype(np.int32),
            np.flatnonzero(keep).astype(np.int32),
        )
        among, candidates = Groups.of_table(orphans[None]), Groups.of_table(left[None])
        self._record(orphans, self._nearest(among, candidates))
        self.stale[self.neighbours[clusters]] = True
        self.labels = (np.cumsum(keep, dtype=np.int32) - 1)[self.labels]
        for name in _CENTER_STATE:
            setattr(self, name, getattr(self, name)[keep])
        self._find_neighbours()

    def utilities(self) -> np.ndarray:
        """What the cost would rise by without each center."""
        return cluster_costs(self.labels, self.goal.costs(self.second), self.weights, self.k)[1] - self.errors

    def _find_neighbours(self) -> None:
        self.neighbours = self.goal.metric.neighbours(self.centers, self.n_neighbours, self.crew)
        self._candidates, self._starts = Groups.of_table(self.neighbours), np.empty(self.k + 2, np.int64)

    def _nearest(self, among: Groups, candidates: Groups) -> Nearest:
        return self.goal.metric.nearest(
            self.rows, self.centers, self.crew, among=among, candidates=candidates, slack=ROUGH, second=True
        )

    def _search(self, erosion: np.ndarray) -> None:
        select_doubtful(self.labels, self.margins, erosion, self._spare, self._order, self._starts)
        self._record(self._order, self._nearest(Groups(self._order, self._starts[:-1]), self._candidates))

    def _record(self, order: np.ndarray, found: Nearest) -> None:
        rows = (self.labels, self.reduced, self.second, self.margins)
        clusters = (self.anchors, self.sums, self.totals, self.changed)
        relabel(self.rows, self.pulls, order, tuple(found), self.goal.metric.squared, *rows, *clusters)

    def _survey(self) -> None:
        """Search every row near which a center has moved."""
        self._search(np.where(self.stale, np.inf, 0.0))
        self.stale[:] = False
        self._add_up()

    def _add_up(self, renew: bool = False) -> None:
        self.costs = self.goal.costs(self.reduced)
        self.masses, self.errors = cluster_costs(self.labels, self.costs, self.weights, self.k)
        self.cost = self.errors.sum() + self.inner
        if self.goal.rule == "median":
            # The floor lets a center leave the row that it was seeded on.
            typical = self.errors / np.where(self.masses > 0, self.masses, 1)
            floor = np.where(typical > 0, 0.2 * typical, self.cost / self.masses.sum() or 1.0)
            self.pulls = self.weights / np.maximum(self.costs, floor[self.labels])
        if renew or self.goal.rule == "median":
            self._renew_sums()

    def _renew_sums(self) -> None:
        self.anchors, self.changed = self.centers.astype(np.float64), np.ones(self.k, bool)
        self.sums, self.totals = cluster_offsets(self.rows, self.pulls, self.labels, self.anchors)
