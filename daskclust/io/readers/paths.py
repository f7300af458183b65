"""Finding what a path or a URL holds, and handing it to that format's reader."""

import os
import re
import zipfile
from collections.abc import Sequence

from daskclust.errors import InputError
from daskclust.io.readers.extras import require
from daskclust.io.readers.features import default_dims
from daskclust.io.readers.grids import Grid, open_grid
from daskclust.io.readers.groups import ZARR_MARKS, choose_error, is_zarr
from daskclust.io.readers.location import Location
from daskclust.io.readers.npy import NpyData, NpzData, header
from daskclust.io.readers.options import Options, listed
from daskclust.io.readers.regions import Variable, chunk_edges
from daskclust.points import Points

_SIGNATURES = {
    "parquet": (b"PAR1",),
    "npy": (b"\x93NUMPY",),
    "hdf5": (b"\x89HDF",),
    "netcdf": (b"CDF\x01", b"CDF\x02", b"CDF\x05"),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "zip": (b"PK\x03\x04",),
}
# For a file whose start is damaged, or whose format lets other bytes come first.
_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "npy": (".npy",),
    "hdf5": (".h5", ".hdf5", ".h5ad", ".nc", ".mat"),
    "tiff": (".tif", ".tiff"),
    "zip": (".zip", ".npz"),
}
_TABLE_FILES = {"parquet": r"\.(parquet|parq|pq)$", "csv": r"\.(csv|tsv)(\.\w+)?$"}


def open_path(url: "str | os.PathLike[str]", options: Options) -> Points:
    if not os.fspath(url):
        raise InputError("The input's path is empty.")
    location = Location.of(url, options.storage_options)
    kind = location.kind()
    # A web server may answer for a folder as for a file.
    if (kind != "file" or not (location.local or "?" in location.path)) and is_zarr(location):
        from daskclust.io.readers.stores import open_node, open_zarr

        return open_zarr(open_node(location), options)
    if kind == "file":
        return _open_file(location, "", options)
    files = location.matches()
    tables = any(re.search(pattern, file.name) for file in files for pattern in _TABLE_FILES.values())
    if kind and not tables and any(path.endswith(ZARR_MARKS) for path in location.listing()):
        from daskclust.io.readers.stores import nested_choices

        raise nested_choices(location)
    if files:
        return _open_many(location, files, kind == "directory", options)
    if kind == "directory":
        raise InputError(f"{location} is a folder with no Zarr array, Parquet file or CSV file in it.")
    above = location.parent
    while above.path.strip("/") and not (kind := above.kind()):
        above = above.parent
    if kind == "file":
        return _open_file(above, location.path[len(above.path) + 1 :], options)
    if kind and is_zarr(above):
        from daskclust.io.readers.stores import choices, open_node

        raise InputError(f"There is no {location}. {choices(open_node(above), str(above))}")
    raise InputError(f"There is no file or folder at {location}: it does not exist. Check the path.")


def _format(location: Location) -> str:
    start = location.read(0, 8)
    by_start = (name for name, signatures in _SIGNATURES.items() if start.startswith(signatures))
    by_name = (name for name, suffixes in _SUFFIXES.items() if location.name.lower().endswith(suffixes))
    return next(by_start, None) or next(by_name, "csv")


def _open_many(location: Location, files: list[Location], folder: bool, options: Options) -> Points:
    by_format = {
        name: own
        for name, pattern in _TABLE_FILES.items()
        if (own := [file for file in files if re.search(pattern, file.name, re.IGNORECASE)])
    }
    if len(by_format) > 1:
        raise InputError(f"{location} holds both Parquet and CSV files. Choose with a glob, such as '*.parquet'.")
    if len(files) == 1 and not folder:
        return _open_file(files[0], "", options)
    name = next(iter(by_format), None) or _format(files[0])
    if name not in _TABLE_FILES or (folder and name == "csv" and not by_format):
        names = [file.path[len(location.path) + 1 :] if folder else file.name for file in files]
        raise InputError(
            f"{location} is not a Zarr array, and only Parquet and CSV files are read several at a time. "
            f"Give the path of one input. It holds {listed(names)}."
        )
    return _open_table(name, str(location), by_format.get(name, files) if folder else files, options)


def _open_table(format: str, name: str, files: Sequence[Location], options: Options) -> Points:
    require("pyarrow", "tables")
    if format == "parquet":
        from daskclust.io.readers.parquet import open_parquet

        return open_parquet(name, files, options)
    from daskclust.io.readers.text import open_csv

    return open_csv(name, files, options)


def _open_file(location: Location, inner: str, options: Options) -> Points:
    """``inner`` is the rest of the path, inside the file."""
    format = _format(location)
    if inner and format in (*_TABLE_FILES, "npy", "tiff"):
        raise InputError(f"There is no {location / inner}: {location.name} is a file with no parts to name.")
    if format in _TABLE_FILES:
        return _open_table(format, str(location), [location], options)
    if format == "zip":
        return _open_zip(location, inner, options)
    if format == "npy":
        data = NpyData.of(location)
        variable = Variable("", default_dims(len(data.shape)), data.shape, data.dtype, data)
        return open_grid(Grid([variable], str(location), files=[location], format="NumPy file"), options)
    from daskclust.io.readers import hdf5, labelled

    if format == "tiff":
        return open_grid(labelled.geotiff_grid(location), options)
    if format == "netcdf" or hdf5.is_netcdf(location):
        return open_grid(labelled.netcdf_grid(location, inner, classic=format == "netcdf"), options)
    return open_grid(hdf5.hdf5_grid(location, inner), options)


def _open_zip(location: Location, inner: str, options: Options) -> Points:
    arrays = {}
    with location.reading(), location.open() as file, zipfile.ZipFile(file) as archive:
        members = archive.namelist()
        for member in (member for member in members if member.endswith(".npy")):
            with archive.open(member) as stream:
                shape, _, dtype = header(stream)
            arrays[member.removesuffix(".npy")] = shape, dtype
    if marks := [member for member in members if member.rpartition("/")[2] in ZARR_MARKS]:
        from daskclust.io.readers.stores import open_zarr, open_zipped

        # An archive of a store's folder, rather than of its contents, holds the store further down.
        top = min(marks, key=lambda member: member.count("/")).rpartition("/")[0]
        path = inner if f"{inner}/".startswith(f"{top}/") else f"{top}/{inner}".strip("/")
        return open_zarr(open_zipped(location, path), options, str(location / inner), location)
    if not arrays:
        raise InputError(
            f"{location} is an archive that holds no Zarr store and no NumPy array. "
            "Unpack it, or if it is a workbook, save the sheet as CSV."
        )
    inner = next(iter(arrays)) if len(arrays) == 1 and not inner else inner
    if (sparse := {"indptr", "format"} <= set(arrays)) or inner not in arrays:
        raise choose_error(str(location), {"h5sparse_format": "csr"} if sparse else {}, arrays, [])
    shape, dtype = arrays[inner]
    variable = Variable(
        inner, default_dims(len(shape)), shape, dtype, NpzData(location, inner), chunk_edges(shape, shape)
    )
    return open_grid(Grid([variable], str(location / inner), files=[location], format="NumPy archive"), options)
