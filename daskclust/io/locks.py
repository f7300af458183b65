"""One run at a time in a folder, on any file system or object store.

A run writes a file of its own and then lists the folder. Of two that start together, at least one sees
the other's file and steps back. A file whose run has died is ignored.
"""

import json
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from daskclust.errors import DaskclustError, InputError
from daskclust.io.places import Place

PREFIX = "lock-"
STALE_SECONDS = 60
"""A run on another machine is taken for dead when it has not renewed its file for this long."""
_RENEW_SECONDS = 10
_TRIES = 3


@dataclass(frozen=True)
class Lock:
    file: Place

    def check(self) -> None:
        """Stop a run that was silent for so long that another took the folder."""
        if not self.file.is_file():
            raise DaskclustError(
                "Another run has taken over this run's output folder, or it was removed. "
                "Wait for that run, or run again with another output."
            )


@contextmanager
def locked(folder: Place, name: str) -> Iterator[Lock]:
    """Hold the lock in ``folder``, or raise `InputError` about the output ``name``."""
    lock, done = Lock(folder.child(PREFIX + secrets.token_hex(8))), threading.Event()

    def renew() -> None:
        while not done.wait(_RENEW_SECONDS):
            with suppress(OSError, DaskclustError):  # the run's own writes report a fault of the disk
                lock.check()
                _sign(lock.file)

    _acquire(folder, lock.file, name)
    renewer = threading.Thread(target=renew, name="daskclust-lock", daemon=True)
    renewer.start()
    try:
        yield lock
    finally:
        done.set()
        renewer.join()
        lock.file.remove()


def _acquire(folder: Place, file: Place, name: str) -> None:
    for tries_left in reversed(range(_TRIES)):
        folder.make()
        _sign(file)
        others = [folder.child(entry) for entry in folder.names() if entry.startswith(PREFIX)]
        others = [other for other in others if other != file and not other.url.endswith(".partial")]
        holder = next(filter(None, map(_living_holder, others)), None)
        if holder is None:
            for other in others:
                other.remove()
            return
        file.remove()
        if tries_left:
            time.sleep(secrets.randbelow(100) / 1000)
    assert holder is not None
    raise InputError(
        f"Another run (process {holder['pid']} on {holder['host']}) is writing to {name}. Wait for it, or "
        f"choose another output. If that machine has died, the folder is free after {STALE_SECONDS} seconds."
    )


def _sign(file: Place) -> None:
    me = psutil.Process()
    holder = {"host": socket.gethostname(), "pid": me.pid, "started": me.create_time(), "time": time.time()}
    file.write(json.dumps(holder).encode())


def _living_holder(file: Place) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        holder = json.loads(file.read())
        if holder["host"] != socket.gethostname():
            return holder if time.time() - holder["time"] < STALE_SECONDS else None
        process = psutil.Process(holder["pid"])
        # Process numbers are used again, so the time at which it started must agree too.
        if process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2:
            return holder
    return None
