"""Whole commands, with the interpreter's start, imports and compiling counted."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import daskclust
from benchmarks.isolation import measure
from benchmarks.records import Bench, Case
from benchmarks.results import Races, Verdict
from benchmarks.workloads import store_of

HELP, SMALL, FIRST, LATER = "--help", "kmeans on a small store", "first kmeans", "later kmeans"
OURS = "daskclust"
_COMPILE_CAP = 180.0


def _command(*arguments: str | Path, **environment: str) -> str:
    command = [sys.executable, "-m", "daskclust", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout + done.stderr


def _help(_: int) -> None:
    _command("--help")


def _kmeans(store: Path, seed: int, **environment: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return _command("kmeans", store, "-k", "8", "--seed", str(seed), "-o", f"{folder}/out", **environment)


def suite(bench: Bench) -> None:
    """Whole commands, with the interpreter's start and imports counted. The first has to compile."""
    # pip leaves an installed package with its bytecode, but not an editable one.
    compileall.compile_dir(Path(daskclust.__file__).parent, quiet=1)
    small = store_of("1000-rows", bench.folder)
    bench.contest(OURS, [Case(HELP, _help)])
    bench.contest(OURS, [Case(SMALL, partial(_kmeans, small))])
    if not bench.wants(FIRST, OURS):
        return
    # This store is large enough to be summarised, so every kernel of a default fit is compiled.
    store = store_of("everyday", bench.folder, bench.scale)
    with tempfile.TemporaryDirectory() as cache:
        compiled: set[Path] = set()
        for seed, name in enumerate((FIRST, LATER)):
            result = measure(partial(_kmeans, store, seed, NUMBA_CACHE_DIR=cache), _COMPILE_CAP)
            new = set(Path(cache).rglob("*.nbc")) - compiled
            compiled |= new
            says_so = "compil" in (result.value or "").lower()
            bench.record(name, OURS, result, kernels_compiled=len(new), says_it_compiles=says_so)


def verdicts(races: Races) -> Iterator[Verdict]:
    for name, limit in ((HELP, 0.5), (SMALL, 4.0)):
        if name in races:
            yield Verdict(name, "Seconds", races[name][OURS].get("seconds"), limit)
    if FIRST in races and LATER in races:
        first, later = races[FIRST][OURS], races[LATER][OURS]
        finished = first.n_seeds and later.n_seeds
        compiling = first.get("seconds") - later.get("seconds") if finished else None
        yield Verdict(FIRST, "Seconds spent compiling", compiling, 20.0)
        silent = int(not first.get("says_it_compiles")) if finished else None
        yield Verdict(FIRST, "Runs that compile without saying so", silent, 0)
        yield Verdict(LATER, "Kernels compiled again", later.get("kernels_compiled"), 0)
