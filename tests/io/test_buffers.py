from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from daskclust import KMeans
from daskclust.io.readers.buffers import recycled

SHAPE, DTYPE = (1 << 16, 8), np.dtype(">f4")


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_memory_that_nothing_refers_to_is_used_again():
    def twice():
        recycled(SHAPE, DTYPE)[:] = 7
        return recycled(SHAPE, DTYPE)

    again = on_a_new_thread(twice)
    assert (again.shape, again.dtype) == (SHAPE, DTYPE) and (again == 7).all()


@pytest.mark.parametrize("view", [lambda a: a[5:][::2].T, lambda a: a.view(np.uint8)[1], lambda a: a.data[3:]])
def test_any_view_keeps_its_memory(view):
    kept = view(recycled(SHAPE, DTYPE))
    assert not any(np.shares_memory(np.asarray(kept), recycled(SHAPE, DTYPE)) for _ in range(3))


@pytest.mark.parametrize("options", [{}, {"coreset_size": 400_000}, {"init": "random", "max_iter": 3}], ids=str)
def test_blocks_that_outlive_their_task_stay_whole(make_store, force_blocks, options):
    rows = np.random.default_rng(0).normal(size=(320_000, 8)).astype(np.float32)
    force_blocks(40_000)
    stored, plain = (KMeans(4, random_state=0, **options).fit(X) for X in (make_store(rows, (40_000, 8)), rows))
    np.testing.assert_array_equal(stored.cluster_centers_, plain.cluster_centers_)
