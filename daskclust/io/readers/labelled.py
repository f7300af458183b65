"""xarray objects, and the formats that xarray describes: NetCDF and GeoTIFF."""

import mmap
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.arrays import is_sparse, sparse_error, stores_under, variable_of
from daskclust.io.readers.extras import require
from daskclust.io.readers.grids import Grid
from daskclust.io.readers.hdf5 import hdf5_grid
from daskclust.io.readers.location import Location
from daskclust.io.readers.regions import Region, Variable, chunk_edges, shown
from daskclust.points.block import working_dtype

# rasterio reaches fsspec through a GDAL plugin that crashes when two threads use it.
_ONE_OPENER = threading.Lock()


@dataclass(frozen=True, eq=False)
class XarrayData:
    """A variable that xarray reads from its file on demand."""

    variable: Any
    name: str
    location: Location | None
    keep: Any = None
    """Whatever must outlive the reads."""

    def __getitem__(self, region: Region) -> np.ndarray:
        if self.location is None:
            return self.variable[region].values
        with self.location.reading(f"{self.name}{shown(region)}"):
            return self.variable[region].values


def open_undecoded(source: Any, **options: Any) -> Any:
    """A dataset as it is stored: values are unpacked block by block, and times stay numbers with units."""
    xr = require("xarray", "xarray")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of bounds that a file lacks.
        return xr.open_dataset(
            source,
            mask_and_scale=False,
            decode_times=False,
            decode_timedelta=False,
            decode_coords="all",
            cache=False,
            **options,
        )


def xarray_grid(data: Any, location: Location | None = None) -> Grid:
    dataset = hasattr(data, "data_vars") and not hasattr(type(data), "variable")
    arrays = dict(data.data_vars) if dataset else {"" if data.name is None else data.name: data}
    projections = {
        name: a for name, a in arrays.items() if {"crs_wkt", "grid_mapping_name"} & set(a.attrs) and not a.ndim
    }
    coords = {
        str(name): _coordinate(each.variable)
        for name, each in {**data.coords, **projections}.items()
        if not hasattr(data.indexes.get(name), "levels") or name not in data.dims
    }
    variables = [_variable(str(name), a.variable, location) for name, a in arrays.items() if name not in projections]
    name = str(location or ("the Dataset" if dataset else "the DataArray"))
    grid = Grid(variables, name, dataset, coords, files=[location] if location else [])
    return grid if location else _traced(grid, data.encoding.get("source"), arrays)


def _traced(grid: Grid, source: Any, arrays: dict[Any, Any]) -> Grid:
    """Add the files that an open object came from. Its values may have been changed since, in any way."""
    files: dict[str, Location] = {}
    absent: dict[str, Callable[[], int]] = {}
    for name, array in arrays.items():
        if isinstance(path := array.encoding.get("source", source), str) and os.path.exists(path):
            files[path] = Location.of(path)
        if array.chunks is not None or "compressors" in array.encoding:
            under = stores_under(array.data if array.chunks else array.variable.chunk(name="lazy").data)
            files |= {str(file): file for file in under.get("files", ())}
            absent |= {str(name): partial(_total, list(under["absent"].values()))} if under else {}
    return replace(grid, files=list(files.values()), complete=False, absent=absent)


def _total(counts: list[Callable[[], int]]) -> int:
    return sum(count() for count in counts)


def _variable(name: str, variable: Any, location: Location | None) -> Variable:
    dims, attrs, encoding = tuple(map(str, variable.dims)), dict(variable.attrs), variable.encoding
    stored = location is not None or "source" in encoding or "preferred_chunks" in encoding
    if variable.chunks is not None or not stored:
        if is_sparse(variable.data):
            raise sparse_error(repr(name))
        data = variable.data if variable.chunks is not None else variable.values
        return replace(variable_of(data, name, dims), attrs=attrs)
    preferred, chunks = encoding.get("preferred_chunks", {}), None
    if preferred:
        chunks = chunk_edges(variable.shape, [preferred.get(dim, size) for dim, size in variable.sizes.items()])
        chunks = tuple(np.union1d(edges, [size]) for edges, size in zip(chunks, variable.shape, strict=True))
    data = XarrayData(variable, name, location)
    return Variable(name, dims, variable.shape, variable.dtype, data, chunks, attrs=attrs)


