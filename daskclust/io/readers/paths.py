"""Finding what a path or a URL holds, and handing it to that format's reader."""

import os

from daskclust.errors import InputError
from daskclust.io.readers.grids import open_grid
from daskclust.io.readers.location import Location
from daskclust.io.readers.options import Options
from daskclust.points import Points


def open_path(url: "str | os.PathLike[str]", options: Options) -> Points:
    from daskclust.io.readers import stores

    location = Location.of(url, options.storage_options)
    if not stores.is_node(location):
        raise InputError(f"There is no Zarr array at {location}. Check the path.")
    return open_grid(stores.node_grid(stores.open_node(location)), options)
