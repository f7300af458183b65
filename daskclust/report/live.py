"""Send the state of a run to the daskclust page of Dask's dashboard."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from daskclust.errors import DaskclustWarning
from daskclust.passes.events import Sink
from daskclust.report.status import Snapshot, Status, broadcast
from daskclust.report.text import printable

if TYPE_CHECKING:
    from distributed import Client


def page_address(client: "Client") -> str:
    """The address of the daskclust page, beside Dask's own."""
    return urljoin(client.dashboard_link, "daskclust")


@contextmanager
def dashboard_page(client: "Client", title: str) -> Iterator[Sink]:
    """Show on the page the events sent to the sink that this yields. A fault of the page only warns."""
    if not _install(client):
        yield broadcast()
        return
    from daskclust.report.plugin import TOPIC

    identity = {"id": uuid.uuid4().hex, "title": printable(title)}

    def send(snapshot: Snapshot) -> None:
        # Each snapshot is whole, so one that is lost costs nothing. A lost scheduler is the run's to report.
        with suppress(Exception):
            client.log_event(TOPIC, identity | snapshot)

    with Status().shown(send, 0.5) as sink:
        yield sink


def _install(client: "Client") -> bool:
    try:
        from daskclust.report.plugin import Page

        client.register_plugin(Page())
    except Exception as error:  # Dask has no public way to add a page, so any release may break this one
        message = f"The dashboard has no daskclust page ({error!r}). The work goes on without it."
        warnings.warn(message, DaskclustWarning, stacklevel=4)
        return False
    return True
