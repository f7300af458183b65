"""Run work in a process of its own, under a time cap, and report its seconds and peak memory."""

import contextlib
import inspect
import multiprocessing
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

# A forked child starts with NumPy and zarr imported, and with a record of peak memory of its own.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["numpy", "zarr"])
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_WARM_CAP = 300.0


class Measurement(NamedTuple):
    seconds: float
    """When capped, the cap: a lower bound."""
    peak_bytes: int | None = None
    """The peak resident memory so far of the process, or of its largest finished child if that is more."""
    value: Any = None
    capped: bool = False
    error: str | None = None


def measure(call: Callable[[], Any], cap: float, warm: Callable[[], Any] | None = None) -> Measurement:
    """Time ``call()`` in a new process, after ``warm()`` has paid for imports and compiling there.

    Both are picklable: functions of a module, or partials of them.
    """
    return measure_each([call], cap, warm)[0][-1]


def measure_each(
    calls: Sequence[Callable[[], Any]],
    cap: float,
    warm: Callable[[], Any] | None = None,
    patience: float = float("inf"),
) -> list[list[Measurement]]:
    """Time each call in turn in one new process, and return the laps of each.

    A plain function has one lap. A generator function has a lap for each value that it yields, timed from
    the start of the call. No call follows one that failed, hit the cap or took over ``patience`` seconds.
    """
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    process = _CONTEXT.Process(target=_serve, args=(sender, calls, warm, patience))
    process.start()
    sender.close()
    done: list[list[Measurement]] = []
    deadline = time.monotonic() + _WARM_CAP
    try:
        while receiver.poll(max(0.0, deadline - time.monotonic())):
            message = receiver.recv()
            if message == "end":
                process.join(10)
                return done
            if message == "start":
                done.append([])
                deadline = time.monotonic() + cap
            else:
                done = done or [[]]
                done[-1].append(message)
        last = Measurement(cap, capped=True) if done else Measurement(0.0, error="The warm-up did not end.")
    except EOFError:
        process.join()
        last = Measurement(0.0, error=f"The process ended with code {process.exitcode}.")
    finally:
        # The child leads a process group, so this also ends any workers that it started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        receiver.close()
    done = done or [[]]
    done[-1].append(last)
    return done


def _serve(
    sender: Connection, calls: Sequence[Callable[[], Any]], warm: Callable[[], Any] | None, patience: float
) -> None:
    os.setsid()
    warnings.simplefilter("ignore")
    try:
        if warm and inspect.isgenerator(laps := warm()):
            list(laps)
        for call in calls:
            sender.send("start")
            began = time.perf_counter()
            result = call()
            for value in result if inspect.isgenerator(result) else [result]:
                lap = time.perf_counter()
                sender.send(Measurement(lap - began, _peak_bytes(), value))
                began += time.perf_counter() - lap
            if time.perf_counter() - began > patience:
                break
    except Exception as error:
        sender.send(Measurement(0.0, error=f"{type(error).__name__}: {error}"))
    sender.send("end")


def _peak_bytes() -> int:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return _RSS_UNIT * max(usage.ru_maxrss for usage in usages)
