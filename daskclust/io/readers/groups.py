"""What is said of a group of arrays, in any format."""

from collections.abc import Mapping
from typing import Any

from daskclust.errors import InputError
from daskclust.io.readers.arrays import sparse_error
from daskclust.io.readers.grids import NUMERIC
from daskclust.io.readers.location import Location

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
INGEST = "daskclust_ingest"
"""The attribute in which `ingest` says whether it finished, and what the columns are."""
BESIDE = "beside"
"""The folder in which `ingest` keeps coordinates, weights and ids."""
_MOST_LISTED = 30


def is_zarr(location: Location) -> bool:
    return any((location / mark).kind() for mark in ZARR_MARKS)


def is_sparse_group(attrs: Mapping[str, Any]) -> bool:
    """Whether these are the attributes of a sparse matrix as AnnData stores it."""
    return attrs.get("encoding-type") in ("csr_matrix", "csc_matrix") or "h5sparse_format" in attrs


def choose_error(name: str, attrs: Mapping[str, Any], arrays: Mapping[str, Any], sparse: list[str]) -> InputError:
    """List the arrays under a group that could be clustered; ``arrays`` gives each one's shape and type."""
    if is_sparse_group(attrs):
        return sparse_error(name)
    numeric = {
        path: (shape, dtype)
        for path, (shape, dtype) in sorted(arrays.items())
        if dtype.kind in NUMERIC and shape and not path.startswith(tuple(f"{each}/" for each in sparse))
    }
    usable = {path: each for path, each in numeric.items() if len(each[0]) > 1} or numeric
    lines = [f"  {name}/{path}  {tuple(shape)} {dtype}" for path, (shape, dtype) in usable.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED:,} more"]
    advice = "Give the path of one of its arrays:" if lines else "It holds no dense array of numbers."
    refused = [f"Sparse, and so not supported: {', '.join(sorted(sparse))}."] if sparse else []
    return InputError("\n".join([f"{name} is a group, not an array. {advice}", *lines, *refused]))
