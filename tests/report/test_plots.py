"""Each plot shows the right numbers, at any k and width, and keeps names as text."""

import base64
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from PIL import Image

import daskclust
from daskclust import report
from daskclust.algorithms.model import Model, Preview
from daskclust.algorithms.settings import Settings
from daskclust.errors import InputError
from daskclust.points import Features, Scaling
from daskclust.report import clusters, colors, plane, raster
from daskclust.report.svg import Axis


def model_of(centers, points=None, weights=None):
    weights = np.ones(len(points)) if weights is None and points is not None else weights
    preview = None if points is None else Preview(points, weights)
    features = Features.plain(centers.shape[1])
    return Model(Settings("kmeans", len(centers), 0), features, Scaling(), centers, preview=preview)


def elements(plot, tag):
    return ElementTree.fromstring(plot.svg).findall(f".//{{*}}{tag}")


def words(plot):
    return [element.text for element in elements(plot, "text")]


def pixels(plot):
    [image] = elements(plot, "image")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(image.get("href").partition(",")[2]))))


@pytest.mark.parametrize(("k", "width"), [(1, 1), (1, 3), (2, 2), (40, 1), (300, 1536), (16384, 1), (16384, 8)])
def test_plots_stay_small_and_well_formed_at_any_size(k, width):
    rng = np.random.default_rng(0)
    model = model_of(rng.normal(size=(k, width)), rng.normal(size=(2000, width)), rng.pareto(1, 2000))
    sizes = rng.integers(0, 10**6, k)
    for plot in (
        plane.projection(model),
        clusters.profiles(model, sizes),
        clusters.by_cluster(sizes, "Sizes", "rows"),
    ):
        assert len(plot.svg) < 400_000
        assert len(elements(plot, "*")) < 700
        assert plot.width < 1120
        assert not any("nan" in value for each in elements(plot, "*") for key, value in each.items() if key != "href")


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("value", [0.0, 1e130, -1e-130])
def test_constant_data_and_a_model_without_a_preview_are_drawn(width, value):
    centers = np.full((1, width), value)
    for model in (model_of(centers), model_of(centers, np.full((9, width), value))):
        assert "nan" not in plane.projection(model).svg
        assert (pixels(clusters.profiles(model, None)) == colors.diverging(np.array(0.0))).all()


def test_the_projection_keeps_distances_within_a_plane_far_from_the_origin():
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(500, 2)) * [5, 1]
    points = flat @ np.linalg.qr(rng.normal(size=(50, 2))).Q.T + 1e6
    shown = plane.flatten(model_of(points[:3], points))
    np.testing.assert_allclose(np.hypot(*(shown.points - shown.centers[0]).T), np.hypot(*(flat - flat[0]).T), atol=1e-6)
    assert "96%" in shown.names[0]


def test_centers_that_coincide_in_the_plane_keep_readable_numbers():
    rings = elements(plane.projection(model_of(np.ones((24, 2)))), "circle")
    places = np.array([complex(float(ring.get("cx")), float(ring.get("cy"))) for ring in rings])
    assert np.abs(places[:, None] - places)[np.triu_indices(24, 1)].min() > 16


def test_bars_are_in_proportion_to_the_sizes():
    X = np.repeat([[0.0], [50.0], [100.0]], [10, 20, 40], axis=0)
    model = daskclust.KMeans(3, random_state=0).fit(X)
    bars = [bar for bar in elements(report.sizes(model), "rect") if len(bar)]
    heights = np.array([float(bar.get("height")) for bar in bars])
    np.testing.assert_allclose(heights / heights.sum(), model.cluster_sizes_ / 70, atol=0.002)
    assert [bar[0].text for bar in bars] == [f"cluster {i}: {n}" for i, n in enumerate(model.cluster_sizes_)]


