"""Memory for a block, taken from one that this thread is done with.

The system clears every fresh page, which costs a pass a tenth of its time, and a fifth on a Dask worker,
since those hand freed memory straight back.
"""

import math
import threading
import weakref
from collections import deque

import numpy as np

from daskclust.points.tiling import BLOCK_BYTES

_FEWEST_BYTES = 1 << 20
_THREAD = threading.local()


def recycled(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`numpy.empty`. The memory is used again once the array and all views of it are gone."""
    size = math.prod(shape) * dtype.itemsize
    if not _FEWEST_BYTES <= size <= 2 * BLOCK_BYTES:
        return np.empty(shape, dtype)
    # One for the stored bytes and one for the rows.
    spare = vars(_THREAD).setdefault("spare", deque[np.ndarray](maxlen=2))
    for _ in range(len(spare)):
        memory = spare.popleft()
        if size <= len(memory) <= 2 * size:
            break
        spare.append(memory)
    else:
        # AMD Zen copies several times slower to just past the start of a page, which is where malloc points.
        memory = np.empty(size + size // 8, np.uint8)
        memory = memory[-memory.ctypes.data % 64 + 64 :]
    # Through a memoryview, every later view has this array as its base, and so keeps it alive.
    flat = np.frombuffer(memory.data[:size], dtype)
    weakref.finalize(flat, spare.append, memory)
    return flat.reshape(shape)
