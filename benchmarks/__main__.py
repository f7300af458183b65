"""Build the inputs, run the suites, and write the report."""

import platform
import shlex
import time
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

import psutil
import typer
from dask.system import CPU_COUNT
from llvmlite.binding import get_host_cpu_name

from benchmarks import formats
from benchmarks import scale as scale_suite
from benchmarks.records import Bench
from benchmarks.report import write_report
from benchmarks.suites import SUITES
from benchmarks.workloads import WORKLOADS, store_of

_PACKAGES = {
    "daskclust", "dask", "numba", "numpy", "zarr", "faiss-cpu", "superkmeans", "scikit-learn",
    "scikit-learn-intelex", "dask-ml", "bkmeans", "fpsample", "kmedoids",
}  # fmt: skip
_FOLDER = Path("data/benchmarks")
_RESULTS = Path("out/benchmarks.jsonl")

Folder = Annotated[Path, typer.Option(envvar="DASKCLUST_BENCH_FOLDER", help="Where inputs are kept.")]
Results = Annotated[Path, typer.Option(help="The JSON-lines file that results are appended to.")]
Scale = Annotated[float, typer.Option(min=1e-4, max=1, help="The share of the rows; 0.01 is a smoke test.")]
Patterns = Annotated[list[str] | None, typer.Option(help="Only names that match this glob. Repeatable.")]

app = typer.Typer(help=__doc__, add_completion=False, no_args_is_help=True)


@app.command()
def build(folder: Folder = _FOLDER, scale: Scale = 1.0, workload: Patterns = None) -> None:
    """Write the inputs now. Otherwise each is written when it is first needed."""
    bench = Bench(folder.resolve(), _RESULTS, scale=scale, workloads=workload or ["*"])
    for name in filter(bench.wants, WORKLOADS):
        print(store_of(name, folder, scale), flush=True)
    formats.build(bench)
    scale_suite.build(bench)


@app.command()
def run(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Default: all of {', '.join(SUITES)}.")] = None,
    workload: Patterns = None,
    contender: Patterns = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds.")] = 3,
    cap: Annotated[float, typer.Option(min=0.1, help="The most seconds for one seed.")] = 40.0,
    scale: Scale = 1.0,
    folder: Folder = _FOLDER,
    results: Results = _RESULTS,
    reference_data: Annotated[
        Path | None,
        typer.Option(envvar="DASKCLUST_REFERENCE_DATA", exists=True, help="Holds sipu, tsplib and uci."),
    ] = None,
) -> None:
    """Run suites, appending each result as it comes."""
    if unknown := set(suites or []) - set(SUITES):
        raise typer.BadParameter(f"There is no suite {unknown.pop()!r}; use {', '.join(SUITES)}.")
    bench = Bench(
        folder.resolve(),
        results,
        run=datetime.now(UTC).isoformat(),
        scale=scale,
        cap=cap,
        seeds=tuple(range(seeds)),
        workloads=workload or ["*"],
        contenders=contender or ["*"],
        reference_data=reference_data and reference_data.resolve(),
    )
    bench.folder.mkdir(parents=True, exist_ok=True)
    # Paths belong to one machine, so the published command leaves them out.
    options = [*(f"--workload={w}" for w in workload or []), *(f"--contender={c}" for c in contender or [])]
    options += [f"--seeds={seeds}", f"--cap={cap:g}", *([f"--scale={scale:g}"] if scale < 1 else [])]
    command = shlex.join(["python", "-m", "benchmarks", "run", *(suites or []), *options])
    bench.append("run", command=command, hardware=_hardware(), versions=_versions())
    for name in suites or SUITES:
        if SUITES[name].needs_reference_data and not reference_data:
            print(f"{name}: skipped, since --reference-data is not given")
            continue
        began = time.monotonic()
        SUITES[name].run(replace(bench, suite=name))
        print(f"{name}: finished in {time.monotonic() - began:.0f} s", flush=True)


@app.command()
def report(
    page: Annotated[Path, typer.Option(help="Plots go in a folder beside it.")] = Path("out/benchmarks.md"),
    results: Results = _RESULTS,
    scale: Scale = 1.0,
) -> None:
    """Write the latest result of each contender as Markdown, with a verdict on each target."""
    if not results.exists():
        raise typer.BadParameter(f"There is no {results}; run a suite first.")
    counts = write_report(results, page, scale)
    print(f"{page}: {counts['met']} targets met, {counts['missed']} missed, {counts['undecided']} undecided")


def _hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    processor = f"{platform.machine()}, {get_host_cpu_name()}"
    return f"{CPU_COUNT} cores ({processor}), {memory:.0f} GiB, {platform.system()}"


def _versions() -> str:
    found = {d.name.lower().replace("_", "-"): d.version for d in distributions()}
    named = [f"{name} {found[name]}" for name in sorted(_PACKAGES & found.keys())]
    return ", ".join([f"Python {platform.python_version()}", *named])


if __name__ == "__main__":
    app(prog_name="python -m benchmarks")
