"""Inputs, outputs and models behind URLs, on servers that these tests start on loopback."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest
from moto.server import ThreadedMotoServer


@pytest.fixture
def server(tmp_path):
    """The address of a web server on loopback, which serves this test's folder."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize(
    "line",
    [
        "kmeans http://ann:hunter2@{}/none.csv?token=hunter2 -k 2 -o out",
        "predict http://ann:hunter2@{}/none q.zarr -o out",
        "kmeans q.zarr -k 2 -o out --storage-option hunter2",
    ],
)
def test_credentials_are_not_in_an_error(refused, q, server, line):
    assert "hunter2" not in refused(line.format(server))


@pytest.fixture
def bucket(monkeypatch):
    """The storage options of a server that has the bucket ``commands``."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    options = {"endpoint_url": "http://{}:{}".format(*moto.get_host_and_port()), "key": "ann", "secret": "hunter2"}
    fsspec.filesystem("s3", **options).mkdir("commands")
    yield options
    moto.stop()


def test_object_storage_holds_stores_and_models_but_no_credentials(cli, q, bucket, tree, summary):
    reading, writing = (
        " ".join(f"--{flag} {key}={value}" for key, value in bucket.items())
        for flag in ("storage-option", "output-storage-option")
    )
    table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in bucket.items())
    Path("flow.toml").write_text(
        f"output = 's3://commands/flow'\n[storage_options]\n{table}\n"
        f"[input]\npath = 's3://commands/q.zarr'\n[input.storage_options]\n{table}\n"
        "[[steps]]\ndo = 'ingest'\n[[steps]]\ndo = 'kmeans'\nk = 2\ninput = { step = 'ingest' }"
    )
    shown = cli(f"ingest q.zarr -o s3://commands/q.zarr {writing}").output
    shown += cli("run flow.toml --no-cluster").output
    shown += cli(f"predict s3://commands/flow/kmeans s3://commands/q.zarr -o out {reading} {writing}").output
    assert summary()["cost"] == pytest.approx(16)
    Path("flow.toml").unlink()
    written = fsspec.filesystem("s3", **bucket, use_listings_cache=False).cat(
        "commands", recursive=True, on_error="omit"
    )
    assert "commands/flow/report.html" in written
    assert not any(b"hunter2" in data for data in (shown.encode(), *written.values(), *tree().values()) if data)