def test_profiles_write_centers_in_the_inputs_units_and_keep_names_as_text(tmp_path):
    names = ["<script>&", "=1+1", "$x$", "a\x00b"]
    table = pd.DataFrame(np.repeat([[1.0, 20, 300, 7], [3, 10, 500, 7]], 5, axis=0), columns=names)
    model = daskclust.KMeans(2, standardize=True, random_state=0).fit(table)
    plot = report.profiles(model)
    assert {*names[:3], "a b", "20", "300", "500"} <= set(words(plot))
    signs = np.sign(model.cluster_centers_ - table.mean().to_numpy()).round()
    np.testing.assert_array_equal(pixels(plot)[:, :3], colors.diverging(signs[:, :3] / 2.5))
    assert set(names[:2]) <= set(words(report.projection(daskclust.KMeans(2).fit(table[names[:2]]))))
    plot.save(tmp_path / "plot.svg")
    assert (tmp_path / "plot.svg").read_text(encoding="utf-8") == plot._repr_svg_()
    with pytest.raises(InputError, match=r"ends in \.svg"):
        plot.save(tmp_path / "plot.png")


@pytest.mark.parametrize("north_first", [True, False])
def test_the_label_map_has_north_at_the_top_and_gaps_in_white(tmp_path, north_first):
    scene = np.zeros((1, 4, 6))
    scene[:, :2], scene[:, 0, 0] = 50, np.nan
    data = xr.DataArray(scene, dims=["band", "lat", "lon"], coords={"lat": [40.0, 30, 20, 10]})
    points = daskclust.open(data if north_first else data[:, ::-1], features="band")
    model = daskclust.KMeans(2, nan_policy="omit", random_state=0).fit(points)
    model.write(points, tmp_path / "out")
    high = int(model.cluster_centers_.argmax())
    expected = colors.palette(2)[np.where(scene[0] > 0, high, 1 - high)]
    expected[0, 0] = 255
    np.testing.assert_array_equal(pixels(report.label_map(tmp_path / "out")), expected)
    assert pixels(report.label_map(model)).shape == expected.shape


@pytest.mark.parametrize("k", [3, 1000])
def test_a_huge_label_map_is_thinned_and_reads_only_the_first_slice(tmp_path, chunk_reads, k):
    labels = zarr.create_array(
        tmp_path / "labels.zarr", shape=(2, 12_800, 640), chunks=(1, 1280, 640), dtype="i4", fill_value=-1
    )
    labels[:, :1280] = 2
    chunk_reads.clear()
    plot = raster.label_map(labels, ["time", "y", "x"], {}, model_of(np.arange(k, dtype=float)[:, None]))
    blank = (pixels(plot) == 255).all(axis=(1, 2))
    np.testing.assert_array_equal(blank, np.arange(640) >= 64)
    assert {path.parts[-3] for path in chunk_reads} == {"0"}
    assert any("At the first time" in line for line in words(plot))


def test_a_sweep_is_plotted_at_its_suggested_k_or_at_another(Q):
    sweep = daskclust.sweep(Q, [1, 2, 3, 4], random_state=0)
    for column in ("cost", "silhouette", "smallest"):
        plot = report.sweep_curve(sweep, column)
        assert "k = 2" in words(plot)
        assert "nan" not in plot.svg
    assert len(pixels(report.profiles(sweep))) == 2
    assert len(pixels(report.profiles(sweep, k=4))) == 4


def test_radii_are_plotted_one_for_each_pick(Q):
    [line] = elements(report.radii(daskclust.farthest_first(Q, 5)), "polyline")
    depths = [float(point.split(",")[1]) for point in line.get("points").split()]
    assert len(depths) == 5
    assert depths == sorted(depths)


def test_a_source_that_lacks_what_a_plot_needs_is_refused(Q, tmp_path):
    model = daskclust.KMeans(2).fit(Q)
    for plot in (report.label_map, report.sweep_curve, report.radii, report.timings):
        with pytest.raises(InputError, match="holds no"):
            plot(model)
    for source in (daskclust.KMeans(2), Q, tmp_path / "none"):
        with pytest.raises(InputError):
            report.projection(source)
    with pytest.raises(InputError, match="no model with k = 3"):
        report.sizes(model, k=3)


@pytest.mark.parametrize("span", [(0, 1), (1e6, 1e6 + 0.01), (-3e-9, 2e-9), (0, 4e18), (4_100_000, 4_103_000)])
def test_ticks_are_few_and_their_labels_differ(span):
    ticks = Axis(*span).ticks(6)
    assert 2 <= len({label for _, label in ticks}) == len(ticks) <= 7
