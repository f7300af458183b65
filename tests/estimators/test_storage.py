import csv
import json
import shutil
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr

import daskclust
from daskclust.algorithms.diameter import diameter
from daskclust.algorithms.farthest import farthest_first
from daskclust.algorithms.fit import fit
from daskclust.algorithms.settings import Settings
from daskclust.algorithms.sweep import sweep
from daskclust.core.metrics import Metric
from daskclust.errors import InputError
from daskclust.estimators import storage
from daskclust.io.folder import open_run
from daskclust.io.places import Place
from daskclust.passes import Run
from daskclust.passes.events import BlockDone


def fitted(points, k=2, objective="kmeans", **settings):
    return fit(points, Settings(objective, k, 0, **settings), Run())


def written(out, points, **settings):
    model = fitted(points, **settings)
    storage.write_result(model, points, out, Run())
    return xr.open_zarr(out / "result.zarr").load()


def assert_same(a, b):
    if is_dataclass(a):
        a, b = ([getattr(each, field.name) for field in fields(each)] for each in (a, b))
    assert type(a) is type(b) or isinstance(a, float | np.number)
    if isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        assert a == b


@pytest.mark.parametrize(
    "settings",
    [
        {"standardize": True},
        {"init": np.array([[0.0, 0], [9, 9]])},
        {"objective": "kmedian", "metric": ("minkowski", np.inf)},
        {"objective": "kcenter", "n_outliers": 1},
    ],
)
def test_a_model_comes_back_whole(tmp_path, Q, settings):
    points = daskclust.open(Q.astype(np.float32))
    model = fitted(points, **settings)
    tally = storage.write_result(model, points, tmp_path / "run", Run())
    assert_same(storage.load_model(tmp_path / "run"), (model, tally))
    storage.save_model(model, tmp_path / "model")
    assert_same(storage.load_model(tmp_path / "model/result.zarr"), (model, None))


@pytest.mark.parametrize(
    "settings",
    [
        {"init": "k-means||", "standardize": True},
        {"init": "k-means++", "max_iter": 2},
        {"init": "random", "centers": "rows", "max_iter": 2},
        {"objective": "kmedian", "effort": "best"},
        {"objective": "kcenter", "n_outliers": 2, "max_iter": 1},
    ],
)
def test_every_kind_of_fit_resumes_to_the_same_model(tmp_path, make_store, force_blocks, settings):
    force_blocks(100, fan_in=2, summary_bytes=4000)
    store = make_store(np.random.default_rng(0).normal(size=(400, 2)), (100, 2))
    settings, blocks = Settings(**{"objective": "kmeans", "n_clusters": 3, "seed": 0, **settings}), []

    def interrupt(event):
        if isinstance(event, BlockDone):
            blocks.append(event)
            if len(blocks) % 3 == 0:
                raise KeyboardInterrupt

    model = None
    while model is None:
        with suppress(KeyboardInterrupt):
            model = fit(daskclust.open(store), settings, Run(interrupt, checkpoints=Place.of(tmp_path / "kept")))
        assert len(blocks) < 500
    assert_same(model, fit(daskclust.open(store), settings, Run()))


def test_a_function_must_be_given_again(tmp_path, Q):
    def blocks(A, B):
        return np.abs(A[:, None] - B).sum(axis=2)

    storage.save_model(fitted(daskclust.open(Q), objective="kmedian", metric=blocks), tmp_path)
    with pytest.raises(InputError, match=r"'blocks' as its metric.*metric=\.\.\."):
        storage.load_model(tmp_path)
    assert storage.load_model(tmp_path, metric=blocks)[0].settings.metric is blocks
    with pytest.raises(InputError, match="coreset= is only for"):
        storage.load_model(tmp_path, metric=blocks, coreset=blocks)
    assert storage.read_run(tmp_path).models[2].centers.shape == (2, 2)


def test_xarray_reads_label_0_as_0(tmp_path, Q, force_blocks):
    force_blocks(4)
    result = written(tmp_path, daskclust.open(Q))
    assert result.labels.dtype == np.int32
    np.testing.assert_array_equal(result.centers[result.labels], [[1, 1]] * 4 + [[101, 101]] * 4)
    assert result.sizes["cluster"] == 2
    assert result["sizes"].values.tolist() == [4, 4]
    assert [result.attrs[key] for key in ("format_version", "objective", "n_clusters")] == [1, "kmeans", 2]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("cost", "n_rows", "n_omitted", "seed")] == [16, 8, 0, 0]


def test_unknown_lengths_can_be_saved(tmp_path, Q, force_blocks):
    force_blocks(3)
    rows = da.from_array(np.vstack([Q[:3], [[-1, -1]] * 2, Q[3:]]), chunks=(3, 2))
    model = fitted(daskclust.open(Q))
    storage.write_result(model, daskclust.open(rows[rows[:, 0] >= 0]), tmp_path, Run())
    labels = storage.read_run(tmp_path).group["labels"][:]
    np.testing.assert_array_equal(model.centers[labels, 0], [1] * 4 + [101] * 4)


def test_a_label_map_keeps_its_coordinates_and_projection(tmp_path, force_blocks):
    force_blocks(4)
    values = np.broadcast_to([np.nan, np.nan, 10, 10, 50, 50], (3, 4, 6))
    coords = {"band": ["red", "green", "blue"], "y": [40.0, 30, 20, 10], "x": np.arange(6.0)}
    scene = xr.DataArray(values, coords, attrs={"units": "W"}).rio.write_crs(32633).chunk(y=2, x=2)
    scene = scene.assign_coords(seen=("y", pd.date_range("2020-01-01", periods=4)))
    result = written(tmp_path, daskclust.open(scene), nan_policy="omit")
    assert result.labels.dims == ("y", "x")
    assert (result.labels[:, :2] == -1).all()
    np.testing.assert_array_equal(result.centers.sel(band="red")[result.labels[:, 2:]], values[0, :, 2:])
    assert (result.labels.rio.crs.to_epsg(), result.labels.rio.nodata) == (32633, -1)
    assert result.labels.y.values.tolist() == coords["y"]
    assert (result.labels.seen.values == scene.seen.values).all()
    assert result.centers.attrs["units"] == "W"


