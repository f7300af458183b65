"""Local clusters, joining real schedulers, and the checks made before work starts."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import dask
import fsspec
import numpy as np
import psutil
import pytest
from distributed import Security

import daskclust
from daskclust.algorithms.fit import fit
from daskclust.algorithms.settings import Settings
from daskclust.errors import DaskclustError, InputError
from daskclust.passes import Run
from daskclust.workflow import warming
from daskclust.workflow.cluster import check_options, cluster
from daskclust.workflow.preflight import preflight


def listeners():
    """The listening sockets of this process and its children."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {
        (process.pid, *connection.laddr)
        for process in family
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    }


@contextmanager
def dask_command(*words):
    process = subprocess.Popen([sys.executable, "-m", "dask", *map(str, words)], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def scheduler_process(folder, *options):
    file = folder / "scheduler.json"
    local = ("--host", "127.0.0.1", "--port", 0, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with dask_command("scheduler", *local, "--scheduler-file", file, *options) as process:
        while not file.exists():
            assert process.poll() is None
            time.sleep(0.05)
        yield str(file)


def worker_process(file, *options):
    local = ("--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    return dask_command("worker", "--scheduler-file", file, "--nthreads", 1, *local, *options)


def pem_files(folder):
    """A new self-signed certificate, which is also its own authority."""
    folder.mkdir()
    made = Security.temporary()
    (folder / "cert.pem").write_text(made.tls_client_cert)
    (folder / "key.pem").write_text(made.tls_client_key)
    return {
        "tls_ca_file": folder / "cert.pem",
        "tls_cert": folder / "cert.pem",
        "tls_key": folder / "key.pem",
    }


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """``dask scheduler`` and one ``dask worker`` that speak only TLS."""
    folder = tmp_path_factory.mktemp("cluster")
    tls = pem_files(folder / "tls")
    options = [word for name, path in tls.items() for word in ("--" + name.replace("_", "-"), path)]
    with scheduler_process(folder, *options) as file, worker_process(file, *options):
        with cluster(file, **tls, timeout=120) as client:
            address = client.scheduler.address
        yield SimpleNamespace(address=address, file=file, tls=tls)


@pytest.fixture
def client(joined):
    with cluster(joined.address, **joined.tls) as client:
        yield client


def test_a_local_cluster_listens_on_loopback_only_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    environment, before = dict(os.environ), listeners()
    with cluster(workers=2, threads=1, memory="1GB", timeout=120) as client:
        assert dict(os.environ) == environment
        assert set(client.run(os.getenv, "OMP_NUM_THREADS").values()) == {"1"}
        opened = listeners() - before
        assert len({pid for pid, _, _ in opened}) == 3
        assert all(ipaddress.ip_address(host).is_loopback for _, host, _ in opened)
        assert client.dashboard_link in {f"http://127.0.0.1:{port}/status" for _, _, port in opened}
        assert list(client.nthreads().values()) == [1, 1]
        limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
        assert set(limits.values()) == {10**9}
        pids = client.run(os.getpid)
        for pid in pids.values():
            os.kill(pid, signal.SIGINT)
        assert client.run(os.getpid) == pids
        client.restart_workers(list(limits)[:1], timeout=120)
    assert dict(os.environ) == environment
    assert listeners() <= before
    assert dask.config.get("scheduler", None) is None


def test_a_fit_on_a_tls_cluster_gives_the_bits_of_threads(joined, make_store, force_blocks):
    force_blocks(100)
    store = make_store(np.random.default_rng(0).normal(size=(400, 3)), (100, 3))
    on_threads = fit(daskclust.open(store), Settings("kmeans", 4, 0), Run())
    with cluster(joined.address, **joined.tls) as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        preflight(client, [str(store)], None)
        on_cluster = fit(daskclust.open(store), Settings("kmeans", 4, 0), Run())
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 4
    assert on_cluster.centers.tobytes() == on_threads.centers.tobytes()


def test_a_tls_scheduler_is_not_joined_without_its_certificates(joined, tmp_path):
    for tls in ({}, pem_files(tmp_path / "other")):
        with (
            pytest.raises(DaskclustError, match=r"Could not join the scheduler at tls://"),
            ExitStack() as stack,
        ):
            stack.enter_context(cluster(joined.address, **tls, timeout=1))


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(DaskclustError, match=f"Could not join the scheduler at {address}"),
            ExitStack() as stack,
        ):
            stack.enter_context(cluster(address, timeout=0.3))


def test_a_scheduler_without_workers_is_refused(tmp_path):
    with (
        scheduler_process(tmp_path) as file,
        pytest.raises(DaskclustError, match="No worker joined"),
        ExitStack() as stack,
    ):
        stack.enter_context(cluster(file, timeout=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": "tcp://127.0.0.1:1", "workers": 2}, "only for a local cluster"),
        ({"workers": 0}, "workers is 0"),
        ({"memory": "lots"}, "memory is 'lots'"),
        ({"dashboard_port": 70000}, "dashboard_port is 70000"),
        ({"timeout": 0}, "timeout is 0"),
        ({"tls_cert": __file__}, "need a scheduler"),
        ({"scheduler": "tcp://127.0.0.1:1", "tls_cert": __file__}, "starts with tls://"),
        ({"scheduler": "tls://127.0.0.1:1", "tls_cert": __file__}, "both the CA file"),
        (
            {"scheduler": "tls://127.0.0.1:1", "tls_ca_file": __file__, "tls_cert": "no.pem"},
            "certificate is not",
        ),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        check_options(**options)


def test_a_missing_scheduler_file_is_not_waited_for(tmp_path):
    with pytest.raises(InputError, match="no scheduler file"), ExitStack() as stack:
        stack.enter_context(cluster(str(tmp_path / "none.json")))


def test_preflight_passes_and_writes_nothing(client, tmp_path):
    (tmp_path / "in.npy").touch()
    preflight(client, [str(tmp_path / "in.npy")], str(tmp_path / "new" / "out"))
    preflight(client, [], str(tmp_path))
    assert os.listdir(tmp_path) == ["in.npy"]


@pytest.mark.parametrize("place", ["worker tls://127.0.0.1", "the scheduler"])
@pytest.mark.parametrize(
    ("installed", "message"),
    [(None, "is not installed on"), (SimpleNamespace(__version__="0.0.7"), "here but 0.0.7 on")],
)
def test_preflight_names_who_lacks_this_version(client, place, installed, message):
    def swap(module):
        sys.modules["kept"], sys.modules["daskclust"] = __import__("daskclust"), module

    def restore():
        sys.modules["daskclust"] = sys.modules.pop("kept")

    run = client.run_on_scheduler if place == "the scheduler" else client.run
    run(swap, installed)
    try:
        with pytest.raises(DaskclustError, match=f"{message} {place}.*Install daskclust {daskclust.__version__}"):
            preflight(client, [], None)
    finally:
        run(restore)


def test_preflight_names_a_path_that_only_the_client_has(client, tmp_path):
    # The memory file system belongs to one process, as a local disk belongs to one machine.
    memory, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe_file(f"{folder}/in.npy", b"")
    with pytest.raises(DaskclustError, match=f"input {folder}/in.npy cannot be seen from worker tls://"):
        preflight(client, [f"{folder}/in.npy"], None)
    with pytest.raises(DaskclustError, match=f"output {folder}/out cannot be written from worker tls://"):
        preflight(client, [], f"{folder}/out")
    assert [path.rpartition("/")[2] for path in memory.find(folder, withdirs=True)] == [
        tmp_path.name,
        "in.npy",
    ]


def test_preflight_refuses_an_output_under_a_file(client, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to"):
        preflight(client, [], str(tmp_path / "file" / "out"))


@pytest.mark.parametrize("objective", ["kmeans", "kmedian", "kcenter"])
def test_warming_fits_a_sample_of_the_same_kind_in_this_process(monkeypatch, make_store, chunk_reads, objective):
    fitted = []

    def record(sample, settings, run):
        fitted.append((sample, fit(sample, settings, run)))
        return fitted[-1][1]

    monkeypatch.setattr(warming, "fit", record)
    points = daskclust.open(make_store(np.ones((50, 3), np.uint16), (10, 3)))
    chunk_reads.clear()
    settings = Settings(objective, 5000, 0, metric="manhattan")
    warming.warm_fit(None, settings, points)
    warming.warm_fit(SimpleNamespace(cluster=None), settings, points)
    assert not fitted
    warming.warm_fit(SimpleNamespace(cluster="local"), settings, points)
    [(sample, model)] = fitted
    assert (sample.dtype, sample.n_features, sample.in_memory) == (np.uint16, 3, True)
    assert (model.settings.objective, model.settings.metric) == (objective, "manhattan")
    assert model.depth >= 1
    assert not chunk_reads
