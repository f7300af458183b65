"""Opening any input as `Points`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from daskclust.errors import InputError
from daskclust.io.readers import frames
from daskclust.io.readers.arrays import is_a, is_sparse, open_dask, open_numpy, sparse_error
from daskclust.io.readers.grids import open_grid
from daskclust.io.readers.ids import ids_of_rows, rows_of_ids
from daskclust.io.readers.options import Options, as_names, as_numbers
from daskclust.io.readers.weights import attach
from daskclust.points import Features, Points

__all__ = ["absent_chunks", "ids_of_rows", "open", "open_like", "rows_of_ids"]

Names = str | int | Sequence[str | int] | None


def open(
    source: Any,
    *,
    features: Names = None,
    columns: Names = None,
    exclude: Names = None,
    nodata: float | Sequence[float] | None = None,
    weights: Any = None,
    ids: Names = None,
    decimal: str | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Points:
    """Describe ``source`` as rows to cluster. Only metadata are read, and the two ends of a CSV file.

    Parameters
    ----------
    source
        A NumPy, Dask, Zarr or xarray array; an xarray Dataset; a pandas, Dask or Arrow table; or the path
        or URL of a Zarr, NetCDF, HDF5, GeoTIFF, NumPy, Parquet or CSV input. A path may go on inside a
        file, as ``atlas.h5ad/obsm/X_pca`` does, or be a folder or a glob of table files.
    features
        The dimensions that make up a row, by name or number; the others index the rows. ``"variable"``
        makes each cell a row, with one column for each variable.
    columns, exclude
        The variables, table columns or bands to use, or to leave out.
    nodata
        Stored values that mark missing data, beside those that the input declares.
    weights
        One weight a row: an array of any kind, the name of a variable or a column, or ``"coslat"``.
        An xarray array is broadcast by dimension name.
    ids
        The table columns to carry to the output. By default, those named like an id or an index.
    decimal
        The decimal mark of a CSV file, ``"."`` or ``","``, where its values leave that in doubt.
    storage_options
        For fsspec: credentials, an endpoint.

    Examples
    --------
    >>> open([[0.0, 1.0], [2.0, 3.0]]).n_rows
    2
    """
    options = Options(
        as_names(features, "features"),
        as_names(columns, "columns"),
        as_names(exclude, "exclude") or (),
        as_numbers(nodata),
        weights,
        as_names(ids, "ids"),
        storage_options,
        decimal,
    )
    return _open(source, options)


def open_like(
    source: Any,
    features: Features,
    *,
    columns: Names = None,
    exclude: Names = None,
    nodata: float | Sequence[float] | None = None,
    weights: Any = None,
    ids: Names = None,
    decimal: str | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Points:
    """Open new data for a model that was fitted on ``features``.

    The same dimensions make up a row, and columns, variables and bands are matched by name. The values
    that marked missing data in the fit do so again, unless ``nodata`` gives others.
    """
    options = Options(
        None,
        as_names(columns, "columns"),
        as_names(exclude, "exclude") or (),
        as_numbers(nodata),
        weights,
        as_names(ids, "ids"),
        storage_options,
        decimal,
        features,
    )
    points = _open(source, options)
    if points.n_features != features.size:
        raise InputError(
            f"X has {points.n_features} features, "
            f"but the model is expecting {features.size} features as input. "
            "Give it the columns that it was fitted on."
        )
    return points


def absent_chunks(points: Points) -> int:
    """The number of chunks, or of shards, that a Zarr input lacks. They are read as its fill value."""
    return points.learned.get("count_absent", int)()


def _open(source: Any, options: Options) -> Points:
    if isinstance(source, Points):
        points = _reopened(source, options)
    else:
        if options.like and not options.nodata:
            options = replace(options, nodata=tuple(options.like.meta.get("nodata", ())))
        points = _read(source, options)
        if options.nodata:
            meta = {
                **points.features.meta,
                "nodata": [value for value in options.nodata if value - value == 0],
            }
            points = replace(points, features=replace(points.features, meta=meta))
        points.learned["opened"] = source, options
    return points if options.weights is None or options.weights_name else attach(points, options.weights)


def _reopened(points: Points, options: Options) -> Points:
    """``points`` itself, unless ``options`` ask for something else of its source."""
    changes = {
        key: value for key in ("features", "columns", "ids", "decimal") if (value := getattr(options, key)) is not None
    }
    changes |= {key: value for key in ("exclude", "nodata") if (value := getattr(options, key))}
    if options.weights_name:
        changes["weights"] = options.weights
    if options.like and options.like.names and points.features.names not in (None, options.like.names):
        changes = {"like": options.like, "columns": None, "exclude": (), **changes}
    if not changes:
        return points
    if "opened" not in points.learned:
        raise InputError(f"These Points are not from daskclust.open, so {', '.join(changes)} cannot be applied.")
    source, before = points.learned["opened"]
    return _open(source, replace(before, **changes))


def _read(source: Any, options: Options) -> Points:
    # Each reader is imported when it is needed, with the libraries that it rests on.
    if isinstance(source, str | os.PathLike):
        from daskclust.io.readers.paths import open_path

        return open_path(source, options)
    if options.storage_options:
        raise InputError("storage_options= applies to a path or a URL, not to an object that is already open.")
    if is_a(source, "dask.array", "Array"):
        return open_dask(source, options)
    if is_a(source, "zarr", "Array", "Group"):
        from daskclust.io.readers.stores import open_zarr

        return open_zarr(source, options)
    if is_a(source, "xarray", "DataArray", "Dataset"):
        from daskclust.io.readers.labelled import xarray_grid

        return open_grid(xarray_grid(source), options)
    if is_a(source, "pandas", "DataFrame", "Series"):
        return frames.open_pandas(source, options)
    if is_a(source, "dask.dataframe", "DataFrame", "Series"):
        return frames.open_dask_frame(source, options)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return frames.open_arrow(source, options)
    if is_sparse(source):
        raise sparse_error("this matrix")
    return open_numpy(source, options)
