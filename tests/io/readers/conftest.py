"""Reading `Points` whole, as a pass sees them."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from daskclust.passes import Run
from daskclust.passes.run import concatenate
from daskclust.points import Scaling


class Whole(NamedTuple):
    rows: np.ndarray
    """In row order, all NaN where a row is omitted."""
    weights: np.ndarray | None
    ids: Any
    lengths: list[int]


def _contents(block):
    weights = None if block.weights is None else block.spread(block.weights, np.nan)
    ids = block.tiling.ids(block.index, np.arange(block.length))
    return [(ids, block.spread(block.rows, np.nan), weights, block.carried)]


def _read(points, run=None):
    view = points.view(nan_policy="omit", scaling=Scaling())
    blocks = (run or Run()).reduce(view, "read-all", _contents, concatenate, carry=True)
    ids, rows, weights, carried = zip(*blocks, strict=True)
    order = np.argsort(points.row_numbers(np.concatenate(ids)))
    pickle.loads(pickle.dumps(points.rows.read))
    return Whole(
        np.concatenate(rows)[order],
        None if weights[0] is None else np.concatenate(weights)[order],
        None if carried[0] is None else pa.concat_tables(carried).to_pydict(),
        [len(each) for each in rows],
    )


@pytest.fixture(scope="session")
def read():
    """``read(points, run=None)`` makes one pass, and checks that the reader could travel to a worker."""
    return _read


@pytest.fixture(scope="session")
def flat():
    """``flat(values, n)``: rows from an array whose last ``n`` axes are features; any gap blanks its row."""

    def flatten(values, n=1):
        values = np.asarray(values, np.float64)
        rows = values.reshape(int(np.prod(values.shape[: values.ndim - n])), -1).copy()
        rows[np.isnan(rows).any(axis=1)] = np.nan
        return rows

    return flatten


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(200, 4)).round(4)


@pytest.fixture
def scene():
    """Three bands of uint16 with a projection, and no data in the first two lines."""
    import rioxarray  # noqa: F401
    import xarray as xr

    values = np.random.default_rng(0).integers(1, 9000, (3, 40, 48)).astype(np.uint16)
    values[:, :2] = 0
    coords = {"band": [1, 2, 3], "y": 5e6 - 10.0 * np.arange(40), "x": 4e5 + 10.0 * np.arange(48)}
    return xr.DataArray(values, coords, name="scene").rio.write_crs(32633).rio.write_nodata(0)


@pytest.fixture
def ocean():
    """Two fields in different units, with NaN over land, and the area of each cell."""
    import xarray as xr

    rng, dims = np.random.default_rng(0), ("time", "lat", "lon")
    sst, salt = rng.uniform(0, 30, (2, 4, 7, 10))
    sst[:, :2, :3] = salt[:, :2, :3] = np.nan
    return xr.Dataset(
        {
            "salt": (dims, salt, {"units": "psu"}),
            "sst": (dims, sst, {"units": "degC"}),
            "area": (("lon", "lat"), rng.uniform(1, 2, (10, 7))),
        },
        {
            "time": np.arange("2020-01", "2020-05", dtype="M8[M]").astype("M8[ns]"),
            "lat": np.linspace(-90, 90, 7, dtype=np.float32),
            "lon": 36.0 * np.arange(10),
        },
    )


@pytest.fixture
def small_tasks(monkeypatch, tmp_path):
    """Makes 4 kB too much for one task, so that small inputs go through scratch, and returns its folder."""
    import dask

    monkeypatch.setattr("daskclust.io.readers.scratch.BLOCK_BYTES", 1000)
    (tmp_path / "scratch").mkdir()
    with dask.config.set({"temporary-directory": str(tmp_path / "scratch")}):
        yield tmp_path / "scratch"
