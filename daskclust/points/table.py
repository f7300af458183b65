"""``Points``, the one form that every reader yields and every pass takes."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.points.block import Block, Census, Scaling
from daskclust.points.tiling import Tiling

# A negative weight within this share of the largest is rounding, such as cos 90° in float32.
_WEIGHT_ROUNDING = 1e-6
MOST_COLUMNS = 1 << 20
MOST_BLOCKS = 1 << 24


@dataclass(frozen=True, eq=False)
class Feed:
    """How to get one value for each block: ``read(index, *values of keys[index] in graph)``.

    ``read`` travels to workers, so it is small and picklable. A reader of files needs no graph.
    """

    read: Callable[..., Any]
    graph: Mapping[Any, Any] = field(default_factory=dict)
    keys: Sequence[Sequence[Hashable]] | None = None


@dataclass(frozen=True)
class Features:
    """What the columns of a row mean. Every field is plain JSON, and is stored with a model."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    """A row is this array, flattened in C order."""
    names: tuple[str, ...] | None = None
    """One for each column, where the input names them."""
    meta: dict[str, Any] = field(default_factory=dict)
    """What a reader needs to choose the same columns again, and a writer to restore names and units."""

    @classmethod
    def plain(cls, n: int) -> "Features":
        return cls(("feature",), (n,))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def name(self, column: int) -> str:
        return str(column) if self.names is None else repr(self.names[column])


@dataclass(frozen=True, eq=False)
class Points:
    """A lazy table of rows in blocks. `daskclust.open` makes one; nothing is read until a pass needs it."""

    rows: Feed
    """Gives a (rows, columns) array of any numeric type, in which NaN marks missing values."""
    tiling: Tiling
    features: Features
    dtype: np.dtype
    weights: Feed | None = None
    """Gives one weight for each row."""
    carried: Feed | None = None
    """Gives a pyarrow table of the id columns of table input, which may have no columns."""
    in_memory: bool = False
    """The rows are in this process: passes run here, and results are NumPy arrays."""
    name: str = "array"
    """Fit to show: it holds no credentials."""
    paths: tuple[str, ...] = ()
    """The absolute paths or URLs that are read, which an output must not overlap."""
    fingerprint: Callable[[], str] | None = None
    """Computes a digest of the source's metadata and files as they are now."""
    coords: Callable[[], dict[str, Any]] = dict
    """Loads the coordinates of the row dimensions, and the projection, as ``name: (dims, values, attrs)``."""
    notes: tuple[str, ...] = ()
    """What a command tells the user about how the input is read."""
    stage: Callable[[Any], Feed] | None = None
    """Given the `Run`, copies the rows to scratch in one counted pass, and returns the feed to use instead."""
    nan_policy: str = "raise"
    """``"raise"``, ``"omit"``, or ``"auto"``: omit, unless that drops over half of the rows with any data."""
    scaling: Scaling = field(default_factory=Scaling)
    learned: dict[str, Any] = field(default_factory=dict, repr=False)
    """What passes have found out (``"tiling"``, the staged ``"rows"``), shared by every view of the rows."""
    held: dict[int, Block] | None = field(default=None, repr=False)
    """If not None, passes in this process keep here the blocks that they read, and read none twice."""

    def __post_init__(self) -> None:
        if self.n_features > MOST_COLUMNS:
            raise InputError(
                f"A row of {self.name} has {self.n_features:,} columns, and the most is {MOST_COLUMNS:,}. "
                "Check which dimensions make up a row, with features= (--features)."
            )
        if self.tiling.n_blocks > MOST_BLOCKS:
            raise InputError(
                f"{self.name} makes {self.tiling.n_blocks:,} blocks, and the most is {MOST_BLOCKS:,}. "
                "Raise the Dask config key daskclust.block-rows, or cluster a part of the data."
            )

    def __repr__(self) -> str:
        n_rows = "an unknown number of" if self.n_rows is None else f"{self.n_rows:,}"
        blocks = self.tiling.n_blocks
        return f"<Points {self.name}: {n_rows} rows of {self.n_features} {self.dtype} in {blocks:,} blocks>"

    @property
    def n_features(self) -> int:
        return self.features.size

    @property
    def layout(self) -> Tiling:
        """The tiling, with the block lengths filled in once a pass has learned them."""
        return self.learned.get("tiling", self.tiling)

    @property
    def n_rows(self) -> int | None:
        return self.layout.n_rows

    def view(self, *, nan_policy: str, scaling: Scaling) -> "Points":
        """The same rows, as passes are to see them."""
        return replace(self, nan_policy=nan_policy, scaling=scaling, held=None)

    def row_numbers(self, ids: np.ndarray) -> np.ndarray:
        """Translate the ids that a pass returned."""
        if self.tiling.edges is not None:
            return np.asarray(ids, np.int64)
        assert self.layout.edges is not None
        blocks, positions = self.tiling.locate(ids)
        return self.layout.edges[0][blocks] + positions


def check_census(census: Census, features: Features, nan_policy: str) -> None:
    """Refuse negative weights, and gaps that would silently cost most of the rows."""
    if census.lightest < -_WEIGHT_ROUNDING * census.heaviest:
        raise InputError(f"The weights hold a negative value, {census.lightest:g}. Weights must be 0 or more.")
    with_data, dropped = census.n_rows - census.n_blank, census.n_omitted - census.n_blank
    if nan_policy == "auto" and 2 * dropped > with_data:
        worst = [c for c in np.argsort(-census.gaps, kind="stable")[:5] if 4 * census.gaps[c] >= census.gaps.max()]
        named = ", ".join(f"{features.name(c)} ({census.gaps[c]:,} missing)" for c in worst)
        raise InputError(
            f"Gaps would drop {dropped:,} of the {with_data:,} rows that hold data, most of them in {named}. "
            "Leave those columns out with --exclude, or drop the rows with --nan-policy omit."
        )
