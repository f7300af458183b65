"""``report.html``: one file, with no script and nothing to fetch."""

import os
from typing import Any, NamedTuple

import numpy as np

from daskclust.errors import counted
from daskclust.io.places import Place
from daskclust.report import clusters, curves
from daskclust.report.html import render
from daskclust.report.plane import projection
from daskclust.report.raster import label_map
from daskclust.report.subjects import Subject, subject_of
from daskclust.report.svg import Plot
from daskclust.report.text import duration, number

_MOST_LINES = 200
_OBJECTIVES = {"kmeans": "k-means", "kmedian": "k-median", "kcenter": "k-center"}
_COSTS = {
    "kmeans": "The cost is the weighted sum of squared distances from each row to its center.",
    "kmedian": "The cost is the weighted sum of distances from each row to its center.",
    "kcenter": "The radius is the largest distance from a row to its center.",
}


class Table(NamedTuple):
    title: str
    head: list[str]
    lines: list[list[str]]
    marked: int | None = None


class Section(NamedTuple):
    """One run, or one step of a workflow."""

    title: str
    about: list[str]
    figures: dict[str, str]
    meaning: str
    notes: list[str]
    cards: list[Plot | Table]


def render_report(folder: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> str:
    """The report of a finished run folder. Only the folder is read, never the input."""
    subject = subject_of(folder, storage_options=storage_options)
    steps = {
        name: _section(subject_of(Place.of(folder).child(name).url, storage_options=storage_options))
        for name in subject.summary.get("steps", ())
    }
    return render("report.html", top=_section(subject), steps=steps, version=subject.summary["version"])


def _section(subject: Subject) -> Section:
    summary = subject.summary
    source = summary.get("input") or []
    about = [", ".join([source] if isinstance(source, str) else source)]
    about += [f"{summary['metric']} metric"] if summary.get("metric") else []
    if subject.model:
        settings = subject.model.settings
        about += ["standardized columns"] * bool(settings.standardize)
        about += [f"effort {settings.effort}", f"seed {settings.seed}"]
    about += ["resumed"] * bool(summary.get("resumed"))
    notes = list(summary.get("notes", ()))
    return Section(
        _title(subject),
        list(filter(None, about)),
        _figures(subject),
        _meaning(subject),
        notes,
        _cards(subject),
    )


def _title(subject: Subject) -> str:
    summary = subject.summary
    if subject.model:
        objective, k = _OBJECTIVES[subject.model.settings.objective], len(subject.model.centers)
        if "table" in summary:
            return f"{objective} sweep over {counted(len(summary['table']), 'value')} of k"
        if summary.get("kind") == "predict":
            return f"Labels from a {objective} model with {counted(k, 'cluster')}"
        return f"{objective} with {counted(k, 'cluster')}"
    if "n_selected" in summary:
        return f"Farthest-first selection of {counted(summary['n_selected'], 'row')}"
    if "steps" in summary:
        return f"Workflow of {counted(len(summary['steps']), 'step')}"
    return "Diameter" if "upper" in summary else "Ingest"


def _bounds(subject: Subject) -> dict[str, float]:
    """The result and what is proven about it."""
    summary = subject.summary
    if "upper" in summary:
        names = {"lower": "Farthest pair found", "upper": "Diameter is at most"}
    else:
        names = {
            "cost": subject.measure.capitalize(),
            "lower_bound": "Optimum is at least",
            "radius": "Radius",
        }
        if summary.get("cost") is None:
            names["upper_bound"] = f"{subject.measure.capitalize()} is at most"
    return {name: summary[key] for key, name in names.items() if summary.get(key) is not None}


def _figures(subject: Subject) -> dict[str, str]:
    summary = subject.summary
    figures = {"Suggested k": number(summary["suggested_k"])} if "table" in summary else {}
    figures |= {name: number(value) for name, value in _bounds(subject).items()}
    counts = {
        "Rows": summary.get("n_rows"),
        "Columns": subject.model and subject.model.features.size,
        "Rows left out": summary.get("n_omitted"),
        "Outliers": summary.get("n_outliers"),
        "Passes": summary.get("passes"),
    }
    figures |= {name: f"{count:,}" for name, count in counts.items() if count}
    if summary.get("seconds"):
        figures["Time in passes"] = duration(sum(summary["seconds"].values()))
    return figures


def _meaning(subject: Subject) -> str:
    summary = subject.summary
    if "upper" in summary:
        pair = "Rows {:,} and {:,}".format(*summary["indices"])
        if summary["upper"] == summary["lower"]:
            return f"{pair} are the farthest apart: the diameter is exact."
        return f"{pair} are the farthest apart of those found. The diameter is at least their distance."
    if not subject.model:
        return ""
    words = _COSTS[subject.model.settings.objective]
    if summary.get("n_outliers"):
        words += " Outliers do not count."
    if summary.get("kind") == "predict":
        return f"{words} Figures describe the rows that were labelled; the coreset is that of the fit."
    if "table" in summary:
        words += " Figures and clusters are those of the suggested k."
    if summary.get("lower_bound") and summary.get("cost"):
        ratio = np.ceil(100 * summary["cost"] / summary["lower_bound"]) / 100
        return f"{words} The result is proven to be at most {ratio:,.2f} times the optimum."
    return words if summary.get("lower_bound") is not None else f"{words} This fit proves no bound on the optimum."


def _cards(subject: Subject) -> list[Plot | Table]:
    summary, model, tally, measure = subject.summary, subject.model, subject.tally, subject.measure
    cards: list[Plot | Table] = []
    if "table" in summary:
        table, k = summary["table"], summary["suggested_k"]
        cards += [curves.sweep_curve(table, k, column, measure) for column in ("cost", "silhouette", "smallest")]
        lines = [[_cell(row[key]) for key in ("k", "cost", "silhouette", "smallest")] for row in table]
        head = ["k", measure.capitalize(), "Silhouette", "Smallest cluster"]
        cards.append(Table("Every k", head, lines, [row["k"] for row in table].index(k)))
    if model:
        if raster := subject.raster():
            cards.append(label_map(*raster, model))
        cards.append(projection(model))
        if tally is not None:
            cards.append(_cluster_table(subject))
            cards.append(clusters.by_cluster(tally.sizes, "Cluster sizes", "rows"))
            cards.append(clusters.by_cluster(tally.costs, f"{measure.capitalize()} by cluster", measure))
        cards.append(clusters.profiles(model, subject.sizes()))
    if subject.radii is not None and subject.indices is not None and len(subject.radii):
        picks = zip(subject.indices[:_MOST_LINES], subject.radii, strict=False)
        lines = [[f"{pick:,}", f"{row:,}", _cell(radius)] for pick, (row, radius) in enumerate(picks)]
        title = "Picks" if len(lines) == len(subject.radii) else f"The first {len(lines)} picks"
        cards += [curves.radii(subject.radii), Table(title, ["Rank", "Row", "Radius after it"], lines)]
    if len(bounds := {name: value for name, value in _bounds(subject).items() if np.isfinite(value)}) > 1:
        sought = "diameter" if "upper" in summary else f"best possible {measure}"
        cards.append(curves.interval("Bounds", f"The {sought} lies between the ends of these bars.", bounds))
    if summary.get("seconds"):
        cards.append(curves.timings(summary["seconds"], "step" if "steps" in summary else "phase"))
    return cards


def _cluster_table(subject: Subject) -> Table:
    assert subject.tally is not None
    sizes, costs, nearest = subject.tally.sizes, subject.tally.costs, subject.tally.nearest
    shown, title, total = np.arange(len(sizes)), "Clusters", max(1, sizes.sum())
    if len(sizes) > _MOST_LINES:
        order, half = np.argsort(-sizes, kind="stable"), _MOST_LINES // 2
        shown, title = np.r_[order[:half], order[-half:]], f"The {half} largest and {half} smallest clusters"
    lines = [
        [
            str(i),
            f"{sizes[i]:,}",
            f"{sizes[i] / total:.2%}",
            _cell(costs[i]),
            f"{nearest[i]:,}" * bool(sizes[i]),
        ]
        for i in shown
    ]
    return Table(title, ["Cluster", "Rows", "Share", subject.measure.capitalize(), "Nearest row"], lines)


def _cell(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else number(value)
