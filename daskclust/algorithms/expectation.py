"""The passes and the memory that a fit will take."""

from typing import NamedTuple

import numpy as np

from daskclust.algorithms.kcenter import cover_plan
from daskclust.algorithms.plan import TreePlan, effort_of, held_bytes, point_bytes, refining_passes
from daskclust.algorithms.settings import Settings
from daskclust.points import Points, block_rows
from daskclust.points.block import working_dtype


class Expectation(NamedTuple):
    passes: int
    """The most passes of a fit from a coreset."""
    bytes_per_task: int
    summary_bytes: int
    held_bytes: int
    """Rows that are kept between passes."""


def expect(points: Points, settings: Settings) -> Expectation:
    """What a fit will take, from metadata alone."""
    if settings.objective == "kcenter":
        plan, repairs = cover_plan(points, settings)
        more = repairs + bool(repairs or settings.n_outliers)
        held = 0
    else:
        plan = TreePlan.of(points, settings.n_clusters, settings.coreset_size, effort_of(settings))
        more = refining_passes(settings, points)
        held = held_bytes(points) if more else 0
    itemsize = working_dtype(points.dtype).itemsize
    rows = block_rows(None, points.n_features, itemsize)
    if points.tiling.edges is not None:
        rows = int(np.prod([np.diff(edge).max(initial=0) for edge in points.tiling.edges]))
    # The stored bytes, the decoded block and one scaled copy; then labels, distances and an ordering, twice.
    task = rows * (3 * points.n_features * itemsize + 32)
    passes = 1 + more + settings.standardize + bool(points.stage)
    merged = min(plan.fan_in * plan.limit, plan.n_blocks * plan.least + plan.root, plan.n_rows or 1 << 62)
    return Expectation(passes, task, merged * point_bytes(points), held)
