"""Tables that are already open: pandas, Dask, and anything that exports Arrow data."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from daskclust.errors import InputError
from daskclust.io.readers.arrays import open_numpy, slice_block, sparse_error
from daskclust.io.readers.columns import Columns, Kind, choose
from daskclust.io.readers.extras import require
from daskclust.io.readers.grids import check_numeric, check_size
from daskclust.io.readers.options import Options
from daskclust.points import Features, Feed, Points, Tiling


def _flat(frame: Any) -> tuple[Any, list[str]]:
    """The frame with text for column names, and with an index that says anything as columns, named too."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if frame.index.names == [None] and frame.index.equals(type(frame)(index=range(len(frame))).index):
        return frame, []
    names = [f"__index_level_{i}__" if name is None else str(name) for i, name in enumerate(frame.index.names)]
    names = ["index"] if names == ["__index_level_0__"] else names
    if set(names) & set(frame.columns):
        return frame, []
    return frame.reset_index(names=names), names


def _kind(column: Any) -> Kind:
    from pandas.api import types

    if type(column.dtype).__name__ == "SparseDtype":
        raise sparse_error(f"column {column.name!r}")
    if types.is_complex_dtype(column.dtype):
        check_numeric(f"column {column.name!r}", column.dtype)
    if types.is_numeric_dtype(column.dtype):
        return "number"
    if column.dtype.kind != "O" or types.is_string_dtype(column) or column.dtype == "category":
        return "other"
    if types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return "number"
    first = next(iter(column.dropna().iloc[:1]), None)
    listed = isinstance(first, list | tuple | np.ndarray) and np.ndim(first) == 1
    return "vector" if listed and np.asarray(first).dtype.kind in "biuf" else "other"


def _columns(frame: Any, index: list[str], options: Options) -> Columns:
    return choose("the table", [(name, _kind(column)) for name, column in frame.items()], options, index)


def open_pandas(source: Any, options: Options) -> Points:
    frame, index = _flat(source)
    check_size("table", *frame.shape)
    # Columns that are only numbered are matched by position, as an array's are.
    named = any(isinstance(name, str) for name in (source.columns if source.ndim == 2 else [source.name]))
    columns = _columns(frame, index, options if named else replace(options, like=None))
    if columns.vectors:
        return _open_arrow(_to_arrow(frame[columns.needed], "the table"), columns, options)
    numbers = frame[list(columns.clustered)]
    narrow = all(np.can_cast(getattr(each, "numpy_dtype", each), np.float32) for each in set(numbers.dtypes))
    points = _in_memory(_floats(numbers, np.float32 if narrow else np.float64), columns, {}, options)
    [edges] = points.tiling.edges or ()
    weights = columns.weights and Feed(partial(slice_block, _floats(frame[columns.weights], np.float64), edges))
    carried = Feed(partial(_ids, frame[list(columns.ids)], edges))
    features = points.features if named else Features.plain(points.n_features)
    return replace(points, features=features, weights=weights or None, carried=carried)


def _floats(numbers: Any, dtype: Any) -> np.ndarray:
    if all(isinstance(each, np.dtype) and each.kind != "O" for each in np.ravel(numbers.dtypes)):
        return numbers.to_numpy(dtype)
    return numbers.convert_dtypes().to_numpy(dtype, na_value=np.nan)


def _in_memory(rows: np.ndarray, columns: Columns, widths: dict[str, int], options: Options) -> Points:
    points = open_numpy(rows, Options(nodata=options.nodata))
    return replace(points, features=columns.features(widths), name="table", notes=columns.notes)


def _ids(frame: Any, edges: np.ndarray, index: int) -> Any:
    return _to_arrow(frame.iloc[edges[index] : edges[index + 1]], "the ids")


def _to_arrow(frame: Any, where: str) -> Any:
    pa = require("pyarrow", "tables")
    try:
        return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"A column of {where} holds values of mixed types ({error}). Give it one type.") from None


def open_arrow(source: Any, options: Options) -> Points:
    table = require("pyarrow", "tables").table(source)
    from daskclust.io.readers.tables import kinds_of

    check_size("table", *table.shape)
    return _open_arrow(table, choose("the table", kinds_of(table.schema), options), options)


def _converter(table: Any, columns: Columns, options: Options) -> Any:
    from daskclust.io.readers.tables import Converter, float_type, vector_widths

    dtype = float_type(table.select(columns.clustered).schema.types)
    widths = vector_widths(table, columns, "The table")
    return Converter(columns, widths, dtype, table.select(columns.ids).schema, options.nodata)


def _convert(converter: Any, table: Any, where: str) -> Any:
    batches = [batch for batch in table.to_batches() if len(batch)]
    starts = np.cumsum([0, *map(len, batches)]).tolist()
    return converter.join(converter(batch, where, start) for batch, start in zip(batches, starts, strict=False))


def _open_arrow(table: Any, columns: Columns, options: Options) -> Points:
    converter = _converter(table, columns, options)
    rows, weights, ids = _convert(converter, table, "The table")
    points = _in_memory(rows, columns, converter.widths, Options())
    [edges] = points.tiling.edges or ()
    weights = None if weights is None else Feed(partial(slice_block, weights, edges))
    return replace(points, weights=weights, carried=Feed(partial(slice_block, ids, edges)))


def open_dask_frame(source: Any, options: Options) -> Points:
    """One block for each partition."""
    from dask.dataframe.dispatch import make_meta

    from daskclust.io.readers.tables import table_points

    source = source.to_frame() if source.ndim == 1 else source
    sample = make_meta(source)
    if any(dtype == np.dtype(object) for dtype in sample.dtypes) or "list" in str(list(sample.dtypes)):
        # Only values tell what such columns hold, and how long their vectors are.
        heads = (source.partitions[i].map_partitions(_head, meta=sample).compute() for i in range(source.npartitions))
        sample = next(filter(len, heads), sample)
    # An unnamed index of a Dask table starts again in each partition, so it identifies nothing.
    keep_index = source.index.name is not None
    frame, index = _flat(sample if keep_index else sample.reset_index(drop=True))
    columns = _columns(frame, index, options)
    converter = _converter(_to_arrow(frame[columns.needed], "the table"), columns, options)
    source = source[[name for name in source.columns if str(name) in columns.needed]].optimize()
    graph, name = dict(source.__dask_graph__()), f"read-table-{uuid.uuid4().hex}"
    keys = [(name, i) for i in range(source.npartitions)]
    for key, partition in zip(keys, source.__dask_keys__(), strict=True):
        graph[key] = Task(key, _load_partition, converter, keep_index, key[1], TaskRef(partition))
    return table_points("table", converter, Tiling.unknown(len(keys)), graph, keys)


def _head(partition: Any) -> Any:
    return partition.head(64)


def _load_partition(converter: Any, keep_index: bool, number: int, partition: Any) -> Any:
    frame, _ = _flat(partition if keep_index else partition.reset_index(drop=True))
    where = f"Partition {number}"
    return _convert(converter, _to_arrow(frame[converter.columns.needed], where), where)
