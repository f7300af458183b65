"""Start a Dask cluster on this machine, or join one."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from daskclust.errors import DaskclustError, InputError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8787
# The kernels release the GIL, and the solve gets the threads of one worker, so few wide workers suit best.
_THREADS_PER_WORKER = 8
# A terminal sends Ctrl-C to the workers too. They would each print a traceback and be started again.
_LEAVE_CTRL_C_TO_THE_CLIENT = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"

File = str | os.PathLike[str] | None


def check_options(
    scheduler: str | None = None,
    *,
    workers: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    dashboard_port: int | None = None,
    tls_ca_file: File = None,
    tls_cert: File = None,
    tls_key: File = None,
    timeout: float = 30,
) -> None:
    """Refuse arguments of `cluster` that cannot work, without starting or contacting anything."""
    local = {"workers": workers, "threads": threads, "memory": memory, "dashboard_port": dashboard_port}
    tls = {"CA file": tls_ca_file, "certificate": tls_cert, "key": tls_key}
    if scheduler is not None and (given := [name for name, value in local.items() if value is not None]):
        raise InputError(
            f"{' and '.join(given)} can be set only for a local cluster. Leave that out, or the scheduler."
        )
    for name, count in (("workers", workers), ("threads", threads)):
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}; use a whole number of 1 or more.")
    if dashboard_port is not None and not 0 <= dashboard_port < 1 << 16:
        raise InputError(f"dashboard_port is {dashboard_port}; use 1 to 65535, or 0 for any free port.")
    if not timeout > 0:
        raise InputError(f"timeout is {timeout}; use a number of seconds above 0.")
    if memory is not None:
        try:
            parse_bytes(memory)
        except ValueError:
            raise InputError(f'memory is {memory!r}; use a size for each worker, such as "2GB".') from None
    if any(tls.values()):
        if scheduler is None or not (scheduler.startswith(("tls://", "wss://")) or _is_file(scheduler)):
            raise InputError("TLS files need a scheduler to join, with an address that starts with tls://.")
        if not (tls_ca_file and tls_cert):
            raise InputError("TLS needs both the CA file and the client's certificate. Give both.")
        for name, path in tls.items():
            if path and not os.path.isfile(path):
                raise InputError(f"The TLS {name} is not a file that exists. Give the path of a PEM file.")


@contextmanager
def cluster(
    scheduler: str | None = None,
    *,
    workers: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    dashboard_port: int | None = None,
    tls_ca_file: File = None,
    tls_cert: File = None,
    tls_key: File = None,
    timeout: float = 30,
) -> Iterator["Client"]:
    """A client with at least one worker. Passes made inside the block run on it.

    Parameters
    ----------
    scheduler
        An address, or a scheduler file ending in ``.json``. That cluster is left running afterwards.
        Without one, a cluster starts here with every listener on loopback, and stops afterwards.
    workers, threads, memory, dashboard_port
        For a local cluster: processes, the threads and the memory of each, and the dashboard's port.
    tls_ca_file, tls_cert, tls_key
        PEM files for a ``tls://`` scheduler. Without them, Dask's own configuration applies.
    timeout
        Seconds to wait for the scheduler, and again for its first worker.
    """
    check_options(
        scheduler,
        workers=workers,
        threads=threads,
        memory=memory,
        dashboard_port=dashboard_port,
        tls_ca_file=tls_ca_file,
        tls_cert=tls_cert,
        tls_key=tls_key,
        timeout=timeout,
    )
    from distributed import Client

    with ExitStack() as stack:
        # A client that fails to connect leaves itself named as Dask's scheduler.
        stack.enter_context(dask.config.set(scheduler=dask.config.get("scheduler", None)))
        if scheduler is None:
            # A worker that restarts sets the variables again, so they are restored at the end as well.
            stack.enter_context(_environment_kept())
            with _environment_kept():
                local = stack.enter_context(_start(workers, threads, memory, dashboard_port))
            client = stack.enter_context(Client(local, timeout=timeout))
        else:
            client = stack.enter_context(_join(scheduler, tls_ca_file, tls_cert, tls_key, timeout))
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise DaskclustError(
                f"No worker joined the scheduler within {timeout:g} s. "
                f"Start one with `dask worker {client.scheduler.address}`, or allow a longer timeout."
            ) from None
        yield client


def _is_file(scheduler: str) -> bool:
    return scheduler.endswith(".json")


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask gives workers their thread limits by setting them in this process, and leaves them set."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in set(names) - set(before):
            os.environ.pop(name, None)
        os.environ.update(before)


def _start(workers: int | None, threads: int | None, memory: str | int | None, port: int | None) -> "LocalCluster":
    from distributed import LocalCluster

    if workers is None:
        workers = max(1, CPU_COUNT // threads) if threads else math.ceil(CPU_COUNT / _THREADS_PER_WORKER)
    with warnings.catch_warnings():
        if port is None:
            warnings.filterwarnings("ignore", "Port .* is already in use")
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=threads or max(1, CPU_COUNT // workers),
            host=_LOOPBACK,
            # The dashboard has no login, and listens on every interface unless its own address says not to.
            dashboard_address=f"{_LOOPBACK}:{_USUAL_PORT if port is None else port}",
            # A failed task reaches the user as one message; the workers need not print its traceback too.
            silence_logs=logging.CRITICAL,
            preload=[*dask.config.get("distributed.worker.preload"), _LEAVE_CTRL_C_TO_THE_CLIENT],
            **({} if memory is None else {"memory_limit": parse_bytes(memory)}),
        )


def _join(scheduler: str, ca_file: File, cert: File, key: File, timeout: float) -> "Client":
    from distributed import Client, Security

    if _is_file(scheduler) and not Path(scheduler).is_file():
        raise InputError(f"There is no scheduler file {scheduler}. Start the scheduler first.")
    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    given = {name: os.fspath(path) for name, path in files.items() if path}
    place = {"scheduler_file" if _is_file(scheduler) else "address": scheduler}
    try:
        security = Security(require_encryption=True, **given) if given else None
        return Client(**place, security=security, timeout=timeout)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise DaskclustError(
            f"Could not join the scheduler at {scheduler}: {error.__cause__ or error}. Check the address and "
            "that `dask scheduler` runs there. A tls:// address needs the CA file, certificate and key."
        ) from error
