"""Attaching an array of weights, of any kind and chunked in any way, to `Points`."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.arrays import as_numpy, has_unknown_lengths, is_a, unknown_feed, variable_of
from daskclust.io.readers.grids import Grid, weights_feed
from daskclust.io.readers.location import fingerprint
from daskclust.io.readers.regions import Variable, dense, joined
from daskclust.passes import Run
from daskclust.points import Points


def attach(points: Points, weights: Any) -> Points:
    """``points`` with one weight a row, in the rows' own shape, in row order, or by dimension name."""
    if is_a(weights, "dask.dataframe", "Series"):
        weights = weights.to_dask_array()
    if is_a(weights, "dask.array", "Array") and has_unknown_lengths(weights):
        if points.tiling.edges is None and weights.numblocks == points.tiling.grid:
            paired = joined([points.rows, unknown_feed(weights, _only)], _paired)
            return replace(points, weights=paired, fingerprint=None)
        weights = weights.copy().compute_chunk_sizes()
    if points.tiling.edges is None:
        # Weights go by row number, so the blocks must be counted first.
        points = replace(points, tiling=Run().measure(points))
    grid = _grid_of(weights)
    variable = grid.variables[0]
    if is_a(weights, "xarray", "DataArray") and (set(variable.dims) & {*points.tiling.dims, *points.features.dims}):
        _check_aligned(points, grid)
    else:
        variable = _by_position(variable, points)
    return replace(
        points,
        weights=weights_feed(variable, points.tiling),
        paths=(*points.paths, *map(str, grid.files)),
        fingerprint=_fingerprint(points, grid),
    )


def _grid_of(weights: Any) -> Grid:
    if is_a(weights, "xarray", "DataArray"):
        from daskclust.io.readers.labelled import xarray_grid

        return xarray_grid(weights)
    if is_a(weights, "zarr", "Array"):
        from daskclust.io.readers.stores import array_grid

        return array_grid(weights)
    return Grid([variable_of(weights if is_a(weights, "dask.array", "Array") else as_numpy(weights, "the weights"))])


def _by_position(weights: Variable, points: Points) -> Variable:
    dims, shape = points.tiling.dims, points.tiling.shape or ()
    if weights.shape in (shape, ()):
        return replace(weights, dims=dims[: len(weights.shape)])
    if weights.shape != (points.n_rows,):
        raise InputError(
            f"The weights have shape {weights.shape}, but the rows have shape {shape}. Give one weight for each row."
        )
    flat = weights.data if weights.lazy else weights.data[(slice(0, points.n_rows),)]
    return replace(variable_of(flat.reshape(shape), dims=dims), attrs=weights.attrs)


def _check_aligned(points: Points, weights: Grid) -> None:
    for dim, (_, values, _) in points.coords().items():
        if dim in points.tiling.dims and dim in weights.coords:
            own = np.asarray(weights.coords[dim][1])
            comparable = own.shape == values.shape and own.dtype.kind in "iuf" and values.dtype.kind in "iuf"
            if comparable and not np.allclose(own, values):
                raise InputError(
                    f"The weights and the data have different {dim!r} coordinates. "
                    "Align them first, with weights.reindex_like(data)."
                )


def _fingerprint(points: Points, weights: Grid) -> Any:
    data, rows = weights.variables[0].data, points.fingerprint
    if rows and isinstance(data, np.ndarray):
        return lambda: fingerprint((), rows(), hashlib.sha256(np.ascontiguousarray(dense(data)).data).hexdigest())
    if rows and weights.files and weights.complete:
        return lambda: fingerprint(weights.files, rows())
    return None


def _only(_: int, chunk: Any) -> np.ndarray:
    return dense(chunk)


def _paired(index: int, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(rows) != len(weights):
        raise InputError(
            f"Block {index} has {len(rows):,} rows but {len(weights):,} weights. "
            "Filter both in the same way, "
            "or call compute_chunk_sizes() on both."
        )
    return weights
