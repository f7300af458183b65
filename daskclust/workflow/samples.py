"""Made-up data with known clusters, for the demo and the example workflows."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr

from daskclust.errors import InputError
from daskclust.io.layout import SUMMARY, read_json
from daskclust.io.places import Place

DEMO_CLUSTERS = 8
_DEMO = "demo.zarr"
_MARK = "daskclust_sample"
_CHUNK = 50_000

Tell = Callable[[str], None]


def demo_store(folder: str | os.PathLike[str], tell: Tell) -> str:
    """The path of the demo's store, which is written unless it is there."""
    return _ensure(Path(folder, _DEMO), _blobs, tell)


def write_samples(folder: str | os.PathLike[str], tell: Tell) -> None:
    """Write whichever of the example workflows' inputs are not in ``folder``."""
    demo_store(folder, tell)
    _ensure(Path(folder, "scene-before.zarr"), lambda path: _scene(path, shore=0.35), tell)
    _ensure(Path(folder, "scene-after.zarr"), lambda path: _scene(path, shore=0.45), tell)
    _ensure(Path(folder, "customers.csv"), _customers, tell)


def is_demo_run(out: str) -> bool:
    """Whether ``out`` holds the demo's own result, which the demo may replace."""
    summary = read_json(Place.of(out).child(SUMMARY)) or {}
    found = os.path.basename(summary.get("input", "")), *map(summary.get, ("command", "n_clusters", "seed"))
    return found == (_DEMO, "kmeans", DEMO_CLUSTERS, 0)


def _ensure(path: Path, write: Callable[[Path], None], tell: Tell) -> str:
    """A sample appears under its name only when it is whole, and never in place of something else."""
    if not path.exists():
        tell(f"Writing the sample {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".sample-", dir=path.parent) as staging:
            write(Path(staging, path.name))
            Path(staging, path.name).rename(path)
    elif path.suffix == ".zarr" and not _is_sample(path):
        raise InputError(f"{path} exists, and is not daskclust's sample. Move it, or work in another folder.")
    return str(path)


def _is_sample(path: Path) -> bool:
    try:
        return _MARK in zarr.open_array(path, mode="r").attrs
    except (OSError, ValueError):
        return False


def _blobs(path: Path) -> None:
    """A million rows of 16 columns in 8 clusters. One holds a row in a thousand, which samples miss."""
    rng = np.random.default_rng(0)
    centers = rng.uniform(-10, 10, (DEMO_CLUSTERS, 16)).astype(np.float32)
    shares = [0.3, 0.25, 0.2, 0.12, 0.08, 0.04, 0.009, 0.001]
    store = zarr.create_array(
        path, shape=(20 * _CHUNK, 16), chunks=(_CHUNK, 16), dtype="float32", attributes={_MARK: True}
    )
    for first in range(0, store.shape[0], _CHUNK):
        members = rng.choice(DEMO_CLUSTERS, _CHUNK, p=shares)
        store[first : first + _CHUNK] = centers[members] + rng.standard_normal((_CHUNK, 16), np.float32)


def _scene(path: Path, shore: float) -> None:
    """A four-band scene of water, sand, forest and fields, with 0 for no data in one corner."""
    rng = np.random.default_rng(1)
    y, x = np.mgrid[0:1:512j, 0:1:512j]
    height = x + 0.08 * np.sin(9 * y) + 0.04 * np.cos(23 * y + 5 * x)
    cover = np.digitize(height, [shore, shore + 0.08])
    cover[(cover == 2) & (np.sin(14 * x) * np.sin(11 * y) > 0.3)] = 3
    spectra = np.array([[900, 700, 400, 250], [2200, 2600, 2900, 3200], [400, 700, 450, 3600], [800, 1300, 1500, 2400]])
    values = np.moveaxis(spectra[cover] + rng.normal(0, 50, (*cover.shape, 4)), -1, 0).clip(1)
    values[:, x + y < 0.2] = 0
    zarr.create_array(
        path,
        data=values.astype(np.uint16),
        chunks=(1, 256, 256),
        dimension_names=("band", "y", "x"),
        attributes={_MARK: True},
    )


def _customers(path: Path) -> None:
    """Three kinds of customer, with an id, a text column, columns in unlike units, and a few gaps."""
    rng = np.random.default_rng(2)
    kinds = np.array([[25, 30, 1500], [45, 6, 5200], [68, 16, 900]])
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["id", "region", "age", "visits", "spend"])
        for row in range(3000):
            age, visits, spend = np.abs(rng.normal(kinds[row % 3], [3, 2, 250])).round().astype(int)
            region = rng.choice(["north", "south", "east", "west"])
            table.writerow([f"c{row:04}", region, "" if row % 200 == 199 else age, visits, spend])
