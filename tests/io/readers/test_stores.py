"""Zarr arrays and groups."""

import gc
import shutil

import dask
import dask.array as da
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from zarr.codecs import (
    BloscCodec,
    BytesCodec,
    Crc32cCodec,
    GzipCodec,
    ShardingCodec,
    TransposeCodec,
    ZstdCodec,
)

from daskclust.errors import DaskclustWarning, InputError
from daskclust.io.sources import absent_chunks, open
from daskclust.passes import Run

CODINGS = {
    "zstd": {},
    "raw": {"compressors": None},
    "gzip": {"compressors": GzipCodec()},
    "blosc": {"compressors": BloscCodec()},
    "checksum": {"compressors": [ZstdCodec(), Crc32cCodec()]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "transposed": {"filters": TransposeCodec(order=(1, 0))},
    "sharded": {"shards": (120, 4)},
    "v2": {"zarr_format": 2},
    "v2-fortran": {"zarr_format": 2, "order": "F"},
    "v2-lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "v2-nested": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
}


def chunk_files(store):
    return sorted(path for path in store.rglob("*") if path.is_file() and path.name[0].isdigit())


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("chunks", [(60, 4), (30, 2)])
def test_every_coding_reads_as_zarr_does_with_each_file_opened_once(X, read, make_store, chunk_reads, coding, chunks):
    store = make_store(X, chunks, **CODINGS[coding])
    chunk_reads.clear()
    assert_array_equal(read(open(store)).rows, X)
    assert chunk_reads == dict.fromkeys(chunk_files(store), 1)


def test_a_shard_with_its_index_first_and_a_chunk_left_out(X, read, make_store):
    X[10:20] = 7
    store = make_store(
        X,
        (100, 4),
        fill_value=7,
        compressors=None,
        serializer=ShardingCodec(chunk_shape=(10, 4), index_location="start"),
    )
    assert_array_equal(read(open(store)).rows, X)


@given(st.data())
def test_any_chunks_and_shards_give_the_same_rows(read, flat, tmp_path_factory, data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=2, max_size=3))
    chunks = [data.draw(st.integers(2, 7)) for _ in shape]
    shards = data.draw(st.sampled_from([None, [2 * n for n in chunks]]))
    axis, most = data.draw(st.integers(0, len(shape) - 1)), data.draw(st.integers(1, 30))
    values = np.arange(1, 1 + np.prod(shape), dtype=np.int16).reshape(shape)
    array = zarr.create_array(tmp_path_factory.mktemp("a"), data=values, chunks=chunks, shards=shards)
    with dask.config.set({"daskclust.block-rows": most}):
        whole = read(open(array, features=axis))
    assert_array_equal(whole.rows, flat(np.moveaxis(values, axis, -1)))
    assert max(whole.lengths) <= most


@pytest.mark.parametrize("chunks", [(200, 4), (90, 3), (7, 1)])
def test_blocks_that_split_or_join_chunks_read_each_once(X, read, make_store, chunk_reads, force_blocks, chunks):
    store, weights = make_store(X, chunks), make_store(np.arange(1.0, 201), (77,), "weights.zarr")
    force_blocks(25)
    chunk_reads.clear()
    whole = read(open(store, weights=zarr.open_array(weights, mode="r")))
    assert_array_equal(whole.rows, X)
    assert_array_equal(whole.weights, np.arange(1, 201))
    assert chunk_reads == dict.fromkeys(chunk_files(store) + chunk_files(weights), 1)


def test_tiny_chunks_are_read_by_the_shard(tmp_path):
    array = zarr.create_array(tmp_path, shape=(1_000_000, 8), chunks=(10, 8), shards=(100_000, 8), dtype="f4")
    points = open(array)
    assert points.tiling.n_blocks == 10 and not points.rows.graph


