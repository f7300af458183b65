"""The loops of a farthest-first traversal.

A row *clears* a bar if its reduced distance is above ``bar``, or equal to it at a position below ``limit``.
Every distance that is kept comes from `distance`, so it has the same bits however the rows are grouped.
"""

import numpy as np

from daskclust.kernels.jit import kernel
from daskclust.kernels.nearest import distance


@kernel
def clearing(reduced: np.ndarray, bar: float, limit: int, out: np.ndarray) -> int:
    """Write the positions that clear the bar to ``out``, and count them."""
    count = 0
    for i in range(len(reduced)):
        out[np.uint64(count)] = i
        count += (reduced[i] > bar) | ((reduced[i] == bar) & (i < limit))
    return count


@kernel
def reaches(positions: np.ndarray, labels: np.ndarray, reduced: np.ndarray, own: np.ndarray, reach: np.ndarray) -> None:
    """Gather the labels at ``positions`` into ``own``, and raise each ``reach`` to its farthest row."""
    for q in range(len(positions)):
        i = np.uint32(positions[q])
        own[q] = labels[i]
        if reduced[i] > reach[np.uint32(labels[i])]:
            reach[np.uint32(labels[i])] = reduced[i]


@kernel
def adopt(
    rows: np.ndarray,
    centers: np.ndarray,
    form: int,
    p: float,
    positions: np.ndarray,
    rivals: np.ndarray,
    rough: np.ndarray,
    margin: float,
    labels: np.ndarray,
    reduced: np.ndarray,
) -> None:
    """Move each row to its rival center if that is nearer. ``rough`` is within ``margin`` of the distance."""
    for q in range(len(positions)):
        i = np.uint32(positions[q])
        if rough[q] <= reduced[i] * margin and (rivals[q] != labels[i] or reduced[i] == np.inf):
            exact = distance(rows, np.int64(i), centers, np.int64(np.uint32(rivals[q])), form, p)
            if exact < reduced[i]:
                labels[i], reduced[i] = rivals[q], exact


@kernel
def greedy(
    rows: np.ndarray,
    form: int,
    p: float,
    reduced: np.ndarray,
    bar: float,
    limit: int,
    live: np.ndarray,
    picks: np.ndarray,
    gaps: np.ndarray,
) -> int:
    """Pick the farthest of the ``live`` rows until ``picks`` is full or none clears the bar. Count them."""
    n_live, last = len(live), np.int64(-1)
    for count in range(len(picks)):
        kept, best, gap = 0, np.int64(-1), -1.0
        for q in range(n_live):
            i = np.int64(np.uint32(live[q]))
            value = reduced[i]
            if last >= 0:
                value = min(value, distance(rows, i, rows, last, form, p))
                reduced[i] = value
            live[np.uint64(kept)] = i
            clears = (value > bar) | ((value == bar) & (i < limit))
            kept += clears
            if clears & (value > gap):
                best, gap = i, value
        if kept == 0:
            return count
        picks[count], gaps[count] = best, gap
        n_live, last = kept, best
    return len(picks)
