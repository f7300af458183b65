"""Zarr arrays and groups, version 2 or 3: plain, written by xarray or AnnData, OME-Zarr, or zipped."""

import asyncio
import math
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore, ZipStore

from daskclust.errors import InputError
from daskclust.io.readers.chunks import ZarrData, grids
from daskclust.io.readers.features import default_dims
from daskclust.io.readers.grids import Grid, open_grid
from daskclust.io.readers.groups import INGEST, ZARR_MARKS, choose_error, is_sparse_group, is_zarr
from daskclust.io.readers.location import Location
from daskclust.io.readers.options import Options
from daskclust.io.readers.regions import Variable
from daskclust.points import Points

_CHUNK_KEY = re.compile(r"(c[./])?\d+([./]\d+)*")


def store_at(location: Location, read_only: bool = True) -> Any:
    if location.local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def open_node(location: Location) -> Any:
    """The array or the group at ``location``, inside its hierarchy, whose upper groups may describe it."""
    root = location
    while root.parent.path and not root.name.endswith(".zarr") and _is_group(root.parent):
        root = root.parent
    with location.reading("its metadata"):
        return _node(store_at(root), location.path[len(root.path) :].strip("/"))


def _is_group(location: Location) -> bool:
    try:
        return is_zarr(location)
    except InputError:  # Access may be granted to the array alone.
        return False


def open_zipped(location: Location, inner: str) -> Any:
    with location.reading():
        if location.local:
            store: Any = ZipStore(location.path, mode="r")
        else:
            import fsspec

            archive = fsspec.filesystem(
                "zip",
                fo=location.path,
                target_protocol=np.ravel(location.fs.protocol)[0].item(),
                target_options=location.fs.storage_options,
            )
            store = store_at(Location(archive, ""))
        return _node(store, inner)


def _node(store: Any, path: str) -> Any:
    # Consolidated metadata can be stale.
    try:
        return zarr.open_array(store, path=path, mode="r")
    except (FileNotFoundError, zarr.errors.NodeTypeValidationError, zarr.errors.ContainsGroupError):
        return zarr.open_group(store, path=path, mode="r", use_consolidated=False)


def open_zarr(node: Any, options: Options, name: str | None = None, file: Location | None = None) -> Points:
    """``file`` is the archive that holds the array or the group, if any."""
    name = name or _name(node)
    grid = _group_grid(node, name) if isinstance(node, zarr.Group) else _described(node, name)
    grid = replace(grid, files=[file] if file else grid.files, format=f"Zarr v{node.metadata.zarr_format}")
    if INGEST in node.attrs:
        from daskclust.io.readers.ingested import open_ingested

        return open_ingested(node, grid, _location(node), options)
    return open_grid(grid, options)


def array_grid(array: Any, name: str | None = None) -> Grid:
    """An array by itself."""
    name, location = name or _name(array), _location(array)
    if not array.attrs.get(INGEST, {}).get("finished", True):
        raise InputError(f"{name} is from an ingest that did not finish, so it lacks rows. Run the ingest again.")
    if type(array.store) is LocalStore and not array.store.root.is_absolute():
        array = zarr.open_array(array.store.root.resolve(), path=array.path, mode="r")
    elif isinstance(array.store, ZipStore) and not array.store.read_only:
        raise InputError(f'{name} is open for writing, and a worker would erase it. Open it with mode="r".')
    dims = _dims(array) or default_dims(array.ndim)
    data, attrs = ZarrData(array, name, location), dict(array.attrs)
    variable = Variable(array.basename, dims, array.shape, array.dtype, data, *grids(array), attrs)
    files = [location] if location else []
    if isinstance(array.store, ZipStore):
        files = [Location.of(array.store.path)]
    return Grid(
        [variable],
        name,
        files=files,
        complete=not location or location.listable,
        absent={variable.name: partial(_absent, array, location)},
    )


def provenance(arrays: Sequence[Any]) -> dict[str, Any]:
    """The fields of a `Grid` whose values are computed, in a way unknown, from these arrays."""
    own = [array_grid(array) for array in arrays]
    files, absent = (
        [file for grid in own for file in grid.files],
        {grid.name: grid.absent.popitem()[1] for grid in own},
    )
    return {"files": files, "complete": False, "absent": absent}


def _described(array: Any, name: str) -> Grid:
    """An array with what its group says of it: OME's axes, or xarray's coordinates and encoding."""
    grid = array_grid(array, name)
    try:
        parent = _node(array.store, array.path.rpartition("/")[0]) if array.path else None
    except FileNotFoundError:
        parent = None
    if parent is not None and any(level["path"] == array.basename for level in _pyramid(parent).get("datasets", ())):
        return _ome(grid, parent)
    members = _dataset_members(parent) if parent is not None and _dims(array) else {}
    if len(members) > 1 or (members and (array.metadata.zarr_format == 2 or "_FillValue" in array.attrs)):
        whole = _dataset(parent, members, name)
        if own := [variable for variable in whole.variables if variable.name == array.basename]:
            coords = {key: each for key, each in whole.coords.items() if set(each[0]) <= set(own[0].dims)}
            return replace(grid, variables=own, coords=coords, others=whole.variables)
    return grid


def _group_grid(group: Any, name: str) -> Grid:
    if levels := _pyramid(group).get("datasets"):
        path = levels[0]["path"]
        grid = _ome(array_grid(group[path], f"{name}/{path}"), group)
        return replace(grid, notes=(f"Reading the finest level of the image, {path!r}.",))
    if members := _dataset_members(group):
        return _dataset(group, members, name)
    raise choices(group, name)


