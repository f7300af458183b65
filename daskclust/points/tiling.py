"""How rows are laid out, and cut into blocks."""

import math
from dataclasses import dataclass
from functools import cached_property

import dask
import numpy as np

from daskclust.errors import InputError

BLOCK_BYTES = 32 << 20
_MOST_ROWS = 1 << 19
_FEWEST_BYTES = 1 << 20
_FEWEST_ROWS = 1 << 16
_POSITION_BITS = 36


def block_rows(n_rows: int | None, n_features: int, itemsize: int) -> int:
    """The number of rows to aim for in a block: ``daskclust.block-rows``, or tens of MB.

    Middling inputs get smaller blocks, so that there are enough of them for several cores.
    """
    forced = dask.config.get("daskclust.block-rows", None)
    if forced is not None:
        if not isinstance(forced, int | np.integer) or not 1 <= forced < 1 << 31:
            raise InputError(f"daskclust.block-rows is {forced!r}; set it to a whole number from 1 to 2**31 - 1.")
        return int(forced)
    row_bytes = max(1, n_features) * max(4, itemsize)
    most = max(1, min(_MOST_ROWS, BLOCK_BYTES // row_bytes))
    if n_rows is None:
        return most
    return min(most, max(-(-n_rows // 16), _FEWEST_ROWS, _FEWEST_BYTES // row_bytes))


@dataclass(frozen=True, eq=False)
class Tiling:
    """A grid of blocks over the dimensions that index rows. Blocks, and rows in a block, are in C order.

    A table whose block lengths are unknown has one dimension, and ``edges`` of None.

    Tasks name rows by *id*. It is the row number where the edges are known, and otherwise the block
    and the position in it, which sorts the same way; `Points.row_numbers` translates.
    """

    dims: tuple[str, ...]
    grid: tuple[int, ...]
    edges: tuple[np.ndarray, ...] | None

    @classmethod
    def of(cls, chunks: dict[str, "tuple[int, ...] | list[int] | np.ndarray"]) -> "Tiling":
        """From the block lengths along each named dimension."""
        edges = tuple(np.concatenate([[0], np.cumsum(c)]).astype(np.int64) for c in chunks.values())
        return cls(tuple(chunks), tuple(len(e) - 1 for e in edges), edges)

    @classmethod
    def unknown(cls, n_blocks: int, dim: str = "row") -> "Tiling":
        """A table of ``n_blocks`` blocks whose lengths the first pass will learn."""
        return cls((dim,), (n_blocks,), None)

    @property
    def n_blocks(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.edges is None else tuple(int(e[-1]) for e in self.edges)

    @property
    def n_rows(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    def slices(self, index: int) -> tuple[slice, ...]:
        """The region that block ``index`` covers."""
        assert self.edges is not None
        place = np.unravel_index(index, self.grid)
        return tuple(slice(int(e[i]), int(e[i + 1])) for e, i in zip(self.edges, place, strict=True))

    def ids(self, index: int, positions: np.ndarray) -> np.ndarray:
        """The ids of the rows at ``positions`` in block ``index``."""
        positions = np.asarray(positions, np.int64)
        if self.shape is None:
            return positions + (index << _POSITION_BITS)
        region = self.slices(index)
        if len(region) == 1 or not len(positions):
            return positions + region[0].start
        inner = np.unravel_index(positions, [s.stop - s.start for s in region])
        return np.ravel_multi_index([i + s.start for i, s in zip(inner, region, strict=True)], self.shape)

    def locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The block of each id, and its position there: the inverse of `ids`."""
        ids = np.asarray(ids, np.int64)
        if self.edges is None or self.shape is None:
            return ids >> _POSITION_BITS, ids & ((1 << _POSITION_BITS) - 1)
        blocks, positions = np.zeros_like(ids), np.zeros_like(ids)
        for edge, at in zip(self.edges, np.unravel_index(ids, self.shape), strict=True):
            i = np.searchsorted(edge, at, side="right") - 1
            blocks = blocks * (len(edge) - 1) + i
            positions = positions * (edge[i + 1] - edge[i]) + at - edge[i]
        return blocks, positions