def test_each_variable_has_centers_in_its_own_dimensions_and_units(tmp_path):
    heat = np.repeat([[270.0, 260], [290, 280]], 3, axis=0)
    fields = xr.Dataset(
        {
            "t": (("cluster", "level"), heat, {"units": "K"}),
            "p": ("cluster", [1.0, 1, 1, 5, 5, 5], {"units": "Pa"}),
        },
        {"level": [850, 500], "cluster": np.arange(6) * 10},
    )
    result = written(tmp_path, daskclust.open(fields, features="level", columns=["t", "p"])).sortby("centers_p")
    assert result.centers_t.sel(level=500).values.tolist() == [260, 280]
    assert (result.centers_p.dims, result.centers_p.values.tolist()) == (("cluster",), [1, 5])
    assert (result.centers_t.units, result.centers_p.units) == ("K", "Pa")
    assert result.labels.cluster_.values.tolist() == [0, 10, 20, 30, 40, 50]


def test_a_table_gets_labels_and_the_nearest_ids_and_its_text_stays_text(tmp_path, force_blocks):
    force_blocks(2)
    ids = ["a", "@b", "c", "d", "e;=1", "f", "g"]
    table = pd.DataFrame({"id": ids, "=1+1": [0, 1, 2, 50, 51, 52, np.nan], "size": -3.0})
    written(tmp_path, daskclust.open(table), nan_policy="omit")
    labels = pd.read_parquet(tmp_path / "labels.parquet")
    assert labels.id.tolist() == ids
    np.testing.assert_array_equal(labels.distance, [1, 0, 1, 1, 0, 1, np.nan])
    with (tmp_path / "centers.csv").open(newline="") as file:
        centers = list(csv.DictReader(file))
    shown = [[centers[c][key] for key in ("nearest_id", "size_", "'=1+1", "size")] for c in labels.cluster[:4:3]]
    assert shown == [["'@b", "3", "1.0", "-3.0"], ["e;=1", "3", "51.0", "-3.0"]]
    assert '"e;=1"' in (tmp_path / "centers.csv").read_text()
    assert labels.cluster[6] == -1


def test_a_sweep_saves_every_model(tmp_path, Q):
    points = daskclust.open(Q)
    with open_run(tmp_path, {}, [points]) as folder:
        result = sweep(points, Settings("kmeans", 4, 0), [2, 3, 4], folder.run)
        folder.finish(storage.write_sweep(folder, result))
    for k in (2, 3, 4):
        assert_same(storage.load_model(tmp_path, k), (result.models[k], result.tallies[k]))
    assert len(storage.load_model(tmp_path)[0].centers) == result.suggested_k
    assert pd.read_csv(tmp_path / "sweep.csv").k.tolist() == [2, 3, 4]
    with pytest.raises(InputError, match="Choose from 2, 3, 4"):
        storage.load_model(tmp_path, 9)


@pytest.fixture
def line():
    return daskclust.open(pd.DataFrame({"id": [*"abcde", "=f"], "x": [0.0, 1, 40, 43, 100, 101]}))


@pytest.mark.parametrize(("radius", "lines"), [(None, [[0, 5, "'=f", 43], [1, 3, "d", 3]]), (500, [])])
def test_a_selection_lists_rank_row_id_and_radius(tmp_path, line, radius, lines):
    with open_run(tmp_path, {}, [line]) as folder:
        picks = farthest_first(line, 2, folder.run, metric=Metric.of("euclidean"), start=[0], radius=radius)
        folder.finish(storage.write_selection(folder, line, picks))
    assert pd.read_csv(tmp_path / "selected.csv").values.tolist() == lines
    assert xr.open_zarr(tmp_path / "result.zarr").indices.values.tolist() == [row for _, row, *_ in lines]
    with pytest.raises(InputError, match="holds no model"):
        storage.load_model(tmp_path)


def test_a_diameter_names_its_two_rows(tmp_path, line):
    with open_run(tmp_path, {}, [line]) as folder:
        span = diameter(line, folder.run, metric=Metric.of("euclidean"))
        folder.finish(storage.write_diameter(folder, line, span))
    assert (folder.summary["lower"], sorted(folder.summary["ids"]["id"])) == (pytest.approx(101), ["=f", "a"])


def test_a_prediction_does_not_claim_the_bounds_of_the_fit(tmp_path, Q):
    model = replace(fitted(daskclust.open(Q)), lower_bound=1.0)
    storage.write_result(model, daskclust.open(Q[:4]), tmp_path, Run())
    summary = storage.read_run(tmp_path).summary
    assert (summary["lower_bound"], summary["cost"], summary["n_rows"]) == (None, 8, 4)


def test_what_is_not_a_whole_run_is_refused(tmp_path, Q):
    with pytest.raises(InputError, match="missing or empty"):
        storage.load_model(tmp_path / "nothing")
    storage.save_model(fitted(daskclust.open(Q)), tmp_path)
    shutil.rmtree(tmp_path / "result.zarr/models/centers/c")
    with pytest.raises(InputError, match="damaged"):
        storage.load_model(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    (tmp_path / "summary.json").write_text(json.dumps({**summary, "format_version": 2}))
    with pytest.raises(InputError, match="newer format"):
        storage.load_model(tmp_path)
