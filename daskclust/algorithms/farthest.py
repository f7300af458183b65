"""The exact farthest-first traversal of all rows, in few passes."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from daskclust.algorithms.plan import summary_bytes
from daskclust.algorithms.settings import check_count, check_enough
from daskclust.core.crew import ALONE, Crew
from daskclust.core.farthest import Walk
from daskclust.core.front import APART, EVERY_ROW, Front, bar_for, scattered
from daskclust.core.metrics import Metric
from daskclust.core.pool import Pool, Sweep, region_anchors
from daskclust.errors import DaskclustWarning, InputError
from daskclust.passes import Node, Run
from daskclust.passes.run import concatenate
from daskclust.points import Block, Census, Points
from daskclust.points.block import working_dtype

_SAMPLE_ROWS = 8192
_SAMPLE_VALUES = 1 << 22
# A bar that fewer rows of the sample clear says too little about how many rows of the data do.
_FEWEST_CLEARING = 4
_CROWDED = 8

Rows = tuple[np.ndarray, np.ndarray]
Check = Callable[[Census], None]


class Traversal(NamedTuple):
    """The rows that `farthest_first` picked."""

    indices: np.ndarray
    """Row numbers, in the order picked."""
    radii: np.ndarray
    """After each pick, the largest distance from any row to its nearest pick or starting row."""
    n_passes: int = 0


class Swept(NamedTuple):
    """What a sweep leaves for the next."""

    walk: Walk
    sample: Front | None
    exhausted: bool
    """Every row coincides with a center."""


def farthest_first(
    points: Points,
    n: int | None,
    run: Run,
    *,
    metric: Metric,
    start: Any = None,
    radius: float | None = None,
) -> Traversal:
    """Pick ``n`` rows, each the farthest from those before; ties go to the lowest row number.

    From a single first row, the radius after k picks is at most twice the least that any k centers have.

    Rows that are in memory, or fit in `pool_rows`, take one pass. Otherwise each pass keeps a pool of that
    size, and makes at least one pick.
    """
    numbers = check_request(n, start, radius)
    n_start, most = len(numbers), sys.maxsize // 2 if n is None else int(n)
    # The radius after a pick is the gap of the next, so the walk goes one further.
    walk = Walk.of(
        run.take(points, numbers) if n_start else np.empty((0, points.n_features)),
        _ids_of(points, numbers),
        n_start + most + 1,
        radius or 0.0,
    )
    check = partial(_check_rows, n_start + most if radius is None else 1)
    if points.in_memory or (points.n_rows is not None and points.n_rows <= pool_rows(points)):
        finish = partial(_walk_whole, walk, metric, check)
        walk = run.reduce(points, "farthest-gather", _rows_and_ids, concatenate, finish=finish, keep="small")
    else:
        walk = _walk_in_sweeps(points, walk, metric, check, run)

    ids = walk.ids[n_start:]
    gaps = metric.expand(walk.gaps[n_start:])
    ids, radii = (ids[:-1], gaps[1:]) if walk.done(metric) else (ids, np.append(gaps, 0.0)[1:])
    if radius is None and len(ids) < most:
        found = f"{len(ids):,} rows are distinct" + (" from the start and each other" if n_start else "")
        warnings.warn(
            f"Only {found}, so the last {most - len(ids):,} of the {most:,} picks are copies of other rows.",
            DaskclustWarning,
            stacklevel=3,
        )
        count = n_start + most
        _, lowest = run.reduce(points, "farthest-fill", partial(_first_rows, count), partial(_lowest_rows, count))
        ids = np.concatenate([ids, np.setdiff1d(lowest, walk.ids)])[:most]
        radii = np.pad(radii, (0, most - len(radii)))
    return Traversal(points.row_numbers(ids), radii, run.n_passes)


def check_request(n: int | None, start: Any, radius: float | None) -> np.ndarray:
    """Refuse bad arguments, and return the distinct row numbers in ``start``."""
    if n is None and radius is None:
        raise InputError("Give the number of rows to pick (n, -n), a radius to stop at (--radius), or both.")
    if n is not None:
        check_count("n", n, 1)
    if radius is not None and (not isinstance(radius, Real) or not 0 <= float(radius) < np.inf):
        raise InputError(f"radius is {radius!r}; use a finite number of 0 or more.")
    numbers = np.atleast_1d([] if start is None else start)
    if numbers.size and (numbers.ndim > 1 or numbers.dtype.kind not in "iu"):
        raise InputError(
            f"start must list row numbers, but it holds {numbers.dtype} values in shape {numbers.shape}. "
            "For a mask, pass numpy.flatnonzero(mask)."
        )
    return np.unique(numbers).astype(np.int64)


def pool_rows(points: Points) -> int:
    """The most rows that a pass keeps: half of ``daskclust.summary-bytes``, with their ids and distances."""
    row_bytes = points.n_features * working_dtype(points.dtype).itemsize + 20
    return max(1, summary_bytes() // 2 // row_bytes)


def _walk_in_sweeps(points: Points, walk: Walk, metric: Metric, check: Check, run: Run) -> Walk:
    size, n_blocks = pool_rows(points), points.tiling.n_blocks
    sampler = _Sampler(min(_SAMPLE_ROWS, max(256, _SAMPLE_VALUES // points.n_features)), n_blocks, points.n_rows)
    if not len(walk.ids):
        walk = _begun(walk, *_first_row(points, check, run))
    sample, sweep = None, Sweep(APART, max(1, size // n_blocks))
    while True:
        swept: Swept = run.reduce(
            points,
            "farthest-sweep",
            partial(_sweep_block, walk, sweep, metric, None if sample else sampler),
            partial(_merge_sweeps, size, sampler),
            finish=partial(_finish_sweep, walk, sweep.anchors, metric, check),
            keep="small",
        )
        if swept.exhausted or swept.walk.done(metric):
            return swept.walk
        stalled, walk, sample = len(swept.walk.ids) == len(walk.ids), swept.walk, sample or swept.sample
        assert sample and points.n_rows
        front = walk.front(sample.rows, sample.ids, EVERY_ROW, metric)
        # Regions make a pass about three times the work, which pays only where the pool is a small share.
        crowded = points.n_rows > _CROWDED * size and size >= _CROWDED * n_blocks
        anchors = region_anchors(front, walk.wanted, metric) if crowded else None
        room = size if anchors is None else size // 2
        sweep = Sweep(APART, max(1, room // n_blocks), anchors, (size - room) // n_blocks)
        # One bar for all blocks beats equal quotas, since the far rows may lie in a few of them.
        count = int(0.9 * room * len(front.ids) / points.n_rows)
        if count >= _FEWEST_CLEARING and not stalled:
            sweep = sweep._replace(bar=bar_for([front], count), quota=size)


def _first_row(points: Points, check: Check, run: Run) -> Rows:
    """The first row that is kept. It takes a pass only if the first block cannot show that it holds it."""
    rows, ids = run.reduce(points, "farthest-start", partial(_first_rows, 1), partial(_lowest_rows, 1), blocks=[0])
    if not len(ids) or (ids[0] > 0 and len(points.tiling.dims) > 1):
        rows, ids = run.reduce(points, "farthest-start", partial(_first_rows, 1), partial(_lowest_rows, 1))
        assert run.census
        check(run.census)
    return rows, ids


class _Sampler(NamedTuple):
    """Draws about ``size`` rows from all blocks."""

    size: int
    n_blocks: int
    n_rows: int | None

    def leaf(self, block: Block) -> Front:
        block = block.weighted()
        share = len(block.rows) / self.n_rows if self.n_rows else 1 / self.n_blocks
        positions = scattered(len(block.rows), int(np.ceil(self.size * share)))
        return Front.of(block.rows[positions], block.ids(positions))

    def merge(self, samples: list[Front], _: Node) -> Front:
        return Front.join(samples).sample(2 * self.size)


def _begun(walk: Walk, rows: np.ndarray, ids: np.ndarray) -> Walk:
    """A copy of ``walk``, from the first of ``rows`` if it has no start."""
    return replace(walk) if len(walk.ids) else Walk.of(rows[:1], ids[:1], walk.wanted, walk.radius)


def _ids_of(points: Points, numbers: np.ndarray) -> np.ndarray:
    if points.tiling.edges is not None or not len(numbers):
        return numbers
    places = zip(*points.layout.locate(numbers), strict=True)
    return np.concatenate([points.tiling.ids(int(block), np.array([at])) for block, at in places])


def _check_rows(n_wanted: int, census: Census) -> None:
    check_enough(n_wanted, census.n_rows, census.n_weighted)


def _rows_and_ids(block: Block) -> list[Rows]:
    block = block.weighted()
    return [(block.rows, block.ids(np.arange(len(block.rows))))]


def _walk_whole(walk: Walk, metric: Metric, check: Check, parts: list[Rows], census: Census, crew: Crew) -> Walk:
    check(census)
    walk = _begun(walk, *min((part for part in parts if len(part[1])), key=lambda part: part[1][0]))
    fronts = crew.map(lambda part: walk.front(*part, APART, metric, crew if len(parts) == 1 else ALONE), parts)
    walk.advance(fronts, len(walk.ids), APART, metric, crew)
    crew.report(metric.expand(walk.gaps[-1]) if walk.done(metric) else 0.0)
    return walk


def _sweep_block(
    walk: Walk, sweep: Sweep, metric: Metric, sampler: _Sampler | None, block: Block
) -> tuple[Pool, Front | None]:
    [(rows, ids)] = _rows_and_ids(block)
    front = walk.front(rows, ids, sweep.bar if sweep.anchors is None else APART, metric, block.crew)
    return Pool.of(front, sweep, metric, block.crew), sampler and sampler.leaf(block)


def _merge_sweeps(
    size: int, sampler: _Sampler, parts: list[tuple[Pool, Front | None]], node: Node
) -> tuple[Pool, Front | None]:
    samples = [sample for _, sample in parts if sample]
    return Pool.merge([pool for pool, _ in parts], size), sampler.merge(samples, node) if samples else None


def _finish_sweep(
    walk: Walk,
    anchors: np.ndarray | None,
    metric: Metric,
    check: Check,
    root: tuple[Pool, Front | None],
    census: Census,
    crew: Crew,
) -> Swept:
    check(census)
    pool, sample = root
    walk = pool.extend(walk, anchors, metric, crew)
    if np.isfinite(walk.gaps[-1]):
        crew.report(metric.expand(walk.gaps[-1]))
    return Swept(walk, sample, pool.bar == APART)


def _first_rows(count: int, block: Block) -> Rows:
    block = block.weighted()
    positions = np.arange(min(count, len(block.rows)))
    return block.rows[positions], block.ids(positions)


def _lowest_rows(count: int, parts: list[Rows], _: Node) -> Rows:
    rows, ids = map(np.concatenate, zip(*parts, strict=True))
    lowest = np.argsort(ids)[:count]
    return rows[lowest], ids[lowest]
