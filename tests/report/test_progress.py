"""The state folded from events, and the bar that draws it."""

import io
import json

import numpy as np
import pytest
from rich.console import Console

import daskclust
from daskclust import report
from daskclust.passes import watching
from daskclust.passes.events import (
    BlockDone,
    Improved,
    PassFinished,
    PassStarted,
    StepFinished,
    StepPlanned,
    StepStarted,
)
from daskclust.report.bar import progress_bar
from daskclust.report.status import Status
from daskclust.report.text import brief, number


def test_speed_and_time_left_ignore_resumed_and_repeated_blocks():
    now = [0.0]
    status = Status(lambda: now[0])
    status(PassStarted("kmeans-summarise", 10, n_resumed=4))
    now[0] = 4.0
    for index in (4, 5, 5):
        status(BlockDone("kmeans-summarise", index, 1000))
    [phase] = status.snapshot()["phases"]
    assert (phase["done"], phase["rate"], phase["left"]) == (6, 500, 8)


def test_a_pass_that_reads_no_rows_has_no_speed():
    status = Status()
    status(PassStarted("write-labels", 2))
    status(BlockDone("write-labels", 0, 0))
    assert status.snapshot()["phases"][0]["rate"] is None


def test_passes_of_one_name_share_a_line_and_a_curve_of_bounded_length():
    status = Status()
    for i in range(2000):
        status(PassStarted("kcenter-repair", 1))
        status(Improved("kcenter-repair", np.float32(2000 - i)))
        status(PassFinished("kcenter-repair", 0.5))
    status(Improved("kcenter-repair", np.inf))
    [phase] = json.loads(json.dumps(status.snapshot()))["phases"]
    assert (phase["passes"], phase["seconds"], phase["measure"]) == (2000, 1000, "radius")
    assert len(phase["curve"]) <= 256
    assert (phase["curve"][0], phase["curve"][-1]) == ([1, 2000], [2000, 1])


@pytest.mark.parametrize(("error", "state"), [(OSError, "failed"), (KeyboardInterrupt, "interrupted")])
def test_the_last_snapshot_says_which_step_ended_the_run(error, state):
    shown = []
    with pytest.raises(error), Status().shown(shown.append, 60) as sink:
        for event in (*map(StepPlanned, "abc"), StepStarted("a"), StepFinished("a"), StepStarted("b")):
            sink(event)
        raise error
    assert [step["state"] for step in shown[-1]["steps"]] == ["finished", state, "waiting"]


@pytest.mark.parametrize("terminal", [True, False])
def test_the_bar_shows_each_pass_and_its_cost(terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    with progress_bar(Console(file=screen, force_terminal=terminal, width=100)) as sink:
        sink(PassStarted("kmeans-summarise", 2))
        sink(BlockDone("kmeans-summarise", 0, 10))
        sink(Improved("kmeans-summarise", 12.5))
        sink(PassFinished("kmeans-summarise", 1.5))
    for words in ("kmeans-summarise", "2/2" if terminal else "2 blocks", "1.50 s", "rows/s", "cost 12.5"):
        assert words in screen.getvalue()
    assert ("\x1b" in screen.getvalue()) == terminal


def test_the_estimators_bar_is_opt_in_and_leaves_other_watchers_watching(make_store, Q, capsys):
    store, events = make_store(Q, (4, 2)), []
    with watching(events.append), report.progress():
        daskclust.KMeans(2, random_state=0).fit(store)
    shown = capsys.readouterr()
    assert events[0].phase in shown.err
    assert not shown.out
    daskclust.KMeans(2, random_state=0).fit(store)
    assert not capsys.readouterr().err


def test_numbers_read_well_at_any_size():
    values = [0, -0.0, 0.25, 1234, 999_999, -12_345_678, 2e-9, 3e20]
    assert [brief(v) for v in values] == ["0", "0", "0.25", "1,234", "1M", "-12.3M", "2e-09", "3e+20"]
    assert [number(v) for v in (16.0, 1234.5678, 12_345_678.9, 3e20)] == [
        "16",
        "1,234.57",
        "12,345,679",
        "3e+20",
    ]
