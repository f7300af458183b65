"""The diameter: an interval from one pass, which two more can close."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskclust.algorithms.covers import CoverTree
from daskclust.algorithms.farthest import pool_rows
from daskclust.algorithms.plan import TreePlan
from daskclust.algorithms.settings import check_count, check_enough
from daskclust.core.cover import Cover
from daskclust.core.crew import Crew
from daskclust.core.effort import EFFORTS
from daskclust.core.front import rounding
from daskclust.core.metrics import Metric
from daskclust.core.spans import BallTree, Span, distinct, enclosing, longest, reaching, widest_spans
from daskclust.errors import DaskclustError, InputError
from daskclust.passes import Node, Run
from daskclust.points import Block, Census, Points

_LEAF_ROWS = 64
_ROOT_ROWS = 512
# The exact search may measure this many distances, and this many more for each row.
MOST_WORK = 1 << 32
MOST_WORK_PER_ROW = 1024


class Diameter(NamedTuple):
    """An interval that holds the largest distance between two rows."""

    lower: float
    """The distance between the rows in ``indices``."""
    upper: float
    """Infinite for a function that is not declared to obey the triangle inequality."""
    indices: np.ndarray
    """The row numbers of the two rows found farthest apart, the lower first."""
    n_passes: int = 0


class DiameterLimit(DaskclustError):
    """``exact=True`` met its limit of work. It has the ``lower``, ``upper`` and ``indices`` found."""

    def __init__(self, reason: str, found: Diameter) -> None:
        super().__init__(reason, found)
        self.lower, self.upper, self.indices = found[:3]

    def __str__(self) -> str:
        return (
            f"The diameter is between {self.lower:.9g} (rows {self.indices[0]} and {self.indices[1]}) and "
            f"{self.upper:.9g}, but too many pairs come close to find it exactly: {self.args[0]}. Use this "
            "interval, or narrow it with a larger coreset_size (--coreset-size) and no exact (--exact)."
        )


class Estimate(NamedTuple):
    span: Span
    upper: float
    whole: bool
    """Every pair of rows was measured."""
    balls: Cover
    """They hold both ends of every span as long as this one."""
    hub: np.ndarray
    """One row, with few others more than half the span from it."""


def diameter(points: Points, run: Run, *, metric: Metric, coreset_size: Any = "auto", exact: bool = False) -> Diameter:
    """The two rows farthest apart in a farthest-first summary, and a bound from the summary's radii.

    One pass. With ``exact``, a second collects the rows that could be the outer end of a longer span, and a
    third measures them against every row that balls around them do not rule out.
    """
    check_arguments(coreset_size, exact)
    tree = _tree(points, coreset_size, metric)
    found: Estimate = run.reduce(
        points,
        "diameter-summarise",
        partial(_leaf, tree),
        partial(_merge, tree),
        finish=partial(_estimate, metric),
        fan_in=tree.plan.fan_in,
    )
    if not exact:
        return _interval(found.span, found, points, metric, run)
    span = found.span if found.whole or found.upper == 0 else _close(found, points, metric, run)
    return Diameter(span.length, span.length, points.row_numbers(span.ids), run.n_passes)


def check_arguments(coreset_size: Any, exact: bool) -> None:
    check_count("coreset_size", coreset_size, 2, auto=True)
    if not isinstance(exact, bool | np.bool_):
        raise InputError(f"exact is {exact!r}; use True or False.")


def _tree(points: Points, size: Any, metric: Metric) -> CoverTree:
    plan = TreePlan.of(points, 2, size, EFFORTS["fast"])
    if size != "auto":
        return CoverTree(plan, plan.root, plan.root, metric, nearest=True)
    root, limit = min(plan.root, _ROOT_ROWS), min(plan.limit, 4 * _ROOT_ROWS)
    least = limit if plan.n_rows is not None and plan.n_rows <= limit else min(root, _LEAF_ROWS)
    return CoverTree(plan._replace(root=root, limit=limit, least=least), least, 1, metric)


def _interval(span: Span, found: Estimate, points: Points, metric: Metric, run: Run) -> Diameter:
    """Rounded outward. The span is measured in float64, but scaling rounds rows in their own type."""
    scaled = points.scaling.unit or points.scaling.mean is not None
    error = rounding(found.hub if scaled else found.hub.astype(np.float64), metric)
    upper = span.length if found.whole else found.upper
    return Diameter(span.length * (1 - error), upper * (1 + error), points.row_numbers(span.ids), run.n_passes)


def _leaf(tree: CoverTree, block: Block) -> tuple[Cover, Cover]:
    """The summary, and one ball around the block: in many columns that is the tighter bound."""
    cover = tree.leaf(block)
    if not len(cover.ids):
        return cover, cover
    middle = _middles(cover, tree.metric)[:1]
    return cover, enclosing(block.weighted().rows, middle, tree.metric, block.crew)


def _merge(tree: CoverTree, parts: list[tuple[Cover, Cover]], node: Node) -> tuple[Cover, Cover]:
    return tree.merge([cover for cover, _ in parts], node), tree.merge([hulls for _, hulls in parts], node)


def _middles(cover: Cover, metric: Metric) -> np.ndarray:
    """Points that may be central. A user's function need not accept anything but rows."""
    if metric.function:
        return cover.rows[np.argsort(-cover.counts, kind="stable")[:8]]
    means = [np.average(cover.rows.astype(np.float64), 0, weights) for weights in (None, cover.counts)]
    return np.array(means, cover.rows.dtype)


