"""Recorded results as one Markdown page: a verdict on each target, then every figure."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.plots import plot_race
from benchmarks.results import Entry, Races, Verdict, races_of
from benchmarks.suites import SUITES

Lines = list[dict[str, Any]]

_HEADINGS = {"seconds": "Seconds", "to_labels": "Seconds to labels", "peak_bytes": "Peak MB"}
_PREFACE = """\
Each contender runs in a process of its own, after a warm-up that leaves out imports and compiling. Times
from a store include reading it from the page cache. Figures are medians over the seeds that finished; a
slow peer runs fewer seeds. Seconds to labels add the first seed's labelling to the median fit. Costs are
recomputed from the centers on all rows, in float64. "Over" marks a contender that was stopped at its cap, which
bounds its time and leaves its cost unknown. A target is met when the measured figure is at most the limit.
Times under 0.1 s vary by about a fifth from run to run. Where several commands are listed below, a contender's
figures are from the last that ran it. The peers' settings are in the `benchmarks` folder's README."""


def write_report(results: Path, page: Path, scale: float) -> Counter[str]:
    """Write ``page``, and its plots in a folder of the same name. Returns the count of each verdict."""
    lines = [json.loads(line) for line in results.read_text(encoding="utf-8").splitlines()]
    lines = [line for line in lines if line["scale"] == scale]
    sections, totals, overview = [], Counter[str](), []
    for name, suite in SUITES.items():
        mine = [line for line in lines if line["suite"] == name]
        races = races_of(_of_kind(mine, "result"))
        checks = {(line["workload"], line["target"]): line for line in _of_kind(mine, "check")}
        verdicts = [Verdict(*key, line["measured"], line["limit"]) for key, line in checks.items()]
        verdicts += suite.verdicts(races) if suite.verdicts else []
        if not races and not verdicts:
            continue
        counts = Counter(verdict.status for verdict in verdicts)
        totals += counts
        tally = [counts[status] if verdicts else "" for status in ("met", "missed", "undecided")]
        overview.append([f"[{suite.title}](#{suite.title.lower().replace(' ', '-')})", f"`{name}`", *tally])
        inputs = {line["workload"]: line["text"] for line in _of_kind(mine, "input")}
        sections += [f"## {suite.title}", suite.about]
        if name == "workloads":
            sections += _by_workload(races, verdicts, inputs, page)
        elif name == "surface":
            sections.append(_seconds_table(races))
        else:
            sections += [_verdict_table(verdicts), _figure_table(races, inputs)]
    top = [_table(["Section", "Suite", "Targets met", "Missed", "Undecided"], overview), *_provenance(lines)]
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text("\n\n".join(filter(None, ["# Benchmarks", _PREFACE, *top, *sections])) + "\n", "utf-8")
    return totals


def _of_kind(lines: Lines, kind: str) -> Lines:
    return [line for line in lines if line["kind"] == kind]


def _provenance(lines: Lines) -> Iterator[str]:
    runs = _of_kind(lines, "run")
    for fact in ("hardware", "versions"):
        yield f"{fact.capitalize()}: {'; '.join(dict.fromkeys(run[fact] for run in runs))}."
    yield "\n".join(["```text", *dict.fromkeys(run["command"] for run in runs), "```"])


def _by_workload(races: Races, verdicts: list[Verdict], inputs: dict[str, str], page: Path) -> Iterator[str]:
    for workload, race in races.items():
        title = f"{workload} ({inputs[workload]})"
        yield f"### {title}"
        if any(entry.get("cost") for entry in race.values()):
            image = page.with_suffix("") / f"{workload}.svg"
            plot_race(race, title, image)
            yield f"![Cost against time on {workload}]({page.stem}/{image.name})"
        yield _figure_table({workload: race}, None)
        yield _verdict_table([verdict for verdict in verdicts if verdict.workload == workload], False)


def _verdict_table(verdicts: list[Verdict], with_workload: bool = True) -> str:
    rows = [
        [
            v.workload,
            v.target,
            "never" if v.measured == float("inf") else "under " * v.is_bound + _number(v.measured, 4),
            _number(v.limit, 4),
            "**missed**" if v.status == "missed" else v.status,
            v.note,
        ][not with_workload :]
        for v in verdicts
    ]
    return _table(["Input", "Target", "Measured", "Limit", "Verdict", "Note"][not with_workload :], rows)


def _figure_table(races: Races, inputs: dict[str, str] | None) -> str:
    """A row for each contender on each workload; the workload is named unless ``inputs`` is None."""
    entries = [entry for race in races.values() for entry in race.values()]
    found = [name for entry in entries for name, value in entry.figures.items() if not isinstance(value, list)]
    figures = list(dict.fromkeys([*(name for name in _HEADINGS if name in found), *found]))
    headings = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in figures]
    rows = []
    for workload, race in races.items():
        label = f"{workload} ({inputs[workload]})" if inputs and workload in inputs else workload
        for i, entry in enumerate(race.values()):
            cells = [_cell(entry, name) for name in figures]
            note = (entry.error or "").partition("\n")[0][:80]
            rows.append(["" if i else label, entry.name, *cells, entry.n_seeds or "", note][inputs is None :])
    return _table(["Input", "Contender", *headings, "Seeds", "Failure"][inputs is None :], rows)


def _seconds_table(races: Races) -> str:
    """A row for each workload, and a column for each contender."""
    names = list(dict.fromkeys(name for race in races.values() for name in race))
    rows = [
        [f"`{workload}`", *("failed" if race[name].error else _cell(race[name], "seconds") for name in names)]
        for workload, race in races.items()
    ]
    return _table(["Call", *names], rows)


def _cell(entry: Entry, figure: str) -> str:
    if entry.capped and figure == "seconds":
        return f"over {entry.figures['seconds']:g}"
    value = entry.get(figure)
    if figure == "peak_bytes" and value:
        return f"{value / 1e6:,.0f}"
    return _number(value, 3 if figure in _HEADINGS else 5)


def _number(value: Any, digits: int) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "" if value is None else str(value)


def _table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """A Markdown table without the columns that are empty; no text at all if there are no rows."""
    used = [i for i in range(len(headings)) if any(row[i] != "" for row in rows)]

    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    body = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(line(row[i] for i in used) for row in body)
