"""Every public function and command, from NumPy, Zarr and Parquet, on threads and on a cluster."""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import daskclust
from benchmarks.reading import load
from benchmarks.records import Bench, Case
from benchmarks.workloads import WORKLOADS, sample_of, store_of

K = WORKLOADS["everyday"].k


class Stage:
    """One input, a model fitted to it, and the cluster if there is one. A process holds one stage."""

    current: "Stage"
    client: Any
    """Held here, since Dask keeps only a weak reference to its default client."""

    def __init__(self, path: Path, scratch: str, scheduler: str | None) -> None:
        self.path, self.scratch = str(path), scratch
        self.placing = ["--scheduler", scheduler] if scheduler else []
        # An array in memory is never sent to a cluster, so there the workers read its file.
        self.X: Any = np.load(path) if path.suffix == ".npy" and not scheduler else path
        self.model = daskclust.KMeans(K, random_state=0).fit(self.X)
        self.centers = self.model.cluster_centers_
        self.saved = self.fresh()
        self.model.save(self.saved)

    def fresh(self) -> str:
        return f"{tempfile.mkdtemp(dir=self.scratch)}/out"

    def command(self, *arguments: str, local: bool = False) -> None:
        """Run a command in this process, so that its imports are left out like everyone's."""
        from daskclust.cli import app

        with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
            if app([*arguments, *([] if local else self.placing)], standalone_mode=False):
                raise RuntimeError(text.getvalue())

    def step(self, name: str, *options: str) -> None:
        self.command(name, self.path, *options, "-o", self.fresh())

    def workflow(self) -> None:
        out = Path(self.fresh())
        file = out.with_name("workflow.toml")
        file.write_text(f'input = {json.dumps(self.path)}\noutput = "out"\n[[steps]]\ndo = "kmeans"\nk = {K}\n')
        self.command("run", str(file), *([] if self.placing else ["--no-cluster"]))


OPERATIONS: dict[str, Callable[[Stage], object]] = {
    "open": lambda s: daskclust.open(s.X),
    "KMeans.fit": lambda s: daskclust.KMeans(K, random_state=0).fit(s.X),
    "KMedian.fit": lambda s: daskclust.KMedian(K, random_state=0).fit(s.X),
    "KCenter.fit": lambda s: daskclust.KCenter(K, random_state=0).fit(s.X),
    "predict": lambda s: np.asarray(s.model.predict(s.X)),
    "transform": lambda s: np.asarray(s.model.transform(s.X)),
    "assign": lambda s: np.asarray(s.model.assign(s.X).distances),
    "score": lambda s: s.model.score(s.X),
    "write": lambda s: s.model.write(s.X, s.fresh()),
    "save": lambda s: s.model.save(s.fresh()),
    "load": lambda s: daskclust.load(s.saved),
    "cost": lambda s: daskclust.cost(s.X, s.centers),
    "coreset": lambda s: daskclust.coreset(s.X, K, random_state=0),
    "kmeans_plusplus": lambda s: daskclust.kmeans_plusplus(s.X, K, random_state=0),
    "kmeans_parallel": lambda s: daskclust.kmeans_parallel(s.X, K, random_state=0),
    "farthest_first": lambda s: daskclust.farthest_first(s.X, K),
    "diameter": lambda s: daskclust.diameter(s.X),
    "sweep": lambda s: daskclust.sweep(s.X, range(2, K + 1), random_state=0),
    "textbook.mr_kmeans": lambda s: daskclust.textbook.mr_kmeans(s.X, K, random_state=0),
    "textbook.mr_farthest_first": lambda s: daskclust.textbook.mr_farthest_first(s.X, K),
    "textbook.lloyd, 5 passes": lambda s: daskclust.textbook.lloyd(s.X, s.centers + 1, max_iter=5),
    "$ kmeans": lambda s: s.step("kmeans", "-k", str(K)),
    "$ kmedian": lambda s: s.step("kmedian", "-k", str(K)),
    "$ kcenter": lambda s: s.step("kcenter", "-k", str(K)),
    "$ predict": lambda s: s.command("predict", s.saved, s.path, "-o", s.fresh()),
    "$ sweep": lambda s: s.step("sweep", "-k", f"2:{K}"),
    "$ select": lambda s: s.step("select", "-n", str(K)),
    "$ diameter": lambda s: s.command("diameter", s.path),
    "$ info": lambda s: s.command("info", s.path, local=True),
    "$ ingest": lambda s: s.step("ingest"),
    "$ run": Stage.workflow,
}


def _operate(name: str, _: int) -> None:
    OPERATIONS[name](Stage.current)


def _set_up(sample: Path, path: Path, scratch: str, scheduler: str | None, names: list[str]) -> None:
    if scheduler:
        from distributed import Client

        Stage.client = Client(scheduler)
    rehearsal = Stage(sample, scratch, scheduler)
    for name in names:
        # An operation that fails is reported when it is timed.
        with contextlib.suppress(Exception):
            OPERATIONS[name](rehearsal)
    Stage.current = Stage(path, scratch, scheduler)


def _forms(store: Path) -> dict[str, Path]:
    """The rows of a store in each format, written on first use."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    forms = {"NumPy": store.with_suffix(".npy"), "Zarr": store, "Parquet": store.with_suffix(".parquet")}
    if not forms["Parquet"].exists():
        rows = load(store)
        np.save(forms["NumPy"], rows)
        table = pa.table({f"x{i}": column for i, column in enumerate(rows.T)})
        pq.write_table(table, forms["Parquet"], row_group_size=50_000, use_dictionary=False)
    return forms


def suite(bench: Bench) -> None:
    """Seconds for one call of each function, and of each command ($), on 300,000 × 16 float32 with k = 16.

    The cluster is local, with a worker process for each core.
    """
    from daskclust.workflow.cluster import cluster

    store = store_of("everyday", bench.folder, bench.scale)
    forms, samples = _forms(store), _forms(sample_of(store))
    for place in ("threads", "cluster"):
        wanted = {form: [n for n in OPERATIONS if bench.wants(n, f"{form}, {place}")] for form in forms}
        if not any(wanted.values()):
            continue
        placing = cluster(threads=1, dashboard_port=0) if place == "cluster" else contextlib.nullcontext()
        with tempfile.TemporaryDirectory(dir=bench.folder) as scratch, placing as client:
            scheduler = client.scheduler.address if client else None
            for form, names in wanted.items():
                warm = partial(_set_up, samples[form], forms[form], scratch, scheduler, names)
                cases = [Case(name, partial(_operate, name)) for name in names]
                bench.contest(f"{form}, {place}", cases, warm=warm, n_seeds=1)