def _estimate(metric: Metric, root: tuple[Cover, Cover], census: Census, crew: Crew) -> Estimate:
    check_enough(1, census.n_rows, census.n_weighted)
    cover, hulls = root
    span, hubs = longest(cover, cover, metric, crew=crew), _middles(cover, metric)
    if not metric.triangle:
        return Estimate(span, np.inf, not cover.depth, cover, hubs[:1])
    bounds = widest_spans(cover, metric, crew)
    upper = min(bounds.max(), widest_spans(hulls, metric, crew).max())
    if not metric.function:
        hubs = np.vstack([hubs, cover.rows[np.isin(cover.ids, span.ids)].mean(axis=0)])
    outside = metric.expand(metric.table(cover.rows, hubs)) + cover.radii / 2 > span.length / 2
    hub = hubs[[(outside @ cover.counts).argmin()]]
    return Estimate(span, float(upper), not cover.depth, cover.take(bounds >= span.length), hub)


def _close(found: Estimate, points: Points, metric: Metric, run: Run) -> Span:
    size = pool_rows(points)
    outer: BallTree | None = run.reduce(
        points,
        "diameter-collect",
        partial(_outer_rows, found, metric),
        partial(_join_outer, size),
        finish=partial(_grouped, metric),
        keep="small",
    )
    span, n_rows = found.span, points.n_rows or 1
    reason = f"over {size:,} rows could be an end, which is all that daskclust.summary-bytes has room for"
    if outer is not None:
        farthest = enclosing(outer.members.rows, found.hub, metric).radii[0]
        narrowed = found._replace(balls=outer.balls)
        leaf = partial(_search, narrowed, outer, farthest, metric, MOST_WORK / n_rows + MOST_WORK_PER_ROW)
        span, closed = run.reduce(points, "diameter-search", leaf, _best)
        if closed:
            return span
        reason = f"it would take over {MOST_WORK + MOST_WORK_PER_ROW * n_rows:,} distances, or a block's share"
    raise DiameterLimit(reason, _interval(span, found, points, metric, run))


def _ends(found: Estimate, least: float, metric: Metric, block: Block) -> Cover:
    """The rows at least ``least`` from the hub that could be an end of a span as long as the one found."""
    block = block.weighted()
    kept = np.arange(len(block.rows))
    if metric.triangle:
        from_hub = metric.expand(metric.table(block.rows, found.hub, block.crew)[0])
        kept = np.flatnonzero(from_hub >= least - rounding(block.rows, metric) * found.span.length)
        kept = kept[reaching(block.rows[kept], found.balls, found.span.length, metric, block.crew)]
    return Cover.of(block.rows[kept], block.ids(kept))


def _outer_rows(found: Estimate, metric: Metric, block: Block) -> Cover:
    """One end of every span is at least half its length from any hub."""
    return distinct(_ends(found, found.span.length / 2, metric, block))


def _join_outer(size: int, parts: list[Cover | None], _: Node) -> Cover | None:
    covers = [part for part in parts if part is not None]
    if len(covers) < len(parts):
        return None
    union = Cover.join(covers)
    union = union if len(union.ids) <= size else distinct(union)
    return union if len(union.ids) <= size else None


def _grouped(metric: Metric, outer: Cover | None, census: Census, crew: Crew) -> BallTree | None:
    return None if outer is None else BallTree.of(outer, metric, crew)


def _search(
    found: Estimate, outer: BallTree, farthest: float, metric: Metric, work_per_row: float, block: Block
) -> tuple[Span, bool]:
    ends = _ends(found, found.span.length - farthest, metric, block)
    return outer.search(ends, found.span, metric, work_per_row * block.length)


def _best(parts: list[tuple[Span, bool]], _: Node) -> tuple[Span, bool]:
    return max(span for span, _ in parts), all(closed for _, closed in parts)
