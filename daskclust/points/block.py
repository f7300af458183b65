"""One block in memory, in the form that kernels take, and the count of what was left out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.errors import InputError
from daskclust.kernels.scan import largest_unsigned
from daskclust.points.tiling import Tiling

# Between these magnitudes, squared differences neither overflow nor vanish in float32.
_FLOAT32_RANGE = (1e-10, 1e15)
_FLOAT64_LIMIT = 1e140
_SLAB_VALUES = 1 << 16


def working_dtype(dtype: np.dtype) -> np.dtype:
    """float32 where it holds every value of ``dtype`` exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


class Scaling(NamedTuple):
    """The map from the input's units to those that distances are measured in."""

    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    unit: bool = False
    """Rows are scaled to unit length, for the cosine metric. A zero row becomes missing."""

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Scale floating-point rows, never in place."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.mean is not None and self.scale is not None:
                rows = rows - self.mean.astype(rows.dtype)
                rows /= self.scale.astype(rows.dtype)
            if self.unit:
                rows = rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        return rows

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Bring scaled rows back to the input's units; unit length stays."""
        if self.mean is None or self.scale is None:
            return rows
        dtype = rows.dtype
        return (rows * self.scale.astype(dtype).astype(np.float64) + self.mean.astype(dtype)).astype(dtype)


class Census(NamedTuple):
    """What a pass learns of the blocks under a node, whatever else it computes."""

    lengths: np.ndarray
    """Rows in each block, before omission."""
    n_omitted: int
    n_blank: int
    """Omitted rows that hold no data at all."""
    gaps: np.ndarray
    """Missing values in each column, over the rows that hold some data."""
    first_gap: tuple[int, int] | None
    """The id and the column of the first missing value; column -1 is a zero row under cosine."""
    n_weighted: int
    """Rows kept that have a positive weight."""
    lightest: float
    heaviest: float

    @property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    @staticmethod
    def merge(parts: Sequence["Census"]) -> "Census":
        return Census(
            np.concatenate([p.lengths for p in parts]),
            sum(p.n_omitted for p in parts),
            sum(p.n_blank for p in parts),
            np.sum([p.gaps for p in parts], axis=0),
            min((p.first_gap for p in parts if p.first_gap), default=None),
            sum(p.n_weighted for p in parts),
            min(p.lightest for p in parts),
            max(p.heaviest for p in parts),
        )


class MissingValue(InputError):
    """A block met a missing value under ``nan_policy="raise"``. The argument is the block's index."""


@dataclass(frozen=True, eq=False)
class Block:
    """The complete rows of one block: C-ordered, finite, scaled, float32 or float64. Never write to them."""

    index: int
    tiling: Tiling
    rows: np.ndarray
    weights: np.ndarray | None
    kept: np.ndarray | None
    """The position of each of ``rows`` in the block as read; None when none was left out."""
    census: Census
    carried: Any = None
    """A pyarrow table of id columns for every row as read, in passes that ask for it."""
    crew: Crew = field(default=ALONE)
    """Spare threads, when this block is the only one."""

    @classmethod
    def of(cls, index: int, tiling: Tiling, raw: np.ndarray, weights: np.ndarray | None, scaling: Scaling) -> "Block":
        """Normalise a (rows, columns) array of any numeric type, in which NaN marks missing values."""
        rows = _row_major(raw)
        kept, first_gap, n_blank, gaps = None, None, 0, np.zeros(rows.shape[1], np.int64)
        largest = _magnitude(rows) if raw.dtype.kind == "f" else 1.0
        if not np.isfinite(largest):
            missing = ~np.isfinite(rows)
            bad, blank = missing.any(axis=1), missing.all(axis=1)
            first = int(bad.argmax())
            first_gap = (int(tiling.ids(index, np.array([first]))[0]), int(missing[first].argmax()))
            n_blank = int(blank.sum())
            gaps = missing.sum(axis=0) - n_blank
            kept = np.flatnonzero(~bad)
            rows = rows[kept]
            largest = _magnitude(rows)
        if largest > _FLOAT64_LIMIT:
            raise InputError(
                f"The data hold a value of size {largest:.3g}, whose square cannot be summed. "
                "If it marks missing data, pass it as nodata; otherwise rescale the data."
            )
        if largest and not _FLOAT32_RANGE[0] < largest < _FLOAT32_RANGE[1]:
            rows = rows.astype(np.float64, copy=False)
        rows = scaling.apply(rows)
        if scaling.unit and (zero := ~np.isfinite(rows[:, 0])).any():
            kept = np.arange(len(raw)) if kept is None else kept
            gap = (int(tiling.ids(index, kept[zero][:1])[0]), -1)
            first_gap = min(first_gap or gap, gap)
            n_blank += int(zero.sum())
            kept, rows = kept[~zero], rows[~zero]
        n_weighted, lightest, heaviest = len(rows), 1.0, 1.0
        if weights is not None:
            weights = np.asarray(weights, np.float64)[slice(None) if kept is None else kept]
            lightest, heaviest = float(weights.min(initial=np.inf)), float(weights.max(initial=0))
            if np.isnan(lightest) or np.isinf(heaviest):
                raise InputError("The weights hold NaN or infinity. Give each row a finite weight of 0 or more.")
            weights = np.maximum(weights, 0.0)
            n_weighted = int(np.count_nonzero(weights))
        census = Census(
            np.array([len(raw)]),
            len(raw) - len(rows),
            n_blank,
            gaps,
            first_gap,
            n_weighted,
            lightest,
            heaviest,
        )
        return cls(index, tiling, rows, weights, kept, census)

    @property
    def length(self) -> int:
        """Rows in the block before omission."""
        return int(self.census.lengths[0])

    def ids(self, positions: np.ndarray) -> np.ndarray:
        """The ids of ``rows[positions]``."""
        return self.tiling.ids(self.index, positions if self.kept is None else self.kept[positions])

    def weighted(self) -> "Block":
        """This block without its rows of weight 0."""
        if self.weights is None or self.census.n_weighted == len(self.rows):
            return self
        keep = np.flatnonzero(self.weights)
        kept = keep if self.kept is None else self.kept[keep]
        return replace(self, rows=self.rows[keep], weights=self.weights[keep], kept=kept)

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """One value for each row as read: ``values`` for ``rows``, and ``fill`` for those left out."""
        if self.kept is None:
            return values
        out = np.full((self.length, *values.shape[1:]), fill, values.dtype)
        out[self.kept] = values
        return out


def _row_major(raw: np.ndarray) -> np.ndarray:
    if raw.strides[0] >= raw.strides[1] or raw.flags.c_contiguous:
        return np.require(raw, working_dtype(raw.dtype), ["C", "A", "W", "E"])
    # Bands lie far apart, often by a power of 2, which defeats the cache. A slab of odd length does not.
    rows, step = np.empty(raw.shape, working_dtype(raw.dtype)), _SLAB_VALUES // raw.shape[1] | 17
    for first in range(0, len(raw), step):
        rows[first : first + step] = raw[first : first + step].copy(order="K")
    return rows


def _magnitude(rows: np.ndarray) -> float:
    """The largest absolute value; not finite if any value is not."""
    bits = rows.reshape(-1).view(f"i{rows.itemsize}")
    return float(bits.dtype.type(largest_unsigned(bits, bits.dtype.type(np.iinfo(bits.dtype).max))).view(rows.dtype))
