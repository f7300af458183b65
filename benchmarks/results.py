"""Recorded results, reduced to one entry for each contender, and the verdicts drawn from them."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

_BOOKKEEPING = {"kind", "run", "suite", "scale", "workload", "contender", "seed", "capped", "error"}


@dataclass(frozen=True)
class Entry:
    """One contender on one workload: the median over its seeds of each number."""

    name: str
    figures: dict[str, Any]
    n_seeds: int
    capped: bool
    error: str | None

    @classmethod
    def of(cls, lines: list[dict[str, Any]]) -> "Entry":
        """A seed that was capped or failed counts only if no seed finished."""
        finished = [line for line in lines if not (line["capped"] or line["error"])]
        used = finished or lines
        figures = {}
        for name in (name for name in used[0] if name not in _BOOKKEEPING):
            values = [line[name] for line in used if line.get(name) is not None]
            if values:
                is_number = type(values[0]) in (int, float)
                figures[name] = statistics.median(values) if is_number else values[0]
        if extra := [line["to_labels"] - line["seconds"] for line in used if "to_labels" in line]:
            figures["to_labels"] = figures["seconds"] + statistics.median(extra)
        error = next((line["error"] for line in lines if line["error"]), None)
        return cls(used[0]["contender"], figures, len(finished), used[0]["capped"], error)

    @property
    def ours(self) -> bool:
        return self.name.startswith("daskclust")

    def get(self, figure: str) -> Any:
        """A figure, or None without a finished seed."""
        return self.figures.get(figure) if self.n_seeds else None


ABSENT = Entry("", {}, 0, False, None)


class Race(dict[str, Entry]):
    """The entries of one workload by contender; one that was not run is `ABSENT`."""

    def __missing__(self, contender: str) -> Entry:
        return ABSENT


Races = dict[str, Race]
"""One suite's results, by workload."""


def races_of(lines: Iterable[dict[str, Any]]) -> Races:
    """Group one suite's result lines, keeping each contender's latest run."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for line in lines:
        group = groups[line["workload"], line["contender"]]
        if group and group[0]["run"] != line["run"]:
            group.clear()
        group.append(line)
    races: Races = {}
    for (workload, contender), group in groups.items():
        races.setdefault(workload, Race())[contender] = Entry.of(group)
    return races


class Verdict(NamedTuple):
    workload: str
    target: str
    measured: float | None
    limit: float
    note: str = ""
    is_bound: bool = False
    """The true figure is lower than ``measured``, since the peer was stopped at the cap."""

    @property
    def status(self) -> str:
        if self.measured is not None and self.measured <= self.limit:
            return "met"
        return "undecided" if self.measured is None or self.is_bound else "missed"


def ratio(workload: str, target: str, ours: Entry, theirs: Entry, figure: str, limit: float) -> Verdict:
    """The verdict on ``ours`` over ``theirs`` in one figure. A capped entry bounds its time, and no more."""
    timed = figure == "seconds"
    top = ours.figures["seconds"] if timed and ours.capped else ours.get(figure)
    bottom = theirs.figures["seconds"] if timed and theirs.capped else theirs.get(figure)
    note = " and ".join(f"{entry.name} hit the cap" for entry in (ours, theirs) if entry.capped)
    if top is None or not bottom or (ours.capped and (theirs.capped or top / bottom <= limit)):
        return Verdict(workload, target, None, limit, note)
    return Verdict(workload, target, top / bottom, limit, note, theirs.capped)
