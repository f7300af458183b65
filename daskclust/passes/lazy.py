"""A per-row result as a Dask array in the input's own layout."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from daskclust.passes.run import Run
from daskclust.passes.tasks import NO_UPSTREAM, Reader, Source, Upstream, gap_error, warn_of_absent_chunks
from daskclust.points import Block, Features, Points


def lazy_array(
    points: Points, phase: str, function: Callable[[Block], np.ndarray], dtype: Any, width: int | None = None
) -> Any:
    """``function`` gives one value, or ``width`` values, for each row of a block as it was read."""
    import dask.array as da

    warn_of_absent_chunks(points)
    Run().stage(points)
    if da.array_expr_enabled():
        # Under query planning, Dask cannot compute an array whose lengths it does not know.
        Run().measure(points)
    layout, source, token = points.layout, Source.of(points), uuid.uuid4().hex
    chunks: list[Any] = [(np.nan,) * layout.n_blocks]
    if layout.edges is not None:
        chunks = [tuple(np.diff(edge).tolist()) for edge in layout.edges]
    if width is not None:
        chunks.append((width,))
    # Under query planning no constructor takes a graph. The way that a persisted array is rebuilt does,
    # so an array of the right form lends its keys.
    axes = tuple(range(len(chunks)))
    form = da.blockwise(
        np.copy,
        axes,
        da.empty(tuple(map(len, chunks)), chunks=1),
        axes,
        name=f"{phase}-{token}",
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        meta=np.empty((0,) * len(chunks), dtype),
    )
    shared = TaskRef(f"{phase}-plan-{token}")
    graph = source.graph()
    graph[shared.key] = DataNode(shared.key, (replace(source.reader, tiling=layout), function, points.features))
    for index, key in enumerate(flatten(form.__dask_keys__())):
        graph[key] = Task(key, _tile, shared, index, *source.arguments(index))
    rebuild, arguments = form.__dask_postpersist__()
    return rebuild(graph, *arguments)


def _tile(
    shared: tuple[Reader, Callable[[Block], np.ndarray], Features],
    index: int,
    upstream: Upstream = NO_UPSTREAM,
) -> np.ndarray:
    reader, function, features = shared
    block = replace(reader, omit=True).block(index, upstream)
    if block.census.first_gap and not reader.omit:
        row, column = block.census.first_gap
        if reader.tiling.edges is None:
            raise gap_error(f"Row {reader.tiling.locate(np.array(row))[1]} of block {index}", column, features)
        raise gap_error(f"Row {row}", column, features)
    values = function(block)
    if reader.tiling.edges is None:
        return values
    return values.reshape(*(s.stop - s.start for s in reader.tiling.slices(index)), *values.shape[1:])
