"""Copying any input to one well-chunked, checksummed Zarr array."""

import json
import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from daskclust.errors import DaskclustError, InputError
from daskclust.io import layout, results
from daskclust.io.locks import locked
from daskclust.io.places import Place
from daskclust.io.readers.extras import require
from daskclust.io.readers.groups import BESIDE, INGEST
from daskclust.io.readers.location import fingerprint
from daskclust.io.readers.regions import cell, chunk_edges, extent, joined, longest, overlapping, shared
from daskclust.passes import Node, Run
from daskclust.passes.tasks import warn_of_absent_chunks
from daskclust.points import Block, Features, Feed, Points, Tiling, block_rows

_WORK = "ingesting"
_PARTS = ("c", BESIDE, "zarr.json")

Fragments = list[tuple[tuple[int, ...], tuple[int, ...], list[np.ndarray]]]
"""Parts of chunks not yet written: the chunk's place, the part's corner in it, and the part's values."""


def ingest(
    points: Points,
    out: "str | os.PathLike[str]",
    run: Run | None = None,
    *,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> int:
    """Write ``points`` to a Zarr array at ``out``, and return the number of rows.

    The array has the input's row dimensions and then one of features, with NaN for missing values. Column
    names, coordinates, ids and weights are kept beside it, and `daskclust.open` restores them. One pass, and
    one more where the number of rows is unknown. An interrupted ingest of an unchanged input carries on.

    ``overwrite`` replaces only the result of an ingest, and keeps it until the new one is whole.
    """
    place, run = Place.of(out, storage_options), run or Run()
    layout.check_apart(place, points.paths)
    _check_free(place, overwrite)
    made, work = place.missing_folders(), place.child(_WORK)
    try:
        with locked(work, str(place)):
            replacing = _check_free(place, overwrite)
            target = work.child("new") if replacing else place
            try:
                n_rows = _write(points, target, work, run)
            except InputError:
                _clear(target, work)
                raise
            if replacing:
                _mark(place, False)
                for part in _PARTS:
                    if part != "zarr.json":
                        place.child(part).remove()
                    if part in target.names():
                        target.child(part).publish(place.child(part))
            _mark(place, True)
        work.remove()
    except InputError:
        for folder in (work, *made):
            folder.prune()
        raise
    except OSError as error:
        raise DaskclustError(f"Cannot write {place} ({error}). Mend that, and run again to carry on.") from error
    return n_rows


def _check_free(place: Place, overwrite: bool) -> bool:
    """Refuse a place that holds anything else, and say whether it holds a finished ingest."""
    names = set() if place.is_file() else {name for name in place.names() if not name.endswith(".partial")}
    mark = _read_json(place.child("zarr.json")).get("attributes", {}).get(INGEST) if names else None
    if place.is_file() or names - ({*_PARTS, _WORK} if mark else {_WORK}):
        raise InputError(f"{place} holds files that ingest did not write. Choose an output that is new or empty.")
    if (finished := bool(mark and mark["finished"])) and not overwrite:
        raise InputError(f"{place} holds a finished ingest. Replace it with overwrite=True (--overwrite).")
    return finished


def _read_json(file: Place) -> Any:
    with suppress(FileNotFoundError, IsADirectoryError, ValueError):
        return json.loads(file.read())
    return {}


def _clear(target: Place, work: Place) -> None:
    for stale in (work.child("done"), work.child("plan.json"), *map(target.child, _PARTS), work.child("new")):
        stale.remove()


def _mark(place: Place, finished: bool) -> None:
    array = zarr.open_array(place.store(), mode="r+")
    array.attrs[INGEST] = {**array.metadata.attributes[INGEST], "finished": finished}  # type: ignore[dict-item]


def _write(points: Points, target: Place, work: Place, run: Run) -> int:
    warn_of_absent_chunks(points)
    tiling = run.measure(points)
    if not tiling.n_rows:
        raise InputError(f"{points.name} has no rows.")
    rows = points.learned.get("rows") or (points.stage(run) if points.stage else points.rows)
    digest = points.fingerprint and points.fingerprint()
    plan = {"plan": fingerprint((), digest, str(target), [edges.tolist() for edges in tiling.edges or ()])}
    if not digest or _read_json(work.child("plan.json")) != plan or "zarr.json" not in target.names():
        _clear(target, work)
        _create(points, tiling, target)
        layout.write_json(work.child("plan.json"), plan)
    paths = ["", f"{BESIDE}/weights"][: 1 + bool(points.weights)]
    arrays = [zarr.open_array(target.store(), path=path, mode="r+") for path in paths]
    # Absent chunks then always mean damage.
    writer = Writer(tuple(a.with_config({"write_empty_chunks": True}) for a in arrays), tiling, target.child(BESIDE))
    feeds = [rows, points.weights or Feed(_none), points.carried or Feed(_none)]
    # The values bypass `Block`, which would drop every row that has a gap.
    job = Points(
        Feed(writer.stand_in),
        tiling,
        Features.plain(1),
        np.dtype(np.float32),
        carried=joined(feeds, writer.block),
        in_memory=points.in_memory,
        name=points.name,
    )
    outer, run.checkpoints = run.checkpoints, work.child("done")
    try:
        run.reduce(job, "ingest-write", _fragments, writer.merge, fan_in=2, carry=True)
    finally:
        run.checkpoints = outer
    if digest and points.fingerprint and points.fingerprint() != digest:
        raise InputError(f"{points.name} changed while it was being read. Run again when it is at rest.")
    return tiling.n_rows


def _create(points: Points, tiling: Tiling, target: Place) -> None:
    assert tiling.shape is not None and tiling.edges is not None
    chunks = tuple(map(longest, tiling.edges))
    aim = block_rows(tiling.n_rows, points.n_features, points.dtype.itemsize)
    regular = all(map(np.array_equal, tiling.edges, chunk_edges(tiling.shape, chunks)))
    if len(chunks) == 1 and not (regular and min(aim, tiling.shape[0]) <= 2 * chunks[0] <= 4 * aim):
        # Chunks well under a block's size keep small the fragments that blocks leave at their ends.
        chunks = (min(max(1, aim // 4), tiling.shape[0]),)
    coords, beside = points.coords(), target.child(BESIDE)
    mark = {
        "finished": False,
        "features": asdict(points.features),
        "coords": list(coords),
        "weights": points.weights is not None,
        "blocks": tiling.edges[0].tolist() if points.carried else None,
    }
    target.make()
    zarr.create_array(
        target.store(),
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        shape=(*tiling.shape, points.n_features),
        chunks=(*chunks, points.n_features),
        dtype=points.dtype.newbyteorder("="),
        fill_value=np.nan if points.dtype.kind == "f" else 0,
        dimension_names=(*tiling.dims, results.apart("feature", tiling.dims)),
        attributes={INGEST: mark},
    )
    if points.weights:
        results.create(beside, "weights", tiling.dims, {}, shape=tiling.shape, chunks=chunks, dtype="f8")
    if points.carried:
        beside.child("ids").make()
    results.write_variables(beside, {f"coordinate-{i}": each for i, each in enumerate(coords.values())})


@dataclass(frozen=True, eq=False)
class Writer:
    """One task writes each chunk: the block that covers it, or the first merge that has all of its parts."""

    arrays: tuple[Any, ...]
    """The rows, and the weights if there are any."""
    tiling: Tiling
    beside: Place

    @property
    def _edges(self) -> tuple[np.ndarray, ...]:
        return chunk_edges(self.arrays[0].shape[:-1], self.arrays[0].chunks[:-1])

    def stand_in(self, index: int) -> np.ndarray:
        return np.zeros((math.prod(extent(self.tiling.slices(index))), 1), np.float32)

    def block(self, index: int, rows: np.ndarray, weights: np.ndarray | None, ids: Any) -> Fragments:
        region, edges = self.tiling.slices(index), self._edges
        fragments: Fragments = []
        if not np.can_cast(rows.dtype, self.arrays[0].dtype, "same_kind") and len(rows):
            raise InputError(f"The input declares {self.arrays[0].dtype}, but block {index} holds {rows.dtype}.")
        if ids is not None and len(rows):
            with self.beside.child(f"ids/{index}.parquet").create() as file:
                require("pyarrow.parquet", "tables").write_table(ids, file, write_page_checksum=True)
        values = [rows.reshape(*extent(region), rows.shape[1])]
        values += [] if weights is None else [weights.reshape(extent(region))]
        for place in overlapping(edges, region) if len(rows) else ():
            here, there = shared(region, cell(edges, place))
            parts = [each[here] for each in values]
            if extent(here) == extent(cell(edges, place)):
                self._put(place, parts)
            else:
                fragments.append((place, tuple(s.start for s in there), [part.copy() for part in parts]))
        return fragments

    def merge(self, children: list[Fragments], _: Node) -> Fragments:
        by_place: dict[tuple[int, ...], Fragments] = {}
        for fragment in (fragment for child in children for fragment in child):
            by_place.setdefault(fragment[0], []).append(fragment)
        edges = self._edges
        waiting: Fragments = []
        for place, fragments in by_place.items():
            shape = extent(cell(edges, place))
            if sum(math.prod(parts[0].shape[:-1]) for *_, parts in fragments) < math.prod(shape):
                waiting += fragments
                continue
            whole = [np.empty(shape + array.shape[len(shape) :], array.dtype) for array in self.arrays]
            for _place, corner, parts in fragments:
                for values, part in zip(whole, parts, strict=True):
                    values[tuple(slice(at, at + n) for at, n in zip(corner, part.shape, strict=False))] = part
            self._put(place, whole)
        return waiting

    def _put(self, place: tuple[int, ...], values: list[np.ndarray]) -> None:
        for array, own in zip(self.arrays, values, strict=True):
            array.set_block_selection(place, own)


def _none(_: int) -> None:
    return None


def _fragments(block: Block) -> Fragments:
    return block.carried
