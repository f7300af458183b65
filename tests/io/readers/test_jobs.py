"""Each kind of input, from the command to its result."""

import json
import shlex

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import daskclust
from daskclust.cli import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives what it printed as one line."""
    monkeypatch.chdir(tmp_path)

    def run(line, succeeds=True):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return " ".join(result.output.split())

    return run


def labels(out="out"):
    return zarr.open_array(f"{out}/result.zarr/labels", mode="r")[...]


def summary(path):
    return json.loads((path / "out/summary.json").read_text())


def assert_nearest(rows, out="out"):
    """The labels are those of brute force in float64, ties aside."""
    centers, found = daskclust.load(out).cluster_centers_.astype(np.float64), labels(out).ravel()
    missing = np.isnan(rows).any(axis=1)
    assert_array_equal(found == -1, missing)
    squares = np.stack([((rows[~missing] - center) ** 2).sum(axis=1) for center in centers], axis=1)
    assert_allclose(squares[np.arange(len(squares)), found[~missing]], squares.min(axis=1), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_missing_pixels_are_labelled_and_counted(command, tmp_path, force_blocks, dtype):
    values = np.tile(np.repeat([np.nan, 10, 50], 2), (3, 4, 1))
    values[1, 2, 5] = np.nan
    encoding = {"dtype": dtype, "chunks": (3, 2, 2)} | ({"_FillValue": -9999} if dtype == "int16" else {})
    scene = xr.Dataset({"scene": (("band", "y", "x"), values)})
    scene.to_zarr("a.zarr", consolidated=False, encoding={"scene": encoding}, write_empty_chunks=True)
    force_blocks(4)
    command("kmeans a.zarr -k 2 -o out")
    assert sorted(daskclust.load("out").cluster_centers_.tolist()) == [[10] * 3, [50] * 3]
    assert labels().shape == (4, 6) and (labels() == -1).sum() == summary(tmp_path)["n_omitted"] == 9
    assert_nearest(values.reshape(3, -1).T)


def test_the_quadrants_of_a_large_raster_are_its_clusters(command):
    quadrants = np.array([[1, 2], [3, 4]], np.uint16).repeat(1024, 0).repeat(1024, 1)
    values = np.broadcast_to(100 * quadrants, (6, 2048, 2048))
    zarr.create_array("a.zarr", data=values.copy(), chunks=(1, 256, 256), dimension_names=("band", "y", "x"))
    command("kmeans a.zarr -k 4 -o out")
    corners = labels()[::1024, ::1024]
    assert len(np.unique(corners)) == 4
    assert_array_equal(labels(), corners.repeat(1024, 0).repeat(1024, 1))


def test_vectors_in_several_files_are_joined_to_their_ids(command, Q, tmp_path):
    table = pd.DataFrame({"id": list("abcdefgh"), "embedding": list(Q)})
    (tmp_path / "parts").mkdir()
    for i, rows in enumerate([slice(5), slice(0), slice(5, 8)]):
        table[rows].to_parquet(f"parts/{i}.parquet")
    command("kmeans parts -k 2 -o out")
    result = pd.read_parquet("out/labels.parquet")
    assert sorted(result.groupby("cluster").id.sum()) == ["abcd", "efgh"]
    assert summary(tmp_path)["cost"] == pytest.approx(16)


def test_predict_uses_the_fitted_scale_and_column_names(command, X):
    pd.DataFrame(X * [1, 10, 100, 1000], columns=list("abcd")).to_csv("fit.csv", index=False)
    new = pd.DataFrame(X[::-1] * [3, 10, 20, 1000] + 1, columns=list("abcd"))
    new[list("dcba")].to_csv("new.csv", index=False)
    command("kmeans fit.csv -k 5 -o fit --standardize")
    command("predict fit new.csv -o out")
    differences = new.to_numpy()[:, None] - daskclust.load("fit").cluster_centers_
    scale = (X * [1, 10, 100, 1000]).std(axis=0)
    assert_array_equal(labels(), ((differences / scale) ** 2).sum(axis=2).argmin(axis=1))


def test_rows_across_chunks_cost_one_counted_pass(command, tmp_path, small_tasks, force_blocks):
    values = np.random.default_rng(0).random((40, 8, 8), np.float32)
    zarr.create_array("a.zarr", data=values, chunks=(1, 8, 8), dimension_names=("time", "y", "x"))
    force_blocks(16)
    assert "scratch" in command("kmeans a.zarr -k 3 -o out --features time")
    assert summary(tmp_path)["passes"] == 3
    assert_nearest(values.reshape(40, -1).T)


def test_the_command_reports_absent_chunks(command, make_store):
    store = make_store(np.random.default_rng(0).normal(100, 1, (400, 2)), (100, 2))
    (store / "c/2/0").unlink()
    assert "1 chunk of" in command("kmeans data.zarr -k 2 -o out")
    assert [0, 0] in daskclust.load("out").cluster_centers_.tolist()


def _era(path):
    with pytest.warns(xr.SerializationWarning), xr.open_dataset(path) as file:
        return file.to_dataarray().transpose("latitude", "longitude", ...).values.reshape(-1, 18)


def _basins(path):
    with xr.open_dataset(path, engine="h5netcdf") as file:
        return file.basin.values.reshape(33, -1).T


def _cells(path):
    with h5py.File(path.parent.parent) as file:
        return file["obsm"]["X_pca"]


ECOSYSTEM = {
    "astronaut_z5py_v2.zarr/blosc": (
        "--features dim_2",
        lambda p: zarr.open_array(p, mode="r")[:].reshape(-1, 3),
    ),
    "idr6001240_v3_sharded.ome.zarr": ("", lambda p: zarr.open_array(p / "2", mode="r")[:].reshape(2, -1).T),
    "zarrs_v3_sharded.zarr/group/array": ("--features x", lambda p: zarr.open_array(p, mode="r")[:]),
    "basin_mask.nc": ("--features Z --nan-policy omit", _basins),
    "eraint_uvz.nc": ("--features month,level --weights coslat", _era),
    "10x_pbmc68k_reduced.h5ad/obsm/X_pca": ("", _cells),
    "city_wikipedia_summaries_with_embeddings.parquet": ("", lambda p: np.stack(pd.read_parquet(p).vector)),
    "nycflights13_weather.csv": (
        "--exclude wind_gust",
        lambda p: pd.read_csv(p).select_dtypes("number").drop(columns="wind_gust"),
    ),
}


@pytest.mark.parametrize("name", ECOSYSTEM)
def test_files_that_other_tools_wrote_are_labelled_as_those_tools_decode_them(command, reference_data, name):
    path, (options, decode) = reference_data / "ecosystem" / name, ECOSYSTEM[name]
    command(f"kmeans {path} -k 3 -o out {options}")
    assert_nearest(np.asarray(decode(path), np.float64))


def test_a_mostly_empty_column_stops_the_command(command, reference_data, tmp_path):
    said = command(f"kmeans {reference_data}/ecosystem/nycflights13_weather.csv -k 3 -o out", succeeds=False)
    assert "'wind_gust'" in said and "--exclude" in said and not list(tmp_path.iterdir())
