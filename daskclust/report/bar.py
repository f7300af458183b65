"""The progress bar, for a terminal, a log or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from daskclust.errors import counted
from daskclust.passes.events import Event, PassFinished, Sink
from daskclust.report.status import Snapshot, Status
from daskclust.report.text import brief, duration, number, printable

_MOST_LINES = 10


@contextmanager
def progress_bar(console: Console | None = None) -> Iterator[Sink]:
    """Draw the events sent to the sink that this yields: on ``console``, or else on standard error."""
    console, status = console or Console(stderr=True), Status()
    if console.is_jupyter:
        from IPython.display import HTML, display

        from daskclust.report.html import render

        handle = display(HTML(""), display_id=True)
        with status.shown(lambda now: handle.update(HTML(render("bar.html", run=now))), 0.25) as sink:
            yield sink
    elif console.is_terminal and not console.is_dumb_terminal:
        # Output that is piped to a file must go on reaching that file.
        live = Live(console=console, auto_refresh=False, redirect_stdout=sys.stdout.isatty())
        with live, status.shown(lambda now: live.update(_table(now), refresh=True), 0.1) as sink:
            yield sink
    else:

        def log(event: Event) -> None:
            status(event)
            if isinstance(event, PassFinished):
                phase = [each for each in status.snapshot()["phases"] if each["name"] == event.phase][-1]
                line = f"{_title(phase)}: {counted(phase['blocks'], 'block')} in {duration(event.seconds)}"
                console.out(", ".join(filter(None, [line, speed(phase), value(phase)])), highlight=False)

        yield log


def speed(phase: Snapshot) -> str:
    return "" if phase["rate"] is None else f"{brief(phase['rate'])} rows/s"


def value(phase: Snapshot) -> str:
    return f"{phase['measure']} {number(phase['curve'][-1][1], 5)}" if phase["curve"] else ""


def timing(phase: Snapshot) -> str:
    """The time left while blocks are being read, and the time spent otherwise."""
    if phase["left"] is not None:
        return f"{duration(phase['left'])} left"
    return duration(phase["seconds"]) if phase["passes"] else ""


def _title(phase: Snapshot) -> str:
    return printable(phase["name"]) + (f" (pass {phase['passes']})" if phase["passes"] > 1 else "")


def _table(now: Snapshot) -> Table:
    figures = [Column(justify="right", no_wrap=True) for _ in range(3)]
    table = Table.grid(Column(no_wrap=True), Column(), *figures, Column(no_wrap=True), padding=(0, 1))
    for phase in now["phases"][-_MOST_LINES:]:
        solving = phase["running"] and phase["done"] == phase["blocks"] and now["state"] == "running"
        table.add_row(
            Text(_title(phase), "bold" if phase["running"] else ""),
            ProgressBar(phase["blocks"], phase["done"], 20, pulse=solving) if phase["passes"] else "",
            f"{phase['done']:,}/{phase['blocks']:,}" if phase["passes"] else "",
            speed(phase),
            timing(phase),
            value(phase),
        )
    return table
