"""Parquet files, read in row groups."""

import itertools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskclust.errors import InputError, counted
from daskclust.io.readers import scratch
from daskclust.io.readers.columns import Columns, choose
from daskclust.io.readers.grids import check_size
from daskclust.io.readers.location import Location, fingerprint
from daskclust.io.readers.options import Options
from daskclust.io.readers.regions import Variable, plan, snapped
from daskclust.io.readers.tables import (
    Converter,
    Loaded,
    float_type,
    kind_of,
    kinds_of,
    load_tasks,
    table_points,
    vector_widths,
)
from daskclust.passes import Run
from daskclust.points import Feed, Points, block_rows

_BATCH_VALUES = 1 << 19
_BUFFER_BYTES = 1 << 18


@contextmanager
def _opened(location: Location, streamed: bool = False) -> Iterator[pq.ParquetFile]:
    """Unless ``streamed``, each column of a row group is fetched whole."""
    with location.reading(), pa.OSFile(location.path) if location.local else location.open("none") as file:
        buffer = _BUFFER_BYTES * (1 if location.local else 16) if streamed else 0
        yield pq.ParquetFile(file, buffer_size=buffer, pre_buffer=not (streamed or location.local))


def _footer(location: Location) -> tuple[pa.Schema, list[int]]:
    with _opened(location) as file:
        schema = pa.schema(
            [*file.schema_arrow, *((name, pa.int64()) for name in _ranges(file))], file.schema_arrow.metadata
        )
        return schema, [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]


