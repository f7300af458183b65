"""The bookkeeping of Lloyd's iteration, between searches."""

import numpy as np

from daskclust.kernels.jit import kernel
from daskclust.kernels.tiles import add_scaled


@kernel
def select_doubtful(
    labels: np.ndarray,
    margins: np.ndarray,
    erosion: np.ndarray,
    spare: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Take each cluster's ``erosion`` off its rows' margins, and sort by label the rows left with none."""
    count = 0
    for i in range(len(labels)):
        margins[i] -= erosion[np.uint64(labels[i])]
        spare[np.uint64(count)] = i
        count += not margins[i] >= 0  # an infinite erosion leaves NaN of an infinite margin
    for c in range(len(starts)):
        starts[c] = 0
    for q in range(count):
        starts[np.uint64(labels[np.uint32(spare[q])] + 2)] += 1
    for c in range(2, len(starts)):
        starts[c] += starts[c - 1]
    for q in range(count):
        slot = np.uint64(labels[np.uint32(spare[q])] + 1)
        order[np.uint64(starts[slot])] = spare[q]
        starts[slot] += 1


@kernel
def relabel(
    rows: np.ndarray,
    pulls: np.ndarray,
    order: np.ndarray,
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
    squared: bool,
    labels: np.ndarray,
    reduced: np.ndarray,
    second: np.ndarray,
    margins: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    changed: np.ndarray,
) -> None:
    """Record a search of the rows in ``order``, moving those with a new label between the clusters' sums."""
    (new_labels, new_reduced, new_second), d = found, rows.shape[1]
    for q in range(len(new_labels)):
        i = np.uint32(order[q])
        near, far = new_reduced[q], new_second[q]
        reduced[i], second[i] = near, far
        margins[i] = np.sqrt(far) - np.sqrt(near) if squared else far - near
        old, new = np.uint32(labels[i]), np.uint32(new_labels[q])
        if old != new:
            labels[i], pull = new, pulls[i]
            changed[old] = changed[new] = True
            # What is left of a total that has all but cancelled is rounding.
            totals[old] = totals[old] - pull if totals[old] > pull * (1 + 1e-9) else 0.0
            totals[new] += pull
            add_scaled(rows, i * d, -pull, anchors, sums, old * d, d)
            add_scaled(rows, i * d, pull, anchors, sums, new * d, d)


@kernel
def move_centers(
    anchors: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    changed: np.ndarray,
    overshoot: float,
    unit: bool,
    neighbours: np.ndarray,
    caution: float,
    centers: np.ndarray,
    shifts: np.ndarray,
    erosion: np.ndarray,
    stale: np.ndarray,
) -> float:
    """Move each center to its mean, and ``overshoot`` times as far if its rows have ``changed``.

    ``erosion`` becomes the margin that rows of each cluster may have lost, and such clusters become ``stale``.
    Returns the fall in cost that moving to the means is worth.
    """
    k, d = centers.shape
    target = np.empty(d)
    gain = 0.0
    for c in range(k):
        if totals[c] > 0 and (changed[c] or shifts[c] > 0):
            stride, share = overshoot if changed[c] else 1.0, 1 / totals[c]
            length = moved = 0.0
            for f in range(d):
                target[f] = anchors[c, f] + sums[c, f] * share
                length += target[f] * target[f]
            scale = 1 / np.sqrt(length) if unit and length > 0 else 1.0
            stride = 0.0 if unit and length == 0 else stride
            length = 0.0
            for f in range(d):
                step = target[f] * scale - centers[c, f]
                moved += step * step
                target[f] = centers[c, f] + stride * step
                length += target[f] * target[f]
            scale = 1 / np.sqrt(length) if unit else 1.0
            for f in range(d):
                centers[c, f] = target[f] * scale
            gain += totals[c] * moved
            erosion[c] = stride * np.sqrt(moved)
            changed[c] = changed[c] and overshoot > 1
        else:
            erosion[c], changed[c] = 0.0, False
    for c in range(k):
        shifts[c] = erosion[c]
    for c in range(k):
        largest = 0.0
        for j in range(1, neighbours.shape[1]):
            shift = shifts[np.uint32(neighbours[c, j])]
            largest = shift if shift > largest else largest
        erosion[c] = caution * (shifts[c] + largest)
        stale[c] |= erosion[c] > 0
    # Only a center that overshot has a move still to make.
    for c in range(k):
        shifts[c], changed[c] = 1.0 if changed[c] else 0.0, False
    return gain
