"""The fused nearest-center kernel: the one tiling loop that every named metric shares.

Distances here are *reduced*: squared for the Euclidean form, and plain for the others.
"""

import numpy as np

from daskclust.kernels.jit import kernel
from daskclust.kernels.lanes import BYTES, absolute, any_less, if_less, load, splat, sqrt, store, width
from daskclust.kernels.tiles import (
    NARROW,
    WIDE,
    few_squares,
    fold,
    maxima,
    pack,
    prefetch,
    products,
    squared_gap,
    squares,
    sums,
)

EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI = range(4)
_DOT = 4

# Centers measured before their results are folded in; the results stay in the first-level cache.
_BATCH = 8 * WIDE
# Dot products halve the arithmetic, but need centered copies, a guard and the winner measured again.
_DOT_COLUMNS = 12
_DOT_ROWS = 32
# Scattered rows of a larger array are fetched one tile ahead.
_CACHED_VALUES = 1 << 17


@kernel
def distance(a: np.ndarray, i: int, b: np.ndarray, j: int, form: int, p: float) -> float:
    """The reduced distance between ``a[i]`` and ``b[j]``, in float64."""
    if form == EUCLIDEAN:
        return squared_gap(a, i * a.shape[1], b, j * a.shape[1], a.shape[1])
    total = largest = 0.0
    for f in range(a.shape[1]):
        gap = abs(np.float64(a[i, f]) - b[j, f])
        total += gap
        largest = gap if gap > largest else largest
    if form == MANHATTAN:
        return total
    if form == CHEBYSHEV or largest == 0:
        return largest
    total = 0.0
    for f in range(a.shape[1]):
        total += (abs(np.float64(a[i, f]) - b[j, f]) / largest) ** p
    return largest * total ** (1 / p)


@kernel
def _minkowski(tile: np.ndarray, centers: np.ndarray, j: int, p: float, out: np.ndarray, slot: int) -> None:
    """Turn the Chebyshev distances in ``out[slot]`` into Minkowski ones. Dividing by them stops overflow.

    A power is a product over the binary digits of its exponent: squares for the whole part, and
    square roots for the fraction. Both are vector instructions, which ``pow`` is not.
    """
    lanes, d = width(tile), centers.shape[1]
    zero, one = splat(tile, 0.0), splat(tile, 1.0)
    largest = load(out, slot * lanes)
    scale = if_less(zero, largest, largest, one)
    total = zero
    for f in range(d + 1):  # the last turn takes the root of the total
        base = absolute(load(tile, f * lanes) - splat(tile, centers[j, f])) / scale if f < d else total
        exponent = p if f < d else 1 / p
        whole = np.int64(exponent)
        power, square, fraction = one, base, exponent - whole
        while whole:
            if whole & 1:
                power = power * square
            square, whole = square * square, whole >> 1
        for _ in range(7 * tile.itemsize):
            if fraction == 0:
                break
            base, fraction = sqrt(base), 2 * fraction
            if fraction >= 1:
                power, fraction = power * base, fraction - 1
        total = total + power if f < d else power
    store(out, slot * lanes, largest * total)


@kernel
def _center(centers: np.ndarray, chosen: np.ndarray, origin: np.ndarray, moved: np.ndarray, norms: np.ndarray) -> float:
    """Set ``origin`` to the mean of the chosen centers, ``moved`` to -2 times their offsets from it, and
    ``norms`` to their squared lengths, of which the largest is returned."""
    d = centers.shape[1]
    for f in range(d):
        origin[f] = 0
    for j in range(len(chosen)):
        for f in range(d):
            origin[f] += centers[chosen[j], f]
    for f in range(d):
        origin[f] /= len(chosen)
    largest = 0.0
    for j in range(len(chosen)):
        norm = 0.0
        for f in range(d):
            offset = origin[f] - centers[chosen[j], f]
            moved[np.uint64(j * d + f)] = offset + offset
            norm += offset * offset
        norms[j] = norm
        largest = norm if norm > largest else largest
    return largest


