"""NumPy and Dask arrays, as rows and as weights."""

import math
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import DataNode

from daskclust.errors import InputError
from daskclust.io.readers.features import PLAIN_DIMS, default_dims
from daskclust.io.readers.grids import Grid, check_numeric, check_size, open_grid
from daskclust.io.readers.missing import mask
from daskclust.io.readers.options import Options
from daskclust.io.readers.regions import Variable, chunk_edges, dask_chunks, dense, even_edges
from daskclust.points import Features, Feed, Points, Tiling, block_rows
from daskclust.points.block import working_dtype


def is_a(value: Any, module: str, *names: str) -> bool:
    """``isinstance``, without importing a library that the caller has not used."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], n) for n in names))


def sparse_error(name: str) -> InputError:
    return InputError(
        f"Sparse input is not supported, and {name} is sparse. Cluster a dense reduction of it, such as its "
        "principal components, or make it dense with .toarray() if it fits."
    )


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "nnz") and hasattr(type(value), "todense")


def as_numpy(values: Any, name: str = "the input") -> np.ndarray:
    """Anything that NumPy can make an array of numbers from; an array of numbers is not copied."""
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if array.dtype.kind == "O":
            if any(isinstance(value, str | bytes) for value in array.flat):
                check_numeric(name, np.dtype(str))
            array = array.astype(np.float64)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot read {name} as rows of numbers, all of one length: {error}") from None
    except TypeError as error:
        raise NotNumbers(f"Cannot read {name} as numbers: {error}") from None
    check_numeric(name, array.dtype)
    return array


class NotNumbers(InputError, TypeError):
    """Objects where numbers should be, for which scikit-learn's callers expect a TypeError."""


def variable_of(array: Any, name: str = "", dims: tuple[str, ...] | None = None) -> Variable:
    """Of a NumPy array, or of a Dask array with known chunk lengths."""
    chunks = chunk_edges(array.shape, array.chunks) if hasattr(array, "__dask_graph__") else None
    dtype = working_dtype(array.dtype) if hasattr(array, "mask") else array.dtype
    return Variable(name, default_dims(array.ndim) if dims is None else dims, array.shape, dtype, array, chunks)


def open_numpy(values: Any, options: Options) -> Points:
    array = as_numpy(values)
    chooses = options.features is not None or options.columns is not None
    others = (
        options.exclude,
        options.ids,
        options.nodata,
        options.weights_name,
        options.like and options.like.meta,
    )
    if array.ndim != 2 or chooses or any(others) or hasattr(array, "mask"):
        return open_grid(Grid([variable_of(array)]), options)
    # The general path would take longer than a fit of a small array.
    n_rows, width = array.shape
    check_size("array", n_rows, width)
    n_blocks = -(-n_rows // block_rows(n_rows, width, array.itemsize))
    edges = even_edges(n_rows, -(-n_rows // n_blocks))
    tiling, feed = (
        Tiling(PLAIN_DIMS[:1], (n_blocks,), (edges,)),
        Feed(partial(slice_block, array, edges)),
    )
    return Points(feed, tiling, Features.plain(width), array.dtype, in_memory=True)


def slice_block(values: Any, edges: np.ndarray, index: int) -> Any:
    return values[edges[index] : edges[index + 1]]


def has_unknown_lengths(array: Any) -> bool:
    return any(math.isnan(size) for size in array.shape)


def open_dask(array: Any, options: Options) -> Points:
    from dask.array.utils import meta_from_array

    if is_sparse(meta_from_array(array)):
        raise sparse_error("this Dask array")
    if not has_unknown_lengths(array):
        return open_grid(Grid([variable_of(array)], **stores_under(array)), options)
    if (
        array.ndim > 2
        or any(math.isnan(size) for size in array.shape[1:])
        or options.features not in (None, ("1",), ("-1",), ("feature",))
    ):
        raise InputError(
            "Only the number of rows of a 2-D Dask array may be unknown. Call compute_chunk_sizes() on it first."
        )
    # One row stands in for all, to choose and describe the columns.
    model = open_grid(Grid([variable_of(np.zeros((1, *array.shape[1:]), array.dtype))], **stores_under(array)), options)
    columns = [int(label) for label in model.features.meta.get("labels", {}).get("feature", ())]
    rows = unknown_feed(array, partial(_side_by_side, columns or slice(None), options.nodata))
    return replace(model, rows=rows, tiling=Tiling.unknown(array.numblocks[0]), in_memory=False)


def stores_under(array: Any) -> dict[str, Any]:
    """The fields of a `Grid` that tell of the Zarr arrays in a Dask array's graph."""
    nodes = array.__dask_graph__().values() if "zarr" in sys.modules else ()
    if not (stored := [value for value in map(_unwrapped, nodes) if is_a(value, "zarr", "Array")]):
        return {}
    from daskclust.io.readers.stores import provenance

    return provenance(stored)


def _unwrapped(node: Any) -> Any:
    """What a node of a graph holds, under the layers of indexing that xarray puts around a stored array."""
    node = node.value if isinstance(node, DataNode) else node
    while type(node).__module__.startswith("xarray") and hasattr(node, "array"):
        node = node.array
    return node.get_array() if type(node).__name__ == "ZarrArrayWrapper" else node


def unknown_feed(array: Any, read: Any) -> Feed:
    """Hand ``read`` the chunks in each row of the grid of chunks."""
    graph, keys = dask_chunks(array)
    flat, across = list(keys.values()), math.prod(array.numblocks[1:])
    return Feed(read, graph, [flat[start : start + across] for start in range(0, len(flat), across)])


def _side_by_side(columns: Any, nodata: tuple[float, ...], _: int, *chunks: Any) -> np.ndarray:
    parts = [dense(chunk) for chunk in chunks]
    rows = parts[0] if len(parts) == 1 and parts[0].ndim == 2 else np.column_stack(parts)
    return mask(rows[:, columns], nodata)
