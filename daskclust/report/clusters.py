"""Plots of the clusters one by one: how large they are, and what sets each center apart."""

import math

import numpy as np

from daskclust.algorithms.model import Model
from daskclust.errors import counted
from daskclust.report import colors
from daskclust.report.curves import thinned
from daskclust.report.plane import column_name, deviations, sample_of
from daskclust.report.svg import INK, Axis, Chart, Plot
from daskclust.report.text import brief, number

_MOST_BARS = 100
_MOST_LINES, _MOST_COLUMNS = 32, 300
_MOST_WRITTEN = 16
# The deviation, in standard deviations, at which a profile's color is deepest.
_DEEPEST = 2.5


def by_cluster(values: np.ndarray, title: str, unit: str) -> Plot:
    """A bar for each cluster; for many clusters, their values in falling order."""
    k, whole = len(values), values.dtype.kind in "iu"
    note = "Least {}, median {}, most {}.".format(*(number(q, 4) for q in np.quantile(values, [0, 0.5, 1])))
    if k > _MOST_BARS:
        ranks, falling = thinned(k), np.sort(values)[::-1]
        across = Axis(0, k, "clusters, in falling order", whole=True)
        chart = Chart(title, across, Axis.spanning(values, unit, zero=True, whole=whole), note=note)
        chart.line(ranks + 1, falling[ranks])
        return chart.plot()
    marks = [(i, str(i)) for i in range(k)] if k <= 20 else None
    margin = 0.7 + max(0, 4 - k) / 2
    across = Axis(-margin, k - 1 + margin, "cluster", whole=True, marks=marks)
    chart = Chart(title, across, Axis.around(values, unit, zero=True, whole=whole), note=note)
    for i, (value, color) in enumerate(zip(values, colors.palette(k), strict=True)):
        # A rare cluster is the one worth seeing, so its bar never vanishes.
        height = max(value, chart.y.high / 150) if value else 0
        chart.box((i - 0.4, i + 0.4), (0, height), colors.css(color), f"cluster {i}: {number(value)}")
    return chart.plot()


def profiles(model: Model, sizes: np.ndarray | None) -> Plot:
    """Centers against columns, colored by their distance from the column's mean in standard deviations."""
    k, width = model.centers.shape
    lines = np.arange(k) if sizes is None or k <= _MOST_LINES else np.argsort(-sizes, kind="stable")
    lines = lines[:_MOST_LINES]
    mean, rows = deviations(*sample_of(model))
    spread = np.linalg.norm(rows, axis=0)
    varies = spread > 1e-12 * np.abs(mean)
    scores = np.divide(model.centers[lines] - mean, spread, out=np.zeros((len(lines), width)), where=varies)
    columns = np.sort(np.argsort(-np.abs(scores).mean(axis=0), kind="stable")[:_MOST_COLUMNS])
    scores = scores[:, columns] / _DEEPEST

    note = "Color compares a center with the column's mean."
    if len(lines) < k:
        note += f" The {len(lines)} {'first' if sizes is None else 'largest'} of {counted(k, 'cluster')}."
    if len(columns) < width:
        note += f" The {len(columns)} of {width:,} columns where they stand out most."
    written = len(columns) <= _MOST_WRITTEN
    size = (min(960, max(360, 66 * len(columns))), max(48, len(lines) * (24 if len(lines) <= 12 else 16)))
    named = range(0, len(columns), math.ceil(len(columns) / (size[0] / 24)))
    names = [(i, column_name(model, columns[i], 24)) for i in named]
    slant = 7 * max(len(name) for _, name in names) > size[0] / len(names)
    across = Axis(-0.5, len(columns) - 0.5, "column" if model.features.names is None else "", marks=names)
    up = Axis(len(lines) - 0.5, -0.5, "cluster", marks=[(i, str(line)) for i, line in enumerate(lines)])
    chart = Chart("Center profiles", across, up, note=note, size=size, grid=False, slant=slant)
    chart.image(colors.diverging(scores))
    if written:
        for (i, j), score in np.ndenumerate(scores):
            words, ink = (
                brief(float(model.centers[lines[i], columns[j]])),
                "white" if abs(score) > 0.75 else INK,
            )
            chart.text(float(chart.px(j)), float(chart.py(i)) + 4, words, fill=ink)
    keys = {-2: "−2", -1: "−1", 0: "0", 1: "+1", 2: "+2 standard deviations"}
    chart.legend([(colors.css(colors.diverging(np.array(z / _DEEPEST))), keys[z]) for z in keys], size[0])
    return chart.plot()
