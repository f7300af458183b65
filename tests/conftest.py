"""Fixtures that tests of every layer share."""

import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import dask
import hypothesis
import numpy as np
import pytest
import zarr

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow, hypothesis.HealthCheck.differing_executors],
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), max_examples=500, derandomize=False
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of published data sets (sipu, tsplib, uci, ecosystem), which the project does not ship."""
    folder = os.environ.get("DASKCLUST_REFERENCE_DATA")
    if not folder:
        pytest.skip("DASKCLUST_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def Q():
    """The corners of two squares of side 2, centered on (1, 1) and (101, 101)."""
    square = np.array([[0.0, 0.0], [0.0, 2.0], [2.0, 0.0], [2.0, 2.0]])
    return np.vstack([square, square + 100])


@pytest.fixture
def force_blocks():
    """``force_blocks(rows, fan_in=None, summary_bytes=None)`` sets the plan until the test ends."""
    with ExitStack() as stack:

        def force(rows, fan_in=None, summary_bytes=None):
            keys = {"block-rows": rows, "fan-in": fan_in, "summary-bytes": summary_bytes}
            stack.enter_context(dask.config.set({f"daskclust.{k}": v for k, v in keys.items() if v}))

        yield force


@pytest.fixture
def make_store(tmp_path):
    """``make_store(rows, chunks, name="data.zarr", **options)`` writes a Zarr array and returns its path."""

    def make(rows, chunks, name="data.zarr", **options):
        zarr.create_array(tmp_path / name, data=np.asarray(rows), chunks=chunks, **options)
        return tmp_path / name

    return make


@pytest.fixture
def chunk_reads(monkeypatch):
    """A Counter of this process's reads of local Zarr chunks and shards, by the file's path."""
    reads = Counter()
    get = zarr.storage.LocalStore.get

    async def counted(store, key, *args, **kwargs):
        if not Path(key).name.startswith((".z", "zarr.json")):
            reads[store.root / key] += 1
        return await get(store, key, *args, **kwargs)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    return reads
