"""Reading a store with plain zarr: the floor under every fit, and the way that peers get their rows."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr
from dask.system import CPU_COUNT

_FEWEST_BYTES = 1 << 20


def _spans(array: zarr.Array) -> list[slice]:
    """Runs of whole chunks, long enough that the overhead of a call does not count."""
    chunk_bytes = array.chunks[0] * array.shape[1] * array.dtype.itemsize
    step = array.chunks[0] * max(1, _FEWEST_BYTES // chunk_bytes)
    return [slice(start, start + step) for start in range(0, array.shape[0], step)]


def _on_threads(function: Callable[..., object], items: Sequence[object], n_threads: int) -> None:
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(function, items))


def bare_read(store: Path, threads_per_core: int) -> None:
    """Decode every chunk, and keep none."""
    array = zarr.open_array(store, mode="r")
    _on_threads(lambda span: array[span].shape, _spans(array), threads_per_core * CPU_COUNT)


def load(store: Path, dtype: type | None = None) -> np.ndarray:
    """Every row, read and converted on all cores."""
    array = zarr.open_array(store, mode="r")
    rows = np.empty(array.shape, dtype or array.dtype)
    _on_threads(lambda span: np.copyto(rows[span], array[span]), _spans(array), CPU_COUNT)
    return rows


def load_tenth(store: Path, seed: int) -> np.ndarray:
    """The rows of a random tenth of the chunks, as float32."""
    array = zarr.open_array(store, mode="r")
    n_chunks = array.cdata_shape[0]
    chosen = np.random.default_rng(seed).choice(n_chunks, -(-n_chunks // 10), replace=False)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return np.vstack(list(pool.map(array.get_block_selection, chosen.tolist())), dtype=np.float32)