def choices(node: Any, name: str) -> InputError:
    """The error that lists what could be clustered under a group."""
    if isinstance(node, zarr.Array):
        return InputError(f"{name} is an array, with no parts to name.")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of files that are not Zarr's.
        return _listed(name, node.attrs, dict(node.members(max_depth=None)))


def nested_choices(folder: Location) -> InputError:
    """The same for a folder that holds arrays or groups, but is not marked as a group itself."""
    marks = (path.rpartition("/") for path in folder.listing())
    nodes = {path: open_node(folder / path) for path, _, name in marks if name in ZARR_MARKS}
    return _listed(str(folder), {}, nodes)


def _listed(name: str, attrs: Any, nodes: dict[str, Any]) -> InputError:
    arrays = {path: (each.shape, each.dtype) for path, each in nodes.items() if isinstance(each, zarr.Array)}
    return choose_error(name, attrs, arrays, [path for path, n in nodes.items() if is_sparse_group(n.attrs)])


def _dataset_members(group: Any) -> dict[str, Any]:
    """The arrays of a group that xarray can open: all name their dimensions, and agree on the sizes."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        arrays = dict(group.arrays())
    if any(array.ndim and not _dims(array) for array in arrays.values()):
        return {}
    sizes = {pair for array in arrays.values() for pair in zip(_dims(array), array.shape, strict=True)}
    return arrays if sizes and len(sizes) == len(dict(sizes)) else {}


def _dataset(group: Any, arrays: dict[str, Any], name: str) -> Grid:
    """xarray interprets the metadata; the values are read as from any other Zarr array."""
    from daskclust.io.readers.labelled import open_undecoded, xarray_grid

    grid = xarray_grid(open_undecoded(group.store, engine="zarr", group=group.path or None, consolidated=False))
    own = {v.name: array_grid(arrays[v.name], f"{name}/{v.name}") for v in grid.variables}
    # A store lists its members in no fixed order.
    location, ordered = _location(group), sorted(grid.variables, key=lambda variable: variable.name)
    return replace(
        grid,
        variables=[replace(own[v.name].variables[0], attrs=v.attrs) for v in ordered],
        name=name,
        files=[location] if location else [],
        complete=not location or location.listable,
        absent={key: each.absent[key] for key, each in own.items()},
    )


def _pyramid(group: Any) -> dict[str, Any]:
    scales = group.attrs.get("ome", group.attrs).get("multiscales")
    return scales[0] if isinstance(scales, list) and scales and "datasets" in scales[0] else {}


def _ome(grid: Grid, group: Any) -> Grid:
    """Name the axes, take the channel axis as the features, and place the pixels in space."""
    [variable], pyramid = grid.variables, _pyramid(group)
    declared = pyramid.get("axes", "tczyx"[-len(variable.dims) :])  # Early versions fix the axes.
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in declared]
    variable = replace(variable, dims=tuple(axis["name"] for axis in axes))
    channels = tuple(a["name"] for a in axes if a.get("type", a["name"]) in ("channel", "c"))
    level: Any = next((each for each in pyramid["datasets"] if each["path"] == variable.name), {})
    moves = [*level.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())]
    coords: dict[str, Any] = {}
    for i, (axis, size) in enumerate(zip(axes, variable.shape, strict=True)):
        if moves and axis["name"] not in channels:
            places = np.arange(size, dtype=np.float64)
            for move in moves:
                places = places * move["scale"][i] if "scale" in move else places
                places = places + move["translation"][i] if "translation" in move else places
            coords[axis["name"]] = (
                (axis["name"],),
                places,
                {"units": axis["unit"]} if "unit" in axis else {},
            )
    called = [c.get("label") for c in group.attrs.get("ome", group.attrs).get("omero", {}).get("channels", ())]
    if len(channels) == 1 and all(called) and len(set(called)) == len(called) == variable.sizes[channels[0]]:
        coords[channels[0]] = (channels, np.array(called), {})
    return replace(grid, variables=[variable], features=channels, coords=coords)


def _dims(array: Any) -> tuple[str, ...]:
    dims = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    return tuple(dims) if all(dims) and len(set(dims)) == array.ndim else ()


def _location(node: Any) -> Location | None:
    store = node.store
    if isinstance(store, LocalStore):
        return Location.of(store.root) / node.path
    if isinstance(store, FsspecStore):
        fs = getattr(store.fs, "sync_fs", None)
        fs = fs or type(store.fs)(*store.fs.storage_args, **{**store.fs.storage_options, "asynchronous": False})
        return Location(fs, store.path) / node.path
    return None


def _name(node: Any) -> str:
    if isinstance(node.store, ZipStore):
        return str(Location.of(node.store.path) / node.path)
    return str(_location(node) or "the Zarr array")


def _absent(array: Any, location: Location | None) -> int:
    """Zarr's own count is wrong for shards, and takes time quadratic in the number of chunks."""
    chunks, shards = grids(array)
    grid = [len(edges) - 1 for edges in shards or chunks]
    if location and not location.listable:
        files = (location / array.metadata.encode_chunk_key(place) for place in np.ndindex(*grid))
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(Location.kind, files)).count(None)
    prefix = f"{array.path}/" if array.path else ""
    keys = location.listing() if location else [k[len(prefix) :] for k in _keys(array.store.list_prefix(prefix))]
    places = (re.findall(r"\d+", key) for key in keys if _CHUNK_KEY.fullmatch(key))
    stored = sum(len(p) == len(grid) and all(int(i) < n for i, n in zip(p, grid, strict=True)) for p in places)
    return math.prod(grid) - stored


def _keys(listing: Any) -> list[str]:
    async def collect() -> list[str]:
        return [key async for key in listing]

    # The caller's thread may be running an event loop of its own, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, collect()).result()
