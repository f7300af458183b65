"""The ``daskclust`` command. Until a command runs, it imports nothing heavier than Typer and Rich."""

import logging
import os
import signal

from daskclust.cli.commands import app

__all__ = ["app", "main"]


def main() -> None:
    # Batch systems end a job with SIGTERM. Treated as Ctrl-C, it also stops local workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A failure ends in one message. Dask would also log a traceback for every connection that it loses.
    if not os.environ.get("DASKCLUST_LOG"):
        logging.disable(logging.ERROR)
    app(prog_name="daskclust")
