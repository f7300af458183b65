import os
import threading
from unittest import mock

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream

from daskclust.errors import InputError
from daskclust.passes import Run
from daskclust.passes.events import BlockDone, Improved, PassFinished
from daskclust.passes.run import concatenate, nothing


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=1, threads_per_worker=3, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_lazy_rows_go_to_the_workers_and_rows_in_memory_stay_here(client, make_points):
    def processes(points):
        leaves = Run().reduce(points, "test-where", lambda block: [os.getpid()], concatenate)
        return {*leaves, Run().call(points, "test-solve", lambda crew: os.getpid())}

    assert processes(make_points(range(4), [2, 2])) == set(client.run(os.getpid).values())
    assert processes(make_points(range(4), [4])) == set(client.run(os.getpid).values())
    assert processes(make_points(range(4), [2, 2], in_memory=True)) == {os.getpid()}


def test_every_scheduler_gives_the_same_bits(client, make_points):
    points = make_points(np.random.default_rng(0).lognormal(0, 9, 400), [10] * 40)
    sums = set()
    for scheduler in ("synchronous", "threads", client):
        with dask.config.set(scheduler=scheduler):
            sums.add(Run().reduce(points, "test-sum", lambda b: b.rows.sum(), lambda parts, _: sum(parts)))
    assert len(sums) == 1


def test_the_solve_is_one_named_task_with_its_workers_threads(client, make_points):
    with get_task_stream(client) as stream:
        assert Run().call(make_points([1], [1]), "kmeans-solve", lambda crew: crew.size) == 3
    assert [dask.utils.key_split(task["key"]) for task in stream.data].count("kmeans-solve") == 1


def test_events_arrive_once_and_while_the_pass_runs(client, make_points, tmp_path):
    events, heard = [], tmp_path / "heard"

    def sink(event):
        events.append(event)
        if isinstance(event, Improved):
            heard.touch()

    def finish(value, census, crew):
        crew.report(np.float32(2))
        for _ in range(3000):
            if heard.exists() or threading.Event().wait(0.01):
                break
        crew.report(1)
        return heard.exists()

    assert Run(sink).reduce(make_points(range(9), [1] * 9), "test-sum", nothing, nothing, finish=finish)
    assert sorted(event.index for event in events if isinstance(event, BlockDone)) == list(range(9))
    assert [event.value for event in events if isinstance(event, Improved)] == [2, 1]
    assert isinstance(events[-1], PassFinished)


def test_large_centers_raise_no_large_graph_warning(client, make_points):
    centers, points = np.ones(2_000_000), make_points(range(4), [2, 2])
    assert Run().reduce(points, "test-sum", lambda block: [centers.sum()], concatenate) == [2e6, 2e6]
    assert Run().call(points, "test-solve", lambda crew: centers.sum()) == 2e6


def test_bad_input_on_a_worker_is_still_bad_input(client, make_points):
    with pytest.raises(InputError, match="Row 2 "):
        Run().reduce(make_points([0, 1, np.nan, 3], [2, 2]), "test-sum", nothing, nothing)


def test_what_cannot_travel_is_refused_clearly(client, make_points):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to the workers"):
        Run().reduce(make_points([0, 1], [1, 1]), "test-sum", lambda block: lock.locked(), nothing)
