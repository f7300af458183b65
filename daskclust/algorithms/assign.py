"""The pass that gives every row its center."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskclust.algorithms.model import Model, Tally
from daskclust.core.groups import cluster_census, cluster_costs, cluster_minima
from daskclust.core.objective import Objective
from daskclust.errors import InputError
from daskclust.passes import Node, Run
from daskclust.points import Block, Census, Points

Writer = Callable[[Block, np.ndarray, np.ndarray], Any]


class Counts(NamedTuple):
    """A `Tally` of some blocks, with row ids and reduced distances."""

    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    nearest: np.ndarray
    least: np.ndarray
    n_outliers: int


class Assigner(NamedTuple):
    """What a task needs of a model."""

    goal: Objective
    centers: np.ndarray
    cutoff: float | None = None

    @classmethod
    def of(cls, model: Model, points: Points) -> "Assigner":
        check_columns(points, model.centers.shape[1])
        return cls(model.settings.goal, model.scaled_centers(), model.cutoff)

    def assign(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The label and the reduced distance of each complete row; -1 for an outlier."""
        labels, reduced, _ = self.goal.metric.nearest(block.rows, self.centers, block.crew)
        if self.cutoff is not None:
            labels[self.goal.metric.expand(reduced) > self.cutoff] = -1
        return labels, reduced

    def labels(self, block: Block) -> np.ndarray:
        """One for each row as read, as are `pairs` and `table`."""
        return block.spread(self.assign(block)[0], -1)

    def pairs(self, block: Block) -> np.ndarray:
        """The label and the distance, side by side."""
        labels, reduced = self.assign(block)
        return np.column_stack([block.spread(labels, -1), block.spread(self.goal.metric.expand(reduced), np.nan)])

    def table(self, block: Block) -> np.ndarray:
        return block.spread(
            self.goal.metric.expand(self.goal.metric.table(block.rows, self.centers, block.crew)).T, np.nan
        )

    def add_up(self, block: Block, labels: np.ndarray, reduced: np.ndarray) -> Counts:
        k, weights, inside = len(self.centers), block.weights, None
        if self.cutoff is not None:
            inside = np.flatnonzero(labels >= 0)
            labels, reduced, weights = (
                labels[inside],
                reduced[inside],
                None if weights is None else weights[inside],
            )
        costs = self.goal.costs(reduced)
        least, where, sizes = cluster_census(labels, reduced, k)
        totals, errors = cluster_costs(labels, costs, weights, k)
        if self.goal.power == np.inf:
            errors = np.maximum(-cluster_minima(labels, -costs if weights is None else -costs * (weights > 0), k)[0], 0)
        found = where[sizes > 0]
        where[sizes > 0] = block.ids(found if inside is None else inside[found])
        return Counts(sizes, totals, errors, where, least, len(block.rows) - len(labels))

    def merge(self, parts: list[Counts], _: Node | None = None) -> Counts:
        sizes, weights, costs, nearest, least, n_outliers = (np.array(field) for field in zip(*parts, strict=True))
        first = np.lexsort((nearest, least), axis=0)[0], np.arange(len(self.centers))
        costs = costs.max(axis=0) if self.goal.power == np.inf else costs.sum(axis=0)
        return Counts(
            sizes.sum(axis=0), weights.sum(axis=0), costs, nearest[first], least[first], int(n_outliers.sum())
        )

    def tally(self, counts: Counts, points: Points, census: Census) -> Tally:
        cost = counts.costs.max() if self.goal.power == np.inf else counts.costs.sum()
        nearest = np.where(counts.nearest < 0, -1, points.row_numbers(np.maximum(counts.nearest, 0)))
        distances = np.where(counts.nearest < 0, np.nan, self.goal.metric.expand(counts.least))
        return Tally(
            float(cost),
            counts.sizes,
            counts.weights,
            counts.costs,
            nearest,
            distances,
            census.n_rows,
            census.n_omitted,
            counts.n_outliers,
        )


def check_columns(points: Points, expected: int) -> None:
    if points.n_features != expected:
        raise InputError(
            f"The data have {points.n_features} columns, but the centers have {expected}. "
            "Give data with the columns that the centers were made from."
        )


def _leaf(assigner: Assigner, write: Writer | None, block: Block) -> Counts:
    labels, reduced = assigner.assign(block)
    if write:
        write(block, block.spread(labels, -1), block.spread(assigner.goal.metric.expand(reduced), np.nan))
    return assigner.add_up(block, labels, reduced)


def count_rows(points: Points, assigner: Assigner, run: Run, write: Writer | None = None, carry: bool = False) -> Tally:
    """`tally`, for points that are already in the centers' units."""
    leaf = partial(_leaf, assigner, write)
    counts = run.reduce(points, f"{assigner.goal.name}-assign", leaf, assigner.merge, carry=carry)
    assert run.census
    return assigner.tally(counts, points, run.census)


def tally(points: Points, model: Model, run: Run, *, write: Writer | None = None, carry: bool = False) -> Tally:
    """Exact sizes and cost, in one pass. ``write(block, labels, distances)`` runs inside each block's task."""
    return count_rows(model.view(points), Assigner.of(model, points), run, write, carry)
