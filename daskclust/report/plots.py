"""The report's plots one at a time, for notebooks."""

import os
from typing import Any, TypeVar

from daskclust.algorithms.settings import check_choice
from daskclust.errors import InputError
from daskclust.io.places import Place
from daskclust.report import clusters, curves, plane, raster
from daskclust.report.page import render_report
from daskclust.report.subjects import subject_of
from daskclust.report.svg import Plot

T = TypeVar("T")
Options = dict[str, Any] | None


def sizes(source: Any, *, k: int | None = None, storage_options: Options = None) -> Plot:
    """The rows in each cluster. An estimator that has not counted them yet makes one pass to do so."""
    counts = subject_of(source, k, storage_options).sizes()
    return clusters.by_cluster(_held(counts, "cluster sizes"), "Cluster sizes", "rows")


def profiles(source: Any, *, k: int | None = None, storage_options: Options = None) -> Plot:
    """Each center against the mean of each column. The data are not read."""
    subject = subject_of(source, k, storage_options)
    return clusters.profiles(_held(subject.model, "centers"), subject.tally and subject.tally.sizes)


def projection(source: Any, *, k: int | None = None, storage_options: Options = None) -> Plot:
    """The coreset and the centers in two dimensions. The data are not read."""
    return plane.projection(_held(subject_of(source, k, storage_options).model, "centers"))


def label_map(source: Any, *, storage_options: Options = None) -> Plot:
    """The labels of a raster. A run folder has them stored; an estimator computes its lazy ``labels_``."""
    subject = subject_of(source, None, storage_options)
    labels = _held(subject.raster(), "labels of two or more dimensions")
    return raster.label_map(*labels, _held(subject.model, "centers"))


def sweep_curve(source: Any, column: str = "cost", *, storage_options: Options = None) -> Plot:
    """``"cost"``, ``"silhouette"`` or ``"smallest"`` against k, for a sweep or its run folder."""
    check_choice("column", column, ("cost", "silhouette", "smallest"))
    subject = subject_of(source, None, storage_options)
    table = _held(subject.summary.get("table"), "sweep")
    return curves.sweep_curve(table, subject.summary["suggested_k"], column, subject.measure)


def radii(source: Any, *, storage_options: Options = None) -> Plot:
    """The radius after each pick, for the result of ``farthest_first`` or the run folder of ``select``."""
    values = subject_of(source, None, storage_options).radii
    return curves.radii(_held(values if values is not None and len(values) else None, "picks"))


def timings(source: Any, *, storage_options: Options = None) -> Plot:
    """The time that each phase took, for a run folder."""
    return curves.timings(_held(subject_of(source, None, storage_options).summary.get("seconds") or None, "times"))


def write_report(folder: str | os.PathLike[str], *, storage_options: Options = None) -> str:
    """Write ``report.html`` into a run folder, such as one from ``model.write``, and return its path."""
    place = Place.of(folder, storage_options).child("report.html")
    place.write(render_report(folder, storage_options).encode())
    return str(place)


def _held(value: T | None, what: str) -> T:
    if value is None:
        raise InputError(f"This source holds no {what} to plot. Pass a result or a run folder that does.")
    return value
