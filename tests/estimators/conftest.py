import dask.array as da
import numpy as np
import pytest

import daskclust


@pytest.fixture(params=["KMeans", "KMedian", "KCenter"])
def Estimator(request):
    return getattr(daskclust, request.param)


@pytest.fixture(params=["one block", "blocks"])
def lay(request, force_blocks):
    """``lay(rows, chunks)`` gives the rows as one NumPy block, or as a Dask array with a block a chunk.

    A flat list is one column of float64, and ``chunks`` are the lengths of the row chunks.
    """

    def lay(rows, chunks):
        rows = np.array(rows, np.float64)[:, None] if isinstance(rows, list) else rows
        if request.param == "one block":
            force_blocks(len(rows))
            return rows
        force_blocks(int(np.max(chunks)))
        return da.from_array(rows, chunks=(chunks, -1))

    return lay


@pytest.fixture
def blobs():
    """6,000 shuffled rows in 3 columns, around 6 well-separated means."""
    rng = np.random.default_rng(0)
    means = 30 * np.vstack([np.eye(3), -np.eye(3)])
    return means[rng.integers(6, size=6000)] + rng.normal(size=(6000, 3))