@kernel
def search(
    rows: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    centers: np.ndarray,
    candidates: np.ndarray,
    candidate_starts: np.ndarray,
    form: int,
    p: float,
    slack: float,
    dot_work: int,
    labels: np.ndarray,
    nearest: np.ndarray,
    second: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Find the nearest candidate center of each row, group by group.

    Group ``g`` is the positions ``starts[g]:starts[g + 1]``, searched against the centers
    ``candidates[candidate_starts[g]:candidate_starts[g + 1]]``. Position ``q`` holds row ``order[q]``, or
    row ``q`` if ``order`` is empty. Results go to ``labels[q]``, ``nearest[q]`` and, unless it is empty,
    ``second[q]``. If ``labels`` is empty, ``nearest`` gets the whole flat (candidates, positions) table.

    Euclidean groups with at least ``dot_work`` values in their centers are measured by dot products.

    Only tiles that start in ``begin:end`` are done, so threads can share the work and change no bit.

    Rounding is bounded for each row. Where it could hide a nearer center and exceeds ``slack`` times the
    distance, the row is settled by direct differences in float64. Ties go to the first candidate.
    """
    d, lanes, n = rows.shape[1], width(rows), starts[len(starts) - 1]
    rounding = (d + 6) * (2.0**-24 if rows.itemsize == 4 else 2.0**-53)
    most = 0
    for g in range(len(starts) - 1):
        count = candidate_starts[g + 1] - candidate_starts[g]
        most = count if count > most else most
    may_dot = form == EUCLIDEAN and len(labels) > 0 and d >= _DOT_COLUMNS
    padded = d + 4
    space = np.empty((padded + _BATCH + 6) * lanes + 2 * padded + WIDE + most * (d + 1 if may_dot else 1), rows.dtype)
    tile = space[np.int64(-np.int64(space.ctypes.data) % BYTES) // rows.itemsize :]
    out = tile[padded * lanes :]
    found = out[_BATCH * lanes :]  # five vectors: winner, least, second least, doubt, length
    lengths, origin = found[4 * lanes :], found[5 * lanes :]
    zeros, norms, moved = origin[padded:], origin[2 * padded :], origin[2 * padded + most + WIDE :]
    for f in range(2 * padded + most + WIDE):
        origin[f] = 0
    row_offsets = np.empty(2 * (lanes + most + WIDE), np.int64)
    numbers, offsets = row_offsets[lanes:], row_offsets[2 * lanes :]
    moved_offsets = offsets[most + WIDE :]

    for g in range(len(starts) - 1):
        first, stop = starts[g], starts[g + 1]
        if first < begin:
            first += (begin - first + lanes - 1) // lanes * lanes
        last = stop if stop < end else end
        if first >= last:
            continue
        chosen = candidates[candidate_starts[g] : candidate_starts[g + 1]]
        k = len(chosen)
        for j in range(k + WIDE):
            offsets[j] = chosen[j if j < k else 0] * d
            moved_offsets[j] = j * d if j < k else 0
        dot = may_dot and k * d >= dot_work and k > 2 * WIDE and stop - starts[g] >= _DOT_ROWS
        reach = np.sqrt(_center(centers, chosen, origin, moved, norms)) if dot else 0.0
        how = _DOT if dot else form
        while first < last:
            m = lanes if first + lanes < stop else stop - first
            highest = 0
            for r in range(lanes):
                q = first + r if r < m else first
                numbers[r] = order[np.uint64(q)] if len(order) else q
                row_offsets[r] = numbers[r] * d
                highest = row_offsets[r] if row_offsets[r] > highest else highest
            if len(order) and first + 2 * lanes < n and rows.size > _CACHED_VALUES:
                for f in range(0, d if d < 4 * lanes else 4 * lanes, lanes):
                    for r in range(lanes):
                        prefetch(rows, order[np.uint64(first + lanes + r)] * d + f)
            pack(rows, row_offsets, d, rows.size - highest, origin if how == _DOT else zeros, tile, lengths)

            store(found, 0, splat(rows, 0.0))
            store(found, lanes, splat(rows, np.inf))
            store(found, 2 * lanes, splat(rows, np.inf))
            for j0 in range(0, k, _BATCH):
                count = _BATCH if j0 + _BATCH < k else k - j0
                if how == _DOT:
                    products(tile, d, moved, moved_offsets, norms, j0, count, out)
                elif how == EUCLIDEAN and count > 2 * NARROW:
                    squares(tile, d, centers, offsets, zeros, j0, count, out)
                elif how == EUCLIDEAN:
                    few_squares(tile, d, centers, offsets, zeros, j0, count, out)
                elif how == MANHATTAN:
                    sums(tile, d, centers, offsets, zeros, j0, count, out)
                else:
                    maxima(tile, d, centers, offsets, zeros, j0, count, out)
                if how == MINKOWSKI:
                    for j in range(count):
                        _minkowski(tile, centers, chosen[j0 + j], p, out, j)
                if len(labels) == 0:
                    for j in range(count):
                        if m == lanes:
                            store(nearest, (j0 + j) * n + first, load(out, j * lanes))
                        else:
                            for r in range(m):
                                nearest[(j0 + j) * n + first + r] = out[j * lanes + r]
                else:
                    fold(out, count, j0, found)
            if len(labels) == 0:
                first += lanes
                continue

            best, runner = load(found, lanes), load(found, 2 * lanes)
            margin = runner - best
            if how == _DOT:
                for r in range(lanes):
                    i, c = np.uint64(numbers[r]), np.uint64(chosen[np.uint32(np.int32(found[r]))])
                    total = zeros[0]
                    for f in range(d):
                        gap = rows[i, f] - centers[c, f]
                        total += gap * gap
                    found[lanes + r] = total
                best = load(found, lanes)
                runner = best + margin
                # A center that could win is no farther from the origin than the row, plus the distance.
                length = sqrt(load(lengths, 0))
                rival = length + sqrt(best)
                rival = if_less(rival, splat(rows, reach), rival, splat(rows, reach))
                error = splat(rows, 2 * rounding) * (rival * (rival + length + length) + best)
            else:
                error = splat(rows, 4 * rounding if rows.itemsize == 4 else 0.0) * best
            error = if_less(splat(rows, slack) * best, error, error, splat(rows, -1.0))
            store(found, lanes, best)
            store(found, 2 * lanes, runner)
            doubts = 0
            if any_less(margin, error):
                store(found, 3 * lanes, margin - error)
                for r in range(m):
                    doubts += found[3 * lanes + r] < 0
                if how == _DOT and doubts > 2:
                    how = EUCLIDEAN
                    continue
                for r in range(m):
                    if found[3 * lanes + r] < 0:
                        low = next_low = np.inf
                        for j in range(k):
                            exact = distance(rows, numbers[r], centers, np.int64(chosen[j]), form, p)
                            if exact < low:
                                low, next_low, found[r] = exact, low, j
                            elif exact < next_low:
                                next_low = exact
                        found[lanes + r], found[2 * lanes + r] = low, next_low
            if m == lanes:
                for r in range(lanes):
                    labels[np.uint64(first + r)] = chosen[np.uint32(np.int32(found[r]))]
                store(nearest, first, load(found, lanes))
                if len(second):
                    store(second, first, load(found, 2 * lanes))
            else:
                for r in range(m):
                    labels[first + r], nearest[first + r] = chosen[np.int32(found[r])], found[lanes + r]
                    if len(second):
                        second[first + r] = found[2 * lanes + r]
            first += lanes
            how = _DOT if dot else form
