"""The tree of farthest-first summaries that k-center and the diameter share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from daskclust.algorithms.plan import TreePlan
from daskclust.core.cover import Cover
from daskclust.core.crew import Crew
from daskclust.core.metrics import Metric
from daskclust.passes import Node, Run
from daskclust.points import Block, Census, Points


class CoverTree(NamedTuple):
    plan: TreePlan
    most: int
    """The most rows in a block's summary, whatever its share of the root."""
    n_balls: int
    metric: Metric
    nearest: bool = False
    """These last three are as `Cover.reduce` takes them."""

    def summarise(self, points: Points, phase: str, run: Run, finish: Callable[[Cover, Census, Crew], Any]) -> Any:
        """One pass. A task holds one block, or ``plan.fan_in`` summaries. The counts sum to the rows."""
        return run.reduce(points, phase, self.leaf, self.merge, finish=finish, fan_in=self.plan.fan_in)

    def leaf(self, block: Block) -> Cover:
        block = block.weighted()
        size = min(self.plan.leaf_size(block.length), self.most)
        whole = Cover.of(block.rows, np.arange(len(block.rows)))
        cover = whole.reduce(size, self.n_balls, self.metric, block.crew, nearest=self.nearest)
        return cover._replace(ids=block.ids(cover.ids))

    def merge(self, covers: list[Cover], _: Node) -> Cover:
        union = Cover.join(covers)
        if len(union.ids) <= self.plan.limit:
            return union
        return union.reduce(self.plan.root, self.n_balls, self.metric, nearest=self.nearest)
