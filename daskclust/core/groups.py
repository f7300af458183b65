"""Totals and orderings of rows by their labels."""

from typing import NamedTuple

import numpy as np

from daskclust.kernels import groups

_UNWEIGHTED = np.empty(0)
IN_ORDER = np.empty(0, np.int32)
"""To kernels, every row in turn."""


def or_ones(weights: np.ndarray | None) -> np.ndarray:
    """Weights as kernels take them."""
    return _UNWEIGHTED if weights is None else weights


class Groups(NamedTuple):
    """Lists of row or center numbers: list ``g`` is ``members[starts[g]:starts[g + 1]]`` (int32, int64)."""

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def by_label(cls, labels: np.ndarray, k: int) -> "Groups":
        members, starts = np.empty(len(labels), np.int32), np.zeros(k + 2, np.int64)
        groups.sort_by_label(labels, members, starts)
        return cls(members, starts[:-1])

    @classmethod
    def of_table(cls, table: np.ndarray) -> "Groups":
        """One list for each line of ``table``."""
        return cls(table.ravel(), np.arange(len(table) + 1) * table.shape[1])

    def list(self, g: int | np.integer) -> np.ndarray:
        return self.members[self.starts[g] : self.starts[g + 1]]

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Put values that follow ``members``, which holds every row once, back in row order."""
        out = np.empty_like(values)
        out[self.members] = values
        return out


def cluster_offsets(
    rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, anchors: np.ndarray, order: np.ndarray = IN_ORDER
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's weighted sum of offsets from its anchor, and its weight. ``labels`` follow ``order``."""
    sums, totals = np.zeros(anchors.shape), np.zeros(len(anchors))
    groups.add_offsets(rows, or_ones(weights), order, labels, anchors.astype(np.float64), sums, totals)
    return sums, totals


def mean_offsets(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """From each anchor to its cluster's mean; 0 for an empty cluster."""
    return sums / np.where(totals > 0, totals, 1)[:, None]


def cluster_costs(
    labels: np.ndarray, costs: np.ndarray, weights: np.ndarray | None, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's weight and weighted cost."""
    totals, sums = np.zeros(k), np.zeros(k)
    groups.add_costs(labels, costs, or_ones(weights), totals, sums)
    return totals, sums


def cluster_minima(labels: np.ndarray, values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's least value and the first row that has it; infinity and -1 for an empty cluster."""
    return cluster_census(labels, values, k)[:2]


def cluster_census(labels: np.ndarray, values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`cluster_minima`, and each cluster's number of rows."""
    least, where, sizes = np.full(k, np.inf), np.full(k, -1), np.zeros(k, np.int64)
    groups.first_least(labels, values, least, where, sizes)
    return least, where, sizes


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of the first of each set of equal rows, and each row's set. Unlike a sort, it takes linear time."""
    labels, firsts = np.empty((2, len(rows)), np.int32)
    slots = np.full(2 << len(rows).bit_length(), -1, np.int32)
    return firsts[: groups.number_copies(rows.view(np.uint32), slots, labels, firsts)], labels
