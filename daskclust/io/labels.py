"""Writing a label for each row, from the tasks that compute them.

No two tasks ever write to one chunk. Blocks that form a regular grid are the chunks. Any other blocks
leave their labels in scratch, and each chunk is then put together there by one task, without the input.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import zarr

from daskclust.core.crew import Crew
from daskclust.io import results
from daskclust.io.folder import RunFolder
from daskclust.io.layout import RESULT
from daskclust.io.places import Place
from daskclust.io.readers.regions import Region, assemble
from daskclust.passes import checkpoints
from daskclust.passes.checkpoints import DamagedCheckpoint
from daskclust.points import Block, Points, Tiling
from daskclust.points.block import working_dtype

TABLE = "labels.parquet"
NO_LABEL = -1


class Piece(NamedTuple):
    """What one block leaves in scratch."""

    labels: np.ndarray
    distances: Any
    """None where no output needs them."""
    ids: Any
    """An Arrow table, for table input."""


@dataclass(frozen=True)
class BlockWriter:
    """Runs in each block's task."""

    arrays: Mapping[str, Any]
    """The arrays whose chunks are the blocks."""
    scratch: Place | None
    with_distances: bool

    def __call__(self, block: Block, labels: np.ndarray, distances: np.ndarray) -> None:
        piece = Piece(labels, distances if self.with_distances else None, block.carried)
        for name, array in self.arrays.items():
            region = block.tiling.slices(block.index)
            array[region] = getattr(piece, name).reshape(_shape(region))
        if self.scratch is not None:
            checkpoints.save(self.scratch.child(str(block.index)), piece)


class LabelOutput:
    """The per-row outputs of a run: give `writer` to the pass that assigns the rows, then `close`."""

    def __init__(self, folder: RunFolder, points: Points, distances: bool, cosine: bool) -> None:
        self.folder, self.points, self.cosine = folder, points, cosine
        self.result = folder.staging.child(RESULT)
        self.coords = results.coordinates(points.coords())
        self.names = ("labels", "distances") if distances else ("labels",)
        self.is_table = points.carried is not None
        self.direct = _is_regular(points.tiling)
        self.writer = BlockWriter(
            self._arrays(points.tiling) if self.direct else {},
            folder.scratch if self.is_table or not self.direct else None,
            distances or self.is_table,
        )

    def close(self, rows: np.ndarray) -> dict[str, list[Any]]:
        """Finish the outputs, and return the id columns of table input at these ``rows`` (None at -1)."""
        run, scratch, layout = self.folder.run, self.folder.scratch, self.points.layout
        chunks, ids = _chunks(layout), {}
        try:
            if not self.direct:
                write = partial(_write_chunk, self._arrays(layout), scratch, layout, chunks)
                run.each(self.points, "write-labels", write, chunks.n_blocks)
            if self.is_table:
                file = self.folder.staging.child(TABLE)
                join = partial(_write_table, file, scratch, layout.n_blocks, self.cosine, rows)
                ids = run.call(self.points, "write-table", join, keep=False).to_pydict()
        except DamagedCheckpoint:
            raise self.folder.restart("Some labels were lost from the disk.") from None
        for name in self.names:
            self._check(self.result.child(name), chunks)
        results.write_variables(self.result, self.coords)
        return ids

    def _arrays(self, layout: Tiling) -> dict[str, Any]:
        """The arrays, which an earlier attempt may have begun to fill."""
        dims = [results.own_name(dim) for dim in layout.dims]
        forms: dict[str, tuple[Any, float, dict[str, Any]]] = {
            "labels": (np.int32, NO_LABEL, {"long_name": "cluster", "nodata": NO_LABEL}),
            "distances": (working_dtype(self.points.dtype), np.nan, {"long_name": "distance to the center"}),
        }
        arrays = {}
        for name in self.names:
            dtype, fill, attrs = forms[name]
            if self.result.child(name).child("zarr.json").is_file():
                array = zarr.open_array(self.result.store(), path=name, mode="r+")
                arrays[name] = array.with_config({"write_empty_chunks": True})
            else:
                arrays[name] = results.create(
                    self.result,
                    name,
                    dims,
                    {**attrs, **results.links(self.coords, dims)},
                    shape=layout.shape,
                    chunks=_chunk_shape(layout),
                    dtype=dtype,
                    fill_value=fill,
                )
        return arrays

    def _check(self, array: Place, chunks: Tiling) -> None:
        """A checkpoint says that a chunk was written, but not that it outlived a power cut."""
        sizes = array.sizes()
        expected = {"/".join(["c", *map(str, place)]) for place in np.ndindex(chunks.grid)} | {"zarr.json"}
        if not all(sizes.get(key) for key in expected):
            raise self.folder.restart("Some labels were lost from the disk.")
        for half_written in sizes.keys() - expected:
            array.child(half_written).remove()


