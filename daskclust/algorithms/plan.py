"""The sizes in the tree. They follow from shapes, arguments and three config keys, never from the machine."""

from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import parse_bytes

from daskclust.algorithms.settings import Settings
from daskclust.core.effort import EFFORTS, Effort
from daskclust.errors import InputError
from daskclust.passes import fan_in
from daskclust.points import Points
from daskclust.points.block import working_dtype

_FEWEST_ROOT_POINTS = 16_384
# A root is bulky beyond this many bytes for each point that the effort gives a center: 32 MB by default.
_HANDY_BYTES = 1 << 15
# With fewer points than this for each center, passes over all rows make up for the summary.
_USEFUL = 32
_RESCUE_PASSES = 3
# An inner node keeps at least as many points as this many of the smallest leaves.
_NODE_LEAVES = 8
_UNTIL_CONVERGENCE = 300
_POINTS_FOR_A_SEARCH = 1000


def summary_bytes() -> int:
    """The most bytes that the inputs of one merge may hold: ``daskclust.summary-bytes``."""
    value = dask.config.get("daskclust.summary-bytes", 512 << 20)
    try:
        return parse_bytes(value)
    except (ValueError, AttributeError):
        raise InputError(f'daskclust.summary-bytes is {value!r}; set it to a size such as "512MiB".') from None


def point_bytes(points: Points) -> int:
    """A point, its weight and its id."""
    return points.n_features * working_dtype(points.dtype).itemsize + 16


def held_bytes(points: Points) -> int:
    """What the rows take if they are kept between passes; 0 unless they fit in half of the summary budget."""
    size = 0 if points.in_memory else (points.n_rows or 0) * point_bytes(points)
    return size if 2 * size <= summary_bytes() else 0


def for_many_passes(points: Points) -> Points:
    """The same rows, read only once if they are few enough to keep."""
    return replace(points, held={}) if held_bytes(points) else points


def stream(seed: int, *place: int) -> np.random.Generator:
    """The random numbers of one place in one pass."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=place))


def effort_of(settings: Settings, n_points: int = 0) -> Effort:
    """Left to choose, it searches again only where a summary of ``n_points`` has many for each center."""
    effort = EFFORTS[settings.effort]
    worthwhile = max(1, min(effort.n_init, n_points // (_POINTS_FOR_A_SEARCH * settings.n_clusters)))
    return effort._replace(n_init=worthwhile if settings.n_init == "auto" else int(settings.n_init))


class TreePlan(NamedTuple):
    root: int
    """The size that a union is reduced to."""
    limit: int
    """The largest union that is left as it is."""
    least: int
    """The size that a block is reduced to, unless its share of the root is more."""
    fan_in: int
    n_rows: int | None
    n_blocks: int

    @classmethod
    def of(cls, points: Points, k: int, size: Any, effort: Effort) -> "TreePlan":
        """For ``k`` centers. A ``size`` other than ``"auto"`` is the most points in any summary."""
        n_rows, n_blocks = points.tiling.n_rows, points.tiling.n_blocks
        room = summary_bytes() // point_bytes(points)
        if size == "auto":
            handy = effort.root * _HANDY_BYTES // max(point_bytes(points), 128)
            fewest = max(effort.root // 4, min(effort.root, 128)) * k
            root = max(min(effort.root * k, handy), fewest, _FEWEST_ROOT_POINTS)
            limit, least = 2 * root, effort.leaf * k
            if n_rows is not None and n_rows <= min(limit, room):
                return cls(n_rows, n_rows, n_rows, fan_in(), n_rows, n_blocks)
            if n_blocks * least + root <= min(limit, room):  # no union needs reducing
                return cls(root, min(limit, room), least, fan_in(), n_rows, n_blocks)
            root, limit = min(root, room // 2), min(max(root, min(limit, room // 16)), room // 2)
        else:
            root = limit = least = int(size) if n_rows is None else min(int(size), max(n_rows, k))
        if root < k or (2 * root > room and n_blocks > 1):
            raise InputError(
                f"Merging two summaries of {max(k, root):,} points takes {2 * max(k, root) * point_bytes(points):,} "
                f"bytes, and daskclust.summary-bytes allows {summary_bytes():,}. Raise that Dask config key, "
                "or ask for fewer centers or a smaller coreset."
            )
        # Beside a merge's inputs there are their union and the nodes that wait, so the inputs get a quarter.
        return cls(root, limit, min(least, root), max(2, min(fan_in(), room // 4 // limit)), n_rows, n_blocks)

    def leaf_size(self, length: int) -> int:
        share = length / self.n_rows if self.n_rows else 1 / self.n_blocks
        return max(self.least, int(self.root * share))

    def node_sizes(self, level: int) -> tuple[int, int]:
        """The ``root`` and the ``limit`` of an inner node: its share of them, so that waiting nodes hold little."""
        share = min(1, max(self.fan_in**level / self.n_blocks, _NODE_LEAVES * self.least / max(1, self.root)))
        return int(self.root * share), int(self.limit * share)

    @property
    def whole(self) -> bool:
        """No row is summarised: the solve sees them all."""
        return self.n_rows is not None and self.n_rows <= min(self.least, self.limit)


def refining_passes(settings: Settings, points: Points) -> int:
    """The most Lloyd passes after seeding."""
    if settings.max_iter != "auto":
        return int(settings.max_iter)
    if not isinstance(settings.init, str) or settings.init != "coreset":
        return _UNTIL_CONVERGENCE
    effort = effort_of(settings)
    plan = TreePlan.of(points, settings.n_clusters, settings.coreset_size, effort)
    if plan.whole:
        return 0
    cramped = settings.coreset_size == "auto" and plan.root < _USEFUL * settings.n_clusters
    return max(effort.passes, _RESCUE_PASSES * cramped)
