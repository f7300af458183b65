"""The threads and the progress callback that in-memory work is handed."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Waking a thread takes about as long as this many multiply-adds.
_WORTH_A_THREAD = 2_000_000


@dataclass(frozen=True)
class Crew:
    """The calling thread and ``size - 1`` more from ``pool``. Results never depend on ``size``."""

    pool: Executor | None = None
    size: int = 1
    report: Callable[[float], None] = lambda value: None
    """Told the cost or radius each time it falls."""

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply ``function`` to each item, and return the results in order."""
        if self.pool is None or min(self.size, len(items)) < 2:
            return [function(item) for item in items]
        results: dict[int, R] = {}
        # A cancelled call waits in a busy pool's queue, so all that it refers to is emptied on the way out.
        calls = [partial(function, item) for item in items]
        queue = iter(range(len(calls)))

        def drain() -> None:
            try:
                for i in queue:
                    results[i] = calls[i]()
            finally:
                for _ in queue:  # after a failure, the other threads find nothing left to start
                    pass

        others = [self.pool.submit(drain) for _ in range(min(self.size, len(items)) - 1)]
        drain()
        for other in others:
            if not other.cancel():
                other.result()
        calls.clear()
        return [results.pop(i) for i in range(len(items))]

    def split(self, function: Callable[[int, int], object], n: int, work: float) -> None:
        """Call ``function(start, stop)`` on ranges that cover ``range(n)``.

        ``work`` is the number of multiply-adds in all. The ranges vary with the crew, so ``function``
        must treat each item on its own.
        """
        parts = int(min(n, 4 * self.size, work / _WORTH_A_THREAD))
        if self.size < 2 or parts < 2:
            function(0, n)
        else:
            self.map(lambda span: function(*span), list(pairwise(n * i // parts for i in range(parts + 1))))


ALONE = Crew()
