"""A model's coreset and centers, laid on a plane."""

from typing import NamedTuple

import numpy as np

from daskclust.algorithms.model import Model, Preview
from daskclust.errors import counted
from daskclust.report import colors
from daskclust.report.svg import INK, Axis, Chart, Plot
from daskclust.report.text import printable

_MOST_NUMBERED = 24
_GRAY = "#7d9cc0"
_BINS = 110
# Means and axes only have to show the data well, so this many values and iterations settle them.
_MOST_VALUES, _SPARE_AXES, _ITERATIONS = 1 << 20, 6, 3


class Plane(NamedTuple):
    points: np.ndarray
    centers: np.ndarray
    names: list[str]


def sample_of(model: Model) -> Preview:
    """The rows that stand for the data: the model's preview, or else its centers."""
    if model.preview is None or not model.preview.weights.any():
        return Preview(model.centers, np.ones(len(model.centers)))
    return model.preview


def deviations(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, and rows whose squares add up to each column's variance."""
    kept = np.flatnonzero(weights)[:: max(1, points.size // _MOST_VALUES)]
    rows, shares = points[kept].astype(np.float64), weights[kept] / weights[kept].sum()
    mean = shares @ rows
    return mean, (rows - mean) * np.sqrt(shares)[:, None]


def column_name(model: Model, column: int, most: int) -> str:
    names = model.features.names
    return str(column) if names is None else printable(names[column], most)


def flatten(model: Model) -> Plane:
    """One or two columns as they are, and more along their principal axes, in the units of the distances."""
    points, weights = sample_of(model)
    if (width := model.features.size) <= 2:
        prefix = "column " if model.features.names is None else ""
        return Plane(points, model.centers, [prefix + column_name(model, c, 40) for c in range(width)])
    points, centers = model.scaling.apply(points), model.scaled_centers()
    mean, rows = deviations(points, weights)
    axes, explained = _principal_axes(rows)
    names = [f"principal axis {i} ({share:.0%} of the variance)" for i, share in enumerate(explained, 1)]
    mean, axes = mean.astype(centers.dtype), axes.astype(centers.dtype)
    # In slabs, since a centered copy of many wide centers would be large.
    slabs = [(centers[i : i + 256] - mean) @ axes for i in range(0, len(centers), 256)]
    return Plane((points - mean) @ axes, np.vstack(slabs), names)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two leading right singular vectors, by subspace iteration, and their shares of the variance."""
    rows = np.vstack([rows / (np.abs(rows).max() or 1), np.zeros(rows.shape[1])])
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], 2 + _SPARE_AXES))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(rows.T @ (rows @ basis)).Q
    _, spread, turn = np.linalg.svd(rows @ basis, full_matrices=False)
    axes = basis @ turn[:2].T
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    return axes, spread[:2] ** 2 / (np.vdot(rows, rows) or 1)


def projection(model: Model) -> Plot:
    """The centers over the coreset: dots in their clusters' colors, or for one column a histogram."""
    points, centers, names = flatten(model)
    weights, k = sample_of(model).weights, len(centers)
    labels, shades = _clusters(model)
    everything = np.vstack([points, centers])
    across = Axis.around(everything[:, 0], names[0])
    if len(names) == 1:
        return _histogram(across, points[:, 0], weights, labels, shades, centers[:, 0])
    note = counted(k, "center")
    if model.preview is not None:
        note += f" and {counted(len(points), 'weighted point')}; larger dots weigh more"
    up = Axis.around(everything[:, 1], names[1])
    chart = Chart("Coreset and centers", across, up, note=note + ".", size=(440, 330), grid=False)
    base = 3.2 if len(points) > 500 else 5.0
    sizes = base * np.sqrt(2) ** np.log2(np.maximum(weights / weights.mean(), 0.25)).clip(-1, 3).round()
    for label in np.unique(labels):
        for size in np.unique(sizes[labels == label]):
            alike = points[(labels == label) & (sizes == size)]
            chart.dots(alike[:, 0], alike[:, 1], shades[label], float(size), 0.55)
    if k > _MOST_NUMBERED:
        chart.dots(centers[:, 0], centers[:, 1], INK, float(np.clip(60 / k**0.5, 1.1, 6)), 0.85)
        return chart.plot()
    _number(chart, centers, shades)
    return chart.plot()


def _number(chart: Chart, centers: np.ndarray, shades: list[str]) -> None:
    """A numbered ring on each center; where that would hide another, on a line that leads to it."""
    places = chart.px(centers[:, 0]) + 1j * chart.py(centers[:, 1])
    turns = np.arange(120)
    spiral = 9 * np.sqrt(turns) * np.exp(2.4j * turns)
    rings: list[complex] = []
    for place in places:
        clear = (np.abs((place + spiral)[:, None] - np.array(rings)) > 17).all(axis=1)
        rings.append(place + spiral[clear.argmax()])
        if clear.argmax():
            ends = f"M{place.real:.1f} {place.imag:.1f}L{rings[-1].real:.1f} {rings[-1].imag:.1f}"
            chart.add("path", d=ends, stroke=INK)
    for i, ring in enumerate(rings):
        x, y, shade = ring.real, ring.imag, shades[i % len(shades)]
        chart.add("circle", f"cluster {i}", cx=x, cy=y, r=8.5, fill="white", stroke=shade, stroke_width=2)
        chart.text(x, y + 3.5, str(i), fill=INK, font_size=10 if i < 10 else 8.5, font_weight=600)


def _clusters(model: Model) -> tuple[np.ndarray, list[str]]:
    """A label for each sample point and a color for each label: one for all where more would not help."""
    points, centers, metric = sample_of(model).points, model.scaled_centers(), model.settings.goal.metric
    # A saved model does not hold a user's metric function.
    if len(centers) > colors.MOST_DISTINCT or metric.function:
        return np.zeros(len(points), int), [_GRAY]
    rows = np.array(model.scaling.apply(points), centers.dtype, order="C")
    return metric.nearest(rows, centers).labels, [colors.css(color) for color in colors.palette(len(centers))]


def _histogram(
    across: Axis,
    x: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    shades: list[str],
    centers: np.ndarray,
) -> Plot:
    table = np.zeros((_BINS, len(shades)))
    np.add.at(table, ((across.share(x) * _BINS).astype(int), labels), 100 * weights / weights.sum())
    heights, edges = table.sum(axis=1), np.linspace(across.low, across.high, _BINS + 1)
    up = Axis(-0.07 * heights.max(), 1.05 * heights.max(), "% of the weight")
    chart = Chart("Coreset and centers", across, up, note="Each dot marks a center.")
    for i in np.flatnonzero(heights):
        chart.box((edges[i], edges[i + 1]), (0, heights[i]), shades[table[i].argmax()])
    chart.dots(centers, np.full(len(centers), up.low / 2), INK, 7 if len(centers) <= _MOST_NUMBERED else 3)
    return chart.plot()
