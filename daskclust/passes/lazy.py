"""A per-row result as a Dask array in the input's own layout."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from daskclust.passes.tasks import Mapper, block_tasks, feeds, map_block, mapper_for
from daskclust.points import Block, Points


def lazy_array(
    points: Points, phase: str, function: Callable[[Block], np.ndarray], dtype: Any, width: int | None = None
) -> Any:
    """``function`` gives one value, or ``width`` values, for each row of a block as it was read."""
    import dask.array as da

    layout, token = points.layout, uuid.uuid4().hex
    name, tail = f"{phase}-{token}", () if width is None else (0,)
    keys: dict[int, Any] = {i: (name, *place, *tail) for i, place in enumerate(np.ndindex(layout.grid))}
    graph = block_tasks(_tile, mapper_for(points, phase, function, None), feeds(points, False), keys, token)
    chunks: list[Any] = [(np.nan,) * layout.n_blocks]
    if layout.edges is not None:
        chunks = [tuple(np.diff(edge).tolist()) for edge in layout.edges]
    return da.Array(graph, name, (*chunks, *(() if width is None else ((width,),))), dtype=dtype)


def _tile(mapper: Mapper, index: int, upstream: Sequence[Sequence[Any]] = ((), (), ())) -> np.ndarray:
    values, _ = map_block(mapper, index, upstream)
    if mapper.tiling.edges is None:
        return values
    return values.reshape(*(s.stop - s.start for s in mapper.tiling.slices(index)), *values.shape[1:])