def _indexes(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _ranges(file: pq.ParquetFile) -> dict[str, dict[str, int]]:
    """pandas stores evenly spaced ids as their start and step, with no column."""
    schema = file.schema_arrow
    named = (each for each in _indexes(schema) if isinstance(each, dict) and each["name"] is not None)
    return {str(each["name"]): each for each in named if str(each["name"]) not in schema.names}


@dataclass(frozen=True, eq=False)
class RowGroups:
    """The row groups of all files, end to end."""

    files: Sequence[Location]
    file_starts: np.ndarray
    """The number of each file's first row group."""
    edges: np.ndarray
    converter: Converter
    width: int
    folder: scratch.Scratch

    def __call__(self, span: tuple[int, int]) -> Loaded:
        """Whole row groups, or one block of a row group that is too large to hold."""
        start, stop = span
        first = int(self.edges.searchsorted(start, "right")) - 1
        if stop < self.edges[first + 1] or start > self.edges[first]:
            if os.path.exists(path := self.folder / str(start)):
                return _restored(path)
            return next(self._blocks(first, span))
        groups = np.arange(first, self.edges.searchsorted(stop))
        by_file = itertools.groupby(groups[np.diff(self.edges)[groups] > 0].tolist(), self._file)
        return self.converter.join(each for _, own in by_file for each in self._stream(list(own), False))

    def copy(self, groups: list[tuple[int, list[int]]], index: int) -> None:
        """Stream a row group to scratch, a file for each block."""
        group, cuts = groups[index]
        for start, loaded in zip(cuts, self._blocks(group, cuts), strict=False):
            with self.folder.writing(str(start)) as file:
                np.save(file, loaded.rows)
                np.save(file, np.empty(0) if loaded.weights is None else loaded.weights)
                with pa.ipc.new_stream(file, loaded.ids.schema) as writer:
                    writer.write_table(loaded.ids)

    def _file(self, group: int) -> int:
        return int(self.file_starts.searchsorted(group, "right")) - 1

    def _stream(self, groups: list[int], streamed: bool) -> Iterator[Loaded]:
        number = self._file(groups[0])
        location, base = self.files[number], int(self.file_starts[number])
        row = int(self.edges[groups[0]] - self.edges[base])
        span = f"rows {row:,} to {self.edges[groups[-1] + 1] - self.edges[base]:,}"
        with _opened(location, streamed) as file, location.reading(f"row group {groups[0] - base}, {span}"):
            size, own = max(1, _BATCH_VALUES // self.width), [group - base for group in groups]
            needed, ranges = self.converter.columns.needed, _ranges(file)
            for batch in file.iter_batches(size, own, [c for c in needed if c not in ranges], use_threads=streamed):
                for name, ids in ranges.items():
                    batch = batch.append_column(
                        name, pa.array(ids["start"] + ids["step"] * np.arange(row, row + len(batch)))
                    )
                yield self.converter(batch, str(location), row)
                row += len(batch)

    def _blocks(self, group: int, cuts: Sequence[int]) -> Iterator[Loaded]:
        """The rows of ``group`` between each of ``cuts`` and the next."""
        spans, parts, row = list(itertools.pairwise(cuts)), [], int(self.edges[group])
        for batch in self._stream([group], True):
            end = row + len(batch.rows)
            while spans and spans[0][0] < end:
                start, stop = spans[0]
                parts.append(batch.cut(max(start, row) - row, min(stop, end) - row))
                if stop > end:
                    break
                yield self.converter.join(parts)
                spans, parts = spans[1:], []
            row = end


def _restored(path: str) -> Loaded:
    with open(path, "rb") as file:
        return Loaded(np.load(file), np.load(file), pa.ipc.open_stream(file.read()).read_all())


def open_parquet(name: str, files: Sequence[Location], options: Options) -> Points:
    with ThreadPoolExecutor(8) as pool:
        schemas, lengths = zip(*pool.map(_footer, files), strict=True)
    edges = np.cumsum([0, *itertools.chain(*lengths)])
    check_size(name, int(edges[-1]), 1)
    # A file with no rows often has no types either.
    filled = [(file, schema) for file, schema, own in zip(files, schemas, lengths, strict=True) if sum(own)]
    converter = _converter(name, filled, options)
    width = converter.columns.features(converter.widths).size
    check_size(name, None, width)
    layout = Variable(name, ("row",), (int(edges[-1]),), converter.dtype, None, (edges,))
    tiling = plan(layout, layout.dims, block_rows(layout.shape[0], width, converter.dtype.itemsize))
    assert tiling.edges is not None
    [blocks] = tiling.edges
    large = {
        group: blocks[(blocks >= start) & (blocks <= stop)].tolist()
        for group, (start, stop) in enumerate(itertools.pairwise(edges.tolist()))
        if scratch.too_large((stop - start) * width * converter.dtype.itemsize)
    }
    large = {group: cuts for group, cuts in large.items() if len(cuts) > 2}
    pieces = np.unique([*snapped(blocks, edges), *itertools.chain(*large.values())])
    reader = RowGroups(files, np.cumsum([0, *map(len, lengths)]), edges, converter, width, scratch.Scratch())
    graph, keys = load_tasks(partial(_piece, reader, pieces), range(len(pieces) - 1))
    owner = pieces.searchsorted(blocks[:-1], "right") - 1
    spans = np.column_stack([blocks[:-1], blocks[1:]]) - pieces[owner, None]
    points = table_points(name, converter, tiling, graph, [keys[i] for i in owner], spans)
    if large:
        note = "A row group is too large to hold, so one extra pass copies it to a scratch folder."
        stage = partial(_stage, reader, list(large.items()), points.rows)
        points = replace(points, stage=stage, notes=(*points.notes, note))
    points.learned["storage"] = f"Parquet, {counted(len(files), 'file')}, {counted(len(edges) - 1, 'row group')}"
    digest = partial(fingerprint, files, converter.columns, options.nodata)
    return replace(points, paths=tuple(map(str, files)), fingerprint=digest)


def _piece(reader: RowGroups, pieces: np.ndarray, index: int) -> Loaded:
    return reader((int(pieces[index]), int(pieces[index + 1])))


def _stage(reader: RowGroups, groups: list[tuple[int, list[int]]], rows: Feed, run: Run) -> Feed:
    reader.folder.make()
    scratch.copy_pass(run, Feed(partial(reader.copy, groups)), len(groups))
    return rows


def _converter(name: str, files: list[tuple[Location, pa.Schema]], options: Options) -> Converter:
    (first, schema), *_ = files
    index = [each if isinstance(each, str) else str(each["name"]) for each in _indexes(schema)]
    # A column that is all null in one file has its type in another.
    typed = {f.name: f.type for _, own in reversed(files) for f in own if not pa.types.is_null(f.type)}
    schema = pa.schema([(field.name, typed.get(field.name, field.type)) for field in schema])
    columns = choose(name, kinds_of(schema), options, index)
    for location, own in files:
        _check_columns(location, own, first, schema, columns)
    widths: dict[str, Any] = {}
    if columns.vectors:
        with _opened(first, streamed=True) as file:
            widths = vector_widths(next(file.iter_batches(64, columns=columns.vectors)), columns, str(first))
    dtype = float_type({own.field(column).type for _, own in files for column in columns.clustered})
    ids = [pa.schema([own.field(column) for column in columns.ids]) for _, own in files]
    with first.reading("whose id columns differ in type from another file's"):
        id_schema = pa.unify_schemas(ids, promote_options="permissive")
    return Converter(columns, widths, dtype, id_schema, options.nodata)


def _check_columns(location: Location, own: pa.Schema, first: Location, schema: pa.Schema, columns: Columns) -> None:
    for column in columns.needed:
        if own.get_field_index(column) < 0:
            raise InputError(
                f"{location} lacks the column {column!r}, which {first} has. Give all files the same columns."
            )
        here, there = own.field(column).type, schema.field(column).type
        if kind_of(here) != kind_of(there) and (column in columns.vectors or not pa.types.is_null(here)):
            raise InputError(
                f"Column {column!r} is {here} in {location}, but {there} in another file. Make them agree."
            )
