"""The ``daskclust`` command. Until a command runs, it imports nothing heavier than Typer and Rich."""

import signal

from daskclust.cli.commands import app

__all__ = ["app", "main"]


def main() -> None:
    # Batch systems end a job with SIGTERM. Treated as Ctrl-C, it also stops local workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="daskclust")
