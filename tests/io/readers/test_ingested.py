"""`ingest`, and reading back what it wrote."""

import errno
import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from daskclust.errors import DaskclustError, InputError
from daskclust.io.ingest import Writer, ingest
from daskclust.io.sources import absent_chunks, open, open_like
from daskclust.passes import Run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_uneven_blocks_become_even_checksummed_chunks_with_gaps_kept(X, tmp_path, force_blocks):
    X[5, 1], X[100:] = np.nan, np.nan
    force_blocks(80)
    run = Run()
    assert ingest(open(da.from_array(X, ((30, 0, 77, 3, 90), 4))), tmp_path / "out.zarr", run) == 200
    array = zarr.open_array(tmp_path / "out.zarr", mode="r")
    assert_array_equal(array[:], X)
    assert array.metadata.to_dict()["codecs"][-1]["name"] == "crc32c"
    assert run.n_passes == 1 and absent_chunks(open(array)) == 0
    assert sorted(path.name for path in (tmp_path / "out.zarr").iterdir()) == ["c", "zarr.json"]


def test_a_table_keeps_its_names_ids_and_weights(X, tmp_path, read, force_blocks):
    frame = pd.DataFrame(X**2, columns=["a", "b", "c", "w"]).assign(id=[f"n{i}" for i in range(200)])
    frame.to_csv(tmp_path / "a.csv", index=False)
    force_blocks(60)
    source = open(tmp_path / "a.csv", weights="w")
    ingest(source, tmp_path / "out.zarr")
    copy = open(tmp_path / "out.zarr")
    assert copy.features == source.features
    for ours, theirs in zip(read(copy)[:2], read(source)[:2], strict=True):
        assert_array_equal(ours, theirs)
    assert read(copy).ids == {"id": frame.id.tolist()}
    fitted = open(frame[["c", "a"]])
    assert_array_equal(read(open_like(tmp_path / "out.zarr", fitted.features)).rows, read(fitted).rows)
    assert open_like(frame, open(tmp_path / "out.zarr", exclude="b").features).features.names == ("a", "c")


def test_a_table_with_no_ids(X, tmp_path, read):
    ingest(open(pd.DataFrame(X)), tmp_path / "out.zarr")
    assert read(open(tmp_path / "out.zarr")).ids == {}


@pytest.mark.parametrize("name", ["scene", "ocean"])
def test_a_grid_keeps_its_layout_and_coordinates(request, name, tmp_path, read, force_blocks):
    data = request.getfixturevalue(name)
    force_blocks(500 if name == "scene" else 13)
    source = open(data.chunk({"lon": (3, 7)}) if name == "ocean" else data, features=0)
    ingest(source, tmp_path / "out.zarr")
    copy = open(tmp_path / "out.zarr")
    assert_array_equal(read(copy).rows, read(source).rows)
    assert (copy.features, copy.tiling.dims, copy.tiling.shape) == (
        source.features,
        source.tiling.dims,
        source.tiling.shape,
    )
    dump = lambda points: json.dumps(points.coords(), default=np.ndarray.tolist, sort_keys=True)  # noqa: E731
    assert dump(copy) == dump(source)


def test_only_a_finished_ingest_is_replaced_and_only_when_asked(X, tmp_path, make_store):
    store, out = make_store(X, (50, 4)), tmp_path / "out.zarr"
    ingest(open(store), out)
    before = contents(tmp_path)
    for source, target, overwrite, message in [
        (X, out, False, "--overwrite"),
        (X, store, True, "did not write"),
        (X, store / "zarr.json", True, "did not write"),
        (out, out, True, "overlaps"),
        (store, store / "inside", True, "overlaps"),
        (da.from_zarr(out), out, True, "overlaps"),
    ]:
        with pytest.raises(InputError, match=message):
            ingest(open(source), target, overwrite=overwrite)
    assert contents(tmp_path) == before
    ingest(open(X[:9]), out, overwrite=True)
    assert_array_equal(zarr.open_array(out, mode="r")[:], X[:9])


def test_bad_input_leaves_nothing_and_spares_the_old_store(X, tmp_path, make_store, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    store = make_store(X, (50, 4))
    ingest(open(store), tmp_path / "old.zarr")
    (store / "c/3/0").write_bytes(b"cut")
    before = contents(tmp_path)
    for name in "old.zarr", "deep/new.zarr":
        with pytest.raises(InputError, match="c/3/0"):
            ingest(open(store), tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before and not (tmp_path / "deep").exists()


def test_an_unfinished_ingest_is_refused_as_input_and_carries_on(
    X, tmp_path, make_store, chunk_reads, force_blocks, monkeypatch
):
    store, out, put = make_store(X, (10, 4)), tmp_path / "out.zarr", Writer._put
    force_blocks(10)

    def fill_the_disk(self, place, values):
        if len(list(out.glob("c/*/0"))) >= 16:
            raise OSError(errno.ENOSPC, "No space left on device")
        put(self, place, values)

    with monkeypatch.context() as patch, pytest.raises(DaskclustError, match="No space"):
        patch.setattr("time.sleep", lambda _: None)
        patch.setattr(Writer, "_put", fill_the_disk)
        ingest(open(store), out)
    for source in out, zarr.open_array(out, mode="r"), da.from_zarr(out):
        with pytest.raises(InputError, match="did not finish"):
            open(source)
    chunk_reads.clear()
    ingest(open(store), out)
    assert sum(store in path.parents for path in chunk_reads) <= 10
    assert_array_equal(zarr.open_array(out, mode="r")[:], X)
