"""The summary for k-center and diameter: rows, each with a ball that holds the rows it stands for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.farthest import traverse
from daskclust.core.front import rounding, scattered
from daskclust.core.groups import cluster_minima
from daskclust.core.metrics import Metric

# Evenly spaced rows cover the dense parts of the data in one search, which the traversal would reach
# only after several; and they are central rows, where it finds only outer ones.
_MOST_SEEDS = 32


class Cover(NamedTuple):
    rows: np.ndarray
    ids: np.ndarray
    counts: np.ndarray
    """How many rows of the data each one stands for."""
    radii: np.ndarray
    """None of those is farther from it than this, if the triangle inequality holds."""
    apart: float = 0.0
    """The data hold ``n_balls + 1`` rows that are pairwise at least this far apart; see `reduce`."""
    depth: int = 0

    @classmethod
    def of(cls, rows: np.ndarray, ids: np.ndarray) -> "Cover":
        """Rows that stand for themselves."""
        return cls(rows, ids, np.ones(len(rows)), np.zeros(len(rows)))

    @classmethod
    def join(cls, covers: Sequence["Cover"]) -> "Cover":
        *arrays, apart, depth = zip(*covers, strict=True)
        rows, ids, counts, radii = map(np.concatenate, arrays)
        return cls(rows, ids, counts, radii, max(apart), max(depth))

    def take(self, some: np.ndarray | slice) -> "Cover":
        return Cover(self.rows[some], self.ids[some], self.counts[some], self.radii[some])

    def reduce(self, size: int, n_balls: int, metric: Metric, crew: Crew = ALONE, *, nearest: bool = False) -> "Cover":
        """At most ``size`` rows that stand for the same data, by farthest-first. The counts keep their sum.

        The traversal makes at least ``n_balls`` picks, so its radius is at most twice the least that so
        many balls can have. With ``nearest``, a row goes to its nearest pick, not just to one in that radius.
        """
        if len(self.ids) <= size:
            return self
        start = scattered(len(self.ids), int(np.clip((size - n_balls) // 4, 1, _MOST_SEEDS)))
        found = traverse(self.rows, size, metric, crew, start=start, nearest=nearest)
        k = len(found.picks)
        radii = cluster_maxima(found.labels, metric.expand(found.reduced) + self.radii, k)
        gap = metric.expand(found.gaps[n_balls - 1]) if n_balls <= len(found.gaps) else 0.0
        return Cover(
            self.rows[found.picks],
            self.ids[found.picks],
            np.bincount(found.labels, self.counts, k),
            radii * (1 + rounding(self.rows, metric)),
            max(self.apart, float(gap)),
            self.depth + 1,
        )


def cluster_maxima(labels: np.ndarray, values: np.ndarray, k: int) -> np.ndarray:
    """Each cluster's largest value, where none is negative; 0 for an empty cluster."""
    return np.maximum(-cluster_minima(labels, -values, k)[0], 0)
