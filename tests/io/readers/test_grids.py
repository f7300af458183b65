"""Scenes and fields: xarray objects, Zarr datasets, NetCDF, GeoTIFF, HDF5 and NumPy files."""

import json
import sys
from dataclasses import asdict

import h5py
import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from daskclust.errors import DaskclustError, InputError
from daskclust.io.sources import open, open_like

# rioxarray draws this from its own dependencies as the tests write their files.
pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")

FORMS = ["memory", "dask", "lazy", "zarr2", "zarr3", "netcdf3", "netcdf4"]


def stored(dataset, form, folder, encoding=None):
    if form in ("memory", "dask"):
        return dataset.chunk(3) if form == "dask" else dataset
    path = folder / ("a.zarr" if "zarr" in form else "a.nc")
    if "zarr" in form:
        dataset.chunk(5).to_zarr(
            path, zarr_format=int(form[-1]), consolidated=False, encoding=encoding, write_empty_chunks=True
        )
    else:
        dataset.to_netcdf(path, engine="scipy" if form == "netcdf3" else "h5netcdf", encoding=encoding)
    return xr.open_dataset(path, engine="h5netcdf") if form == "lazy" else path


@pytest.mark.parametrize("form", [*FORMS, "tiff"])
def test_a_scene_keeps_its_no_data_coordinates_and_projection(scene, form, tmp_path, read, flat, force_blocks):
    scene = scene.astype(np.int16)
    if form == "tiff":
        scene.rio.to_raster(source := tmp_path / "a.tif", tiled=True, blockxsize=16, blockysize=16)
    else:
        source = stored(scene.to_dataset(), form, tmp_path)
    force_blocks(600)
    points = open(source)
    assert_array_equal(read(points).rows, flat(scene.where(scene != 0).transpose("y", "x", "band")))
    assert (points.tiling.dims, points.features.dims) == (("y", "x"), ("band",))
    coords = points.coords()
    assert_array_equal(coords["x"][1], scene.x)
    assert "32633" in coords["spatial_ref"][2]["crs_wkt"]


@pytest.mark.parametrize("form", FORMS)
def test_one_file_gives_regions_or_regimes(ocean, form, tmp_path, read, flat, force_blocks):
    source, fields = stored(ocean, form, tmp_path), ocean[["salt", "sst"]].to_dataarray()
    force_blocks(25)
    regions = open(source, features="time", weights="area")
    whole = read(regions)
    assert_array_equal(whole.rows, flat(fields.transpose("lat", "lon", "variable", "time"), 2))
    assert_array_equal(whole.weights, ocean.area.T.where(ocean.sst[0].notnull()).values.ravel())
    assert (regions.features.dims, regions.features.shape) == (("variable", "time"), (2, 4))
    meta = json.loads(json.dumps(asdict(regions.features), allow_nan=False))["meta"]
    assert [each["attrs"]["units"] for each in meta["variables"]] == ["psu", "degC"]
    assert "since" in meta["coords"]["time"]["attrs"]["units"]
    regimes = open(source, features=["lat", "lon"])
    assert regimes.features.shape == (2, 7, 10) and regimes.n_rows == 4
    assert "left out: 'area'" in regimes.notes[0]


@pytest.mark.parametrize("form", ["zarr2", "zarr3", "netcdf3", "netcdf4"])
def test_packed_values_are_unpacked_as_xarray_does(ocean, form, tmp_path, read, flat):
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 15.0, "_FillValue": -9999}
    path = stored(ocean, form, tmp_path, {"sst": packing})
    with xr.open_dataset(path, **({"engine": "zarr", "consolidated": False} if "zarr" in form else {})) as file:
        expected = flat(file.sst.transpose("lat", "lon", "time"))
    for points in open(path, features="time", columns="sst"), open(path / "sst", features="time"):
        assert_array_equal(read(points).rows, expected)
        assert set(points.coords()) == {"lat", "lon"}


def test_variables_with_fewer_dimensions_join_the_row(ocean, read, flat):
    points = open(ocean, features="time", columns=["area", "sst"])
    expected = np.dstack([ocean.area.T, ocean.sst.transpose("lat", "lon", "time")])
    assert_array_equal(read(points).rows, flat(expected))
    cells = open(ocean, features="variable", columns=["area", "sst"])
    expected = np.stack([np.broadcast_to(ocean.area.T, (4, 7, 10)), ocean.sst], -1)
    assert_array_equal(read(cells).rows, flat(expected))
    assert cells.features.names == ("area", "sst")


def test_weights_broadcast_by_name_and_rounding_at_the_poles_is_zero(ocean, read):
    field, cosine = ocean.sst.fillna(0), np.cos(np.deg2rad(ocean.lat))
    expected = np.repeat(np.maximum(cosine.values, 0), 10)
    assert cosine.min() < 0
    for points in (
        open(field, features="time", weights=cosine),
        open(open(field, features="time"), weights="coslat"),
    ):
        assert_allclose(read(points).weights, expected, atol=1e-7)