def test_ten_terabytes_open_with_no_task_made_and_no_file_listed(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", shape=(40 * 10**9, 64), chunks=(131072, 64), dtype="f4")
    monkeypatch.setattr("daskclust.io.readers.location.Location.listing", None)
    points = open(tmp_path / "a.zarr")
    assert points.n_rows == 40 * 10**9 and points.tiling.n_blocks == 305176 and not points.rows.graph


def test_a_raster_is_flattened_tile_by_tile(tmp_path):
    array = zarr.create_array(tmp_path, shape=(6, 2048, 2048), chunks=(1, 256, 256), dtype="u2")
    points = open(array, features=0)
    assert points.tiling.shape == (2048, 2048) and points.tiling.n_blocks >= 16 and points.stage is None
    assert all(not (edges % 256).any() for edges in points.tiling.edges)


def test_rows_across_chunks_are_planned_through_scratch(tmp_path):
    array = zarr.create_array(tmp_path, shape=(2000, 256, 256), chunks=(1, 256, 256), dtype="f4")
    points = open(array, features=0)
    assert points.stage and points.n_rows // points.tiling.n_blocks * 2000 * 4 <= 32 << 20


@pytest.mark.parametrize("lazy", [False, True])
def test_staging_is_one_counted_pass_and_leaves_nothing(
    read, flat, make_store, chunk_reads, force_blocks, small_tasks, lazy
):
    values = np.random.default_rng(0).random((30, 6, 7), np.float32)
    store = make_store(values, (1, 6, 7))
    force_blocks(14)
    points, run = open(da.from_zarr(store) if lazy else store, features=0), Run()
    chunk_reads.clear()
    for n_passes in (2, 3):
        assert_array_equal(read(points, run).rows, flat(values.transpose(1, 2, 0)))
        assert run.n_passes == n_passes
    assert chunk_reads == dict.fromkeys(chunk_files(store), 1) and list(small_tasks.iterdir())
    del points
    gc.collect()
    assert not list(small_tasks.iterdir())


@pytest.mark.parametrize(
    "options",
    [{"chunks": (50, 4)}, {"chunks": (10, 2), "shards": (50, 4)}, {"chunks": (50, 4), "zarr_format": 2}],
)
def test_an_absent_chunk_reads_as_the_fill_value_and_is_counted(X, read, make_store, options):
    store = make_store(X, **options)
    chunk_files(store)[1].unlink()
    X[50:100] = 0
    assert absent_chunks(open(store)) == 1
    for source in store, zarr.open_array(store, mode="r"), da.from_zarr(store):
        with pytest.warns(DaskclustWarning, match="1 chunk"):
            assert_array_equal(read(open(source)).rows, X)


@pytest.mark.parametrize("chunks", [None, {}])
def test_absent_chunks_under_an_xarray_object_are_counted(ocean, tmp_path, chunks):
    ocean.chunk(time=1).to_zarr(tmp_path / "a.zarr", consolidated=False)
    chunk_files(tmp_path / "a.zarr/sst")[0].unlink()
    dataset = xr.open_dataset(tmp_path / "a.zarr", engine="zarr", consolidated=False, chunks=chunks)
    for source in dataset, dataset.sst, tmp_path / "a.zarr":
        assert absent_chunks(open(source, features="time")) == 1
    assert open(dataset, features="time").paths[0].startswith(str(tmp_path / "a.zarr"))


def test_absent_chunks_in_memory_are_counted():
    array = zarr.create_array({}, shape=(9, 2), chunks=(3, 2), dtype="f4")
    array[:3] = 1
    assert absent_chunks(open(array)) == 2


@pytest.mark.parametrize("coding", ["zstd", "raw", "blosc", "checksum", "transposed", "sharded"])
def test_a_truncated_chunk_is_named(X, read, make_store, coding, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    store = make_store(X, (60, 4), **CODINGS[coding])
    file = chunk_files(store)[1]
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match=rf"{file}, the chunk at \[(60:120|120:200), 0:4\]"):
        read(open(store))


@pytest.mark.parametrize("coding", ["zstd", "blosc"])
def test_a_whole_chunk_of_the_wrong_size_is_refused(X, read, make_store, coding, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    store, other = (make_store(X, (n, 4), f"{n}.zarr", **CODINGS[coding]) for n in (100, 50))
    shutil.copy(other / "c/0/0", store / "c/0/0")
    with pytest.raises(InputError, match="c/0/0"):
        read(open(store))


def test_the_fingerprint_follows_the_files_and_the_choices(X, make_store):
    store = make_store(X, (50, 4))
    before = open(store).fingerprint()
    assert before == open(store).fingerprint() != open(store, nodata=0).fingerprint()
    assert open(store, weights=np.ones(200)).fingerprint() != open(store, weights=X[:, 0] ** 2).fingerprint()
    zarr.open_array(store)[0] = 5
    assert open(store).fingerprint() != before


def test_a_relative_path_is_pinned_when_it_is_opened(X, read, make_store, monkeypatch):
    monkeypatch.chdir(make_store(X, (50, 4)).parent)
    opened = open("data.zarr"), open(zarr.open_array("data.zarr", mode="r"))
    monkeypatch.chdir("/")
    for points in opened:
        assert_array_equal(read(points).rows, X)


def test_a_missing_path_is_refused_and_not_made(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


@pytest.fixture(params=[2, 3])
def atlas(request, tmp_path, X):
    root = zarr.open_group(tmp_path / "atlas.zarr", zarr_format=request.param)
    root.create_array("obsm/X_pca", data=X, chunks=(64, 4))
    root.create_group("X", attributes={"encoding-type": "csr_matrix"}).create_array("data", data=X[0])
    return tmp_path / "atlas.zarr"


def test_a_group_lists_its_dense_arrays_and_refuses_sparse_ones(atlas, X, read):
    for path in atlas, atlas / "obsm/typo":
        with pytest.raises(InputError, match=r"atlas.zarr/obsm/X_pca  \(200, 4\) float64"):
            open(path)
    with pytest.raises(InputError, match="Sparse"):
        open(atlas / "X")
    assert_array_equal(read(open(atlas / "obsm/X_pca")).rows, X)


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_zipped_store(atlas, X, read, with_folder):
    root = (atlas.parent, atlas.name) if with_folder else (atlas,)
    archive = shutil.make_archive(str(atlas), "zip", *root)
    points = open(f"{archive}/obsm/X_pca")
    assert_array_equal(read(points).rows, X)
    assert points.paths == (archive,)
    with pytest.raises(InputError, match=r"zip/obsm/X_pca"):
        open(archive)


def test_ome_zarr_gives_its_channels_as_features(tmp_path, read, flat):
    values = np.arange(1, 61, dtype=np.uint16).reshape(3, 2, 10)
    axes = [
        {"name": "y", "type": "space"},
        {"name": "stain", "type": "channel"},
        {"name": "x", "unit": "meter"},
    ]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 0.5]}]}
    attributes = {
        "multiscales": [{"axes": axes, "datasets": [level]}],
        "omero": {"channels": [{"label": "a"}, {"label": "b"}]},
    }
    zarr.open_group(tmp_path, attributes=attributes, zarr_format=2).create_array("0", data=values)
    for points in open(tmp_path), open(tmp_path / "0"):
        assert_array_equal(read(points).rows, flat(values.transpose(0, 2, 1)))
        assert points.features.names == ("a", "b") and points.coords()["x"][1][-1] == 4.5
