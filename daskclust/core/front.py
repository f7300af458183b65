"""Rows with their distances to a growing set of centers, measured again only when they could matter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.groups import Groups
from daskclust.core.metrics import TABLE_ENTRIES, Metric
from daskclust.kernels import farthest as kernels

# Sorting rows by cluster costs about as much as this many distances a row.
_FEW_CENTERS = 32
# Smaller clusters leave most lanes of a tile empty.
_FEWEST_PER_CLUSTER = 24
_MOST_CANDIDATES = 1 << 24


class Bar(NamedTuple):
    """A place in the order of rows: the farthest first, and of equals the lowest id."""

    reduced: float
    rank: int
    """Minus the highest id that clears the bar from exactly its distance."""


EVERY_ROW = Bar(-1.0, 0)
APART = Bar(0.0, 1)
"""Cleared by the rows that coincide with no center."""


def rounding(rows: np.ndarray, metric: Metric) -> float:
    """A bound on the relative error of a distance measured in the type of ``rows``."""
    dtype = np.float32 if metric.function else rows.dtype
    return 2 * (rows.shape[1] + 64) * float(np.finfo(dtype).eps)


class Front(NamedTuple):
    """Rows in order of id, each with a center and the reduced distance to it in float64.

    That center is the nearest as of the row's last `refresh`, so the distance is an upper bound.
    """

    rows: np.ndarray
    ids: np.ndarray
    reduced: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, ids: np.ndarray) -> "Front":
        return cls(rows, ids, np.full(len(rows), np.inf), np.zeros(len(rows), np.int32))

    @classmethod
    def join(cls, fronts: Sequence["Front"]) -> "Front":
        whole = cls(*map(np.concatenate, zip(*fronts, strict=True)))
        return whole if (whole.ids[:-1] < whole.ids[1:]).all() else whole.take(np.argsort(whole.ids))

    def take(self, positions: np.ndarray) -> "Front":
        positions = positions.astype(np.intp, copy=False)
        return Front(*(field.take(positions, axis=0) for field in self))

    def sample(self, size: int) -> "Front":
        """Up to ``size`` rows, one from each equal stretch."""
        return self.take(scattered(len(self.ids), size))

    def limit(self, bar: Bar) -> int:
        """The rows before this position win a tie with ``bar``."""
        return int(self.ids.searchsorted(-bar.rank, "right"))

    def clearing(self, bar: Bar) -> np.ndarray:
        """The positions of the rows that clear ``bar``."""
        out = np.empty(len(self.ids), np.int32)
        return out[: kernels.clearing(self.reduced, bar.reduced, self.limit(bar), out)]

    def above(self, bar: Bar) -> "Front":
        return self.take(self.clearing(bar))


def scattered(n: int, size: int) -> np.ndarray:
    """Up to ``size`` rising positions below ``n``. They are irregular, so no period in the rows hides any."""
    size = min(n, size)
    edges = np.arange(size + 1) * n // max(size, 1)
    golden = np.arange(size) * 0.6180339887498949 % 1
    return edges[:-1] + (golden * np.diff(edges)).astype(np.int64)


def bar_for(fronts: Sequence[Front], count: int) -> Bar:
    """The bar that ``count`` rows clear, which is at least 1; `APART` if fewer clear that."""
    reduced = np.concatenate([front.reduced for front in fronts])
    if count >= len(reduced):
        return APART
    value = np.partition(reduced, -count)[-count]
    tied = np.concatenate([front.ids[front.reduced == value] for front in fronts])
    place = count - np.count_nonzero(reduced > value) - 1
    return max(APART, Bar(float(value), -int(np.partition(tied, place)[place])))


def refresh(
    fronts: Sequence[Front], centers: np.ndarray, known: int, bar: Bar, metric: Metric, crew: Crew = ALONE
) -> None:
    """Give each row that clears ``bar`` its nearest center. Those rows have met the first ``known``."""
    k = len(centers)
    if known == k:
        return
    woken = crew.map(lambda front: front.clearing(bar), fronts)
    everyone = Groups(np.arange(known, k, dtype=np.int32), np.array([0, k - known]))
    candidates, own = None, [np.empty(len(positions), np.int32) for positions in woken]
    n_woken = sum(map(len, woken))
    if k - known > _FEW_CENTERS and n_woken > _FEWEST_PER_CLUSTER * _FEW_CENTERS:
        reach = np.full((len(fronts), k), -1.0)
        crew.map(
            lambda i: kernels.reaches(woken[i], fronts[i].labels, fronts[i].reduced, own[i], reach[i]),
            range(len(fronts)),
        )
        if n_woken > _FEWEST_PER_CLUSTER * np.count_nonzero(reach.max(axis=0) >= 0):
            candidates = _rivals(centers, known, reach.max(axis=0), metric, crew)

    def search(i: int) -> None:
        front, among = fronts[i], Groups(woken[i], np.array([0, len(woken[i])]))
        if not len(among.members):
            return
        if candidates is not None:
            order = Groups.by_label(own[i], k)
            among = Groups(woken[i].take(order.members), order.starts)
        if k - known == 1 and not metric.function:  # one center needs no search
            rivals, rough = np.full(len(woken[i]), known, np.int32), np.zeros(len(woken[i]), centers.dtype)
        else:
            spare, lists = crew if len(fronts) == 1 else ALONE, candidates or everyone
            rivals, rough, _ = metric.nearest(front.rows, centers, spare, among=among, candidates=lists)
        if metric.function:
            nearer = rough < front.reduced[among.members]
            front.labels[among.members[nearer]] = rivals[nearer]
            front.reduced[among.members[nearer]] = rough[nearer]
        else:
            kernels.adopt(
                front.rows, centers, metric.form, metric.p, among.members, rivals, rough,
                1 + rounding(centers, metric), front.labels, front.reduced,
            )  # fmt: skip

    crew.map(search, range(len(fronts)))


def _rivals(centers: np.ndarray, known: int, reach: np.ndarray, metric: Metric, crew: Crew) -> Groups | None:
    """For each center itself, then the later ones that could take a row in its ``reach``; None if too many.

    A row has met every center up to its own, and by the triangle inequality it cannot prefer one that is
    more than twice as far from its own as it is.
    """
    used, later = np.flatnonzero(reach >= 0), np.arange(known, len(centers), dtype=np.int32)
    factor = (4 if metric.squared else 2) * (1 + rounding(centers, metric))
    step = max(1, TABLE_ENTRIES // len(later))
    lists, sizes = [], np.zeros(len(centers) + 1, np.int64)
    for first in range(0, len(used), step):
        some = used[first : first + step]
        near = np.ones((len(some), len(later) + 1), bool)
        np.greater(later, some[:, None].astype(np.int32), out=near[:, 1:])
        if metric.triangle:
            limits = (factor * reach[some, None]).astype(centers.dtype)
            near[:, 1:] &= metric.table(centers[known:], centers[some], crew) <= limits
        lines, columns = np.divmod(np.flatnonzero(near), near.shape[1])
        lists.append(np.where(columns > 0, columns + (known - 1), some[lines]).astype(np.int32))
        sizes[some + 1] = np.bincount(lines)
        if sizes.sum() > _MOST_CANDIDATES:
            return None
    return Groups(np.concatenate(lists), sizes.cumsum())
