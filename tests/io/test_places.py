import json
import uuid

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from moto.server import ThreadedMotoServer

import daskclust
from daskclust.algorithms.fit import fit
from daskclust.algorithms.settings import Settings
from daskclust.errors import DaskclustError, InputError
from daskclust.estimators import storage
from daskclust.io.folder import open_run
from daskclust.io.places import Place
from daskclust.passes import Run
from daskclust.passes.events import BlockDone

SECRET = "not-a-real-secret"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "key": "dummy",
        "secret": SECRET,
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
    }
    fsspec.filesystem("s3", **options).mkdir("bucket")
    yield options
    server.stop()


@pytest.fixture(params=["file", "memory", "s3"])
def out(request, tmp_path):
    """A URL, and its storage options."""
    if request.param == "s3":
        return f"s3://bucket/{uuid.uuid4().hex}", request.getfixturevalue("s3")
    return f"{request.param}://{tmp_path}/out", None


def test_a_name_is_never_a_pattern(out):
    folder = Place.of(*out)
    for name in ("a[12]", "a1", "a[12]x"):
        folder.child(name).make()
        folder.child(name).child("file").write(name.encode())
    folder.child("a[12]").publish(folder.child("b"))
    folder.child("a[12]").remove()
    assert folder.sizes() == {"a1/file": 2, "a[12]x/file": 6, "b/file": 5}
    assert folder.names() == ["a1", "a[12]x", "b"]


def test_a_file_that_was_cut_off_is_not_left(out):
    folder = Place.of(*out)
    folder.make()
    with pytest.raises(KeyboardInterrupt), folder.child("file").create() as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert folder.names() == []


def test_a_run_resumes_finishes_and_is_replaced_at_a_url(out, Q, tmp_path, force_blocks):
    force_blocks(3)
    url, options = out
    pd.DataFrame({"id": list("abcdefgh"), "x": Q[:, 0], "y": Q[:, 1]}).to_parquet(tmp_path / "q.parquet")
    points = daskclust.open(tmp_path / "q.parquet")
    model = fit(points, Settings("kmeans", 2, 0), Run())

    def interrupt(event):
        if isinstance(event, BlockDone):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        storage.write_result(model, points, url, Run(interrupt), storage_options=options)
    with pytest.raises(InputError, match="unfinished"):
        storage.load_model(url, storage_options=options)
    storage.write_result(model, points, url, Run(), storage_options=options)
    place = Place.of(url, options)
    assert json.loads(place.child("summary.json").read())["resumed"]
    labels = xr.open_zarr(f"{url}/result.zarr", storage_options=options).labels.values
    np.testing.assert_array_equal(model.centers[labels, 0], [1] * 4 + [101] * 4)
    assert pd.read_parquet(f"{url}/labels.parquet", storage_options=options).cluster.tolist() == [*labels]
    assert not any(SECRET.encode() in place.child(name).read() for name in place.sizes())

    with pytest.raises(InputError, match="finished run"):
        storage.save_model(model, url, storage_options=options)
    storage.save_model(model, url, overwrite=True, storage_options=options)
    assert place.names() == ["centers.csv", "result.zarr", "summary.json"]
    assert "labels" not in storage.read_run(url, options).group


def test_an_output_over_an_input_at_a_url_is_refused(s3):
    protect = ["s3://bucket/a.zarr/X"]
    with (
        pytest.raises(InputError, match="overlaps"),
        open_run("s3://bucket/a.zarr", {}, [], protect=protect, storage_options=s3),
    ):
        pass
    with open_run("s3://bucket/a.zarr/X2", {}, [], protect=protect, storage_options=s3) as folder:
        folder.finish({})
    assert folder.summary["files"] == []


def test_a_mistyped_bucket_is_not_made(s3):
    with (
        pytest.raises(DaskclustError, match="s3://typo/out"),
        open_run("s3://typo/out", {}, [], storage_options=s3),
    ):
        pass
    assert "typo" not in fsspec.filesystem("s3", **s3).ls("", refresh=True)


def test_a_place_shows_no_credentials():
    place = Place.of(f"sftp://me:{SECRET}@127.0.0.1/out?token={SECRET}", {"secret": SECRET})
    assert SECRET not in f"{place} {place!r}"
