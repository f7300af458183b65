"""From arrays of any format and any number of dimensions to `Points`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers import scratch
from daskclust.io.readers.features import Coords, describe, feature_dims, picks, plain
from daskclust.io.readers.location import Location, fingerprint
from daskclust.io.readers.missing import Decoder
from daskclust.io.readers.options import Options, check_names, listed
from daskclust.io.readers.regions import HUGE, Variable, cut, extent, joined, longest, plan
from daskclust.points import Feed, Points, Tiling, block_rows

NUMERIC = "biuf"
_LATITUDE_UNITS = ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen")


@dataclass(frozen=True, eq=False)
class Grid:
    """One array, or the variables of a dataset."""

    variables: Sequence[Variable]
    name: str = "array"
    dataset: bool = False
    """``columns`` chooses among the variables, rather than along a dimension."""
    coords: Coords = field(default_factory=dict)
    """The values may be lazy."""
    features: tuple[str, ...] | None = None
    """The feature dimensions, where the format declares them."""
    others: Sequence[Variable] = ()
    """Variables that can serve as weights only."""
    files: Sequence[Location] = ()
    complete: bool = True
    """The rows are a function of ``files`` alone, so those give a fingerprint."""
    absent: dict[str, Callable[[], int]] = field(default_factory=dict)
    """Counts the chunks that are not stored, for each variable."""
    notes: tuple[str, ...] = ()
    format: str = ""


@dataclass(frozen=True, eq=False)
class Flattener:
    """Turns one block of each variable into rows, or with no feature dimensions into one value a row."""

    tiling: Tiling
    feature_dims: tuple[str, ...]
    places: dict[str, list[int]]
    dims: tuple[tuple[str, ...], ...]
    decoders: tuple[Decoder, ...]

    def __call__(self, index: int, *blocks: np.ndarray) -> np.ndarray:
        shape = extent(self.tiling.slices(index))
        parts = [self._arranged(shape, *each) for each in zip(blocks, self.dims, self.decoders, strict=True)]
        parts = [part.reshape(math.prod(shape), math.prod(part.shape[len(shape) :])) for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _arranged(
        self, shape: tuple[int, ...], values: np.ndarray, dims: tuple[str, ...], decode: Decoder
    ) -> np.ndarray:
        for dim, places in self.places.items():
            if dim in dims:
                values = values.take(places, dims.index(dim))
        order = [dims.index(dim) for dim in (*self.tiling.dims, *self.feature_dims) if dim in dims]
        values = decode(values).transpose(order)
        if lacking := tuple(axis for axis, dim in enumerate(self.tiling.dims) if dim not in dims):
            values = np.expand_dims(values, lacking)
            return np.broadcast_to(values, shape + values.shape[len(shape) :]).copy()
        return values


def open_grid(grid: Grid, options: Options) -> Points:
    """Flatten ``grid`` tile by tile. Weights given by name are attached; others are left to the caller."""
    if options.ids:
        raise InputError(f"ids= (--ids) names columns of a table, but {grid.name} is an array.")
    variables, dims, notes = _chosen(grid, options)
    sizes = {dim: size for variable in variables for dim, size in variable.sizes.items()}
    lead = max(variables, key=lambda variable: (len(set(variable.dims) - set(dims)), len(variable.dims)))
    row_dims = tuple(dim for dim in lead.dims if dim not in dims)
    if strays := [v.name for v in variables if not set(v.dims) <= {*row_dims, *dims}]:
        raise InputError(
            f"{listed(strays)} and {lead.name!r} lie on different grids. "
            "Choose variables that share one, with "
            "columns= (--columns), or add their other dimensions to features= (--features)."
        )
    feature_sizes = {dim: sizes[dim] for dim in dims}
    places = picks(feature_sizes, grid.coords, options, not grid.dataset)
    features = describe(variables, feature_sizes, places, grid.coords)
    n_rows = math.prod(sizes[dim] for dim in row_dims)
    check_size(grid.name, n_rows, features.size)
    decoders = tuple(Decoder.of(variable.attrs, options.nodata) for variable in variables)
    dtype = np.result_type(*(d.dtype(v.dtype) for d, v in zip(decoders, variables, strict=True)))
    width = sum(math.prod(v.sizes.get(dim, 1) for dim in dims) for v in variables)
    tiling = plan(lead, row_dims, block_rows(n_rows, width, dtype.itemsize))
    feed = partial(_rows, tiling, dims, places, decoders)
    staged = _rows_cross_chunks(variables, row_dims)
    if staged:
        notes.append("Each row crosses many chunks, so one extra pass copies the data to a scratch folder.")
    used = [*(variable.name for variable in variables), options.weights_name]
    counts = [count for name, count in grid.absent.items() if name in used or not grid.dataset]
    learned: dict[str, Any] = {"storage": _storage(grid.format, lead, len(variables))} if grid.format else {}
    if counts:
        learned["count_absent"] = lambda: sum(count() for count in counts)
    choices = used, dims, places, options.nodata
    return Points(
        feed(variables),
        tiling,
        features,
        dtype,
        weights=weights_feed(_named(grid, options.weights), tiling) if options.weights_name else None,
        in_memory=all(isinstance(variable.data, np.ndarray) for variable in variables),
        name=grid.name,
        paths=tuple(map(str, grid.files)),
        fingerprint=partial(fingerprint, grid.files, grid.name, choices) if grid.files and grid.complete else None,
        coords=partial(_row_coords, grid.coords, row_dims),
        notes=(*grid.notes, *notes),
        stage=(lambda run: feed(scratch.stage(variables, row_dims, run))) if staged else None,
        learned=learned,
    )


def _storage(format: str, lead: Variable, n_variables: int) -> str:
    """How the input is stored, in one line."""
    grids = {"chunks": lead.chunks, "shards": lead.shards}
    parts = [f"{word} {tuple(map(longest, edges))}" for word, edges in grids.items() if edges]
    count = f"{n_variables} variables such as " if n_variables > 1 else ""
    return f"{format}, {count}{lead.shape} {lead.dtype}{' in ' if parts else ''}{', '.join(parts)}"


def check_size(name: str, n_rows: int | None, n_columns: int) -> None:
    if n_rows == 0:
        raise InputError(f"The {name} has no rows." if name in ("array", "table") else f"{name} has no rows.")
    if n_columns == 0:
        raise InputError(
            f"There are no columns to cluster in {name}: found 0 feature(s) (shape=({n_rows or 0}, 0)) "
            "while a minimum of 1 is required."
        )


def check_numeric(name: str, dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {name} into its real and imaginary parts.")
    if dtype.kind not in NUMERIC:
        held = "text" if dtype.kind in "SUT" else f"values of type {dtype}"
        raise InputError(f"Only numbers can be clustered, but {name} holds {held}. Convert it to numbers.")


def weights_feed(weights: Variable, tiling: Tiling) -> Feed:
    """One weight a row, broadcast by dimension name."""
    sizes = dict(zip(tiling.dims, tiling.shape or (), strict=True))
    if not weights.sizes.items() <= sizes.items():
        raise InputError(
            f"The weights have dimensions {weights.sizes}, but the rows have {sizes}. Give one weight for "
            "each row; weights cannot vary along a feature dimension."
        )
    check_numeric("the array of weights", weights.dtype)
    flatten = Flattener(tiling, (), {}, (weights.dims,), (Decoder.of(weights.attrs, ()),))
    return joined([cut(weights, tiling)], partial(_column, flatten))


def _column(flatten: Flattener, index: int, block: np.ndarray) -> np.ndarray:
    return flatten(index, block)[:, 0]


def _rows(
    tiling: Tiling,
    dims: tuple[str, ...],
    places: dict[str, list[int]],
    decoders: tuple[Decoder, ...],
    variables: list[Variable],
) -> Feed:
    flatten = Flattener(tiling, dims, places, tuple(variable.dims for variable in variables), decoders)
    return joined([cut(variable, tiling) for variable in variables], flatten)


def _chosen(grid: Grid, options: Options) -> tuple[list[Variable], tuple[str, ...], list[str]]:
    """The variables and the dimensions that make up a row, and a note on what is left out."""
    variables, fitted, notes = list(grid.variables), options.like.meta if options.like else {}, []
    asked = options.features
    if asked is None and "dims" in fitted and set(fitted["dims"]) <= {d for v in variables for d in v.dims}:
        # A fit of single values says nothing of which axis of a plain table holds the columns.
        asked = tuple(fitted["dims"]) if fitted["dims"] or grid.dataset or len(fitted["variables"]) == 1 else None
    asked = grid.features if asked is None else asked
    if grid.dataset:
        by_name = {variable.name: variable for variable in variables}
        usable = [v for v in variables if v.dtype.kind in NUMERIC and v.dims and v.name != options.weights_name]
        # Those with fewer dimensions are mostly masks, areas and bounds.
        most = max((len(variable.dims) for variable in usable), default=0)
        default = [variable.name for variable in usable if len(variable.dims) == most]
        known = [each["name"] for each in fitted.get("variables", ())] or fitted.get("columns", [])
        if len(known) > 1 or (known and known[0] in by_name):
            default = known
            check_names(known if options.columns is None else (), list(by_name), "variable")
        variables = [by_name[name] for name in options.choose(list(by_name), default, "variable")]
        if not variables:
            raise InputError(f"{grid.name} has no variable of numbers left to cluster. It has {listed(list(by_name))}.")
        used = {*(variable.name for variable in variables), *options.exclude, options.weights_name}
        if options.columns is None and (rest := [name for name in by_name if name not in used]):
            notes.append(f"Variables left out: {listed(rest)}. Choose others with --columns.")
    for variable in variables:
        check_numeric(f"variable {variable.name!r}" if grid.dataset else grid.name, variable.dtype)
        if not variable.dims:
            raise InputError(f"{grid.name} is a single value, not an array of rows.")
    return variables, feature_dims(variables, asked, grid.name), notes


def _rows_cross_chunks(variables: list[Variable], row_dims: tuple[str, ...]) -> bool:
    """Whether the chunks that one row touches are many, and too large to hold together."""
    touched = chunk = 0
    for variable in variables:
        if variable.chunks is not None:
            lengths = dict(zip(variable.dims, map(longest, variable.chunks), strict=True))
            spans = (lengths[dim] if dim in row_dims else size for dim, size in variable.sizes.items())
            touched += math.prod(spans) * variable.dtype.itemsize
            chunk = max(chunk, math.prod(lengths.values()) * variable.dtype.itemsize)
    return scratch.too_large(touched) and touched >= HUGE * chunk


def _named(grid: Grid, name: str) -> Variable:
    """The variable or the coordinate of that name, or the cosine of the latitude."""
    variables = {variable.name: variable for variable in (*grid.others, *grid.variables) if variable.name}
    if name in variables:
        return variables[name]
    if name != "coslat":
        check_names([name], [*variables, *grid.coords], "variable")
    for key, (dims, values, attrs) in grid.coords.items():
        latitude = key.lower() in ("lat", "latitude") or attrs.get("standard_name") == "latitude"
        if key == name or (name == "coslat" and (latitude or str(attrs.get("units")).lower() in _LATITUDE_UNITS)):
            values = Decoder.of(attrs, ())(np.asarray(values))
            coordinate = Variable(key, dims, values.shape, values.dtype, values)
            if key == name:
                return coordinate
            return replace(coordinate, data=np.cos(np.deg2rad(values, dtype=np.float64)))
    raise InputError(
        f'Weights of "coslat" need a latitude coordinate in degrees, and {grid.name} has none. '
        f"Its coordinates are {listed(list(grid.coords))}."
    )


def _row_coords(coords: Coords, row_dims: tuple[str, ...]) -> dict[str, Any]:
    loaded = {}
    for name, (dims, values, attrs) in coords.items():
        if set(dims) <= set(row_dims):
            values = Decoder.of(attrs, ())(np.asarray(values))
            kept = {key: value for key, value in attrs.items() if key not in Decoder.ATTRS}
            loaded[name] = (dims, values.astype(str) if values.dtype.kind in "OS" else values, plain(kept))
    return loaded
