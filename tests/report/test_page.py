"""``report.html`` of every kind of run, as the commands write it and a browser shows it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskclust
from daskclust import report
from daskclust.report.page import render_report
from daskclust.report.status import broadcast
from daskclust.report.text import number
from daskclust.workflow.checking import from_file
from daskclust.workflow.runner import Runner

NAMES = ["<script>alert(1)", "=1+1", "$x$"]
INPUT = "<img src=x onerror=alert(2)>.csv"
WORKFLOW = f"""
input = "{INPUT}"
output = "out"
seed = 0
steps = [
    {{ do = "ingest" }},
    {{ do = "sweep", k = "2:5" }},
    {{ do = "kmeans", k = 3 }},
    {{ do = "kcenter", k = 3 }},
    {{ do = "predict", model = {{ step = "kcenter" }} }},
    {{ do = "select", n = 5 }},
    {{ do = "diameter" }},
]
"""
MODEL = {"Coreset and centers", "Cluster sizes", "Center profiles", "Time by phase"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = np.random.default_rng(0).normal(size=(300, 3)) + 20 * np.eye(3)[np.arange(300) % 3]
    rows[7, 1] = np.nan
    pd.DataFrame(rows, columns=NAMES).to_csv(folder / INPUT, index=False)
    (folder / "all.toml").write_text(WORKFLOW)
    file = str(folder / "all.toml")
    Runner(from_file(file, {}), print, file=file).run(broadcast(), on_cluster=False)
    return folder / "out"


def visit(page, folder):
    """Open a report, and return its headline figures and the titles of its plots."""
    address = (folder / "report.html").as_uri()
    page.goto(address)
    assert [url for url in page.requested if not url.startswith("data:")] == [address]
    assert page.locator("script, img, iframe").count() == 0
    figures = dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts(), strict=True))
    return figures, {plot.get_attribute("aria-label") for plot in page.locator("svg").all()}


@pytest.mark.parametrize(
    ("step", "keys", "plots"),
    [
        ("ingest", {"Rows": "n_rows"}, {"Time by phase"}),
        ("kmeans", {"Cost": "cost", "Rows left out": "n_omitted"}, {*MODEL, "Cost by cluster"}),
        (
            "kcenter",
            {"Radius": "cost", "Optimum is at least": "lower_bound"},
            {*MODEL, "Radius by cluster", "Bounds"},
        ),
        ("predict", {"Radius": "cost"}, {*MODEL, "Radius by cluster"}),
        (
            "sweep",
            {"Suggested k": "suggested_k"},
            {*MODEL, "Cost by cluster", "Cost by k", "Silhouette by k", "Smallest cluster by k"},
        ),
        ("select", {"Radius": "radius"}, {"Radius by pick", "Time by phase"}),
        (
            "diameter",
            {"Farthest pair found": "lower", "Diameter is at most": "upper"},
            {"Bounds", "Time by phase"},
        ),
    ],
)
def test_each_kind_of_run_shows_its_figures_and_plots(out, page, step, keys, plots):
    summary = json.loads((out / step / "summary.json").read_text())
    figures, titles = visit(page, out / step)
    assert {name: figures[name] for name in keys} == {name: number(summary[key]) for name, key in keys.items()}
    assert titles == plots
    assert INPUT in page.inner_text("h1 + p")


def test_a_workflows_report_holds_every_step_and_names_stay_text(out, page):
    visit(page, out)
    assert page.locator("h2").count() == 7
    assert set(NAMES) <= set(page.locator("#step-3 svg text").all_text_contents())
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_rasters_report_has_its_map_and_needs_no_input(tmp_path, page):
    scene = xr.DataArray(np.arange(120.0).reshape(2, 6, 10), dims=["band", "y", "x"], name="scene")
    scene.to_zarr(tmp_path / "scene.zarr", consolidated=False)
    points = daskclust.open(tmp_path / "scene.zarr", features="band")
    daskclust.KMeans(3, random_state=0).fit(points).write(points, tmp_path / "out")
    shutil.rmtree(tmp_path / "scene.zarr")
    assert report.write_report(tmp_path / "out") == str(tmp_path / "out" / "report.html")
    assert "Label map" in visit(page, tmp_path / "out")[1]


def test_a_saved_model_with_a_users_metric_has_a_report(tmp_path, Q):
    def taxi(A, B):
        return np.abs(A[:, None] - B).sum(axis=2)

    daskclust.KMedian(2, metric=taxi, random_state=0).fit(Q).save(tmp_path / "model")
    assert "k-median with 2 clusters" in render_report(tmp_path / "model")
