"""Where a graph runs: on the active client, on the scheduler that Dask is set to, or on threads."""

import sys
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, TaskRef

from daskclust.errors import DaskclustError, InputError
from daskclust.passes.channel import Channel, stop

_SYNCHRONOUS = ("sync", "synchronous", "single-threaded")
# Beyond this a value goes straight to the workers, and not through the scheduler inside the graph.
_MOST_INLINE_BYTES = 4 << 20
_SECONDS_TO_STOP = 20

Graph = dict[Hashable, Any]


@dataclass(frozen=True)
class Scheduler:
    get: Callable[..., Any]
    threads: int | None
    """For a task that works on many; None on a cluster, where each worker knows its own."""
    client: Any = None

    @classmethod
    def choose(cls, in_memory: bool) -> "Scheduler":
        """Rows that are in this process are never sent to another."""
        setting = dask.config.get("scheduler", None)
        if isinstance(setting, str) and setting.lower() in _SYNCHRONOUS:
            return cls(dask.local.get_sync, 1)
        threads = dask.config.get("num_workers", None) or CPU_COUNT
        # Asking Dask imports distributed, which is slow, and without which there can be no client.
        if in_memory or (setting in (None, "threads") and "distributed" not in sys.modules):
            return cls(dask.threaded.get, threads)
        from distributed import Client

        get = get_scheduler() or dask.threaded.get
        owner = getattr(get, "__self__", None)
        return cls(get, None, owner) if isinstance(owner, Client) else cls(get, threads)

    def compute(self, shared: Any, name: str, build: Callable[[TaskRef], tuple[Graph, Hashable]]) -> Any:
        """Compute the key that ``build`` returns, in a graph whose tasks refer to one ``shared`` value."""
        if self.client is None:
            return self._inline(shared, name, build)
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            if _pickled_size(shared) <= _MOST_INLINE_BYTES:
                return self._inline(shared, name, build)
            # The scheduler cannot make a scattered value again if the workers that hold it die.
            for _ in range(2):
                with suppress(CancelledError):
                    return self._scattered(shared, name, build)
            return self._scattered(shared, name, build)
        except KilledWorker as error:
            raise DaskclustError(
                f"Each worker that ran the task {error.task!r} died, most likely for lack of memory. "
                "Give the workers more memory or fewer threads, and run again."
            ) from error
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise DaskclustError(
                "The connection to the Dask scheduler was lost, or it cancelled the work. "
                "Start the scheduler and its workers, and run again."
            ) from error

    def halt(self, channel: Channel) -> None:
        """Wait for the running tasks of a failed pass, so that none writes after its folder is cleared."""
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while self._stop(channel) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _stop(self, channel: Channel) -> bool:
        if self.client is not None and self.client.status == "running":
            with suppress(Exception):  # the failure that ended the pass is the one to report
                return any(self.client.run(stop, channel.token, callback_timeout=5).values())
        return stop(channel.token) > 0

    def _inline(self, shared: Any, name: str, build: Callable[[TaskRef], tuple[Graph, Hashable]]) -> Any:
        graph, key = build(TaskRef(name))
        graph[name] = DataNode(name, shared)
        return self.get(graph, key)

    def _scattered(self, shared: Any, name: str, build: Callable[[TaskRef], tuple[Graph, Hashable]]) -> Any:
        future = self.client.scatter({name: shared}, broadcast=True)[name]
        return self.get(*build(future))


def _pickled_size(value: Any) -> int:
    buffers: list[Any] = []
    try:
        size = len(cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append))
    except Exception as error:
        raise InputError(
            f"The input, or a function that was passed, cannot be sent to the workers: {error}. "
            "Pass a path and plain functions, or run without a cluster."
        ) from error
    return size + sum(memoryview(buffer).nbytes for buffer in buffers)
