"""The units that distances are measured in."""

from typing import NamedTuple

import numpy as np

from daskclust.algorithms.settings import check_choice, check_enough
from daskclust.core.metrics import Metric
from daskclust.passes import Node, Run
from daskclust.points import Block, Points, Scaling

_SLAB_VALUES = 1 << 16


class Moments(NamedTuple):
    weight: float
    mean: np.ndarray
    squares: np.ndarray
    """The weighted sum of squared offsets from the mean, for each column."""

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray | None) -> "Moments":
        """Offsets from the first row keep their digits, and are exactly 0 in a constant column."""
        if not len(rows):
            return cls(0.0, np.zeros(rows.shape[1]), np.zeros(rows.shape[1]))
        weights = np.ones(len(rows)) if weights is None else weights
        offsets, weight = rows - rows[0].astype(np.float64), float(weights.sum())
        shift = np.einsum("i,ij->j", weights, offsets) / weight
        offsets -= shift
        return cls(weight, rows[0] + shift, np.einsum("i,ij,ij->j", weights, offsets, offsets))

    @staticmethod
    def merge(parts: list["Moments"], _: Node | None = None) -> "Moments":
        if not (full := [part for part in parts if part.weight]):
            return parts[0]
        weights, means, squares = (np.array(field) for field in zip(*full, strict=True))
        between = Moments.of(means, weights)
        return between._replace(squares=between.squares + squares.sum(axis=0))


def _moments(block: Block) -> Moments:
    block, step = block.weighted(), max(64, _SLAB_VALUES // block.rows.shape[1])
    slabs = [slice(first, first + step) for first in range(0, max(1, len(block.rows)), step)]
    return Moments.merge(
        [Moments.of(block.rows[s], None if block.weights is None else block.weights[s]) for s in slabs]
    )


def prepare(
    points: Points, metric: Metric, run: Run, *, standardize: bool = False, nan_policy: str = "raise"
) -> Points:
    """``points`` as an algorithm is to see them. ``standardize`` costs one pass."""
    check_choice("nan_policy", nan_policy, ("raise", "omit", "auto"))
    if not standardize:
        return points.view(nan_policy=nan_policy, scaling=Scaling(unit=metric.unit))
    plain = points.view(nan_policy=nan_policy, scaling=Scaling())
    moments = run.reduce(plain, "standardize-columns", _moments, Moments.merge)
    assert run.census
    check_enough(1, run.census.n_rows, run.census.n_weighted)
    scale = np.sqrt(moments.squares / moments.weight)
    return points.view(
        nan_policy=nan_policy, scaling=Scaling(moments.mean, np.where(scale > 0, scale, 1.0), metric.unit)
    )
