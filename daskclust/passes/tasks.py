"""Reading one block inside a task."""

import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dask.task_spec import List, Task, TaskRef

from daskclust.errors import DaskclustError, DaskclustWarning, InputError
from daskclust.points import Block, Features, Feed, MissingValue, Points, Scaling, Tiling

_PAUSES = (0.05, 0.5)
"""Seconds before each further try of a read."""

Upstream = Sequence[Sequence[Any]]
"""The values that a block's rows, weights and ids each take from the graph of a Dask collection."""
NO_UPSTREAM: Upstream = ((), (), ())


class Unreadable(InputError):
    """A library failed to read the input. Unlike other bad input, it may read well another time."""


def warn_of_absent_chunks(points: Points) -> None:
    """Say, once, how many chunks Zarr will silently read as the fill value."""
    if "count_absent" in points.learned and "absent" not in points.learned:
        count = points.learned["absent"] = points.learned["count_absent"]()
        if count:
            warnings.warn(
                f"{count:,} {'chunk' if count == 1 else 'chunks'} of {points.name} "
                f"{'is' if count == 1 else 'are'} absent, and read as the fill value. That is right for a "
                "chunk that held only that value; otherwise the store is damaged or unfinished.",
                DaskclustWarning,
                stacklevel=2,
            )


def gap_error(row: str, column: int, features: Features) -> InputError:
    fault = (
        "is all zeros, so it has no direction for the cosine metric"
        if column < 0
        else f"has a missing value (NaN or infinity) in column {features.name(column)}"
    )
    return InputError(f'{row} {fault}. Mend it, or leave such rows out with nan_policy="omit".')


def retry(read: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call ``read`` again if it fails, unless it is the reader's own verdict on the data."""
    for pause in _PAUSES:
        try:
            return read(*args, **kwargs)
        except Exception as error:
            if isinstance(error, DaskclustError) and error.__context__ is None:
                raise
        time.sleep(pause)
    return read(*args, **kwargs)


@dataclass(frozen=True, eq=False)
class Reader:
    """The part of `Points` that a task needs. One copy travels to each worker."""

    name: str
    reads: tuple[Callable[..., Any] | None, ...]
    tiling: Tiling
    scaling: Scaling
    omit: bool
    held: dict[int, Block] | None

    def block(self, index: int, upstream: Upstream) -> Block:
        if self.held is None:
            return self._read(index, upstream)
        if index not in self.held:
            self.held[index] = self._read(index, upstream)
        return self.held[index]

    def _read(self, index: int, upstream: Upstream) -> Block:
        try:
            rows, weights, carried = [
                None if read is None else retry(read, index, *values)
                for read, values in zip(self.reads, upstream, strict=True)
            ]
        except InputError as error:
            if error.__context__ is None:
                raise
            raise Unreadable(*error.args) from None
        except (DaskclustError, MemoryError):
            raise
        except Exception as error:
            raise DaskclustError(
                f"{self._where(index)} of {self.name} could not be read ({type(error).__name__}: {error}). "
                "Check that the data are whole and can be reached, and run again."
            ) from error
        assert rows is not None
        block = Block.of(index, self.tiling, rows, weights, self.scaling)
        if block.kept is not None and not self.omit:
            raise MissingValue(index)
        return block if carried is None else replace(block, carried=carried)

    def _where(self, index: int) -> str:
        if self.tiling.edges is None:
            return f"Block {index}"
        spans = zip(self.tiling.dims, self.tiling.slices(index), strict=True)
        return f"Block {index} ({', '.join(f'{dim} {s.start}:{s.stop}' for dim, s in spans)})"


@dataclass(frozen=True, eq=False)
class Source:
    """The client's side of reading: the feeds, and the graphs that they draw on."""

    reader: Reader
    feeds: tuple[Feed | None, ...]

    @classmethod
    def of(cls, points: Points, carry: bool = False, local: bool = False) -> "Source":
        """Only ``local`` tasks, which run in this process, can share the blocks that ``points`` holds."""
        feeds = points.learned.get("rows", points.rows), points.weights, points.carried if carry else None
        reads = tuple(feed.read if feed else None for feed in feeds)
        held = points.held if local and not carry else None
        reader = Reader(points.name, reads, points.tiling, points.scaling, points.nan_policy != "raise", held)
        return cls(reader, (None, None, None) if held and len(held) == points.tiling.n_blocks else feeds)

    @property
    def has_upstream(self) -> bool:
        return any(feed and feed.keys for feed in self.feeds)

    def graph(self) -> dict[Hashable, Any]:
        """The upstream tasks. They do the reading for a Dask collection, so they too are tried again."""
        return {key: _retried(node) for feed in self.feeds if feed for key, node in feed.graph.items()}

    def arguments(self, index: int) -> tuple[Any, ...]:
        """What a block's task passes to `Reader.block` after the index."""
        if not self.has_upstream:
            return ()
        keys: Any = (feed.keys[index] if feed and feed.keys else () for feed in self.feeds)
        return (List(*(List(*map(TaskRef, each)) for each in keys)),)


def _retried(node: Any) -> Any:
    if type(node) is Task:
        return Task(node.key, partial(retry, node.func), *node.args, **node.kwargs)
    if type(node) is tuple and node and callable(node[0]):
        return (partial(retry, node[0]), *node[1:])
    return node
