"""Faults in a whole ``daskclust kmeans`` run. Each ends with the bits of a run that nothing disturbed."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from unittest import mock

import dask
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, WorkerPlugin
from typer.testing import CliRunner

import daskclust
from daskclust.algorithms.fit import fit
from daskclust.algorithms.settings import Settings
from daskclust.cli import app
from daskclust.errors import DaskclustError, InputError
from daskclust.estimators import storage
from daskclust.io.folder import open_run
from daskclust.passes import watching
from daskclust.passes.events import BlockDone

N_BLOCKS, BLOCK_ROWS = 20, 500
PLAN = {"block-rows": BLOCK_ROWS, "fan-in": 4, "summary-bytes": 40_000}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
ROWS = np.random.default_rng(0).normal(100, 1, (N_BLOCKS * BLOCK_ROWS, 3)).astype(np.float32)

# The command, which kills itself as it opens or renames a matching path for the n-th time.
DOOMED = """
import itertools, os, re, signal, sys
from daskclust.cli import main

event, pattern, nth = sys.argv[1:4]
del sys.argv[1:4]
seen = itertools.count(1)

def hook(name, args):
    if name == event and re.search(pattern, str(args[0])) and next(seen) >= int(nth):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(hook)
main()
"""


@pytest.fixture(scope="module", autouse=True)
def plan():
    with dask.config.set({f"daskclust.{key}": value for key, value in PLAN.items()}):
        yield


@pytest.fixture
def data(make_store):
    return make_store(ROWS, (BLOCK_ROWS, 3))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, plan):
    folder = tmp_path_factory.mktemp("undisturbed")
    zarr.create_array(folder / "data.zarr", data=ROWS, chunks=(BLOCK_ROWS, 3))
    kmeans(folder / "data.zarr", folder / "out", "--seed", "0")
    assert storage.load_model(folder / "out")[0].depth >= 2
    return bits(folder / "out")


def arguments(data, out, *more):
    return ["kmeans", str(data), "-k", "5", "-o", str(out), *more]


def kmeans(data, out, *more, fails=False):
    result = CliRunner().invoke(app, arguments(data, out, *more), catch_exceptions=False)
    assert bool(result.exit_code) == fails and "Traceback" not in result.output, result.output
    return " ".join(result.output.split())


def on_the_active_client(data, out):
    points = daskclust.open(data)
    with open_run(out, {}, [points], seed=0) as folder:
        model = fit(points, Settings("kmeans", 5, 0, nan_policy="auto"), folder.run)
        folder.finish(storage.write_fit(folder, model, points))
    return folder


def killed(data, out, event, pattern, nth, *more):
    settings = {f"DASK_DASKCLUST__{key.upper().replace('-', '_')}": str(value) for key, value in PLAN.items()}
    command = [sys.executable, "-c", DOOMED, event, pattern, str(nth), *arguments(data, out, *more)]
    done = subprocess.run(command, env={**os.environ, **settings, "DASK_NUM_WORKERS": "2"}, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr.decode()


def bits(out):
    saved = storage.read_run(out)
    arrays = {name: array[...].tobytes() for name, array in saved.group.arrays()}
    return arrays, saved.summary["cost"], saved.summary["passes"], (out / "centers.csv").read_bytes()


def input_reads(chunk_reads, data):
    return sum(count for path, count in chunk_reads.items() if data in path.parents)


@pytest.mark.parametrize(
    ("event", "pattern", "nth", "most_passes_left"),
    [
        pytest.param("open", r"data\.zarr/c/", 0.8 * N_BLOCKS + 1, 1.35, id="summarising"),
        pytest.param("os.rename", r"\.done\.", 1, 1, id="solving"),
        pytest.param("open", r"data\.zarr/c/", 1.8 * N_BLOCKS + 1, 0.35, id="labelling"),
        pytest.param("os.rename", r"result/result\.zarr$", 1, 0, id="moving-into-place"),
    ],
)
def test_a_killed_command_resumes(data, out, undisturbed, chunk_reads, event, pattern, nth, most_passes_left):
    killed(data, out, event, pattern, round(nth), "--seed", "0")
    with pytest.raises(InputError, match="unfinished"):
        daskclust.load(out)
    assert not (out / "result.zarr").exists()
    chunk_reads.clear()
    kmeans(data, out, "--seed", "0")
    assert input_reads(chunk_reads, data) <= most_passes_left * N_BLOCKS
    assert bits(out) == undisturbed
    assert not [*out.rglob("*.partial"), *out.glob("unfinished")]


def test_an_interrupted_write_is_unfinished_and_resumes_with_its_drawn_seed(data, out, tmp_path):
    killed(data, out, "open", r"data\.zarr/c/", N_BLOCKS + 8)
    [work] = out.glob("unfinished/*/plan.json")
    labels = zarr.open_array(work.parent / "result/result.zarr/labels", mode="r")[:].reshape(N_BLOCKS, -1)
    assert (labels == -1).all(axis=1).sum() >= N_BLOCKS - 8
    predict = CliRunner().invoke(app, ["predict", str(out), str(data), "-o", str(tmp_path / "new")])
    assert predict.exit_code and "is unfinished" in " ".join(predict.output.split())
    seed = json.loads(work.read_text())["seed"]
    assert "Resuming" in kmeans(data, out)
    kmeans(data, tmp_path / "again", "--seed", str(seed))
    assert bits(out) == bits(tmp_path / "again")


def fill_the_disk(monkeypatch, after):
    write, written = zarr.storage.LocalStore.set, []

    async def limited(store, key, value):
        written.extend([key] if key.startswith("labels/c/") else [])
        if len(written) > after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        await write(store, key, value)

    monkeypatch.setattr(zarr.storage.LocalStore, "set", limited)


def test_a_full_disk_is_named_and_the_run_resumes(data, out, undisturbed, monkeypatch):
    with monkeypatch.context() as patch:
        fill_the_disk(patch, after=10)
        assert "disk is full" in kmeans(data, out, "--seed", "0", fails=True)
    assert "Resuming" in kmeans(data, out, "--seed", "0")
    assert bits(out) == undisturbed


def test_a_rewritten_input_is_not_mixed_with_unfinished_work(data, out, undisturbed, monkeypatch):
    zarr.open_array(data, mode="r+")[:] = -ROWS
    with monkeypatch.context() as patch:
        fill_the_disk(patch, after=10)
        kmeans(data, out, "--seed", "0", fails=True)
    zarr.open_array(data, mode="r+")[:] = ROWS
    assert "Starting again" in kmeans(data, out, "--seed", "0")
    assert bits(out) == undisturbed


def test_a_truncated_chunk_is_named_and_the_run_resumes(data, out, undisturbed):
    chunk = data / "c/13/0"
    whole = shutil.copy2(chunk, data.parent / "backup")
    chunk.write_bytes(chunk.read_bytes()[:100])
    assert "c/13/0" in kmeans(data, out, "--seed", "0", fails=True).replace(" ", "")
    shutil.copy2(whole, chunk)
    kmeans(data, out, "--seed", "0")
    assert bits(out) == undisturbed


def test_a_read_that_fails_once_changes_nothing(data, out, undisturbed):
    faults = [str(data / "c/7/0")]

    def hook(event, args):
        if faults and event == "open" and str(args[0]) == faults[0]:
            raise OSError(errno.EIO, os.strerror(errno.EIO), faults.pop())

    sys.addaudithook(hook)
    kmeans(data, out, "--seed", "0")
    assert (bits(out), faults) == (undisturbed, [])


@pytest.mark.filterwarnings("always::daskclust.errors.DaskclustWarning")
def test_an_absent_chunk_is_read_as_the_fill_value_and_reported(data, out):
    (data / "c/2/0").unlink()
    assert "1 chunk of" in kmeans(data, out, "--seed", "0")
    saved = storage.read_run(out)
    assert [0, 0, 0] in saved.models[5].centers.tolist()
    assert any("absent" in note for note in saved.summary["notes"])


def test_too_many_clusters_for_rows_of_unknown_number_leave_nothing(tmp_path, out):
    (tmp_path / "few.csv").write_text("a,b\n1,2\n3,4\n5,\n6,7\n8,9\n")
    assert "5" in kmeans(tmp_path / "few.csv", out, fails=True)
    assert not out.exists()


def test_a_worker_killed_in_each_phase_changes_nothing(data, out, undisturbed, tmp_path):
    deaths = tmp_path / "deaths"
    deaths.mkdir()

    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            phase = dask.utils.key_split(key)
            if finish == "executing" and not phase.endswith(("plan", "finish")):
                try:
                    (deaths / phase).touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(Killer())
        on_the_active_client(data, out)
        assert bits(out) == undisturbed
        # The same client must not remember the store's old contents.
        zarr.open_array(data, mode="r+")[:] = -ROWS
        on_the_active_client(data, tmp_path / "rewritten")
        assert (storage.load_model(tmp_path / "rewritten")[0].centers < 0).all()
    assert {"kmeans-summarise", "kmeans-merge", "kmeans-solve", "kmeans-assign"} <= set(os.listdir(deaths))


def test_a_lost_scheduler_is_named_and_the_run_resumes(data, out, undisturbed, tmp_path):
    file = tmp_path / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*role):
            command = [sys.executable, "-m", "dask", *role, *shared, "--no-dashboard"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def sink(event):
            if isinstance(event, BlockDone):
                scheduler.kill()

        scheduler = start("scheduler", "--port", "0")
        start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        while not file.exists():
            assert scheduler.poll() is None
            time.sleep(0.05)
        stack.enter_context(Client(scheduler_file=file, timeout=3))
        with watching(sink), pytest.raises(DaskclustError, match="scheduler was lost"):
            on_the_active_client(data, out)
    assert on_the_active_client(data, out).resumed
    assert bits(out) == undisturbed
