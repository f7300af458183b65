"""Loops over labelled rows. An empty array of weights stands for weights of 1."""

import numpy as np

from daskclust.kernels.jit import kernel
from daskclust.kernels.tiles import add_scaled


@kernel
def sort_by_label(labels: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    """Counting sort. ``starts`` comes in as zeros, with two entries more than there are labels."""
    for i in range(len(labels)):
        starts[np.uint64(labels[i] + 2)] += 1
    for c in range(2, len(starts)):
        starts[c] += starts[c - 1]
    for i in range(len(labels)):
        slot = np.uint64(labels[i] + 1)
        order[np.uint64(starts[slot])] = i
        starts[slot] += 1


@kernel
def add_offsets(
    rows: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add up each cluster's weight, and its weighted offsets from its anchor, in float64.

    ``labels[q]`` belongs to row ``order[q]``, or to row ``q`` if ``order`` is empty. Offsets keep their digits far
    from the origin, and are exactly 0 for copies of the anchor.
    """
    for q in range(len(labels)):
        i, c = np.uint32(order[q] if len(order) else q), np.uint32(labels[q])
        weight = weights[i] if len(weights) else 1.0
        totals[c] += weight
        add_scaled(rows, i * rows.shape[1], weight, anchors, sums, c * rows.shape[1], rows.shape[1])


@kernel
def add_costs(labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, totals: np.ndarray, sums: np.ndarray) -> None:
    """Add up each cluster's weight and weighted cost, four ways in turn, so that runs of one label need not wait."""
    ways = np.empty(8 * len(totals))
    for slot in range(len(ways)):
        ways[slot] = 0
    for i in range(len(labels)):
        at = np.uint64(8 * labels[i] + 2 * (i & 3))
        weight = weights[i] if len(weights) else 1.0
        ways[at] += weight
        ways[at + np.uint64(1)] += weight * costs[i]
    for slot in range(0, len(ways), 2):
        totals[slot // 8] += ways[slot]
        sums[slot // 8] += ways[slot + 1]


@kernel
def first_least(
    labels: np.ndarray, values: np.ndarray, least: np.ndarray, where: np.ndarray, sizes: np.ndarray
) -> None:
    """Each cluster's least value, the first row that has it, and its number of rows."""
    for i in range(len(labels)):
        c = np.uint64(labels[i])
        sizes[c] += 1
        if values[i] < least[c]:
            least[c], where[c] = values[i], i


@kernel
def smallest(table: np.ndarray, out: np.ndarray) -> None:
    """For each line of ``table``, the columns of its ``out.shape[1]`` smallest values, in order."""
    g = out.shape[1]
    for i in range(len(table)):
        held, limit = 0, np.inf
        for j in range(table.shape[1]):
            value = table[i, j]
            if value < limit:
                held += held < g
                slot = held - 1
                while slot > 0 and table[i, np.uint32(out[i, slot - 1])] > value:
                    out[i, slot] = out[i, slot - 1]
                    slot -= 1
                out[i, slot] = j
                if held == g:
                    limit = table[i, out[i, g - 1]]


@kernel
def number_copies(words: np.ndarray, slots: np.ndarray, labels: np.ndarray, firsts: np.ndarray) -> int:
    """Give equal rows one label, list each label's first row, and count the labels.

    ``slots`` is a hash table that comes in as -1, and whose length is a power of 2 above the number of rows.
    """
    count, mask = 0, np.uint64(len(slots) - 1)
    for i in range(len(words)):
        mixed = np.uint64(0)
        for f in range(words.shape[1]):
            mixed = (mixed ^ words[i, f]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        same = False
        while not same:
            slot = mixed & mask
            if slots[slot] < 0:
                slots[slot], firsts[count] = count, i
                count += 1
            labels[i], same, mixed = slots[slot], True, slot + np.uint64(1)
            for f in range(words.shape[1]):
                same &= words[i, f] == words[np.uint32(firsts[np.uint32(labels[i])]), f]
    return count
