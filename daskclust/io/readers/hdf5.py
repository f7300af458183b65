"""Arrays inside HDF5 files, AnnData's among them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.extras import require
from daskclust.io.readers.features import default_dims
from daskclust.io.readers.grids import Grid
from daskclust.io.readers.groups import choose_error, is_sparse_group
from daskclust.io.readers.location import Location
from daskclust.io.readers.regions import Region, Variable, chunk_edges, shown


@contextmanager
def _opened(location: Location, position: str = "") -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    with location.reading(position):
        if location.local:
            with h5py.File(location.path, "r", locking="best-effort") as file:
                yield file
        else:
            with location.open() as stream, h5py.File(stream, "r") as file:
                yield file


@dataclass(frozen=True, eq=False)
class Hdf5Data:
    """Each read opens the file, so that nothing holds it between passes."""

    location: Location
    path: str
    field: str | None
    """Of a compound type, as early AnnData stores its embeddings."""

    def __getitem__(self, region: Region) -> np.ndarray:
        with _opened(self.location, f"{self.path}{shown(region)}") as file:
            dataset = file[self.path]
            if self.field is None:
                return dataset[region]
            return dataset.fields(self.field)[region[: dataset.ndim]][(..., *region[dataset.ndim :])]


def is_netcdf(location: Location) -> bool:
    with _opened(location) as file:
        return "_NCProperties" in file.attrs or location.name.endswith((".nc", ".nc4"))


def hdf5_grid(location: Location, inner: str) -> Grid:
    name = str(location / inner)
    with _opened(location) as file:
        path, field = inner or "/", None
        if path not in file:
            path, _, field = inner.rpartition("/")
            if not path or field not in (getattr(getattr(file.get(path), "dtype", None), "names", None) or ()):
                raise InputError(f"There is no {name}. {_choices(str(location), file)}")
        node = file[path]
        if not hasattr(node, "dtype") or (node.dtype.names and field is None):
            raise _choices(name, node)
        dtype = node.dtype if field is None else node.dtype[field]
        shape = (*node.shape, *dtype.shape)
        labels = tuple(dim.label for dim in node.dims) if field is None and shape else ()
        dims = labels if all(labels) and len(set(labels)) == len(shape) else default_dims(len(shape))
        # Chunks that are stored as they are can be read in part.
        filtered = node.chunks and node.id.get_create_plist().get_nfilters()
        chunks = chunk_edges(shape, (*node.chunks, *dtype.shape)) if filtered else None
        attrs = {key: node.attrs[key] for key in node.attrs if not key.endswith("_LIST")}
    data = Hdf5Data(location, path, field)
    return Grid(
        [Variable(inner.rpartition("/")[2], dims, shape, dtype.base, data, chunks, attrs=attrs)],
        name,
        files=[location],
        format="HDF5",
    )


def _choices(name: str, group: Any) -> InputError:
    nodes = {"": group} if hasattr(group, "dtype") else {}
    if not nodes:
        group.visititems(nodes.__setitem__)
    arrays = {}
    for path, node in nodes.items():
        if hasattr(node, "dtype"):
            fields = {f"{path}/{field}".lstrip("/"): node.dtype[field] for field in node.dtype.names or ()}
            for key, dtype in (fields or {path: node.dtype}).items():
                arrays[key] = (*(node.shape or ()), *dtype.shape), dtype.base
    return choose_error(
        name, group.attrs, arrays, [path for path, node in nodes.items() if is_sparse_group(node.attrs)]
    )
