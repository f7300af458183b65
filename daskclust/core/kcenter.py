"""k-center on a summary: farthest-first or a disk cover, then local search. Centers are positions in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskclust.core.cover import Cover
from daskclust.core.crew import Crew
from daskclust.core.disks import Pairs, greedy_disks
from daskclust.core.farthest import traverse
from daskclust.core.front import rounding, scattered
from daskclust.core.groups import Groups, cluster_minima
from daskclust.core.metrics import Metric

_MOST_DISK_ROWS = 3000
_MOST_SEARCHED_CLUSTERS = 8192
_RECENTER_STEPS = 12


class Search(NamedTuple):
    """How hard the local search tries."""

    rounds: int
    work: float
    """Operations in one round."""
    finest: float
    """It ends when it cannot shrink the radius by this share."""
    candidates: int
    """Rows that may become centers, for each center."""


class Placement(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    reduced: np.ndarray
    radius: float
    """The largest of ``reduced``, which includes the margins, with the outliers left out."""


@dataclass(frozen=True)
class Problem:
    cover: Cover
    k: int
    n_outliers: int
    metric: Metric
    crew: Crew
    caution: float = 0.0
    """The share of each ball's squared radius, or of half its radius, that counts towards its distance.

    Without it the search fits the rows of the summary so closely that the rows they stand for stick out.
    """

    def solve(self, search: Search, rng: np.random.Generator, start: np.ndarray | None = None) -> np.ndarray:
        """``k`` distinct centers, or as many as there are. They never do worse than farthest-first's."""
        rows = self.cover.rows
        n_candidates = max(64 * search.candidates, min(search.candidates * self.k, (1 << 26) // self.k))
        order = traverse(rows, max(self.k, n_candidates // 2), self.metric, self.crew, nearest=False).picks
        if len(order) < self.k:
            return order
        best = self.place(order[: self.k])
        for centers in [start] if start is not None else self._disk_covers():
            best = _better(best, self.place(centers))
        best = self._recentered(self.place(self._completed(best.centers)))
        if self.k <= _MOST_SEARCHED_CLUSTERS and best.radius > 0:
            candidates = np.concatenate([order, best.centers, scattered(len(rows), n_candidates)])
            best = self._recentered(self._swapped(best, order, np.unique(candidates), search, rng))
        return self._completed(best.centers)

    def place(self, centers: np.ndarray) -> Placement:
        found = self.metric.nearest(self.cover.rows, self.cover.rows[centers], self.crew)
        found.reduced[centers] = 0
        reduced = found.reduced + self.margins
        return Placement(centers, found.labels, reduced, self._largest(reduced))

    @cached_property
    def margins(self) -> np.ndarray:
        return self.caution * (self.cover.radii**2 if self.metric.squared else self.cover.radii / 2)

    def bounds(self, centers: np.ndarray) -> tuple[float, float] | tuple[None, None]:
        """The least radius that any k centers can have on the data, and the most that these have.

        Of k + z + 1 rows that are pairwise r apart, two share a center and are no outliers.
        """
        if not self.metric.triangle:
            return None, None
        rows, n_balls = self.cover.rows, self.k + self.n_outliers
        gap = self.metric.expand(traverse(rows, n_balls, self.metric, self.crew, nearest=False).gaps[-1])
        reach = self._largest(
            self.metric.expand(self.metric.nearest(rows, rows[centers], self.crew).reduced) + self.cover.radii
        )
        error = rounding(rows, self.metric)
        return float(max(gap, self.cover.apart)) / 2 * (1 - error), reach * (1 + error)

    def _largest(self, values: np.ndarray) -> float:
        """The largest value once the largest are left out, as far as their counts sum to the outliers."""
        if not self.n_outliers:
            return float(values.max())
        top = np.argsort(-values)
        place = self.cover.counts[top].cumsum().searchsorted(self.n_outliers, "right")
        return float(values[top[place]]) if place < len(top) else 0.0

    def _completed(self, centers: np.ndarray) -> np.ndarray:
        """Without repeats, and topped up to ``k`` by farthest-first."""
        rows = self.cover.rows
        centers = np.unique(centers)
        centers = centers[np.sort(traverse(rows[centers], len(centers), self.metric, nearest=False).picks)]
        if len(centers) == self.k:
            return centers
        return traverse(rows, self.k, self.metric, self.crew, start=centers, nearest=False).picks

    def _disk_covers(self) -> list[np.ndarray]:
        if not self.n_outliers:
            return []
        n_balls, counts = self.k + self.n_outliers, self.cover.counts
        size = n_balls + max(4 * self.k, 512)
        if min(size, len(counts)) <= _MOST_DISK_ROWS:
            numbered = self.cover._replace(ids=np.arange(len(counts)))
            small = numbered.reduce(size, n_balls, self.metric, self.crew, nearest=True)
            chosen, counts, spare = small.ids, small.counts, self.n_outliers
        else:  # too many for a table, so a sample by weight stands in, with its share of the outliers
            drawn = counts.cumsum().searchsorted(scattered(int(counts.sum()), _MOST_DISK_ROWS), "right")
            spare = int(self.n_outliers * len(drawn) / counts.sum())
            chosen, counts = np.unique(drawn, return_counts=True)
        rows = self.cover.rows[chosen]
        table = self.metric.expand(self.metric.table(rows, rows, self.crew))
        return [chosen[centers] for centers in greedy_disks(table, counts.astype(float), self.k, spare)]

    def _recentered(self, best: Placement) -> Placement:
        """Move each center to the member that is nearest to all the others, until the radius stays."""
        while best.radius > 0:
            moved = self.place(self._middles(best))
            if moved.radius >= 0.99 * best.radius:
                return _better(moved, best)
            best = moved
            self.crew.report(self.metric.expand(best.radius))
        return best

    def _middles(self, placed: Placement) -> np.ndarray:
        """For all clusters at once: try the member nearest to the rim found so far, and add its farthest."""
        inliers = np.flatnonzero(placed.reduced <= placed.radius)
        groups = Groups.by_label(placed.labels[inliers], self.k)
        members = inliers[groups.members]
        among, labels = Groups(members.astype(np.int32), groups.starts), placed.labels[members]
        own, rows = Groups.of_table(np.arange(self.k, dtype=np.int32)[:, None]), self.cover.rows

        def distances(to: np.ndarray) -> np.ndarray:
            found = self.metric.nearest(rows, rows[to], self.crew, among=among, candidates=own)
            return found.reduced + self.margins[members]

        middles, radii = placed.centers.copy(), np.full(self.k, np.inf)
        tried, from_rim = placed.centers, np.zeros(len(members))
        for _ in range(_RECENTER_STEPS):
            negated, rim = cluster_minima(labels, -distances(tried), self.k)
            better = (-negated < radii) & (rim >= 0)
            middles[better], radii[better] = tried[better], -negated[better]
            from_rim = np.maximum(from_rim, distances(members[rim]))
            least, where = cluster_minima(labels, from_rim, self.k)
            if (least >= radii).all():
                break
            tried = members[where]
        return middles

    def _swapped(
        self,
        best: Placement,
        order: np.ndarray,
        candidates: np.ndarray,
        search: Search,
        rng: np.random.Generator,
    ) -> Placement:
        """Ask for ever smaller radii. Each is a set cover of a few rows, joined by those that it misses."""
        rows, power = self.cover.rows, 2 if self.metric.squared else 1
        pairs, is_client = Pairs(rows[candidates], self.metric, self.crew), np.zeros(len(rows), bool)
        shrink, reach, trial = 0.06, np.inf, best
        fresh = order[best.reduced[order] <= best.radius][: 4 * self.k]
        for _ in range(search.rounds):
            if best.radius <= reach:
                reach = best.radius * (1 - shrink) ** power
            missed = np.flatnonzero((trial.reduced >= reach) & (trial.reduced <= trial.radius) & ~is_client)
            if len(missed):
                spread = traverse(rows[missed], self.k + 32, self.metric, nearest=False).picks
                fresh = np.union1d(fresh, missed[spread])
            if not pairs.add(rows[fresh], self.margins[fresh], best.radius):
                break
            is_client[fresh], fresh = True, fresh[:0]
            found = pairs.cover(candidates.searchsorted(trial.centers), reach, search.work, rng)
            if found is None:
                shrink, reach, trial = shrink / 2, np.inf, best
            else:
                trial = self.place(candidates[found])
                if trial.radius < best.radius:
                    best = trial
                    self.crew.report(self.metric.expand(best.radius))
            if shrink < search.finest or best.radius == 0:
                break
        return best


def _better(first: Placement, second: Placement) -> Placement:
    return second if second.radius < first.radius else first
