"""Choosing blocks that suit an array's chunks, and reading them so that each chunk is read once."""

import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from daskclust.points import Feed, Tiling

Region = tuple[slice, ...]
Edges = np.ndarray

# A chunk of more than this many blocks' worth of rows is split.
HUGE = 4


@dataclass(frozen=True, eq=False)
class Variable:
    """An array of any format, with named dimensions."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    data: Any
    """A Dask array, or something picklable for which ``data[region]`` is a NumPy array."""
    chunks: tuple[Edges, ...] | None = None
    """The edges of what is decoded as a whole; None where any region can be read by itself."""
    shards: tuple[Edges, ...] | None = None
    """The edges of the files that hold several chunks."""
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def lazy(self) -> bool:
        return hasattr(self.data, "__dask_graph__")


def even_edges(size: int, step: int) -> Edges:
    return np.append(np.arange(0, max(size, 1), max(step, 1)), size)


def chunk_edges(shape: Sequence[int], chunks: Sequence[Any]) -> tuple[Edges, ...]:
    """From one length, or all of the lengths, along each dimension."""
    return tuple(
        even_edges(size, each) if np.isscalar(each) else np.minimum(np.cumsum([0, *each]), size)  # type: ignore[arg-type]
        for size, each in zip(shape, chunks, strict=True)
    )


def longest(edges: Edges) -> int:
    return int(np.diff(edges).max())


def plan(variable: Variable, dims: Sequence[str], target: int) -> Tiling:
    """Blocks over ``dims`` of about ``target`` elements: whole shards or chunks, or parts of huge ones."""
    axes = [variable.dims.index(dim) for dim in dims]
    most = target if dask.config.get("daskclust.block-rows", None) else HUGE * target
    units: list[Edges] = []
    for grid in (variable.shards, variable.chunks):
        if grid is not None:
            units = [np.unique(grid[axis]) for axis in axes]
            if math.prod(map(longest, units)) <= most:
                return _tiling(dims, _grouped(units, target))
    return _tiling(dims, _split(units or [np.array([0, variable.shape[axis]]) for axis in axes], target))


def _tiling(dims: Sequence[str], edges: Sequence[Edges]) -> Tiling:
    return Tiling(tuple(dims), tuple(len(e) - 1 for e in edges), tuple(np.asarray(e, np.int64) for e in edges))


def _grouped(units: list[Edges], target: int) -> list[Edges]:
    """Join neighbours, along the last dimension first, while a block stays within ``target``."""
    edges = list(units)
    for axis in reversed(range(len(edges))):
        room = target // math.prod(longest(e) for i, e in enumerate(edges) if i != axis)
        unit, kept = units[axis], [0]
        reach = np.searchsorted(unit, unit + room, side="right") - 1
        while kept[-1] < len(unit) - 1:
            kept.append(max(kept[-1] + 1, reach[kept[-1]]))
        edges[axis] = unit[kept]
    return edges


def _split(units: list[Edges], target: int) -> list[Edges]:
    """Cut each unit evenly, along the first dimension first, until a block is within ``target``."""
    edges = list(units)
    for axis, unit in enumerate(units):
        room = max(1, target // math.prod(map(longest, units[axis + 1 :])))
        lengths = np.diff(unit)
        parts = -(-lengths // room)
        within = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
        starts = np.repeat(unit[:-1], parts) + within * np.repeat(-(-lengths // parts), parts)
        edges[axis] = np.append(starts, unit[-1])
        target = max(1, target // longest(edges[axis]))
    return edges


def snapped(blocks: Edges, chunks: Edges) -> Edges:
    """The edges of groups of whole chunks that follow ``blocks`` as nearly as they can."""
    return np.unique(chunks[chunks.searchsorted(blocks, "right") - 1])


def shown(region: Region) -> str:
    return f"[{', '.join(f'{s.start}:{s.stop}' for s in region)}]"


def overlapping(edges: Sequence[Edges], region: Region) -> list[tuple[int, ...]]:
    """The places in the grid, in C order, of the cells that share elements with ``region``."""
    spans = (
        [i for i in range(int(e.searchsorted(s.start, "right")) - 1, int(e.searchsorted(s.stop))) if e[i] < e[i + 1]]
        for e, s in zip(edges, region, strict=True)
    )
    return list(itertools.product(*spans))


def cell(edges: Sequence[Edges], place: Sequence[int]) -> Region:
    return tuple(slice(int(e[i]), int(e[i + 1])) for e, i in zip(edges, place, strict=True))


def extent(region: Region) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in region)


def shared(region: Region, other: Region) -> tuple[Region, Region]:
    """What two regions have in common, counted from the corner of each."""
    common = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(region, other, strict=True)]
    here, there = (
        tuple(slice(low - s.start, high - s.start) for (low, high), s in zip(common, each, strict=True))
        for each in (region, other)
    )
    return here, there


def assemble(edges: Sequence[Edges], region: Region, part: Callable[[int, tuple[int, ...], Region], Any]) -> Any:
    """Put ``region`` together from ``part(number, place, region within it)`` for each overlapping cell."""
    places, out = overlapping(edges, region), None
    for number, place in enumerate(places):
        here, there = shared(region, cell(edges, place))
        values = part(number, place, there)
        if len(places) == 1:
            return values
        if out is None:
            out = np.empty(extent(region), values.dtype)
        # Dask chunks do not always have the type that their array declares.
        out = out.astype(np.result_type(out, values), copy=False)
        out[here] = values
    return out


def dense(values: Any) -> np.ndarray:
    """A plain array, with NaN where a masked array is masked."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class Window:
    """Reads the part of a variable that a block covers: all of any dimension that the tiling lacks."""

    tiling: Tiling
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    data: Any = None
    pieces: tuple[Edges, ...] | None = None
    """The grid of the upstream tasks that hold the values, when ``data`` does not."""

    def region(self, index: int) -> Region:
        cuts = dict(zip(self.tiling.dims, self.tiling.slices(index), strict=True))
        return tuple(cuts.get(dim, slice(0, size)) for dim, size in zip(self.dims, self.shape, strict=True))

    def __call__(self, index: int, *upstream: Any) -> np.ndarray:
        region = self.region(index)
        if 0 in extent(region):
            return np.empty(extent(region))
        if self.pieces is None:
            return dense(self.data[region])
        return assemble(self.pieces, region, lambda i, _, part: dense(upstream[i])[part])


