"""What a command shows while it works, and how it ends. Every text is printed as it is, never as markup."""

import traceback
import warnings
from contextlib import ExitStack
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from typer import Exit

from daskclust.errors import DaskclustError, DaskclustWarning, InputError

if TYPE_CHECKING:
    from rich.text import Text

    from daskclust.workflow.runner import Runner

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


def plain(value: object, style: str = "") -> "Text":
    """``value`` without credentials or control characters, for Rich to show letter for letter."""
    from rich.text import Text

    from daskclust.io.readers.location import redact
    from daskclust.report.text import printable

    return Text("\n".join(map(printable, redact(str(value)).split("\n"))), style)


class Terminal:
    """Inside this context, warnings become notes, and a failure becomes one message and an exit status.

    Results go to standard output; progress, notes and errors go to standard error.
    """

    def __init__(self) -> None:
        from rich.console import Console

        self.out, self.err = Console(highlight=False), Console(stderr=True, highlight=False)
        self._told: set[str] = set()
        self._stack = ExitStack()
        self._resumable = False

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", DaskclustWarning)
        warnings.showwarning = self._warn
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.close()
        if isinstance(error, KeyboardInterrupt):
            mend = "to carry on from the work that is finished" if self._resumable else "to start over"
            self.err.print(f"\nStopped. Run the same command again {mend}.", soft_wrap=True)
            raise Exit(INTERRUPTED)
        if isinstance(error, Exception) and not isinstance(error, BrokenPipeError):
            self.err.print(plain("Error: ", "bold red") + plain(_message(error)), soft_wrap=True)
            raise Exit(REFUSED if isinstance(error, InputError) else FAILED)

    def say(self, text: str, style: str = "") -> None:
        self.out.print(plain(text, style), soft_wrap=True)

    def tell(self, note: str) -> None:
        """Show ``note``, unless it has been shown."""
        if note not in self._told:
            self._told.add(note)
            self.err.print(plain(note, "yellow"), soft_wrap=True)

    def run(self, runner: "Runner", on_cluster: bool) -> None:
        """Run a workflow under a progress bar, and show what it found."""
        from daskclust.cli.results import show_outcomes
        from daskclust.report.bar import progress_bar

        self._resumable = runner.place is not None
        with progress_bar(self.err) as sink:
            outcomes = runner.run(sink, on_cluster)
        show_outcomes(self, runner, outcomes)

    def _warn(self, message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        self.tell(str(message) if issubclass(category, DaskclustWarning) else f"{category.__name__}: {message}")


def _message(error: Exception) -> str:
    if isinstance(error, DaskclustError | OSError):
        return "\n".join([str(error), *getattr(error, "__notes__", ())])
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer --threads, or a lower --effort or --coreset-size."
    return "This is a fault in daskclust; please report it with these lines.\n" + "".join(
        traceback.format_exception(error)
    )