def _shape(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def _chunk_shape(layout: Tiling) -> tuple[int, ...]:
    assert layout.edges is not None
    return tuple(int(np.diff(edge).max(initial=1)) for edge in layout.edges)


def _chunks(layout: Tiling) -> Tiling:
    """The regular grid whose cells are as large as the largest block."""
    assert layout.shape is not None
    pairs = zip(layout.shape, _chunk_shape(layout), strict=True)
    edges = tuple(np.append(np.arange(0, size, step), size) for size, step in pairs)
    return Tiling(layout.dims, tuple(len(edge) - 1 for edge in edges), edges)


def _is_regular(tiling: Tiling) -> bool:
    return tiling.edges is not None and all(map(np.array_equal, tiling.edges, _chunks(tiling).edges or ()))


def _write_chunk(arrays: Mapping[str, Any], scratch: Place, layout: Tiling, chunks: Tiling, index: int) -> None:
    def part(name: str, _: int, place: tuple[int, ...], region: Region) -> np.ndarray:
        block = int(np.ravel_multi_index(place, layout.grid))
        values = getattr(checkpoints.load(scratch.child(str(block))), name)
        return values.reshape(_shape(layout.slices(block)))[region]

    assert layout.edges is not None
    region = chunks.slices(index)
    for name, array in arrays.items():
        array[region] = assemble(layout.edges, region, partial(part, name))


def _write_table(file: Place, scratch: Place, n_blocks: int, cosine: bool, rows: np.ndarray, _: Crew) -> Any:
    """Join the pieces in input order, one at a time, and return the ids at ``rows``."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def pieces() -> Iterator[Piece]:
        every = (checkpoints.load(scratch.child(str(index))) for index in range(n_blocks))
        return (piece for piece in every if len(piece.labels))

    # A block in which an id column is empty may not know that column's type.
    schemas = [piece.ids.schema.remove_metadata() for piece in pieces()]
    id_schema = pa.unify_schemas(schemas, promote_options="permissive")
    own = {"cluster": pa.int32(), "distance": pa.float64()} | ({"similarity": pa.float64()} if cosine else {})
    first = [field.with_name(results.apart(field.name, own)) for field in id_schema] or [("row", pa.int64())]
    schema = pa.schema([*first, *own.items()])
    start, found, places = 0, [], np.full(len(rows), -1)
    with file.create() as stream, pq.ParquetWriter(stream, schema, write_page_checksum=True) as writer:
        for labels, distances, ids in pieces():
            stop, ids = start + len(labels), ids.cast(id_schema)
            measures = [distances, 1 - np.square(distances, dtype=np.float64) / 2][: 1 + cosine]
            columns = [labels, *(pa.array(each, pa.float64(), from_pandas=True) for each in measures)]
            writer.write_table(pa.table([*(ids.columns or [np.arange(start, stop)]), *columns], schema=schema))
            if ids.num_columns:
                here = np.flatnonzero((rows >= start) & (rows < stop))
                places[here] = places.max() + 1 + np.arange(len(here))
                found.append(ids.take(rows[here] - start))
            start = stop
    return pa.concat_tables(found).take(pa.array(places, mask=places < 0)) if found else pa.table({})
