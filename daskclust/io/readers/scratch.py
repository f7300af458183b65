"""Copying input that cannot be read a block at a time to a scratch folder, in one counted pass."""

import errno
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import dask
import numpy as np

from daskclust.errors import DaskclustError
from daskclust.io.readers.location import Location
from daskclust.io.readers.npy import NpyData
from daskclust.io.readers.regions import HUGE, Region, Variable, assemble, cut, joined, plan
from daskclust.passes.run import Run, nothing
from daskclust.points import Features, Feed, Points, Tiling
from daskclust.points.tiling import BLOCK_BYTES

_MEND = "Set the Dask config key temporary-directory (DASK_TEMPORARY_DIRECTORY) to a folder"


def too_large(n_bytes: int) -> bool:
    """Whether one task should not hold this much."""
    return n_bytes > HUGE * BLOCK_BYTES


class Scratch:
    """A private folder, removed with the object that made it. Copies on workers only use it."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        self.path = os.path.join(os.path.abspath(parent), f"daskclust-{uuid.uuid4().hex}")

    def make(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears only once it is whole."""
        if not os.path.isdir(self.path):
            raise DaskclustError(f"A worker cannot see {self.path}. {_MEND} that all machines share.")
        unfinished = self / uuid.uuid4().hex
        try:
            with open(unfinished, "wb") as file:
                yield file
            os.replace(unfinished, self / name)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DaskclustError(
                f"The disk under {self.path} is full. {_MEND} with room for an uncompressed copy of the input."
            ) from None


def copy_of(location: Location) -> tuple[Scratch, str]:
    """A local copy of a remote file, for a library that needs one. It lasts as long as the folder."""
    folder = Scratch()
    folder.make()
    with location.open() as file, folder.writing("copy") as copy:
        shutil.copyfileobj(file, copy)
    return folder, folder / "copy"


def copy_pass(run: Run, copies: Feed, n_tasks: int) -> None:
    """Read ``copies`` once for each task, as a pass of ``run``."""
    tasks = Points(joined([copies], _no_rows), Tiling.unknown(n_tasks), Features.plain(1), np.dtype("f4"))
    census = run.census
    run.reduce(tasks, "stage-rows", nothing, nothing, keep=False)
    run.census = census


def _no_rows(*_: object) -> np.ndarray:
    return np.empty((0, 1), np.float32)


@dataclass(frozen=True, eq=False)
class Staged:
    """An array in uncompressed pieces, with the row dimensions first, so that any rows can be read alone."""

    scratch: Scratch
    name: str
    pieces: Tiling

    def write(self, axes: list[int], index: int, values: np.ndarray) -> None:
        with self.scratch.writing(f"{self.name}-{index}.npy") as file:
            np.save(file, np.ascontiguousarray(values.transpose(axes)))

    def __getitem__(self, region: Region) -> np.ndarray:
        assert self.pieces.edges is not None
        return assemble(self.pieces.edges, region, self._part)

    def _part(self, _: int, place: tuple[int, ...], region: Region) -> np.ndarray:
        index = np.ravel_multi_index(place, self.pieces.grid)
        return NpyData.of(Location.of(self.scratch / f"{self.name}-{index}.npy"))[region]


def stage(variables: list[Variable], row_dims: tuple[str, ...], run: Run) -> list[Variable]:
    """Copy ``variables`` to scratch, a few whole chunks at a time."""
    scratch, staged, copies, starts = Scratch(), [], [], [0]
    scratch.make()
    for number, variable in enumerate(variables):
        dims = (
            *(d for d in row_dims if d in variable.dims),
            *(d for d in variable.dims if d not in row_dims),
        )
        # Pieces grow along the last dimension first, so they hold as much of each row as they can.
        pieces = plan(variable, dims, max(1, BLOCK_BYTES // variable.dtype.itemsize))
        data = Staged(scratch, str(number), pieces)
        copies.append(joined([cut(variable, pieces)], partial(data.write, [*map(variable.dims.index, dims)])))
        starts.append(starts[-1] + pieces.n_blocks)
        staged.append(replace(variable, dims=dims, shape=pieces.shape or (), data=data, chunks=None, shards=None))
    keys = [own for copy, count in zip(copies, np.diff(starts), strict=True) for own in (copy.keys or [()] * count)]
    graph = {key: task for copy in copies for key, task in copy.graph.items()}
    copy_pass(run, Feed(partial(_copy, [copy.read for copy in copies], starts), graph, keys), starts[-1])
    return staged


def _copy(reads: list[Any], starts: list[int], index: int, *upstream: Any) -> None:
    number = int(np.searchsorted(starts, index, "right")) - 1
    reads[number](index - starts[number], *upstream)
