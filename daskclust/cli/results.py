"""The short tables that a command ends with."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import islice
from typing import Any

import numpy as np
from dask.utils import format_bytes
from rich import box
from rich.table import Column, Table

from daskclust.cli.terminal import Terminal, plain
from daskclust.errors import counted
from daskclust.estimators.storage import read_run
from daskclust.io.layout import REPORT
from daskclust.io.places import Place
from daskclust.report.text import duration, number, printable
from daskclust.workflow.outlook import Outlook
from daskclust.workflow.runner import Outcome, Runner

_MOST_LINES = 12
_CELL = 12
_COSTS = {"kmeans": "sum of squared distances", "kmedian": "sum of distances"}

Pairs = list[tuple[str, str]]


def show_outcomes(terminal: Terminal, runner: Runner, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        step, summary, place = outcome.step, outcome.summary, outcome.place
        terminal.say(f"\n{step.title}" + ("" if step.title == step.do else f" ({step.do})"), "bold")
        _show_pairs(terminal, _figures(summary))
        if place and step.do not in ("ingest", "diameter"):
            show = {"sweep": _show_sweep, "select": _show_picks}.get(step.do, _show_clusters)
            show(terminal, place, summary)
    if runner.place and runner.writes_run_folder:
        terminal.say(f"\nResults: {runner.place}")
        terminal.say(f"Report:  {runner.place.child(REPORT)}")
    elif runner.place:
        terminal.say(f"\nStore: {runner.place}")


def show_outlook(terminal: Terminal, outlook: Outlook) -> None:
    points, expected, settings = outlook.points, outlook.expected, outlook.settings
    tiling, features = points.tiling, points.features
    rows, blocks = "counted by the first pass", counted(tiling.n_blocks, "block")
    if tiling.shape and tiling.edges and points.n_rows:
        rows = f"{points.n_rows:,}" + _dimensions(tiling.dims, tiling.shape)
        rows += f", {format_bytes(points.n_rows * points.n_features * points.dtype.itemsize)} in memory"
        largest = [int(np.diff(edges).max()) for edges in tiling.edges]
        blocks += f" of up to {' × '.join(f'{length:,}' for length in largest)} rows"
    names = features.names or ()
    more = f" and {len(names) - _MOST_LINES:,} more" if len(names) > _MOST_LINES else ""
    terminal.say(points.name, "bold")
    pairs = [
        ("Stored as", outlook.storage),
        ("Rows", rows),
        ("Columns", f"{points.n_features:,} of {points.dtype}" + _dimensions(features.dims, features.shape)),
        ("Names", ", ".join(names[:_MOST_LINES]) + more),
        ("Absent chunks", f"{outlook.absent:,}, which are read as the fill value" if outlook.absent else ""),
        ("Read as", blocks),
    ]
    _show_pairs(terminal, pairs)
    terminal.say(f"\n{settings.objective} with k = {settings.n_clusters:,}, effort {settings.effort}", "bold")
    plan = [
        ("Passes", f"{expected.passes} to fit, and 1 to label"),
        ("Memory", f"about {format_bytes(expected.bytes_per_task)} for each thread"),
        ("Summary", f"up to {format_bytes(expected.summary_bytes)}"),
        ("Rows held", f"{format_bytes(expected.held_bytes)} between passes" if expected.held_bytes else ""),
    ]
    _show_pairs(terminal, plan)
    for note in points.notes:
        terminal.tell(note)


def _dimensions(dims: Sequence[str], shape: Sequence[int]) -> str:
    if tuple(dims) in ((), ("row",), ("feature",)):
        return ""
    return " (" + " × ".join(f"{dim} {size:,}" for dim, size in zip(dims, shape, strict=True)) + ")"


def _figures(summary: dict[str, Any]) -> Pairs:
    """The lines that this summary has something to say for."""
    found = {key: value for key, value in summary.items() if value is not None}
    rows = f"{found['n_rows']:,}"
    rows += f", {found['n_omitted']:,} omitted" if found.get("n_omitted") else ""
    rows += f", {counted(found['n_outliers'], 'outlier')}" if found.get("n_outliers") else ""
    counts = {
        "n_features": "Columns",
        "n_clusters": "Suggested k" if "table" in found else "Clusters",
        "n_selected": "Picked",
    }
    pairs = [("Rows", rows), *((title, f"{found[key]:,}") for key, title in counts.items() if key in found)]
    if found.get("objective") in _COSTS:
        pairs.append(("Cost", f"{number(found['cost'])} ({_COSTS[found['objective']]})"))
    elif (radius := found.get("cost", found.get("radius"))) is not None:
        pairs.append(("Radius", number(radius)))
    if "lower_bound" in found:
        pairs.append(("Best possible", f"at least {_bound(found['lower_bound'], ROUND_FLOOR)}"))
    if "lower" in found:
        lower, upper = found["lower"], found["upper"]
        interval = f"between {_bound(lower, ROUND_FLOOR)} and {_bound(upper, ROUND_CEILING)}"
        pairs.append(("Diameter", number(lower) if number(lower) == number(upper) else interval))
        ids = [", {} {} and {}".format(name, *ends) for name, ends in found.get("ids", {}).items()]
        pairs.append(("Farthest found", "rows {} and {}".format(*found["indices"]) + "".join(ids[:1])))
    if "objective" in found and found["command"] != "predict":
        pairs.append(("Seed", str(found["seed"])))
    return [*pairs, ("Passes", f"{found['passes']} in {duration(sum(found['seconds'].values()))}")]


def _bound(value: float, rounding: str) -> str:
    """Rounded outward, so that what is shown is proven too."""
    return number(float(Context(6, rounding).create_decimal(value)))


def _show_pairs(terminal: Terminal, pairs: Pairs) -> None:
    for title, text in pairs:
        if text:
            terminal.say(f"  {title:<15}{text}")


def _show_table(
    terminal: Terminal, heads: Sequence[str], lines: Iterable[Sequence[str]], rest: str, widest: int | None = None
) -> None:
    table = Table(
        *(Column(plain(head), justify="right", overflow="fold", max_width=widest) for head in heads),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for line in lines:
        table.add_row(*map(plain, line))
    terminal.out.print("", table)
    if rest:
        terminal.say(f"  {rest}")


def _show_clusters(terminal: Terminal, place: Place, summary: dict[str, Any]) -> None:
    """The largest clusters, with as many columns of their centers as the terminal has room for."""
    saved, k = read_run(place.url, place.options), summary["n_clusters"]
    centers, features, sizes = saved.models[k].centers, saved.models[k].features, saved.tallies[k].sizes
    shown, shares = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LINES]), sizes / max(1, sizes.sum())
    width = min(features.size, max(1, terminal.out.width // (_CELL + 3) - 2))
    names = [printable(features.names[i], 3 * _CELL) if features.names else f"feature_{i}" for i in range(width)]
    lines = ([str(c), f"{sizes[c]:,}", f"{shares[c]:.1%}", *(number(v, 4) for v in centers[c, :width])] for c in shown)
    hidden = {"smaller cluster": k - len(shown), "more column": features.size - width}
    rest = " and ".join(counted(n, noun) for noun, n in hidden.items() if n)
    _show_table(terminal, ["cluster", "rows", "share", *names], lines, rest and f"centers.csv has {rest}.", _CELL + 1)


def _show_sweep(terminal: Terminal, place: Place, summary: dict[str, Any]) -> None:
    """The values of k around the suggested one."""
    table, best = summary["table"], summary["suggested_k"]
    at = [line["k"] for line in table].index(best)
    first = max(0, min(at - _MOST_LINES // 2, len(table) - _MOST_LINES))
    # One notation for the whole column keeps the costs comparable at a glance.
    cost = "{:.4e}".format if table[first]["cost"] >= 1e9 else number
    lines = (
        [
            f"{'* ' if line['k'] == best else ''}{line['k']:,}",
            cost(line["cost"]),
            f"{line['silhouette']:.3f}",
            f"{line['smallest']:,}",
        ]
        for line in table[first : first + _MOST_LINES]
    )
    rest = f"sweep.csv has all {len(table):,}." if len(table) > _MOST_LINES else ""
    _show_table(terminal, ["k", "cost", "silhouette", "smallest cluster"], lines, rest)


def _show_picks(terminal: Terminal, place: Place, summary: dict[str, Any]) -> None:
    """The start of selected.csv, whose last column is the radius."""
    if not summary["n_selected"]:
        terminal.tell("Every row is already within the radius of a row that you started from.")
        return
    text = place.child("selected.csv").read().decode("utf-8-sig")
    heads, *picks = islice(csv.reader(io.StringIO(text)), _MOST_LINES + 1)
    lines = ([*(printable(cell, 3 * _CELL) for cell in cells), number(float(radius))] for *cells, radius in picks)
    rest = f"selected.csv has all {summary['n_selected']:,}." if summary["n_selected"] > _MOST_LINES else ""
    _show_table(terminal, heads, lines, rest)
