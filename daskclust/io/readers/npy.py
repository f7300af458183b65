"""NumPy's own files."""

import math
from dataclasses import dataclass
from typing import IO

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.buffers import recycled
from daskclust.io.readers.location import Location
from daskclust.io.readers.regions import Region, extent, shown


def header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type."""
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)


@dataclass(frozen=True, eq=False)
class NpyData:
    """Reads byte ranges. A memory map would count toward the process's memory, and needs a local file."""

    location: Location
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    offset: int

    @classmethod
    def of(cls, location: Location) -> "NpyData":
        with location.reading("its header"), location.open() as file:
            shape, fortran, dtype = header(file)
            offset, size = file.tell(), file.seek(0, 2)
        needed = offset + math.prod(shape) * dtype.itemsize
        if size < needed and not dtype.hasobject:
            raise InputError(f"{location} is cut short: it ends at byte {size:,} of {needed:,}. Restore it.")
        return cls(location, shape, fortran, dtype, offset)

    def __getitem__(self, region: Region) -> np.ndarray:
        shape, region = (self.shape[::-1], region[::-1]) if self.fortran else (self.shape, region)
        out = recycled(extent(region), self.dtype)
        # The bytes are contiguous from the innermost dimension that is cut.
        axis = max((i for i, size in enumerate(shape) if out.shape[i] < size), default=0)
        corner = np.array([s.start for s in region])
        strides = self.dtype.itemsize * np.cumprod([1, *shape[:0:-1]])[::-1]
        with self.location.reading(shown(region)), self.location.open("none") as file:
            for place in np.ndindex(out.shape[:axis]):
                start = self.offset + int(corner @ strides + np.array(place, np.int64) @ strides[:axis])
                run = out[place].reshape(-1).view(np.uint8)
                file.seek(start)
                if file.readinto(run) < len(run):  # type: ignore[attr-defined]
                    raise EOFError(f"it ends before byte {start + len(run):,}")
        return out.T if self.fortran else out


@dataclass(frozen=True, eq=False)
class NpzData:
    """One array of an archive, which is decoded whole."""

    location: Location
    member: str

    def __getitem__(self, region: Region) -> np.ndarray:
        with self.location.reading(f"array {self.member!r}"), self.location.open() as file:
            return np.load(file)[self.member][region]
