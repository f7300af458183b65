"""An array that `ingest` wrote, with the names, coordinates, weights and ids that it kept beside it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from daskclust.io.readers.chunks import ZarrData, grids
from daskclust.io.readers.extras import require
from daskclust.io.readers.grids import Grid, open_grid, weights_feed
from daskclust.io.readers.groups import BESIDE, INGEST
from daskclust.io.readers.location import Location
from daskclust.io.readers.options import Options
from daskclust.io.readers.regions import Variable, overlapping, shared
from daskclust.points import Features, Feed, Points, Tiling


def open_ingested(array: Any, grid: Grid, location: Location | None, options: Options) -> Points:
    mark, dim = array.attrs[INGEST], grid.variables[0].dims[-1]
    kept, like = mark["features"], options.like
    features = Features(tuple(kept["dims"]), tuple(kept["shape"]), kept["names"] and tuple(kept["names"]), kept["meta"])

    def beside(name: str) -> Any:
        return zarr.open_array(array.store, path=f"{array.path}/{BESIDE}/{name}".strip("/"), mode="r")

    arrays = {name: beside(f"coordinate-{number}") for number, name in enumerate(mark["coords"])}
    coords = {name: (tuple(a.metadata.dimension_names or ()), a, dict(a.attrs)) for name, a in arrays.items()}
    if features.names:
        coords[dim] = ((dim,), np.array(features.names), {})
        if like and like.names and options.columns is None and set(like.names) & set(features.names):
            options = replace(options, columns=like.names)
    # The dimensions that made up a row of the input are one dimension here.
    asked = None if options.features in (features.dims, tuple(features.meta.get("dims", [dim]))) else options.features
    points = open_grid(replace(grid, coords=coords, features=(dim,)), replace(options, features=asked, like=None))
    if points.features.dims != (dim,):
        return points
    if points.n_features == features.size and points.features.names == features.names:
        points = replace(points, features=features)
    if mark["weights"] and options.weights is None:
        own = beside("weights")
        data = ZarrData(own, f"the weights of {grid.name}", location and location / f"{BESIDE}/weights")
        weights = Variable("weights", points.tiling.dims, own.shape, own.dtype, data, *grids(own))
        notes = (*points.notes, "The weights that were stored with the rows are used.")
        points = replace(points, weights=weights_feed(weights, points.tiling), notes=notes)
    if mark["blocks"] and location:
        read = partial(_ids, location / f"{BESIDE}/ids", np.array(mark["blocks"]), points.tiling)
        points = replace(points, carried=Feed(read))
    return points


def _ids(folder: Location, edges: np.ndarray, tiling: Tiling, index: int) -> Any:
    pa, pq, region = require("pyarrow", "tables"), require("pyarrow.parquet", "tables"), tiling.slices(index)
    parts = []
    for (number,) in overlapping([edges], region):
        _, (rows,) = shared(region, (slice(*edges[number : number + 2].tolist()),))
        file = folder / f"{number}.parquet"
        with file.reading(), file.open("none") as stream:
            parts.append(pq.ParquetFile(stream, page_checksum_verification=True).read()[rows])
    return pa.concat_tables(parts, promote_options="permissive")
