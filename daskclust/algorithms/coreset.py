"""The coreset tree: summarise every block, merge the summaries, and solve on what is left."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from daskclust.algorithms.model import Preview, Solution
from daskclust.algorithms.plan import TreePlan, effort_of, stream
from daskclust.algorithms.settings import Settings, check_enough
from daskclust.core.crew import Crew
from daskclust.core.solve import automatic_method, solve
from daskclust.core.summaries import Summariser, Summary
from daskclust.passes import Node, Run
from daskclust.points import Block, Census, Points

_TREE, _SOLVE = 0, 1
_PREVIEW_POINTS = 4096
_PREVIEW_VALUES = 1 << 19


def tree_coreset(
    points: Points,
    summariser: Summariser,
    plan: TreePlan,
    k: int,
    seed: int,
    run: Run,
    finish: Callable[[Summary, Crew], Any] | None = None,
) -> Any:
    """Summarise every block, merge the summaries up a tree, and return the root or ``finish`` of it.

    One pass. A task holds one block, or ``plan.fan_in`` summaries. Total weight is conserved.
    """
    return run.reduce(
        points,
        f"{summariser.goal.name}-summarise",
        partial(_leaf, summariser, plan, seed),
        partial(_merge, summariser, plan, seed),
        finish=partial(_root, k, finish),
        fan_in=plan.fan_in,
    )


def planned_coreset(
    points: Points, settings: Settings, run: Run, finish: Callable[[Summary, Crew], Any] | None = None
) -> Any:
    """`tree_coreset` with the method and the sizes that ``settings`` ask for."""
    effort, method = effort_of(settings), settings.coreset
    plan = TreePlan.of(points, settings.n_clusters, settings.coreset_size, effort)
    if method == "auto":
        # A random sample of few points for each center misses clusters that k-means++ cannot.
        k = settings.n_clusters
        few = settings.coreset_size != "auto" and plan.root < 16 * k
        method = "kmeans++" if few else automatic_method(settings.goal, points.n_features, plan.root / k, effort)
    summariser = Summariser(settings.goal, method, effort.n_rough)
    return tree_coreset(points, summariser, plan, settings.n_clusters, settings.seed, run, finish)


def solve_summary(settings: Settings, summary: Summary, crew: Crew) -> Solution:
    effort, rng = effort_of(settings, len(summary.points)), stream(settings.seed, _SOLVE, settings.n_clusters)
    centers, picks = solve(summary, settings.n_clusters, settings.goal, effort, rng, crew)
    ids = None if picks is None or summary.ids is None else summary.ids[picks]
    return Solution(centers, ids, preview(summary), depth=summary.depth)


def with_enough_rows(k: int, value: Any, census: Census, crew: Crew) -> Any:
    """The finish of a pass that only has to refuse a ``k`` above the number of rows."""
    check_enough(k, census.n_rows, census.n_weighted)
    return value


def preview(summary: Summary) -> Preview:
    n, d = summary.points.shape
    picks = np.linspace(0, n - 1, min(n, _PREVIEW_POINTS, max(256, _PREVIEW_VALUES // d))).astype(np.int64)
    return Preview(summary.points[picks], summary.masses[picks] * (n / len(picks)))


def reduce_block(summariser: Summariser, block: Block, size: int, rng: np.random.Generator) -> Summary:
    block = block.weighted()
    whole = Summary(block.rows, block.weights)
    summary = summariser.reduce(whole, size, rng, block.crew)
    if summary is whole:
        return whole._replace(ids=block.ids(np.arange(len(block.rows))))
    return summary if summary.ids is None else summary._replace(ids=block.ids(summary.ids))


# A node's value is a list of summaries, so that points are copied only when they are reduced or solved.
def _leaf(summariser: Summariser, plan: TreePlan, seed: int, block: Block) -> list[Summary]:
    return [reduce_block(summariser, block, plan.leaf_size(block.length), stream(seed, _TREE, 0, block.index))]


def _merge(
    summariser: Summariser, plan: TreePlan, seed: int, children: list[list[Summary]], node: Node
) -> list[Summary]:
    parts = [part for child in children for part in child]
    size, limit = plan.node_sizes(node.level)
    if sum(len(part.points) for part in parts) <= limit:
        return parts
    return [summariser.reduce(Summary.union(parts), size, stream(seed, _TREE, *node))]


def _root(
    k: int, finish: Callable[[Summary, Crew], Any] | None, parts: list[Summary], census: Census, crew: Crew
) -> Any:
    check_enough(k, census.n_rows, census.n_weighted)
    summary = Summary.union(parts, crew)
    return finish(summary, crew) if finish else summary
