"""From Arrow batches of any table format to `Points`."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.task_spec import DataNode, Task, TaskRef

from daskclust.errors import InputError
from daskclust.io.readers.columns import Columns, Kind
from daskclust.io.readers.missing import mask
from daskclust.points import Feed, Points, Tiling


class Loaded(NamedTuple):
    """Consecutive rows of a table."""

    rows: np.ndarray
    weights: np.ndarray | None
    ids: pa.Table

    def cut(self, start: int, stop: int) -> "Loaded":
        weights = None if self.weights is None else self.weights[start:stop]
        return Loaded(self.rows[start:stop], weights, self.ids.slice(start, stop - start))


def is_list(arrow: pa.DataType) -> bool:
    return pa.types.is_list(arrow) or pa.types.is_large_list(arrow) or pa.types.is_fixed_size_list(arrow)


def kind_of(arrow: pa.DataType) -> Kind:
    arrow = getattr(arrow, "storage_type", arrow) if "tensor" in str(arrow) else arrow
    if is_list(arrow):
        return "vector" if kind_of(arrow.value_type) == "number" else "other"
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return "number" if any(check(arrow) for check in checks) else "other"


def kinds_of(schema: pa.Schema) -> list[tuple[str, Kind]]:
    return [(field.name, kind_of(field.type)) for field in schema]


def float_type(types: Iterable[pa.DataType]) -> np.dtype:
    """float32 where it holds every value of all ``types``, else float64. Any column may hold a null."""
    for arrow in types:
        arrow = getattr(arrow, "storage_type", arrow)
        arrow = arrow.value_type if is_list(arrow) else arrow
        if arrow != pa.float32() and not pa.types.is_null(arrow) and arrow.bit_width > 16:
            return np.dtype(np.float64)
    return np.dtype(np.float32)


def vector_widths(batch: Any, columns: Columns, where: str) -> dict[str, int]:
    """The most common length in each list column of the first rows."""
    widths = {}
    for name in columns.vectors:
        lengths = pc.list_value_length(_stored(batch[name])).drop_null()
        if not len(lengths):
            raise InputError(f"{where}, row 0: the vector in column {name!r} is null. Remove or fill such rows.")
        values, first, counts = np.unique(lengths, return_index=True, return_counts=True)
        widths[name] = int(values[np.lexsort((first, -counts))[0]])
    return widths


def _stored(column: Any) -> Any:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return getattr(column, "storage", column)


@dataclass(frozen=True, eq=False)
class Converter:
    """Turns batches into rows, weights and ids."""

    columns: Columns
    widths: Mapping[str, int]
    dtype: np.dtype
    id_schema: pa.Schema
    nodata: tuple[float, ...]

    def __call__(self, batch: pa.RecordBatch, where: str, first: int) -> Loaded:
        """``batch`` starts at row ``first`` of ``where``."""
        arrow, names = pa.from_numpy_dtype(self.dtype), self.columns.clustered
        if self.widths:
            parts = [
                self._vectors(batch, name, where, first)
                if name in self.widths
                else _floats(batch[name], arrow)[:, None]
                for name in names
            ]
            rows = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        else:
            numbers = batch.select(names)
            if set(numbers.schema.types) != {arrow}:
                numbers = numbers.cast(pa.schema([(name, arrow) for name in names]), safe=False)
            rows = numbers.to_tensor(null_to_nan=True).to_numpy()
        weights = _floats(batch[self.columns.weights], pa.float64()) if self.columns.weights else None
        ids = pa.Table.from_batches([batch.select(self.columns.ids)])
        return Loaded(mask(rows, self.nodata), weights, ids.cast(self.id_schema) if ids.num_columns else ids)

    def join(self, parts: Iterable[Loaded]) -> Loaded:
        parts = list(parts)
        if not parts:
            width = self.columns.features(self.widths).size
            return Loaded(np.empty((0, width), self.dtype), np.empty(0), self.id_schema.empty_table())
        rows, weights, ids = zip(*parts, strict=True)
        return Loaded(
            np.concatenate(rows),
            np.concatenate(weights) if self.columns.weights else None,
            pa.concat_tables(ids),
        )

    def _vectors(self, batch: pa.RecordBatch, name: str, where: str, first: int) -> np.ndarray:
        column, width = _stored(batch[name]), self.widths[name]
        lengths = pc.list_value_length(column).fill_null(-1).to_numpy()
        if len(bad := np.flatnonzero(lengths != width)):
            length = lengths[bad[0]]
            fault = "is null" if length < 0 else f"has {length} values, where others have {width}"
            raise InputError(
                f"{where}, row {first + bad[0]} (counted from 0): the vector in column {name!r} {fault}. "
                "Every row needs a vector of the same length; remove or mend this one."
            )
        return _floats(column.flatten(), pa.from_numpy_dtype(self.dtype)).reshape(len(column), width)


def _floats(column: pa.Array, arrow: pa.DataType) -> np.ndarray:
    return column.cast(arrow, safe=False).to_numpy(zero_copy_only=False)


def load_tasks(load: Callable[..., Loaded], arguments: Sequence[Any]) -> tuple[dict[Any, Any], list[Hashable]]:
    """One task for each ``load(argument)``, which the rows, the weights and the ids all draw on."""
    token = uuid.uuid4().hex
    shared = TaskRef(f"open-table-{token}")
    keys: list[Hashable] = [(f"read-table-{token}", i) for i in range(len(arguments))]
    graph = {key: Task(key, _apply, shared, each) for key, each in zip(keys, arguments, strict=True)}
    return {shared.key: DataNode(shared.key, load), **graph}, keys


def _apply(load: Callable[..., Loaded], argument: Any) -> Loaded:
    return load(argument)


def table_points(
    name: str,
    converter: Converter,
    tiling: Tiling,
    graph: dict[Any, Any],
    keys: Sequence[Hashable],
    spans: np.ndarray | None = None,
) -> Points:
    """Block ``i`` is the `Loaded` under ``keys[i]``, or its rows from ``spans[i, 0]`` to ``spans[i, 1]``."""
    needed, columns = [[key] for key in keys], converter.columns
    rows, weights, ids = (Feed(partial(_field, field, spans), graph, needed) for field in Loaded._fields)
    features = columns.features(converter.widths)
    return Points(
        rows,
        tiling,
        features,
        converter.dtype,
        weights if columns.weights else None,
        ids,
        name=name,
        notes=columns.notes,
    )


def _field(field: str, spans: np.ndarray | None, index: int, loaded: Loaded) -> Any:
    return getattr(loaded if spans is None else loaded.cut(*spans[index]), field)
