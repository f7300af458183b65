"""The benchmark harness measures what it says, and never turns a bound into a win."""

import json
import os
import time
from functools import partial

import numpy as np
import pytest

from benchmarks.isolation import measure, measure_each
from benchmarks.kmeans import workload_verdicts
from benchmarks.records import Bench, Case
from benchmarks.results import races_of, ratio


def line(contender, seconds, cost=None, run="a", capped=False):
    fields = {"workload": "w", "contender": contender, "seconds": seconds, "cost": cost}
    return fields | {"run": run, "capped": capped, "error": None}


def test_peak_memory_is_the_childs_own():
    ballast = np.ones(40_000_000)
    idle, busy = measure(os.getpid, 60), measure(partial(exec, "b'x' * 400_000_000", {}), 60)
    assert idle.peak_bytes < ballast.nbytes < busy.peak_bytes


def test_a_capped_call_is_ended_and_not_tried_again():
    done = measure_each([os.getpid, partial(time.sleep, 60), os.getpid], cap=2)
    assert [laps[-1].capped for laps in done] == [False, True]
    with pytest.raises(ProcessLookupError):
        os.kill(done[0][0].value, 0)


def test_a_failure_is_recorded_and_the_other_cases_still_run(tmp_path):
    bench = Bench(tmp_path, tmp_path / "results.jsonl", seeds=(0, 1))
    cases = [Case("bad", partial(divmod, 1)), Case("good", float, lambda value: {"cost": value})]
    bench.contest("ours", cases, warm=int)
    races = races_of(map(json.loads, bench.results.read_text().splitlines()))
    assert "ZeroDivisionError" in races["bad"]["ours"].error
    assert (races["good"]["ours"].n_seeds, races["good"]["ours"].get("cost")) == (2, 0.5)


def test_only_a_contenders_latest_run_counts():
    race = races_of([line("x", 9), line("y", 5), *(line("x", s, run="b") for s in (1, 2, 7))])["w"]
    assert (race["x"].get("seconds"), race["y"].get("seconds")) == (2, 5)


def test_a_capped_peer_bounds_its_time_and_nothing_else():
    race = races_of([line("ours", 1, 5), line("peer", 10, capped=True)])["w"]

    def status(top, bottom, figure, limit):
        return ratio("w", "", race[top], race[bottom], figure, limit).status

    assert status("ours", "peer", "seconds", 0.5) == "met"
    assert status("ours", "peer", "seconds", 0.01) == "undecided"
    assert status("ours", "peer", "cost", 1) == "undecided"
    assert status("peer", "ours", "seconds", 2) == "missed"
    assert status("peer", "ours", "seconds", 20) == "undecided"


@pytest.mark.parametrize(
    ("seconds", "cost", "read", "status"),
    [
        (4, 100, 1, "met"),
        (3, 100, 1, "missed"),
        (3, 100, 1.7, "met"),
        (3, 120, 1, "met"),
        (99, 90, 1, "missed"),
    ],
)
def test_the_quickest_effort_that_reaches_a_peers_cost_is_judged(seconds, cost, read, status):
    ours = [line("daskclust fast", 1, 110), line("daskclust balanced", 2, 100), line("bare read", read)]
    verdict = next(workload_verdicts(races_of([*ours, line("faiss", seconds, cost)])))
    assert verdict.status == status
