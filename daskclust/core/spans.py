"""The pair of rows farthest apart, and the balls that rule rows out of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskclust.core.cover import Cover, cluster_maxima
from daskclust.core.crew import ALONE, Crew
from daskclust.core.farthest import traverse
from daskclust.core.front import rounding, scattered
from daskclust.core.groups import Groups
from daskclust.core.metrics import TABLE_ENTRIES, Metric

_MOST_BALLS = 512
_NEAR_BALLS = 64
_SLAB_ROWS = 4096


class Span(NamedTuple):
    """Two rows. Spans compare as tuples: the longer wins, and of equals the one with the lower ids."""

    length: float
    ranks: tuple[int, int]
    """Minus the lower id, and minus the higher."""

    @property
    def ids(self) -> np.ndarray:
        return -np.array(self.ranks)


NO_SPAN = Span(-1.0, (0, 0))


def _tables(rows: np.ndarray, others: np.ndarray, metric: Metric, crew: Crew) -> Iterator[tuple[slice, np.ndarray]]:
    """Reduced distances of shape (others, rows), a slab of ``rows`` at a time."""
    step = max(16, TABLE_ENTRIES // max(1, len(others)))
    for first in range(0, len(rows), step):
        yield slice(first, first + step), metric.table(rows[first : first + step], others, crew)


def longest(a: Cover, b: Cover, metric: Metric, best: Span = NO_SPAN, crew: Crew = ALONE) -> Span:
    """The longest of ``best`` and the spans from a row of ``a`` to one of ``b``, measured in float64."""
    for slab, table in _tables(a.rows, b.rows.astype(np.float64), metric, crew):
        if (length := float(metric.expand(table.max()))) >= best.length:
            lines, columns = np.divmod(np.flatnonzero(table == table.max()), table.shape[1])
            ends = b.ids[lines], a.ids[slab][columns]
            low, high = np.minimum(*ends), np.maximum(*ends)
            best = max(best, Span(length, (-int(low.min()), -int(high[low == low.min()].min()))))
    return best


def widest_spans(balls: Cover, metric: Metric, crew: Crew = ALONE) -> np.ndarray:
    """For each ball, a length that no span from it to any of the balls exceeds."""
    out = np.empty(len(balls.rows))
    for slab, table in _tables(balls.rows, balls.rows, metric, crew):
        out[slab] = (metric.expand(table) + balls.radii[:, None]).max(axis=0)
    return (out + balls.radii) * (1 + rounding(balls.rows, metric))


def reaching(rows: np.ndarray, balls: Cover, length: float, metric: Metric, crew: Crew = ALONE) -> np.ndarray:
    """The positions of the rows that could be ``length`` from a row inside ``balls``.

    The rows are put in balls of their own first, and each of those meets only the balls far enough away.
    """
    if not len(rows):
        return np.empty(0, np.int64)
    found = traverse(rows, _NEAR_BALLS, metric, crew, start=scattered(len(rows), _NEAR_BALLS // 2), nearest=False)
    k, near = len(found.picks), metric.expand(found.reduced)
    groups, radii = Groups.by_label(found.labels, k), cluster_maxima(found.labels, near, k)
    least = (length * (1 - 3 * rounding(rows, metric)) - balls.radii).clip(0)
    short = least[:, None] - metric.expand(metric.table(rows[found.picks], balls.rows))
    limits = (least**2 if metric.squared else least).astype(np.result_type(rows, balls.rows))
    kept = np.zeros(len(rows), bool)
    for g in np.flatnonzero(short.min(axis=0) <= radii).tolist():
        members, far = groups.list(g), short[:, g] <= radii[g]
        members = members[near[members] >= short[:, g].min()]
        for slab, table in _tables(rows[members], balls.rows[far], metric, crew):
            kept[members[slab]] = (table >= limits[far, None]).any(axis=0)
    return np.flatnonzero(kept)


def enclosing(rows: np.ndarray, middle: np.ndarray, metric: Metric, crew: Crew = ALONE) -> Cover:
    """One ball around all ``rows``, from the one row of ``middle``."""
    radius = float(metric.expand(metric.table(rows, middle, crew).max())) * (1 + rounding(rows, metric))
    return Cover(middle, np.zeros(1, np.int64), np.array([float(len(rows))]), np.array([radius]))


def distinct(cover: Cover) -> Cover:
    """Of rows that are equal, the one with the lowest id."""
    order = np.argsort(cover.ids, kind="stable")
    as_bytes = cover.rows[order].view(f"V{cover.rows.shape[1] * cover.rows.itemsize}")
    return cover.take(order[np.unique(as_bytes.ravel(), return_index=True)[1]])


class BallTree(NamedTuple):
    """Rows in groups, each inside a ball."""

    members: Cover
    """Sorted by group."""
    starts: np.ndarray
    balls: Cover

    @classmethod
    def of(cls, cover: Cover, metric: Metric, crew: Crew) -> "BallTree":
        size = min(_MOST_BALLS, int(2 * np.sqrt(len(cover.ids)))) if metric.triangle else 1
        found = traverse(cover.rows, size, metric, crew)
        groups = Groups.by_label(found.labels, len(found.picks))
        radii = cluster_maxima(found.labels, metric.expand(found.reduced), len(found.picks))
        balls = cover.take(found.picks)._replace(radii=radii if metric.triangle else np.array([np.inf]))
        return cls(cover.take(groups.members), groups.starts, balls)

    def search(self, rows: Cover, best: Span, metric: Metric, most_work: float) -> tuple[Span, bool]:
        """The longest span from ``rows`` to the members, and whether all were tried.

        It gives up as soon as the distances that it needs, judged by the rows so far, exceed ``most_work``.
        """
        work, slack = 0, 1 - rounding(rows.rows, metric)
        for first in range(0, len(rows.ids), _SLAB_ROWS):
            slab = rows.take(slice(first, first + _SLAB_ROWS))
            table = metric.expand(metric.table(slab.rows, self.balls.rows))
            best = longest(slab.take(np.unique(table.argmax(axis=1))), self.balls, metric, best)
            needed = table + self.balls.radii[:, None] >= best.length * slack
            work += int(needed.sum(axis=1) @ np.diff(self.starts))
            if work * len(rows.ids) > most_work * (first + len(slab.ids)):
                return best, False
            for g in np.flatnonzero(needed.any(axis=1)):
                group = self.members.take(slice(self.starts[g], self.starts[g + 1]))
                best = longest(group, slab.take(np.flatnonzero(needed[g])), metric, best)
        return best, True
