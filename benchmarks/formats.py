"""Each file format, at over 2 GB, beside its own library's read and beside the same rows in Zarr.

``python -m benchmarks run formats`` runs it; ``--scale`` sets the size. Each input is built, measured and
deleted in turn. Every library reads piece by piece and keeps nothing, and files are in the page cache.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from benchmarks.datasets import blobs
from benchmarks.isolation import Measurement, measure
from benchmarks.records import Bench

K, WIDTH, SIDE = 64, 64, 256
INPUT_BYTES = 2 << 30
_PIECE_ROWS = 2 * SIDE * SIDE
_PIECE_BYTES = _PIECE_ROWS * WIDTH * 4
_TEXT_BYTES = 6.4
"""Per value, at three decimals and with its comma."""


def _piece() -> np.ndarray:
    """An input is these rows, over and over. As a raster, they are two tiles side by side."""
    return blobs(_PIECE_ROWS, WIDTH)


def _strip() -> np.ndarray:
    return np.ascontiguousarray(_piece().reshape(SIDE, -1, WIDTH).transpose(2, 0, 1))


def _spans(size: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, size, step))


def _fill(array: Any, piece: np.ndarray, axis: int = 0) -> None:
    for span in _spans(array.shape[axis], piece.shape[axis]):
        array[(slice(None),) * axis + (span,)] = piece


def write_zarr(path: Path, n: int, text: bool = False) -> None:
    piece = _piece().astype(np.float64).round(3) if text else _piece()
    chunks = (len(piece) // (1 + text), WIDTH)
    array = zarr.create_array(path, shape=(n * len(piece), WIDTH), chunks=chunks, dtype=piece.dtype)
    array[: len(piece)] = piece
    for chunk in range(1 + text, array.cdata_shape[0]):
        shutil.copytree(path / f"c/{chunk % (1 + text)}", path / f"c/{chunk}")


def write_npy(path: Path, n: int) -> None:
    _fill(np.lib.format.open_memmap(path, "w+", np.float32, (n * _PIECE_ROWS, WIDTH)), _piece())


def read_npy(path: Path) -> None:
    array = np.load(path, mmap_mode="r")
    for span in _spans(len(array), _PIECE_ROWS):
        np.array(array[span])


def write_hdf5(path: Path, n: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        _fill(file.create_dataset("X", (n * _PIECE_ROWS, WIDTH), np.float32, chunks=(8192, WIDTH)), _piece())


def read_hdf5(path: Path) -> None:
    import h5py

    with h5py.File(path) as file:
        for span in _spans(len(file["X"]), _PIECE_ROWS):
            file["X"][span]


def write_netcdf(path: Path, n: int) -> None:
    import h5netcdf

    strip = _strip()
    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"band": WIDTH, "y": n * SIDE, "x": strip.shape[2]}
        _fill(file.create_variable("scene", ("band", "y", "x"), np.float32, chunks=(1, SIDE, SIDE)), strip, 1)


def read_netcdf(path: Path) -> None:
    import xarray as xr

    with xr.open_dataarray(path, engine="h5netcdf", cache=False) as scene:
        for span in _spans(scene.shape[1], SIDE):
            scene[:, span].to_numpy()


def write_geotiff(path: Path, n: int) -> None:
    import rasterio

    strip, place = _strip(), {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)}
    form = {"width": strip.shape[2], "height": n * SIDE, "count": WIDTH, "dtype": "float32", "tiled": True}
    with rasterio.open(path, "w", driver="GTiff", interleave="band", **form, **place) as raster:
        for span in _spans(n * SIDE, SIDE):
            raster.write(strip, window=((span.start, span.stop), (0, raster.width)))


def read_geotiff(path: Path) -> None:
    import rasterio

    with rasterio.open(path) as raster:
        for span in _spans(raster.height, SIDE):
            raster.read(window=((span.start, span.stop), (0, raster.width)))


def write_parquet(path: Path, n: int, one_group: bool = False) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    vectors = pa.ListArray.from_arrays(np.arange(_PIECE_ROWS + 1, dtype=np.int32) * WIDTH, _piece().ravel())
    pieces = n if one_group else 1
    table = pa.table({"id": np.arange(pieces * _PIECE_ROWS), "embedding": pa.chunked_array([vectors] * pieces)})
    path.mkdir()
    pq.write_table(table, path / "0.parquet", row_group_size=len(table), use_dictionary=False)
    for copy in range(1, n // pieces):
        shutil.copy(path / "0.parquet", path / f"{copy}.parquet")


def read_parquet(path: Path) -> None:
    import pyarrow.parquet as pq

    for file in path.iterdir():
        for _ in pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(8192):
            pass


def write_csv(path: Path, n: int) -> None:
    import pyarrow as pa
    import pyarrow.csv

    table = pa.table({f"c{i}": column for i, column in enumerate(_piece().astype(np.float64).round(3).T)})
    pyarrow.csv.write_csv(table, stream := pa.BufferOutputStream())
    header, body = stream.getvalue().to_pybytes().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * n])


def read_csv(path: Path) -> None:
    import pyarrow.csv

    for _ in pyarrow.csv.open_csv(path):
        pass


class Format(NamedTuple):
    file: str
    write: Callable[[Path, int], None]
    read: Callable[[Path], None]
    inner: str = ""


FORMATS = {
    "npy": Format("rows.npy", write_npy, read_npy),
    "hdf5": Format("rows.h5", write_hdf5, read_hdf5, "X"),
    "netcdf": Format("scene.nc", write_netcdf, read_netcdf),
    "geotiff": Format("scene.tif", write_geotiff, read_geotiff),
    "parquet": Format("parts", write_parquet, read_parquet),
    "parquet-one-group": Format("part", partial(write_parquet, one_group=True), read_parquet),
    "csv": Format("rows.csv", write_csv, read_csv),
}


def fit(path: Path) -> None:
    import daskclust

    daskclust.KMeans(K, random_state=0).fit(path)


def _measure(bench: Bench, form: Format, n: int, calls: list[Callable[[Path], None]]) -> list[Measurement]:
    """Each of ``calls`` on ``n`` pieces, in a process that has warmed up on one."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        small, large = Path(folder, f"small-{form.file}"), Path(folder, form.file)
        form.write(small, 1)
        form.write(large, n)
        inners = (form.inner if call is fit else "" for call in calls)
        return [
            measure(partial(call, large / inner), 2 * bench.cap, partial(call, small / inner))
            for call, inner in zip(calls, inners, strict=True)
        ]


