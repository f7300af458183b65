"""The loops of a farthest-first traversal.

A row *clears* a bar if its reduced distance is above ``bar``, or equal to it at a position below ``limit``.
Every distance that is kept comes from `distance`, or the `squared_gap` inside it, so it has the same bits
however the rows are grouped.
"""

import numpy as np

from daskclust.kernels.jit import kernel
from daskclust.kernels.nearest import EUCLIDEAN, distance
from daskclust.kernels.tiles import squared_gap

# Up to this width a distance costs less than the wrong guesses of a branch that would skip it.
_NARROW = 8


@kernel
def clearing(reduced: np.ndarray, bar: float, limit: int, out: np.ndarray) -> int:
    """Write the positions that clear the bar to ``out``, and count them."""
    count = 0
    for i in range(limit):
        out[np.uint64(count)] = i
        count += reduced[np.uint64(i)] >= bar
    for i in range(limit, len(reduced)):
        out[np.uint64(count)] = i
        count += reduced[np.uint64(i)] > bar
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
    d = rows.shape[1]
    for q in range(len(positions)):
        i, j = np.uint32(positions[q]), np.uint32(rivals[q])
        if form == EUCLIDEAN and d <= _NARROW:
            exact = squared_gap(rows, i * d, centers, j * d, d)
        elif rough[q] <= reduced[i] * margin and (j != labels[i] or reduced[i] == np.inf):
            exact = distance(rows, np.int64(i), centers, np.int64(j), form, p)
        else:
            continue
        nearer = exact < reduced[i]
        labels[i] += nearer * (j - labels[i])
        reduced[i] = exact if nearer else reduced[i]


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
    n_live, last, d = len(live), np.int64(-1), rows.shape[1]
    for count in range(len(picks)):
        kept, best, gap = 0, np.int64(-1), -1.0
        for q in range(n_live):
            i = np.int64(np.uint32(live[q]))
            value = reduced[i]
            if last >= 0:
                if form == EUCLIDEAN:
                    new = squared_gap(rows, i * d, rows, last * d, d)
                else:
                    new = distance(rows, i, rows, last, form, p)
                value = reduced[i] = new if new < value else value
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
