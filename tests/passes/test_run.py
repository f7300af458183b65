import os
import subprocess
import sys
import threading
import time
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split

import daskclust
from daskclust.errors import DaskclustError, DaskclustWarning, InputError
from daskclust.passes import Run, graph, watching
from daskclust.passes.events import BlockDone, Improved, PassFinished, PassStarted
from daskclust.passes.run import nothing
from daskclust.points import Features, Feed, Points, Tiling


def total(run, points):
    return run.reduce(points, "test-sum", lambda block: block.rows.sum(), lambda parts, _: sum(parts))


def test_blocks_merge_in_order_up_a_fixed_tree(make_points, spell):
    points = make_points(range(7), [1] * 7)
    assert Run().reduce(points, "test-spell", *spell, fan_in=3) == "2.0(1.0(0 1 2) 1.1(3 4 5) 1.2(6))"


@pytest.mark.parametrize("most_tasks", [1, 4, 10])
def test_reading_many_blocks_in_a_task_leaves_the_tree_as_it_is(make_points, spell, monkeypatch, most_tasks):
    points = make_points(range(29), [1] * 29)
    expected = Run().reduce(points, "test-spell", *spell, fan_in=3)
    monkeypatch.setattr(graph, "MOST_READ_TASKS", most_tasks)
    assert Run().reduce(points, "test-spell", *spell, fan_in=3) == expected


def test_the_graph_of_a_huge_array_is_small():
    class Built(Exception):
        pass

    def count(tasks, key):
        raise Built(len(tasks))

    points = Points(Feed(nothing), Tiling.of({"row": [1 << 17] * 300_000}), Features.plain(64), np.dtype("f4"))
    with dask.config.set(scheduler=count), pytest.raises(Built) as built:
        Run().reduce(points, "test-sum", nothing, nothing)
    assert built.value.args[0] < 6000


def test_tasks_are_named_for_their_phase(make_points):
    names = Counter()

    def record(tasks, key):
        names.update(map(key_split, tasks))
        return dask.get(tasks, key)

    with dask.config.set(scheduler=record):
        Run().reduce(make_points(range(9), [1] * 9), "kmeans-summarise", nothing, nothing, finish=nothing)
    assert names == {"kmeans-summarise": 9, "kmeans-merge": 3, "kmeans-solve": 1, "kmeans-summarise-plan": 1}


@pytest.mark.parametrize("lazy", [False, True])
def test_few_blocks_and_values_are_held_at_once(make_points, force_blocks, lazy):
    held, most, lock = Counter(), Counter(), threading.Lock()

    def change(kind, by):
        with lock:
            held[kind] += by
            most[kind] = max(most[kind], held[kind])

    def leaf(block):
        change("blocks", -1)
        change("values", 1)

    def chunk(values):
        change("blocks", 1)
        return values

    force_blocks(2)
    points = make_points(range(512), [2] * 256, lambda index: change("blocks", 1))
    if lazy:
        points = daskclust.open(da.ones((512, 1), chunks=2).map_blocks(chunk, meta=np.ones((0, 0))))
    with dask.config.set(num_workers=2):
        Run().reduce(points, "test-hold", leaf, lambda parts, _: change("values", 1 - len(parts)), fan_in=4)
    assert 1 <= most["blocks"] <= 8
    assert 4 <= most["values"] <= 40


def test_events_describe_the_pass(make_points):
    events = []
    with watching(events.append):
        run = Run()
    points = make_points(range(5), [2, 0, 3])
    run.reduce(points, "test-sum", nothing, nothing, finish=lambda value, census, crew: crew.report(7))
    assert events[0] == PassStarted("test-sum", 3)
    assert set(events[1:4]) == {BlockDone("test-sum", i, n) for i, n in enumerate([2, 0, 3])}
    assert events[4] == Improved("test-sum", 7.0)
    assert [type(event) for event in events[5:]] == [PassFinished]
    assert (run.n_passes, set(run.seconds)) == (1, {"test-sum", "test-solve"})