def build(bench: Bench) -> None:
    """Only the folder: together, the inputs would fill a small disk."""
    bench.folder.mkdir(parents=True, exist_ok=True)


def suite(bench: Bench) -> None:
    """A fit of 64 clusters on 64 columns, from a file of over 2 GB in each format."""
    build(bench)
    from_zarr: dict[bool, Measurement] = {}
    for name, form in FORMATS.items():
        if not bench.wants(name):
            continue
        text = name == "csv"
        n = 1 + int(INPUT_BYTES * bench.scale / (_PIECE_BYTES * (_TEXT_BYTES / 4 if text else 1)))
        if text not in from_zarr:
            [from_zarr[text]] = _measure(bench, Format("rows.zarr", partial(write_zarr, text=text), fit), n, [fit])
        library, ours = _measure(bench, form, n, [form.read, fit])
        for contender, each in {
            "library read": library,
            "daskclust from Zarr": from_zarr[text],
            "daskclust": ours,
        }.items():
            bench.record(name, contender, each, rows=n * _PIECE_ROWS)
        failed = any(each.error for each in (library, ours, from_zarr[text])) or ours.capped
        limit = max(2 * library.seconds, 1.25 * from_zarr[text].seconds)
        bench.check(
            name,
            "seconds, against 2x the library's read or 1.25x from Zarr",
            None if failed else ours.seconds,
            limit,
        )
        bench.check(name, "peak memory, GB", ours.peak_bytes and ours.peak_bytes / 1e9, 1.0)
