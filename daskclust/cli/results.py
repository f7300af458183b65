"""The short tables that a command ends with."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dask.utils import format_bytes
from rich import box
from rich.table import Column, Table

from daskclust.cli.terminal import Terminal, plain
from daskclust.estimators.storage import SavedRun, read_run
from daskclust.io.layout import REPORT
from daskclust.report.text import counted, duration, number, printable
from daskclust.workflow.outlook import Outlook
from daskclust.workflow.runner import Outcome, Runner

_MOST_LINES = 12
_CELL = 12
_COSTS = {
    "kmeans": "sum of squared distances",
    "kmedian": "sum of distances",
}

Pairs = list[tuple[str, str]]


def show_outcomes(terminal: Terminal, runner: Runner, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        step, summary, place = outcome.step, outcome.summary, outcome.place
        terminal.say(f"\n{step.title}" + ("" if step.title == step.do else f" ({step.do})"), "bold")
        _show_pairs(terminal, _figures(summary))
        if place and step.do not in ("ingest", "diameter"):
            show = {"sweep": _show_sweep, "select": _show_picks}.get(step.do, _show_clusters)
            show(terminal, read_run(place.url, place.options))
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
    pairs: Pairs = []
    if "n_rows" in found:
        left = [
            f"{found[key]:,} {word}"
            for key, word in (("n_omitted", "omitted"), ("n_outliers", "outliers"))
            if found.get(key)
        ]
        pairs.append(("Rows", f"{found['n_rows']:,}" + (f" ({', '.join(left)})" if left else "")))
    for title, key in (
        ("Columns", "n_features"),
        ("Suggested k" if "table" in found else "Clusters", "n_clusters"),
        ("Picked", "n_selected"),
    ):
        if key in found:
            pairs.append((title, f"{found[key]:,}"))
    if "cost" in found:
        kind = _COSTS.get(found["objective"])
        pairs.append(
            ("Cost", f"{number(found['cost'])} ({kind})") if kind else ("Radius", number(found["cost"]))
        )
    if "lower_bound" in found:
        pairs.append(("Best possible", f"at least {number(found['lower_bound'])}"))
    if "radius" in found:
        pairs.append(("Radius", number(found["radius"])))
    if "lower" in found:
        lower, upper = number(found["lower"]), number(found["upper"])
        pairs.append(("Diameter", lower if lower == upper else f"between {lower} and {upper}"))
        pairs.append(("Farthest found", "rows {} and {}".format(*found["indices"])))
    if found.get("command") in ("kmeans", "kmedian", "kcenter", "sweep"):
        pairs.append(("Seed", str(found["seed"])))
    return [*pairs, ("Passes", f"{found['passes']} in {duration(sum(found['seconds'].values()))}")]


def _show_pairs(terminal: Terminal, pairs: Pairs) -> None:
    for title, text in pairs:
        if text:
            terminal.say(f"  {title:<15}{text}")


def _show_table(
    terminal: Terminal, heads: Sequence[str], lines: Iterable[Sequence[str]], rest: str = ""
) -> None:
    table = Table(
        *(Column(plain(head), justify="right", overflow="fold") for head in heads),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for line in lines:
        table.add_row(*map(plain, line))
    terminal.out.print("", table)
    if rest:
        terminal.say(f"  {rest}")


def _show_clusters(terminal: Terminal, saved: SavedRun) -> None:
    """The largest clusters, with as many columns of their centers as the terminal has room for."""
    (k,) = saved.models
    model, sizes = saved.models[k], saved.tallies[k].sizes
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LINES])
    width = min(model.features.size, max(1, terminal.out.width // (_CELL + 3) - 2))
    names = [
        printable(name, _CELL) for name in (model.features.names or [f"x{i}" for i in range(width)])[:width]
    ]
    lines = (
        [
            str(c),
            f"{sizes[c]:,}",
            f"{sizes[c] / max(1, sizes.sum()):.1%}",
            *(number(v, 4) for v in model.centers[c, :width]),
        ]
        for c in shown
    )
    rest = [
        counted(n, noun)
        for n, noun in ((k - len(shown), "smaller cluster"), (model.features.size - width, "more column"))
        if n
    ]
    _show_table(
        terminal,
        ["cluster", "rows", "share", *names],
        lines,
        f"centers.csv has {' and '.join(rest)}." if rest else "",
    )


def _show_sweep(terminal: Terminal, saved: SavedRun) -> None:
    """The values of k around the suggested one."""
    table, best = saved.summary["table"], saved.summary["suggested_k"]
    at = [line["k"] for line in table].index(best)
    first = max(0, min(at - _MOST_LINES // 2, len(table) - _MOST_LINES))
    lines = (
        [
            f"{'→ ' if line['k'] == best else ''}{line['k']:,}",
            number(line["cost"]),
            "" if line["silhouette"] is None else f"{line['silhouette']:.3f}",
            f"{line['smallest']:,}",
        ]
        for line in table[first : first + _MOST_LINES]
    )
    heads = ["k", "cost", "silhouette", "smallest cluster"]
    _show_table(
        terminal, heads, lines, f"The report has all {len(table):,}." if len(table) > _MOST_LINES else ""
    )


def _show_picks(terminal: Terminal, saved: SavedRun) -> None:
    assert saved.group is not None
    rows, radii = (np.asarray(saved.group[name]) for name in ("indices", "radii"))
    lines = ([str(rank), str(rows[rank]), number(radii[rank])] for rank in range(min(len(rows), _MOST_LINES)))
    rest = f"selected.csv has all {len(rows):,}." if len(rows) > _MOST_LINES else ""
    _show_table(terminal, ["rank", "row", "radius"], lines, rest)
