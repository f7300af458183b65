import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from daskclust.core.crew import Crew


def test_work_that_a_busy_pool_never_started_holds_no_arrays():
    free = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(free.wait)
        rows = np.arange(6.0).reshape(3, 2)
        results = Crew(pool, 2).map(rows.__getitem__, [2, 0])
        values, alive = [row.tolist() for row in results], weakref.ref(rows.base)
        del rows, results
        left = alive()
        free.set()
    assert values == [[4, 5], [0, 1]] and left is None
