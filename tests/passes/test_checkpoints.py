import io
import json

import dask
import numpy as np
import pyarrow as pa
import pytest

from daskclust.io.places import Place
from daskclust.passes import Node, Run, checkpoints, graph
from daskclust.passes.events import BlockDone, PassStarted
from daskclust.passes.run import nothing
from daskclust.passes.tree import Tree


@pytest.fixture
def store(tmp_path):
    return Place.of(tmp_path)


def test_values_come_back_with_their_types(store):
    value = [None, 1 << 70, float("inf"), "a", (np.float32(0.1), Node(1, 2)), {3: True}, Tree(4, 2)]
    array, table = np.asfortranarray(np.eye(2, 3, dtype="f2")), pa.table({"id": ["a", None]})
    checkpoints.save(store.child("file"), (value, array, table))
    back = checkpoints.load(store.child("file"))
    assert repr(back) == repr((value, array, table))
    assert back[1].flags.f_contiguous


@pytest.mark.parametrize("value", [np.array([object()]), print, {1}])
def test_what_would_need_pickle_is_refused(store, value):
    with pytest.raises(TypeError, match="cannot hold"):
        checkpoints.save(store.child("file"), value)


@pytest.mark.parametrize("kind", [("decimal", "Decimal"), ("daskclust.passes.run", "nothing")])
def test_a_file_can_name_only_our_records(store, kind):
    buffer = io.BytesIO()
    np.savez(buffer, outline=np.frombuffer(json.dumps(["record", [*kind, {}]]).encode(), np.uint8))
    store.child("file").write(buffer.getvalue())
    with pytest.raises(checkpoints.DamagedCheckpoint):
        checkpoints.load(store.child("file"))


def interrupt(make_points, store, spell, n_blocks, after):
    reads = []

    def on_read(index):
        if len(reads) >= after:
            raise KeyboardInterrupt
        reads.append(index)

    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        Run(checkpoints=store).reduce(make_points(range(n_blocks), [1] * n_blocks, on_read), "test-a", *spell)


@pytest.mark.parametrize(("n_blocks", "most_tasks"), [(5, 99), (10, 99), (70, 99), (520, 9999), (520, 99)])
def test_a_pass_cut_off_at_80_percent_reads_little_again(make_points, store, spell, monkeypatch, n_blocks, most_tasks):
    monkeypatch.setattr(graph, "MOST_READ_TASKS", most_tasks)
    interrupt(make_points, store, spell, n_blocks, after=0.8 * n_blocks)
    reads, events = [], []
    points = make_points(range(n_blocks), [1] * n_blocks, reads.append)
    resumed = Run(events.append, checkpoints=store).reduce(points, "test-a", *spell)
    assert len(reads) <= 0.35 * n_blocks
    assert events[0] == PassStarted("test-a", n_blocks, n_blocks - len(reads))
    assert {event.index for event in events if isinstance(event, BlockDone)} == set(reads)
    assert resumed == Run().reduce(points, "test-a", *spell)


def test_a_damaged_checkpoint_is_done_again(make_points, store, spell, tmp_path):
    interrupt(make_points, store, spell, 6, after=4)
    damaged = min(tmp_path.glob("*/0-*"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    points = make_points(range(6), [1] * 6)
    assert Run(checkpoints=store).reduce(points, "test-a", *spell) == "1.0(0 1 2 3 4 5)"


def test_finished_passes_and_calls_are_replayed_and_still_counted(make_points, store):
    work = []

    def fit():
        run, points = Run(checkpoints=store), make_points(range(4), [1, 3], work.append, known=False)
        sums = [
            run.reduce(points, "test-sum", lambda b, n=n: n * b.rows.sum(), lambda parts, _: sum(parts)) for n in (1, 2)
        ]
        solved = run.call(points, "test-solve", lambda crew: work.append("solve") or 5)
        return sums, solved, run.n_passes, points.n_rows

    assert fit() == ([6, 12], 5, 2, 4)
    work.clear()
    assert (fit(), work) == (([6, 12], 5, 2, 4), [])


def test_a_pass_that_is_not_kept_always_runs(make_points, store):
    reads = []
    for _ in range(2):
        Run(checkpoints=store).reduce(make_points([1], [1], reads.append), "test-a", nothing, nothing, keep=False)
    assert reads == [0, 0]


def test_bulky_subtrees_need_not_be_stored(make_points, store, tmp_path):
    def leaf(block):
        return np.zeros(200_000 * block.index)

    def stored(*_):
        return [path.name for path in tmp_path.glob("*/0-*")]

    points, run = make_points(range(2), [1, 1]), Run(checkpoints=store)
    assert run.reduce(points, "test-a", leaf, nothing, finish=stored, keep="small") == ["0-0"]
