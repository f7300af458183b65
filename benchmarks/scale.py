"""Memory and time as the array grows, on threads and on a cluster.

``python -m benchmarks run scale`` runs the four workloads; ``--scale`` shrinks them all. Alone, each
takes a size: ``python -m benchmarks.scale FOLDER --memory 32GB --cluster 8GB --growth 10GB --graph 10TB``.

A store has eight distinct chunks, and every other chunk is a hard link to one of them. It takes seconds to
make and about 250 MB of disk, whatever its size. Each chunk is still opened and decoded, but from the
page cache, so these times leave out the disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
import zarr
from dask.utils import format_bytes, parse_bytes

from benchmarks.datasets import blobs
from benchmarks.isolation import Measurement, measure
from benchmarks.records import Bench

SIZES = {"memory": "32GB", "cluster": "8GB", "growth": "10GB", "graph": "10TB"}
K, COLUMNS, CHUNK_ROWS, DISTINCT = 64, 64, 1 << 17, 8
WORKER_MEMORY = "700MB"
CAP = 200.0
GB = 1e9


def make_store(folder: Path, n_bytes: int, filled: bool = True) -> Path:
    """A float32 array of about ``n_bytes``; unless ``filled``, its metadata alone."""
    rows = max(K * 16, n_bytes // (4 * COLUMNS))
    chunk = min(CHUNK_ROWS, rows // DISTINCT)
    n_chunks = -(-rows // chunk)
    path = folder / f"scale-{n_chunks}x{chunk}.zarr"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch) / path.name
        array = zarr.create_array(draft, shape=(n_chunks * chunk, COLUMNS), chunks=(chunk, COLUMNS), dtype="f4")
        if filled:
            array[: DISTINCT * chunk] = blobs(DISTINCT * chunk, COLUMNS)
            for index in range(DISTINCT, n_chunks):
                (draft / f"c/{index}").mkdir()
                os.link(draft / f"c/{index % DISTINCT}/0", draft / f"c/{index}/0")
        draft.rename(path)
    return path


def fit_and_label(store: Path) -> dict[str, Any]:
    """What ``daskclust kmeans`` does, less the report."""
    from daskclust.algorithms.fit import fit
    from daskclust.algorithms.settings import Settings
    from daskclust.estimators.storage import write_fit
    from daskclust.io import sources
    from daskclust.io.folder import open_run

    points = sources.open(store)
    with tempfile.TemporaryDirectory(dir=store.parent) as out, open_run(out, {}, [points], seed=0) as folder:
        folder.finish(write_fit(folder, fit(points, Settings("kmeans", K, 0), folder.run), points))
    assert folder.summary is not None
    return {key: folder.summary[key] for key in ("n_rows", "cost", "passes")}


@contextmanager
def two_workers() -> Iterator[Any]:
    """The client of a ``dask scheduler`` and two ``dask worker`` processes, all on loopback."""
    from distributed import Client

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        file = f"{scratch}/scheduler.json"
        shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        worker = ["worker", "--nthreads", "1", "--memory-limit", WORKER_MEMORY, "--local-directory", scratch]
        for arguments in (["scheduler", "--port", "0"], worker, worker):
            command = [sys.executable, "-m", "dask", *arguments, *shared, "--no-dashboard"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        client = stack.enter_context(Client(scheduler_file=file))
        client.wait_for_workers(2, timeout=60)
        yield client


def on_cluster(store: Path, small: Path) -> dict[str, Any]:
    def inspect(dask_worker: Any) -> dict[str, Any]:
        import resource

        spilled = dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {"pid": os.getpid(), "spilled": spilled, "peak": peak}

    with two_workers() as client:
        first = set(client.run(os.getpid).values())
        fit_and_label(small)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            began = time.perf_counter()
            facts = fit_and_label(store)
            seconds = time.perf_counter() - began
        workers = client.run(inspect).values()
    return {
        **facts,
        "seconds": seconds,
        "restarts": len(first - {worker["pid"] for worker in workers}),
        "spilled_bytes": sum(worker["spilled"] for worker in workers),
        "worker_peak_bytes": max(worker["peak"] for worker in workers),
        "large_graph_warnings": sum("large graph" in str(warning.message) for warning in caught),
    }


def build_graph(store: Path) -> dict[str, Any]:
    """Open the store and start a fit, up to the moment when its graph is ordered and ready to run."""
    from dask.order import order

    from daskclust.algorithms.fit import fit
    from daskclust.algorithms.settings import Settings
    from daskclust.io import sources
    from daskclust.passes import Run

    class Built(Exception):
        pass

    def get(graph: Any, key: Any) -> None:
        figures["tasks"] = len(order(graph))
        raise Built

    points = sources.open(store)
    figures = {"blocks": points.tiling.n_blocks}
    with dask.config.set(scheduler=get), suppress(Built):
        fit(points, Settings("kmeans", K, 0), Run())
    return figures


def _small(bench: Bench) -> Path:
    """Large enough to take every path, and so to compile every kernel."""
    return make_store(bench.folder, min(round(40e6), _size(bench, "memory")))


def _size(bench: Bench, workload: str) -> int:
    return round(parse_bytes(SIZES[workload]) * bench.scale)


def _on_threads(bench: Bench, workload: str, size: int) -> Measurement:
    store = make_store(bench.folder, size)
    result = measure(partial(fit_and_label, store), CAP, warm=partial(fit_and_label, _small(bench)))
    bench.record(workload, f"threads, {format_bytes(size)}", result, **result.value or {})
    return result


def _ratio(a: float | None, b: float | None) -> float | None:
    return a / b if a is not None and b else None


def memory(bench: Bench, size: int) -> None:
    peak = _on_threads(bench, "memory", size).peak_bytes
    bench.check("memory", "GB of peak memory to fit and label", _ratio(peak, GB), 1.0)


def cluster(bench: Bench, size: int) -> None:
    threads = _on_threads(bench, "cluster", size)
    result = measure(partial(on_cluster, make_store(bench.folder, size), _small(bench)), CAP)
    figures = result.value or {}
    seconds = figures.pop("seconds", None)
    result = result._replace(seconds=seconds or result.seconds, peak_bytes=figures.pop("worker_peak_bytes", None))
    bench.record("cluster", f"two workers of {WORKER_MEMORY}", result, **figures)
    for figure in ("restarts", "spilled_bytes", "large_graph_warnings"):
        bench.check("cluster", figure.replace("_", " "), figures.get(figure), 0)
    bench.check("cluster", "time against threads", _ratio(seconds, threads.value and threads.seconds), 1.3)


def growth(bench: Bench, size: int) -> None:
    small, large = (_on_threads(bench, "growth", each) for each in (size // 10, size))
    seconds = _ratio(large.value and large.seconds, small.value and small.seconds)
    bench.check("growth", "time for ten times the rows", seconds, 11)
    bench.check("growth", "memory for ten times the rows", _ratio(large.peak_bytes, small.peak_bytes), 1.2)


def graph(bench: Bench, size: int) -> None:
    result = measure(partial(build_graph, make_store(bench.folder, size, filled=False)), CAP)
    bench.record("graph", f"metadata of {format_bytes(size)}", result, **result.value or {})
    bench.check("graph", "seconds to build the graph, imports included", result.value and result.seconds, 10)
    bench.check("graph", "GB of peak memory to build the graph", _ratio(result.peak_bytes, GB), 1.0)


WORKLOADS = {"memory": memory, "cluster": cluster, "growth": growth, "graph": graph}


def build(bench: Bench) -> None:
    for workload in filter(bench.wants, WORKLOADS):
        make_store(bench.folder, _size(bench, workload), filled=workload != "graph")


def suite(bench: Bench) -> None:
    """k-means with k=64 on 64 float32 columns, fitted and labelled into a run folder, as the array grows.

    A store's chunks are hard links to eight distinct ones, so they are decoded from the page cache.
    """
    for workload in filter(bench.wants, WORKLOADS):
        WORKLOADS[workload](bench, _size(bench, workload))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the stores and scale.jsonl")
    for workload, size in SIZES.items():
        parser.add_argument(f"--{workload}", nargs="?", const=size, metavar="SIZE", help=f"default {size}")
    options = vars(parser.parse_args())
    folder = options.pop("folder").resolve()
    bench = Bench(folder, folder / "scale.jsonl", time.strftime("%Y-%m-%dT%H:%M:%S"), "scale")
    for workload, size in ({name: size for name, size in options.items() if size} or SIZES).items():
        WORKLOADS[workload](bench, parse_bytes(size))
    print(f"Every figure and verdict is in {bench.results}.")


if __name__ == "__main__":
    main()