@pytest.mark.parametrize(("config", "size"), [({"num_workers": 3}, 3), ({"scheduler": "synchronous"}, 1)])
def test_the_solve_gets_the_threads_that_the_scheduler_allows(make_points, config, size):
    points = make_points(range(4), [2, 2])
    with dask.config.set(config):
        before = dict(dask.config.config)
        assert Run().reduce(points, "test-sum", nothing, nothing, finish=lambda _, c, crew: crew.size) == size
        assert Run().call(points, "test-solve", lambda crew: crew.size) == size
        assert dask.config.config == before


def test_unknown_lengths_are_learned_and_rows_can_be_taken(make_points):
    reads, run = [], Run()
    points = make_points(range(10, 17), [3, 0, 2, 2], reads.append, known=False)
    assert run.measure(points).n_rows == 7
    reads.clear()
    assert run.take(points, [6, 0, 5]).ravel().tolist() == [16, 10, 15]
    assert (sorted(reads), run.n_passes) == ([0, 3], 1)
    assert run.take(points, []).shape == (0, 1)
    with pytest.raises(InputError, match="no row 7"):
        run.take(points, [7])


@pytest.mark.parametrize("known", [True, False])
def test_the_first_missing_value_is_named(make_points, known):
    rows = np.zeros((9, 2))
    rows[4, 1] = rows[8, 0] = np.nan
    with pytest.raises(InputError, match=r"Row 4 .* column 1"):
        total(Run(), make_points(rows, [3, 3, 3], known=known))


def fail_once(on):
    failed = []

    def on_read(index):
        if index == on and not failed:
            failed.append(index)
            raise ConnectionResetError("reset by peer")

    return on_read, failed


def test_a_read_that_fails_once_is_tried_again(make_points):
    on_read, failed = fail_once(1)
    assert (total(Run(), make_points(range(6), [2] * 3, on_read)), failed) == (15, [1])


def test_a_task_of_a_dask_array_that_fails_once_is_tried_again():
    on_read, failed = fail_once(2)
    rows = da.arange(6.0, chunks=2).map_blocks(lambda x: (on_read(x[0]), x)[1], meta=np.ones(0))
    assert (total(Run(), daskclust.open(rows[:, None])), failed) == (15, [2])


def test_a_read_that_keeps_failing_names_its_block(make_points):
    def on_read(index):
        if index == 1:
            raise RuntimeError("Zstd decompression error")

    with pytest.raises(DaskclustError, match=r"Block 1 \(row 2:4\) of array .*Zstd"):
        total(Run(), make_points(range(6), [2] * 3, on_read))


def test_no_task_outlives_a_failed_pass(make_points):
    both, ended = threading.Barrier(2, timeout=30), []

    def leaf(block):
        both.wait()
        if block.index == 0:
            raise InputError("bad")
        time.sleep(0.2)
        ended.append(block.index)

    with dask.config.set(num_workers=2), pytest.raises(InputError):
        Run().reduce(make_points(range(2), [1, 1]), "test-fail", leaf, nothing)
    assert ended == [1]


def test_absent_chunks_are_reported_once(make_points):
    points, run = make_points(range(4), [2, 2], learned={"count_absent": lambda: 3}), Run()
    with pytest.warns(DaskclustWarning, match="3 chunks of array are absent"):
        total(run, points)
    assert total(run, points) == 6


PLANNING = """
import dask.array as da, numpy as np, daskclust
from daskclust.passes import Run, lazy_array
from daskclust.points import Features, Feed, Points, Tiling

rows = np.arange(24.0).reshape(12, 2)
points = daskclust.open(da.from_array(rows, chunks=(5, 1)) + 1)
assert Run().reduce(points, "test-sum", lambda b: b.rows.sum(), lambda parts, _: sum(parts)) == 300
first = lazy_array(points, "test-first", lambda block: block.rows[:, 0], float)
assert (first - 1).compute().tolist() == rows[:, 0].tolist()
unknown = Points(Feed(lambda i: rows[i::3]), Tiling.unknown(3), Features.plain(2), rows.dtype)
assert lazy_array(unknown, "test-rows", lambda block: block.rows, float, 2).compute().shape == (12, 2)
print(da.array_expr_enabled())
"""


def test_graphs_work_under_array_query_planning():
    environment = {**os.environ, "DASK_ARRAY__QUERY_PLANNING": "True", "DASK_DASKCLUST__BLOCK_ROWS": "5"}
    done = subprocess.run([sys.executable, "-c", PLANNING], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "True", done.stderr
