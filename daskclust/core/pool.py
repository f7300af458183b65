"""What one sweep of a farthest-first traversal keeps of the rows, and the picks that it proves.

A sweep keeps the rows that clear a bar, so picks are exact while they clear it too. On separated clusters
that is soon over: one cluster fills the pool, and one pick empties it. So a sweep can also cut space into
regions, keep the farthest and the outermost rows of each, and bound the rest by a ball.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskclust.core.cover import cluster_maxima
from daskclust.core.crew import Crew
from daskclust.core.farthest import Walk, traverse
from daskclust.core.front import APART, Bar, Front, bar_for, rounding
from daskclust.core.groups import cluster_offsets, mean_offsets
from daskclust.core.metrics import Metric

_REGIONS = (64, 256)
# Balls bound nothing unless they are this much smaller than the covering radius. Nor do they in many
# dimensions, where most rows are near the rim: the typical row must be this much nearer to the middle.
_USEFUL_RATIO = 0.5


class Sweep(NamedTuple):
    """What to keep of each block."""

    bar: Bar
    quota: int
    """The most rows that may clear the bar; it is raised for a block that has more."""
    anchors: np.ndarray | None = None
    """The middle of each region."""
    extra: int = 0
    """Rows to keep for the sake of the regions."""


class Pool(NamedTuple):
    """The rows kept, and what is known of the rest."""

    fronts: list[Front]
    bar: Bar
    """None of the rest clears it."""
    rest: np.ndarray | None = None
    """By region, the rest's largest reduced distances: to the centers in line 0, the anchor in line 1."""

    @classmethod
    def of(cls, front: Front, sweep: Sweep, metric: Metric, crew: Crew) -> "Pool":
        bar, kept = sweep.bar, front.clearing(sweep.bar)
        if len(kept) > sweep.quota:
            bar = max(bar, bar_for([front], sweep.quota))
            kept = front.clearing(bar)
        if sweep.anchors is None:
            return cls([front.take(kept)], bar)
        k, found = len(sweep.anchors), metric.nearest(front.rows, sweep.anchors, crew)
        left = np.stack([front.reduced, found.reduced])
        left[:, kept] = 0
        far = metric.expand(left[0])
        behind = cluster_maxima(found.labels, far, k).take(found.labels) - far
        behind[kept] = np.inf
        chosen = np.zeros(len(far), bool)
        chosen[kept] = chosen[_least(behind, sweep.extra // 2)] = chosen[_least(-left[1], sweep.extra // 2)] = True
        kept = np.flatnonzero(chosen)
        left[:, kept] = 0
        return cls([front.take(kept)], bar, np.stack([cluster_maxima(found.labels, line, k) for line in left]))

    @classmethod
    def merge(cls, pools: Sequence["Pool"], size: int) -> "Pool":
        """The union, with the bar raised if that is over ``size`` rows."""
        fronts, bar = [front for pool in pools for front in pool.fronts], max(pool.bar for pool in pools)
        if sum(len(front.ids) for front in fronts) > size:
            bar = max(bar, bar_for(fronts, size))
            return cls([front.above(bar) for front in fronts], bar)
        rests = [pool.rest for pool in pools if pool.rest is not None]
        return cls(fronts, bar, np.max(rests, axis=0) if len(rests) == len(pools) else None)

    def extend(self, walk: Walk, anchors: np.ndarray | None, metric: Metric, crew: Crew) -> Walk:
        """``walk`` with every further pick that is sure to be the farthest of all rows."""
        walk, known = replace(walk), len(walk.ids)
        # A task may run twice, so its inputs stay as they are.
        fronts = [f._replace(reduced=f.reduced.copy(), labels=f.labels.copy()) for f in self.fronts]
        walk.advance(fronts, known, self.bar, metric, crew)
        if anchors is None or self.rest is None or walk.done(metric):
            return walk
        sure = len(walk.ids)
        guess = replace(walk, wanted=min(walk.wanted, sure + len(anchors)))
        guess.advance(fronts, known, APART, metric, crew)
        far, radii = metric.expand(self.rest)
        balls = metric.expand(metric.table(anchors, guess.centers[known:])) + radii
        bounds = np.minimum.accumulate(np.vstack([far, balls])).max(axis=1)[sure - known : -1]
        proven = metric.expand(guess.gaps[sure:]) > bounds * (1 + rounding(anchors, metric))
        return replace(guess.first(sure + int(np.append(proven, False).argmin())), wanted=walk.wanted)


def region_anchors(sample: Front, n_wanted: int, metric: Metric) -> np.ndarray | None:
    """The middles of regions that cover an up-to-date sample; None where their balls would be no help."""
    if not metric.triangle or not len(sample.ids):
        return None
    found = traverse(sample.rows, int(np.clip(2 * n_wanted, *_REGIONS)), metric)
    anchors = sample.rows[found.picks]
    if not metric.function:  # which need not accept anything but rows
        anchors += mean_offsets(*cluster_offsets(sample.rows, None, found.labels, anchors))
    typical, radius = np.quantile(metric.expand(metric.nearest(sample.rows, anchors).reduced), [0.5, 1])
    small = radius < _USEFUL_RATIO * metric.expand(sample.reduced.max())
    return anchors if small and typical <= _USEFUL_RATIO * radius else None


def _least(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