def _coordinate(variable: Any) -> tuple[tuple[str, ...], Any, dict[str, Any]]:
    """Times become numbers with units, as a file holds them."""
    if variable.dtype.kind in "MmO":
        coders = require("xarray", "xarray").coders
        variable = coders.CFTimedeltaCoder().encode(coders.CFDatetimeCoder().encode(variable.to_base_variable()))
    attrs = {key: value for key, value in variable.attrs.items() if key != "bounds"}
    return tuple(map(str, variable.dims)), variable, attrs


def netcdf_grid(location: Location, inner: str, classic: bool) -> Grid:
    """``inner`` is a group, a variable, or empty."""
    require("netCDF4" if classic else "h5netcdf", "netcdf")
    copy = None
    with location.reading():
        source: Any = location.path
        if classic and not location.local:
            from daskclust.io.readers.scratch import copy_of

            copy, source = copy_of(location)
        elif not location.local:
            source = location.open()
        if classic:
            _check_whole(source, location)
        engine = "netcdf4" if classic else "h5netcdf"
        group, _, leaf = inner.rpartition("/")
        dataset = open_undecoded(source, engine=engine, group=group or None)
        if leaf and leaf not in dataset.variables:
            try:
                dataset, leaf = open_undecoded(source, engine=engine, group=inner), ""
            except OSError:
                raise InputError(
                    f"{location} has no variable or group {inner!r}. Its variables are {list(dataset.data_vars)}."
                ) from None
        if not (classic or dataset.data_vars):
            return hdf5_grid(location, inner)  # Which lists the arrays further down.
        whole = xarray_grid(dataset, location)
        grid = replace(xarray_grid(dataset[leaf], location), others=whole.variables) if leaf else whole
    variables = [replace(v, data=replace(v.data, keep=copy)) for v in grid.variables]
    return replace(grid, variables=variables, name=str(location / inner), format="NetCDF")


def _check_whole(path: str, location: Location) -> None:
    """The NetCDF library reads zeros past the end of a classic file, but not past the end of a buffer."""
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with require("netCDF4", "netcdf").Dataset(path, memory=mapped) as dataset:
        dataset.set_auto_maskandscale(False)
        for name, variable in dataset.variables.items():
            try:
                variable[(-1,) * variable.ndim if variable.size else ...]
            except (RuntimeError, OSError):
                raise InputError(
                    f"{location} is cut short: it ends at byte {len(mapped):,}, before the end of {name!r}. Restore it."
                ) from None


@dataclass(frozen=True, eq=False)
class RasterData:
    """Each read opens the file: a GDAL handle serves one thread, and its cache goes when it closes."""

    location: Location

    @contextmanager
    def open(self) -> Iterator[Any]:
        opener, turn = (None, nullcontext()) if self.location.local else (self.location.fs, _ONE_OPENER)
        with turn, require("rasterio", "geotiff").open(self.location.path, opener=opener) as raster:
            yield raster

    def __getitem__(self, region: Region) -> np.ndarray:
        bands, rows, columns = region
        where = f"lines {rows.start}:{rows.stop}, columns {columns.start}:{columns.stop}"
        with self.location.reading(where), self.open() as raster:
            window = ((rows.start, rows.stop), (columns.start, columns.stop))
            indexes = list(range(bands.start + 1, bands.stop + 1))
            return raster.read(indexes, window=window, masked=_has_mask(raster))


def geotiff_grid(location: Location) -> Grid:
    rioxarray, data = require("rioxarray", "geotiff"), RasterData(location)
    # A TIFF with no place on Earth is a fair input, and rasterio would warn of it in every task.
    warnings.filterwarnings("ignore", category=require("rasterio", "geotiff").errors.NotGeoreferencedWarning)
    # rioxarray draws such a warning from its own dependencies.
    quiet = warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning)
    with quiet, location.reading(), data.open() as raster:
        tile = (1 if raster.profile.get("interleave") == "band" else raster.count, *raster.block_shapes[0])
        source, masked = location.path if location.local else raster, _has_mask(raster)
        with rioxarray.open_rasterio(source, cache=False) as array:
            grid = xarray_grid(array.assign_coords({name: c.load() for name, c in array.coords.items()}), location)
    [variable] = grid.variables
    dtype = working_dtype(variable.dtype) if masked else variable.dtype
    variable = replace(variable, data=data, dtype=dtype, chunks=chunk_edges(variable.shape, tile))
    return replace(grid, variables=[variable], features=("band",), format="GeoTIFF")


def _has_mask(raster: Any) -> bool:
    """A mask band or an alpha band marks pixels that hold no data, whatever their values."""
    return any(flag.name == "per_dataset" for flags in raster.mask_flag_enums for flag in flags)
