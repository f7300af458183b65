"""The exact farthest-first traversal (Gonzalez 1985) of rows in memory.

Distances to the picks only fall. So the rows that clear some bar now hold every pick until the radius
falls below that bar, and the rest need not be looked at until then. Applied again to those rows, this gives
nested pools, of which only the smallest is measured after every pick.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.front import APART, EVERY_ROW, Bar, Front, bar_for, refresh
from daskclust.core.metrics import Metric
from daskclust.kernels.farthest import greedy

# A pool holds about one in this many rows of the pool around it.
_POOL_SHARE = 20
_SAMPLE_ROWS = 512
_FIRST_STAGE = 48
# Below this many values a front is not worth a thread; one of this many rows stays in the cache.
_FRONT_VALUES = 1 << 16
_FRONT_ROWS = 1 << 18


@dataclass
class Walk:
    """A traversal under way. Ties go to the lowest id."""

    centers: np.ndarray
    ids: np.ndarray
    gaps: np.ndarray
    """Each center's reduced distance to those before it; infinite for the ones it starts from."""
    wanted: int
    """It is done with this many centers."""
    radius: float = 0.0
    """It is also done with the first center that is no farther than this from those before it."""

    @classmethod
    def of(cls, centers: np.ndarray, ids: np.ndarray, wanted: int, radius: float = 0.0) -> "Walk":
        return cls(centers, ids, np.full(len(ids), np.inf), wanted, radius)

    def first(self, n: int) -> "Walk":
        """The same traversal as it stood with ``n`` centers."""
        return replace(self, centers=self.centers[:n], ids=self.ids[:n], gaps=self.gaps[:n])

    def done(self, metric: Metric) -> bool:
        return len(self.ids) >= self.wanted or metric.expand(self.gaps[-1]) <= self.radius

    def measure(self, fronts: Sequence[Front], known: int, bar: Bar, metric: Metric, crew: Crew = ALONE) -> None:
        """Bring up to date the rows that clear ``bar``, which have met the first ``known`` centers."""
        refresh(fronts, self.centers, known, bar, metric, crew)
        if metric.function:  # which may round a row's distance from itself to more than 0
            for front in fronts:
                front.reduced[np.isin(front.ids, self.ids[known:])] = 0

    def front(self, rows: np.ndarray, ids: np.ndarray, bar: Bar, metric: Metric, crew: Crew = ALONE) -> Front:
        """Measure new rows against the centers, each row only for as long as it clears ``bar``."""
        front, known = Front.of(rows, ids), 0
        while known < len(self.ids):
            stage = self.first(max(_FIRST_STAGE, 6 * known))
            stage.measure([front], known, bar, metric, crew)
            known = len(stage.ids)
        return front

    def advance(self, fronts: Sequence[Front], known: int, floor: Bar, metric: Metric, crew: Crew = ALONE) -> None:
        """Pick until done or no row clears ``floor``. The rows have met the first ``known`` centers."""
        n_rows, width = sum(len(front.ids) for front in fronts), self.centers.shape[1]
        few = max(256, 32768 // (width + 13))
        if n_rows <= few:
            front = Front.join(fronts)
            self.measure([front], known, floor, metric)
            return self._pick_each(front, floor, metric)
        if len(fronts) > 1 and n_rows * width < _FRONT_VALUES * len(fronts):
            fronts = [Front.join(fronts[i : i + 8]) for i in range(0, len(fronts), 8)]
        size = min(_SAMPLE_ROWS, n_rows // 2)
        sample = Front.join([front.sample(-(-len(front.ids) * size // n_rows)) for front in fronts])
        count = int(len(sample.ids) * max(1 / _POOL_SHARE, 0.6 * few / n_rows))
        sample_known, bar = known, None
        while bar != floor and not self.done(metric):
            self.measure([sample], sample_known, APART, metric)
            sample_known, bar = len(self.ids), max(floor, bar_for([sample], count))
            self.measure(fronts, known, bar, metric, crew)
            pool = crew.map(partial(Front.above, bar=bar), fronts)
            if sum(len(front.ids) for front in pool) < n_rows:
                self.advance(pool, len(self.ids), bar, metric, crew)
            else:
                self._pick_each(Front.join(pool), bar, metric)
            if len(self.ids) == sample_known:  # a function rounded these rows otherwise in the sample
                sample.reduced[sample.clearing(bar)] = 0

    def _pick_each(self, front: Front, floor: Bar, metric: Metric) -> None:
        """Measure every row that clears ``floor`` after each pick."""
        if self.done(metric):
            return
        live = front.clearing(floor)
        room = min(len(live), self.wanted - len(self.ids))
        picks, gaps, count = np.empty(room, np.int64), np.empty(room), 0
        if not metric.function:
            form, limit = metric.form, front.limit(floor)
            count = greedy(front.rows, form, metric.p, front.reduced, floor.reduced, limit, live, picks, gaps)
        while metric.function and count < room and len(live):
            pick = live[front.reduced[live].argmax()]
            picks[count], gaps[count] = pick, front.reduced[pick]
            distances = metric.table(front.rows[live], front.rows[pick : pick + 1])[0]
            front.reduced[live] = np.minimum(front.reduced[live], distances)
            front.reduced[pick] = 0
            live, count = front.clearing(floor), count + 1
        count = min(count, int(np.count_nonzero(metric.expand(gaps[:count]) > self.radius)) + 1)
        self.centers = np.concatenate([self.centers, front.rows[picks[:count]]])
        self.ids = np.concatenate([self.ids, front.ids[picks[:count]]])
        self.gaps = np.concatenate([self.gaps, gaps[:count]])


class Traversed(NamedTuple):
    """The result of `traverse`. Distances are reduced, and float64."""

    picks: np.ndarray
    """Positions, in the order picked."""
    labels: np.ndarray
    """Each row's nearest pick, as a place in ``picks``."""
    reduced: np.ndarray
    gaps: np.ndarray
    """The covering radius before each pick that is not in the start, and after the last."""


def traverse(
    rows: np.ndarray,
    n: int,
    metric: Metric,
    crew: Crew = ALONE,
    *,
    start: np.ndarray | None = None,
    nearest: bool = True,
) -> Traversed:
    """Pick rows, each the farthest from those before, until there are ``n`` or every row coincides with one.

    The picks begin with the positions in ``start``, by default 0. Without ``nearest``, a row is labelled
    with any pick within the final covering radius, which spares most rows a last search.
    """
    whole = Front.of(rows, np.arange(len(rows)))
    if not len(rows):
        return Traversed(whole.ids, whole.labels, whole.reduced, np.zeros(1))
    start = whole.ids[:1] if start is None else start
    fronts = [Front(*(field[i : i + _FRONT_ROWS] for field in whole)) for i in range(0, len(rows), _FRONT_ROWS)]
    walk = Walk.of(rows[start], start, n + 1)
    walk.measure(fronts, 0, EVERY_ROW, metric, crew)
    walk.advance(fronts, len(start), APART, metric, crew)
    gaps = np.append(walk.gaps, 0.0)[len(start) : n + 1]
    walk = walk.first(n)
    walk.measure(fronts, len(start), APART if nearest else Bar(float(gaps[-1]), 1), metric, crew)
    whole.labels[walk.ids], whole.reduced[walk.ids] = np.arange(len(walk.ids)), 0
    return Traversed(walk.ids, whole.labels, whole.reduced, gaps)
