"""Fixtures that tests of every layer share."""

import os
import sys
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


@pytest.fixture(scope="session")
def read_counters():
    """The Counters that are listening. An audit hook sees every reader, but can never be removed."""
    counters = []

    def count(event, args):
        if counters and event == "open" and not isinstance(args[0], int):
            path, flags = Path(os.fsdecode(args[0])), args[2]
            is_chunk = path.name[:1].isdigit() or path.name.startswith("c.")
            if is_chunk and flags & os.O_ACCMODE == os.O_RDONLY and ".zarr" in str(path.parent):
                counters[-1].update([path])

    sys.addaudithook(count)
    return counters


@pytest.fixture
def chunk_reads(read_counters):
    """A Counter, by path, of the times that this process opens a local Zarr chunk or shard to read it."""
    read_counters.append(Counter())
    yield read_counters[-1]
    read_counters.pop()


@pytest.fixture(autouse=True, scope="module")
def no_scheduler_is_left_set():
    yield
    assert dask.config.config.pop("scheduler", None) is None
