"""Watch the estimators and functions at work. Both displays are opt-in, and can be used together."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from daskclust.errors import InputError
from daskclust.passes import Run, watching
from daskclust.passes.events import Sink
from daskclust.report.bar import progress_bar
from daskclust.report.live import dashboard_page, page_address
from daskclust.report.status import broadcast

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def progress() -> Iterator[None]:
    """Show a bar for each pass made inside this block, in a terminal or a notebook."""
    with _also(progress_bar()):
        yield


@contextmanager
def dashboard(client: "Client | None" = None, *, title: str = "daskclust") -> Iterator[str]:
    """Show the passes made inside this block on the dashboard of ``client``, or of the active client.

    Yields the address of the page.
    """
    from distributed import Client

    try:
        client = client or Client.current()
    except ValueError:
        raise InputError("There is no Dask client, and so no dashboard. Create a Client first.") from None
    with _also(dashboard_page(client, title)):
        yield page_address(client)


@contextmanager
def _also(display: AbstractContextManager[Sink]) -> Iterator[None]:
    """Add ``display`` to whatever is watching already."""
    with display as sink, watching(broadcast(Run().sink, sink)):
        yield
