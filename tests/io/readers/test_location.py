"""Object storage, against an S3 server and a web server on loopback."""

import pickle
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import h5py
import numpy as np
import pandas as pd
import pytest
import s3fs
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal

from daskclust.errors import InputError
from daskclust.io.ingest import ingest
from daskclust.io.readers.location import Location, redact
from daskclust.io.sources import absent_chunks, open

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")

SECRET = "dummy-secret-7f3a"


@pytest.fixture(scope="module")
def options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    options = {
        "key": "dummy",
        "secret": SECRET,
        "endpoint_url": endpoint,
        "client_kwargs": {"region_name": "us-east-1"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3fs.S3FileSystem(**options).call_s3("create_bucket", Bucket="inputs")
        yield options
    server.stop()


def upload(path, options):
    url = f"s3://inputs/{path.parent.name}/{path.name}"
    s3fs.S3FileSystem(**options).put(str(path), url, recursive=True)
    return url


@pytest.mark.parametrize(
    "name",
    [
        "a.zarr",
        "a.zip",
        "a.npy",
        "a.h5/x",
        "a.parquet",
        "parts",
        "a.csv",
        "a.nc",
        "classic.nc",
        "a.tif",
        "set.zarr",
    ],
)
def test_every_format_reads_from_a_bucket_as_from_a_disk(name, X, scene, tmp_path, options, read, force_blocks):
    file, _, inner = name.partition("/")
    path, frame, scene = tmp_path / file, pd.DataFrame(X, columns=list("abcd")), scene.astype(np.int16)
    if file == "a.zip":
        with zarr.storage.ZipStore(path, mode="w") as store:
            zarr.create_array(store, data=X, chunks=(100, 4))
    elif file == "a.h5":
        with h5py.File(path, "w") as hdf5:
            hdf5["x"] = X
    else:
        {
            "a.zarr": lambda: zarr.create_array(path, data=X, chunks=(50, 4), shards=(100, 4)),
            "a.npy": lambda: np.save(path, X),
            "a.parquet": lambda: frame.to_parquet(path, row_group_size=70),
            "parts": lambda: frame.assign(half=X[:, 0] > 0).to_parquet(path, partition_cols="half"),
            "a.csv": lambda: frame.to_csv(path),
            "a.nc": lambda: scene.to_netcdf(path, engine="h5netcdf"),
            "classic.nc": lambda: scene.to_netcdf(path, engine="scipy"),
            "a.tif": lambda: scene.rio.to_raster(path),
            "set.zarr": lambda: scene.to_zarr(path, consolidated=False, write_empty_chunks=True),
        }[file]()
    url = f"{upload(path, options)}/{inner}".rstrip("/")
    force_blocks(1000 if "nc" in name or name in ("a.tif", "set.zarr") else 100)
    points = open(url, storage_options=options)
    assert_array_equal(read(points).rows, read(open(tmp_path / name)).rows)
    pickle.loads(pickle.dumps(points.rows.graph))
    assert points.name == url and points.fingerprint() == points.fingerprint()
    assert SECRET not in repr([points, points.paths, points.notes, points.features, points.learned["storage"]])


def test_ingest_to_a_bucket_then_damage_is_seen(X, options, read, force_blocks, monkeypatch):
    force_blocks(100)
    url, fs = "s3://inputs/ingested.zarr", s3fs.S3FileSystem(**options)
    ingest(open(X + 1), url, storage_options=options)
    ingest(open(X), url, storage_options=options, overwrite=True)
    points = open(url, storage_options=options)
    assert_array_equal(read(points).rows, X)
    before = points.fingerprint()
    fs.pipe(f"{url}/c/1/0", fs.cat(f"{url}/c/1/0")[::-1])
    assert points.fingerprint() != before
    with pytest.raises(InputError, match=f"{url}/c/1/0"):
        read(points)
    fs.rm(f"{url}/c/1/0")
    assert absent_chunks(points) == 1


@pytest.mark.parametrize("url", ["s3://inputs/typo.zarr", "s3://no-such-bucket/a.zarr"])
def test_a_missing_key_is_refused(options, url):
    with pytest.raises(InputError, match=url):
        open(url, storage_options=options)


def test_a_library_error_that_quotes_a_secret_is_scrubbed(options):
    with (
        pytest.raises(InputError, match="credentials") as caught,
        Location.of("s3://inputs/a", options).reading(),
    ):
        raise PermissionError(f"signed with {options['secret']}")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://me:p/w@host/a.csv", "ftp://host/a.csv"),
        ("at https://host/a.csv?sig=abc&t=1 now", "at https://host/a.csv now"),
        ("s3://bucket/part-?.parquet", "s3://bucket/part-?.parquet"),
        ("/home/me@work/a.csv", "/home/me@work/a.csv"),
    ],
)
def test_urls_are_shown_without_credentials(text, shown):
    assert redact(text) == shown


def test_a_web_server_that_ignores_ranges_and_lists_nothing(X, tmp_path, read, make_store, force_blocks):
    class Handler(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(404)

    pd.DataFrame(X, columns=list("abcd")).to_csv(tmp_path / "a.csv", index=False)
    make_store(X, (100, 4))
    force_blocks(100)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            for name in "a.csv", "data.zarr":
                points = open(f"http://127.0.0.1:{server.server_port}/{name}")
                assert_array_equal(read(points).rows, X)
                assert points.fingerprint() if name == "a.csv" else points.fingerprint is None
            (tmp_path / "data.zarr/c/1/0").unlink()
            assert absent_chunks(points) == 1
        finally:
            server.shutdown()