def test_weights_that_do_not_fit_the_rows_are_refused(ocean):
    with pytest.raises(InputError, match="feature dimension"):
        open(ocean, features=["lat", "lon"], weights="coslat")
    with pytest.raises(InputError, match="different 'lat' coordinates"):
        open(ocean, features="time", weights=ocean.area.isel(lat=slice(None, None, -1)))
    with pytest.raises(InputError, match="no variable 'mass'"):
        open(ocean, features="time", weights="mass")


def test_an_ambiguous_feature_dimension_is_asked_for(ocean):
    with pytest.raises(InputError, match=r"features= \(--features\).*time \(4\), lat \(7\), lon \(10\)"):
        open(ocean)
    with pytest.raises(InputError, match="--features variable"):
        open(ocean.area)


def test_new_data_are_matched_by_variable_dimension_and_band(ocean, scene, read):
    fitted = open(ocean, features="time")
    turned = ocean[["sst", "area", "salt"]].transpose("lat", "time", "lon")
    assert_array_equal(read(open_like(turned, fitted.features)).rows, read(fitted).rows)
    with pytest.raises(InputError, match="no variable 'salt'"):
        open_like(ocean[["sst"]], fitted.features)
    scene = scene.assign_coords(band=["red", "green", "blue"])
    fitted = open(scene, columns=["blue", "red"], nodata=int(scene[0, 5, 5]))
    assert fitted.features.names == ("blue", "red")
    assert_array_equal(read(open_like(scene[::-1], fitted.features)).rows, read(fitted).rows)
    with pytest.raises(InputError, match="no band 'blue'"):
        open_like(scene[:2], fitted.features)


def test_a_later_period_fits_the_same_model(ocean, read):
    fitted = open(ocean, features="time")
    later = ocean.assign_coords(time=ocean.time + np.timedelta64(366, "D"))
    assert_array_equal(read(open_like(later, fitted.features)).rows, read(fitted).rows)


def test_a_mask_band_marks_missing_pixels(scene, tmp_path, read):
    scene.rio.write_nodata(None).rio.to_raster(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif", "r+") as raster:
        raster.write_mask(np.broadcast_to(np.arange(48) >= 5, (40, 48)))
    assert np.isnan(read(open(tmp_path / "a.tif")).rows[:, 0]).sum() == 5 * 40


def test_a_netcdf_group(ocean, tmp_path):
    ocean.to_netcdf(tmp_path / "a.nc", group="run/one", engine="h5netcdf")
    assert open(tmp_path / "a.nc/run/one", features="time").n_features == 8
    assert open(tmp_path / "a.nc/run/one/sst", features="time").n_features == 4
    with pytest.raises(InputError, match=r"a.nc/run/one/sst"):
        open(tmp_path / "a.nc")


@pytest.mark.parametrize("options", [{}, {"chunks": (30, 3), "compression": "gzip"}])
def test_an_hdf5_dataset(X, tmp_path, read, force_blocks, options):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("obsm/X_pca", data=X, **options)
        file.create_dataset("old", data=X.view([("X_umap", "f8", (4,))])[:, 0], compression=options.get("compression"))
        file.create_group("X").attrs["encoding-type"] = "csr_matrix"
    force_blocks(70)
    for inner in "obsm/X_pca", "old/X_umap":
        assert_array_equal(read(open(tmp_path / "a.h5" / inner)).rows, X)
    for inner in "", "typo":
        with pytest.raises(InputError, match=r"(?s)a.h5/obsm/X_pca.*a.h5/old/X_umap"):
            open(tmp_path / "a.h5" / inner)
    with pytest.raises(InputError, match="Sparse"):
        open(tmp_path / "a.h5/X")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_npy_file_in_any_order(tmp_path, read, flat, force_blocks, order, axis):
    values = np.arange(210, dtype=">i2").reshape(5, 6, 7).copy(order)
    np.save(tmp_path / "a.npy", values)
    force_blocks(4)
    assert_array_equal(read(open(tmp_path / "a.npy", features=axis)).rows, flat(np.moveaxis(values, axis, -1)))


def test_an_npz_archive(X, tmp_path, read):
    np.savez_compressed(tmp_path / "a.npz", X=X, labels=X[:, 0])
    assert_array_equal(read(open(tmp_path / "a.npz/X")).rows, X)
    with pytest.raises(InputError, match=r"a.npz/X  \(200, 4\)"):
        open(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.h5", "classic.nc", "a.nc"])
@pytest.mark.parametrize("lost", [100, 5000])
def test_a_file_that_is_cut_short_is_named(scene, tmp_path, read, name, lost, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    path, scene = tmp_path / name, scene.astype(np.int16)
    if name == "a.npy":
        np.save(path, scene.values)
    elif name == "a.tif":
        scene.rio.to_raster(path)
    else:
        scene.to_netcdf(path, engine="scipy" if name == "classic.nc" else "h5netcdf")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=name):
        read(open(path, features=0))


def test_a_missing_extra_is_named_with_its_install_line(scene, tmp_path, monkeypatch):
    scene.rio.to_raster(tmp_path / "a.tif")
    monkeypatch.setitem(sys.modules, "rioxarray", None)
    with pytest.raises(DaskclustError, match=r'pip install "\.\[geotiff\]"'):
        open(tmp_path / "a.tif")
