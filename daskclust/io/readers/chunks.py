"""Reading a region of a Zarr array inside the task that needs it."""

import math
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import google_crc32c
import numcodecs
import numpy as np
from zarr.storage import LocalStore

from daskclust.errors import InputError
from daskclust.io.readers.buffers import recycled
from daskclust.io.readers.location import Location, redact, unreadable
from daskclust.io.readers.regions import Edges, Region, cell, chunk_edges, extent, overlapping, shared, shown

_COMPRESSORS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc, "gzip": numcodecs.GZip}
_SHARD_INDEX = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_NOT_STORED = 2**64 - 1


def grids(array: Any) -> tuple[tuple[Edges, ...], tuple[Edges, ...] | None]:
    """The edges of the chunks, and of the shards if there are any."""
    try:
        chunks, shards = array.chunks, array.shards
    except NotImplementedError:  # An uneven grid has no one chunk shape.
        chunks, shards = array.read_chunk_sizes, array.write_chunk_sizes
    return chunk_edges(array.shape, chunks), shards and chunk_edges(array.shape, shards)


class Coding(NamedTuple):
    """How a chunk is stored, where that is no more than a compressor and a checksum."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compressor: Any
    checksum: bool
    index_first: bool | None = None
    """Where a shard holds its index; None without shards."""

    @classmethod
    def of(cls, array: Any) -> "Coding | None":
        meta = array.metadata.to_dict()
        if meta["zarr_format"] == 2:
            if meta["order"] != "C" or meta["filters"]:
                return None
            return cls(array.chunks, array.dtype, array.metadata.compressor, False)
        if meta["chunk_grid"]["name"] != "regular" or meta.get("storage_transformers"):
            return None
        codecs, index_first = list(meta["codecs"]), None
        if [codec["name"] for codec in codecs] == ["sharding_indexed"]:
            shard = codecs[0]["configuration"]
            if list(shard["index_codecs"]) != _SHARD_INDEX:
                return None
            codecs, index_first = list(shard["codecs"]), shard["index_location"] == "start"
        first, *names = (codec["name"] for codec in codecs)
        if checksum := names[-1:] == ["crc32c"]:
            names.pop()
        if first != "bytes" or len(names) > 1 or not set(names) <= set(_COMPRESSORS):
            return None
        order = ">" if codecs[0].get("configuration", {}).get("endian") == "big" else "<"
        compressor = _COMPRESSORS[names[0]]() if names else None
        return cls(array.chunks, array.dtype.newbyteorder(order), compressor, checksum, index_first)

    def decode(self, stored: np.ndarray, target: np.ndarray, part: Region) -> None:
        """Decode ``part`` of a chunk into ``target``; with no copy if that is all of it, and contiguous."""
        data = _checked(stored) if self.checksum else stored.data
        if self._fills(data, target.nbytes) and target.shape == self.shape and target.flags.c_contiguous:
            self.compressor.decode(data, out=target)
        else:
            data = self.compressor.decode(data) if self.compressor else data
            target[...] = np.frombuffer(data, self.dtype).reshape(self.shape)[part]

    def _fills(self, data: Any, size: int) -> bool:
        """Whether the header promises ``size`` bytes; fewer would leave part of a target unwritten."""
        if isinstance(self.compressor, numcodecs.Blosc):
            promised, length = (int.from_bytes(data[i : i + 4], "little") for i in (4, 12))
            if length > len(data):  # Blosc would read past the end.
                raise ValueError(f"it holds {len(data):,} of {length:,} bytes")
            return promised == size
        if isinstance(self.compressor, numcodecs.Zstd) and len(data) > 4:
            single, width = data[4] >> 5 & 1, 1 << (data[4] >> 6)
            promised = int.from_bytes(data[6 - single : 6 - single + width], "little")
            return not data[4] & 3 and promised + 256 * (width == 2) == size
        return False


def _read(file: Any, size: int) -> np.ndarray:
    """Up to ``size`` bytes."""
    stored = recycled((size,), np.dtype(np.uint8))
    return stored[: file.readinto(stored)]


def _checked(stored: np.ndarray) -> memoryview:
    """The data before a CRC-32C checksum."""
    # The checksum of any data followed by their own checksum is this constant, which spares a copy.
    if google_crc32c.value(stored) != 0x48674BC7:
        raise ValueError("its checksum does not match")
    return stored.data[:-4]


class ZarrData:
    """A Zarr array whose errors name the chunk.

    Plainly coded chunks on a local disk are decoded in the calling thread, straight into the result.
    Zarr's own reader, which costs a copy and a hop between threads for each chunk, takes all the rest.
    """

    def __init__(self, array: Any, name: str, location: Location | None) -> None:
        self.array, self.name, self.location = array, name, location
        self.coding = Coding.of(array) if type(array.store) is LocalStore and location else None

    @cached_property
    def _grids(self) -> tuple[tuple[Edges, ...], tuple[Edges, ...]]:
        chunks, shards = grids(self.array)
        return chunks, shards or chunks

    def __getitem__(self, region: Region) -> np.ndarray:
        if self.coding is None:
            return self._through_zarr(region)
        out = recycled(extent(region), self.coding.dtype)
        for place in overlapping(self._grids[1], region):
            here, there = shared(region, cell(self._grids[1], place))
            self._naming(place, self._read_file, place, out[here], there)
        return out

    def _through_zarr(self, region: Region) -> np.ndarray:
        try:
            return self.array[region]
        except MemoryError:
            raise
        except Exception:
            # Zarr does not say which chunk failed. If none fails again, the fault has passed.
            out = np.empty(extent(region), self.array.dtype)
        for place in overlapping(self._grids[1], region):
            whole = cell(self._grids[1], place)
            here, _ = shared(region, whole)
            part = tuple(slice(r.start + h.start, r.start + h.stop) for r, h in zip(region, here, strict=True))
            out[here] = self._naming(place, self.array.__getitem__, part)
        return out

    def _naming(self, place: tuple[int, ...], read: Callable[..., Any], *args: Any) -> Any:
        try:
            return read(*args)
        except (MemoryError, InputError):
            raise
        except Exception as error:
            key = self.array.metadata.encode_chunk_key(place)
            span = shown(cell(self._grids[1], place))
            if self.location:
                with (self.location / key).reading(f"the chunk at {span}"):
                    raise
            raise unreadable(f"chunk {key} of {self.name}, at {span}", redact(repr(error)), error) from None

    def _read_file(self, place: tuple[int, ...], target: np.ndarray, part: Region) -> None:
        assert self.coding and self.location
        try:
            with open(f"{self.location.path}/{self.array.metadata.encode_chunk_key(place)}", "rb") as file:
                if self.coding.index_first is None:
                    self.coding.decode(_read(file, os.fstat(file.fileno()).st_size), target, part)
                else:
                    self._read_shard(file, target, part)
        except FileNotFoundError:
            if not os.path.isdir(self.location.path):
                raise InputError(f"{self.name} is gone, or this machine cannot see it.") from None
            target[...] = self.array.fill_value or 0

    def _read_shard(self, file: Any, target: np.ndarray, part: Region) -> None:
        assert self.coding
        edges = chunk_edges(self.array.shards, self.coding.shape)
        grid = [len(e) - 1 for e in edges]
        size = 16 * math.prod(grid) + 4
        if not self.coding.index_first:
            file.seek(-size, os.SEEK_END)
        index = np.frombuffer(_checked(_read(file, size)), "<u8").reshape(*grid, 2)
        for place in overlapping(edges, part):
            here, there = shared(part, cell(edges, place))
            offset, length = index[place].tolist()
            if offset == _NOT_STORED:
                target[here] = self.array.fill_value
            else:
                file.seek(offset)
                self.coding.decode(_read(file, length), target[here], there)
