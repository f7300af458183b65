"""The named inputs, and the stores that hold them. To add one, add a line to a table here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import zarr

from benchmarks import datasets

_FEWEST_ROWS = 1000
_SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class Workload:
    make: Callable[..., np.ndarray]
    """Returns the rows. It is given their number if ``n_rows`` is set."""
    chunk_rows: int
    k: int
    n_rows: int | None = None
    dtype: str = "float32"

    def rows(self, scale: float) -> np.ndarray:
        if self.n_rows is None:
            rows = self.make()[:: round(1 / scale)]
        else:
            rows = self.make(min(self.n_rows, max(_FEWEST_ROWS, round(self.n_rows * scale))))
        return np.ascontiguousarray(rows, self.dtype)


def _blobs(n_columns: int) -> Callable[[int], np.ndarray]:
    return partial(datasets.blobs, n_columns=n_columns)


TUNED = {
    "flights": Workload(datasets.flights, 50_000, 50),
    "pixels": Workload(datasets.pixels, 500_000, 64),
    "skewed": Workload(datasets.skewed, 250_000, 100, 8_000_000),
    "patches": Workload(datasets.patches, 150_000, 256),
    "embeddings": Workload(datasets.embeddings, 25_000, 1024),
}

HELD_OUT = {
    "cities": Workload(datasets.cities, 25_000, 200, dtype="float64"),
    "textures": Workload(datasets.textures, 100_000, 128, dtype="uint8"),
    "tokens": Workload(datasets.tokens, 5_000, 100),
}
"""Chosen after tuning. They run in the same suite as `TUNED`, against the same target."""

SHAPES = {
    "1-column": Workload(_blobs(1), 250_000, 16, 2_000_000),
    "1536-columns": Workload(_blobs(1536), 5_000, 64, 40_000),
    "k-2": Workload(_blobs(16), 250_000, 2, 1_000_000),
    "k-4096": Workload(_blobs(8), 100_000, 4096, 200_000),
    "1000-rows": Workload(_blobs(16), 1000, 8, 1000),
    "100M-rows": Workload(partial(datasets.bytes_, n_columns=2), 2_000_000, 16, 100_000_000, "uint8"),
    "uint8": Workload(partial(datasets.bytes_, n_columns=128), 50_000, 64, 400_000, "uint8"),
    "float16": Workload(_blobs(64), 100_000, 64, 500_000, "float16"),
    "float64": Workload(_blobs(16), 125_000, 64, 1_000_000, "float64"),
    "sorted": Workload(partial(datasets.ordered, n_columns=16), 50_000, 64, 1_000_000),
    "duplicates": Workload(partial(datasets.duplicates, n_columns=16), 125_000, 64, 1_000_000),
    "heavy-tailed": Workload(partial(datasets.heavy_tailed, n_columns=16), 125_000, 64, 1_000_000),
    "10000-chunks": Workload(_blobs(16), 100, 64, 1_000_000),
    "1-chunk": Workload(_blobs(16), 2_000_000, 64, 2_000_000),
}

OTHERS = {
    "k-16384": Workload(datasets.embeddings, 25_000, 16_384),
    "separated": Workload(partial(datasets.blobs, n_columns=32, n_blobs=64, spread=50), 125_000, 64, 1_000_000),
    "everyday": Workload(_blobs(16), 50_000, 16, 300_000),
}

WORKLOADS = TUNED | HELD_OUT | SHAPES | OTHERS
_SAME_ROWS = {"k-16384": "embeddings"}


def k_of(name: str, n_rows: int) -> int:
    """A workload's k, lowered only where a reduced scale leaves too few rows for it."""
    return min(WORKLOADS[name].k, n_rows // 10)


def store_of(name: str, folder: Path, scale: float = 1.0) -> Path:
    """The Zarr store of a workload, built on first use."""
    name = _SAME_ROWS.get(name, name)
    path = folder.resolve() / (f"{name}.zarr" if scale == 1 else f"{name}-{scale:g}.zarr")
    if not path.exists():
        workload = WORKLOADS[name]
        _write(path, workload.rows(scale), max(100, round(workload.chunk_rows * scale)))
    return path


def sample_of(store: Path) -> Path:
    """A small store of the same type and width, on which contenders import and compile."""
    path = store.with_suffix(".sample.zarr")
    if not path.exists():
        _write(path, zarr.open_array(store, mode="r")[:_SAMPLE_ROWS], _SAMPLE_ROWS // 2)
    return path


def _write(path: Path, rows: np.ndarray, chunk_rows: int) -> None:
    """The store takes its name only once it is whole."""
    unfinished = path.with_suffix(".partial")
    zarr.create_array(unfinished, data=rows, chunks=(chunk_rows, rows.shape[1]), overwrite=True)
    unfinished.rename(path)
