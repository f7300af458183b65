"""Which dimensions and variables of gridded input make up a row, and what its columns are called."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.options import Options, check_names, listed
from daskclust.io.readers.regions import Variable
from daskclust.points import Features

PLAIN_DIMS = ("row", "feature")
VARIABLE = "variable"
"""Stands for the variables themselves, as if they lay along a dimension."""

_FEATURE_NAMES = {"band", "channel", "c", "feature", "column", "component", "wavelength", "rgb", VARIABLE}
_PLACE_NAMES = {"x", "y", "lat", "lon", "latitude", "longitude"}
_AXIS_NAMES = _PLACE_NAMES | {"z", "t", "time", "depth", "level"}
_KEPT_ATTRS = ("units", "long_name", "standard_name")
_MOST_NAMES = 4096

Coords = Mapping[str, tuple[tuple[str, ...], Any, dict[str, Any]]]


def default_dims(ndim: int) -> tuple[str, ...]:
    return PLAIN_DIMS[:ndim] if ndim <= 2 else tuple(f"dim_{axis}" for axis in range(ndim))


def feature_dims(variables: Sequence[Variable], asked: tuple[str, ...] | None, what: str) -> tuple[str, ...]:
    """The dimensions asked for, by name or by number, or the only ones that can be meant."""
    sizes = {dim: size for v in sorted(variables, key=lambda v: -len(v.dims)) for dim, size in v.sizes.items()}
    dims = list(sizes)
    shown = ", ".join(f"{dim} ({size:,})" for dim, size in sizes.items())
    if asked is not None:
        numbered = {str(axis): dims[axis] for axis in range(-len(dims), len(dims))}
        chosen = [a if a in sizes else numbered.get(a, a) for a in asked if a in sizes or a != VARIABLE]
        if unknown := [dim for dim in chosen if dim not in sizes]:
            raise InputError(f"{what} has no dimension {listed(unknown)}. Its dimensions are {shown}.")
        if len(set(chosen)) == len(dims):
            raise InputError(
                f"features= (--features) names every dimension of {what}: {shown}. Leave out those that index rows."
            )
        return tuple(dict.fromkeys(chosen))
    lower = [dim.lower() for dim in dims]
    named = [dim for dim in dims if dim.lower().removesuffix("s") in _FEATURE_NAMES]
    if len(dims) == 1 or (len(variables) > 1 and set(lower) <= _PLACE_NAMES and len(dims) == 2):
        return ()
    if len(named) == 1:
        return (named[0],)
    if len(dims) == 2 and len(variables) == 1 and not _AXIS_NAMES.intersection(lower):
        return (dims[1],)
    others = [dim for dim in dims if dim.lower() not in _PLACE_NAMES]
    example = ",".join(others) if 0 < len(others) < len(dims) else min(dims[::-1], key=sizes.__getitem__)
    raise InputError(
        f"Say which dimensions of {what} make up a row, with features= (--features); "
        "the others index the rows. "
        f"Its dimensions are {shown}. For example: --features {example}. "
        f"To make each cell a row of its own, give --features {VARIABLE}."
    )


def labels(dim: str, size: int, coords: Coords) -> list[str]:
    """What each place along a dimension is called: its coordinate, or its number."""
    if dim not in coords:
        return [str(i) for i in range(size)]
    return [value.decode() if isinstance(value, bytes) else str(value) for value in np.asarray(coords[dim][1])]


def picks(sizes: dict[str, int], coords: Coords, options: Options, by_label: bool) -> dict[str, list[int]]:
    """The places to take along each feature dimension, where they are not simply all, in order."""
    wanted: dict[str, list[str]] = {}
    fitted = options.like.meta.get("labels", {}) if options.like else {}
    for dim, size in sizes.items():
        if dim in fitted:
            own = labels(dim, size, coords)
            if set(fitted[dim]) <= set(own) and len(set(own)) == size:
                wanted[dim] = fitted[dim]
            elif dim in coords and not any(re.search(r"^-?\d", label) for label in (*own, *fitted[dim])):
                # Numbers, such as times, may move on; words name the columns.
                check_names(fitted[dim], own, dim)
    if by_label and (options.columns is not None or options.exclude):
        if len(sizes) != 1:
            raise InputError(
                "columns= (--columns) and exclude= (--exclude) choose among variables, or along one feature "
                f"dimension, but this array has {len(sizes)} feature dimensions."
            )
        [(dim, size)] = sizes.items()
        own = labels(dim, size, coords)
        wanted[dim] = options.choose(own, own, "column")
    places = {}
    for dim, names in wanted.items():
        position = {name: i for i, name in enumerate(labels(dim, sizes[dim], coords))}
        if (chosen := [position[name] for name in names]) != list(range(sizes[dim])):
            places[dim] = chosen
    return places


def describe(
    variables: Sequence[Variable], sizes: dict[str, int], places: dict[str, list[int]], coords: Coords
) -> Features:
    """The `Features` of rows that hold ``variables`` over the dimensions in ``sizes``."""
    first, shape = variables[0], {dim: len(places.get(dim, range(size))) for dim, size in sizes.items()}
    if first.dims == default_dims(len(first.dims))[:2] and not (places or coords or len(variables) > 1):
        return Features.plain(math.prod(shape.values()))
    described: list[dict[str, Any]] = []
    kept = {}
    for variable in variables:
        dims = [dim for dim in sizes if dim in variable.dims]
        attrs = {key: variable.attrs[key] for key in _KEPT_ATTRS if isinstance(variable.attrs.get(key), str)}
        described.append({"name": variable.name, "dims": dims, "shape": [shape[d] for d in dims], "attrs": attrs})
    for name, (own, values, attrs) in coords.items():
        if own and set(own) <= set(sizes):
            values = np.asarray(values)[np.ix_(*(places.get(dim, range(sizes[dim])) for dim in own))]
            kept[name] = {"dims": list(own), "values": plain(values), "attrs": plain(attrs)}
    called = {
        dim: np.array(labels(dim, size, coords), object)[places.get(dim, slice(None))].tolist()
        for dim, size in sizes.items()
        if dim in coords or dim in places
    }
    meta = {"kind": "grid", "variables": described, "coords": kept, "dims": list(sizes), "labels": called}
    n_columns = sum(math.prod(each["shape"]) for each in described)
    names = _names(described, called, kept) if n_columns <= _MOST_NAMES else None
    if len(variables) == 1 and shape:
        return Features(tuple(shape), tuple(shape.values()), names if called else None, meta)
    if VARIABLE in shape or any(each["dims"] != list(shape) for each in described):
        return Features(("feature",), (n_columns,), names, meta)
    kept[VARIABLE] = {"dims": [VARIABLE], "values": [variable.name for variable in variables], "attrs": {}}
    return Features((VARIABLE, *shape), (len(variables), *shape.values()), names, meta)


def _names(variables: list[Any], called: dict[str, list[str]], coords: dict[str, Any]) -> tuple[str, ...]:
    names: list[str] = []
    for variable in variables:
        words = [[variable["name"] or "value"]] if len(variables) > 1 or not variable["dims"] else []
        for dim, size in zip(variable["dims"], variable["shape"], strict=True):
            worded = dim in coords and all(isinstance(value, str) for value in coords[dim]["values"])
            words.append([label if worded else f"{dim}={label}" for label in called.get(dim, range(size))])
        names += map(" ".join, itertools.product(*words))
    return tuple(names)


def plain(value: Any) -> Any:
    """``value`` in the types that JSON holds."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if value is None or isinstance(value, str | int) else str(value)
