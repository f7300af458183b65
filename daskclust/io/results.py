"""Writing ``result.zarr`` so that xarray opens it, and CSV files that spreadsheets open safely."""

import csv
import io
import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from daskclust.io.places import Place
from daskclust.io.readers.features import plain
from daskclust.points import Features

Variable = tuple[Sequence[str], Any, Mapping[str, Any]]
"""Dimensions, values and attributes."""

CLUSTER = "cluster"
MODELS = "models"
# A dimension or a coordinate of the input that has one of these names gets an underscore.
_RESERVED = {
    *(CLUSTER, MODELS, "centers", "labels", "distances", "sizes", "weights", "costs", "center_indices"),
    *("nearest_rows", "nearest_distances", "zarr.json", "", ".", ".."),
}
_FORMULA_MARKS = ("=", "+", "-", "@")


def own_name(name: str) -> str:
    """What a dimension or a coordinate of the input is called in a result."""
    name = str(name).replace("/", "_").replace("\\", "_")
    return f"{name}_" if name in _RESERVED else name


def create(result: Place, name: str, dims: Sequence[str], attrs: Mapping[str, Any], **options: Any) -> Any:
    """A new checksummed array. Every chunk is stored, so an absent one is always damage."""
    return zarr.create_array(
        result.store(),
        name=name,
        dimension_names=tuple(dims),
        attributes=plain(attrs),
        compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
        overwrite=True,
        **options,
    )


def write_variables(result: Place, variables: Mapping[str, Variable]) -> None:
    for name, (dims, values, attrs) in variables.items():
        values = np.asarray(values)
        if values.dtype.kind in "OSU":
            text = [str(item) for item in plain(values.ravel())]
            values = np.array(text, np.dtypes.StringDType()).reshape(values.shape)
        if values.dtype.kind == "f" and "_FillValue" in attrs:
            # xarray wants this attribute of a float array in a binary form. NaN needs no attribute.
            values = np.where(values == attrs["_FillValue"], np.nan, values)
            attrs = {key: value for key, value in attrs.items() if key != "_FillValue"}
        create(result, name, dims, attrs, data=values)


def close(result: Place, attrs: Mapping[str, Any]) -> None:
    """Set the group's attributes and gather its metadata, once every array is there."""
    zarr.open_group(result.store(), mode="a", use_consolidated=False).update_attributes(plain(attrs))
    with warnings.catch_warnings():
        # Zarr warns that gathered metadata are an extension, and xarray warns where there are none.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(result.store())


def coordinates(coords: Mapping[str, Variable]) -> dict[str, Variable]:
    """The input's coordinates, under the names that they have in a result."""
    return {own_name(name): ([*map(own_name, dims)], values, attrs) for name, (dims, values, attrs) in coords.items()}


def links(coords: Mapping[str, Variable], dims: Sequence[str]) -> dict[str, str]:
    """The CF attributes that tie an array over ``dims`` to its coordinates and its projection."""
    attrs = {}
    if names := [name for name, (own, _, _) in coords.items() if name not in own and {*own} <= {*dims}]:
        attrs["coordinates"] = " ".join(names)
    for name in names:
        if {"crs_wkt", "grid_mapping_name"} & set(coords[name][2]):
            attrs["grid_mapping"] = name
    return attrs


def center_variables(centers: np.ndarray, features: Features, in_units: bool) -> dict[str, Variable]:
    """The centers in the input's own dimensions and, for several variables, each one's part of them."""
    k, described = len(centers), features.meta.get("variables", [])
    coords = coordinates(
        {
            name: (each["dims"], _from_json(each["values"]), each["attrs"])
            for name, each in features.meta.get("coords", {}).items()
        }
    )
    if features.names is not None and len(features.dims) == 1:
        dim = own_name(features.dims[0])
        coords.setdefault(dim, ([dim], features.names, {}))

    def part(dims: Sequence[str], values: np.ndarray, attrs: Mapping[str, Any]) -> Variable:
        dims = [CLUSTER, *map(own_name, dims)]
        kept = {key: value for key, value in attrs.items() if in_units or key != "units"}
        return dims, values, {**kept, **links(coords, dims)}

    variables = {CLUSTER: ([CLUSTER], np.arange(k, dtype=np.int32), {}), **coords}
    attrs = described[0]["attrs"] if len(described) == 1 else {}
    variables["centers"] = part(features.dims, centers.reshape(k, *features.shape), attrs)
    start = 0
    for each in described if len(described) > 1 else ():
        stop = start + math.prod(each["shape"])
        values = centers[:, start:stop].reshape(k, *each["shape"])
        variables[own_name(f"centers_{each['name']}")] = part(each["dims"], values, each["attrs"])
        start = stop
    return variables


def _from_json(values: Any) -> np.ndarray:
    array = np.array(values)
    has_text = array.dtype.hasobject and any(isinstance(item, str) for item in array.flat)
    return array.astype(np.float64) if array.dtype.hasobject and not has_text else array


def apart(name: str, taken: Collection[str]) -> str:
    """``name``, with underscores until no column in ``taken`` has it."""
    while name in taken:
        name += "_"
    return name


def write_csv(file: Place, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Text is quoted, and text that a spreadsheet would take for a formula gets a leading apostrophe."""
    with file.create() as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)
        text.detach()


def _inert(cell: Any) -> Any:
    if cell is None or isinstance(cell, int | float):
        return cell
    text = cell.hex() if isinstance(cell, bytes) else str(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_MARKS) or text.startswith(("\t", "\r")) else text