def cut(variable: Variable, tiling: Tiling) -> Feed:
    """Feed each block its part of ``variable``, with the variable's own axes."""
    assert tiling.edges is not None
    window = partial(Window, tiling, variable.dims, variable.shape)
    blocks = dict(zip(tiling.dims, tiling.edges, strict=True))
    if variable.chunks is None:
        return Feed(window(variable.data))
    if variable.lazy:
        pieces, (graph, keys) = variable.chunks, dask_chunks(variable.data)
    else:
        # Where blocks would share a chunk, a task of its own reads it for all of them.
        pieces = tuple(
            snapped(blocks[dim], own) if dim in blocks else own[[0, -1]]
            for dim, own in zip(variable.dims, variable.chunks, strict=True)
        )
        if all(np.array_equal(e, blocks.get(dim, e)) for dim, e in zip(variable.dims, pieces, strict=True)):
            return Feed(window(variable.data))
        graph, keys = _piece_tasks(variable.data, pieces)
    reader = window(pieces=pieces)
    needed = [[keys[place] for place in overlapping(pieces, reader.region(i))] for i in range(tiling.n_blocks)]
    return Feed(reader, graph, needed)


def dask_chunks(array: Any) -> tuple[dict[Any, Any], dict[tuple[int, ...], Any]]:
    """The graph of a Dask array, and the key of each chunk by its place."""
    keys = flatten(array.__dask_keys__())
    return dict(array.__dask_graph__()), dict(zip(np.ndindex(array.numblocks), keys, strict=True))


def _piece_tasks(data: Any, pieces: tuple[Edges, ...]) -> tuple[dict[Any, Any], dict[tuple[int, ...], Any]]:
    token = uuid.uuid4().hex
    source = TaskRef(f"open-array-{token}")
    graph: dict[Any, Any] = {source.key: DataNode(source.key, data)}
    keys = {place: (f"read-chunk-{token}", *place) for place in np.ndindex(*(len(e) - 1 for e in pieces))}
    for place, key in keys.items():
        graph[key] = Task(key, _read, source, cell(pieces, place))
    return graph, keys


def _read(data: Any, region: Region) -> np.ndarray:
    return data[region]


def joined(feeds: Sequence[Feed], join: Callable[..., Any]) -> Feed:
    """The feed of ``join(index, one value from each of feeds)``."""
    graph = {key: task for feed in feeds for key, task in feed.graph.items()}
    upstream = [feed.keys for feed in feeds if feed.keys is not None]
    keys = [list(itertools.chain(*each)) for each in zip(*upstream, strict=True)] if upstream else None
    counts = tuple(None if feed.keys is None else np.array(list(map(len, feed.keys))) for feed in feeds)
    return Feed(partial(_join, join, tuple(feed.read for feed in feeds), counts), graph, keys)


def _join(
    join: Callable[..., Any],
    reads: tuple[Callable[..., Any], ...],
    counts: tuple[np.ndarray | None, ...],
    index: int,
    *upstream: Any,
) -> Any:
    values = iter(upstream)
    taken = (itertools.islice(values, 0 if count is None else int(count[index])) for count in counts)
    return join(index, *(read(index, *own) for read, own in zip(reads, taken, strict=True)))
