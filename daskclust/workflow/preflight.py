"""Check, before any work, that a cluster can run this version of daskclust on these paths."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fsspec.core import url_to_fs

from daskclust import __version__
from daskclust.errors import DaskclustError, InputError
from daskclust.io.places import Place, RemotePlace
from daskclust.io.readers.location import redact

if TYPE_CHECKING:
    from distributed import Client

# The files of one input share a mount or a bucket, so a few of them stand for all.
_MOST_PATHS = 8
_MOST_NAMED = 3


def preflight(
    client: "Client",
    inputs: Sequence[str],
    output: str | None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Raise `DaskclustError` if a worker lacks daskclust, has another version, or cannot use a path.

    ``inputs`` and ``output`` are absolute paths or URLs. The output need not exist, and is left as it was.
    """
    _check_versions(client)
    for path in inputs[:: max(1, len(inputs) // _MOST_PATHS)]:
        if _sees(path, storage_options) and (blind := _failing(client, _sees, path, storage_options)):
            raise DaskclustError(
                f"The input {redact(path)} cannot be seen from {blind}. Workers read it themselves: "
                "put it on storage that they all reach under this name, and give them its credentials."
            )
    if output is not None:
        with _marker(Place.of(output, storage_options)) as marker:
            if blind := _failing(client, _shares, marker):
                raise DaskclustError(
                    f"The output {redact(output)} cannot be written from {blind}. Workers write it "
                    "themselves: choose writable storage that they share with this machine under this name."
                )


def _check_versions(client: "Client") -> None:
    # A nested function travels as code, so it runs where daskclust cannot be imported.
    def installed() -> str:
        try:
            from daskclust import __version__
        except ImportError:
            return ""
        return __version__

    mend = f"Install daskclust {__version__} there, and start it again."
    # The scheduler unpickles every graph, so it needs the package as the workers do.
    found = {"the scheduler": client.run_on_scheduler(installed), **client.run(installed)}
    for version in sorted(set(found.values()) - {__version__}):
        where = _name([place for place in found if found[place] == version])
        if not version:
            raise DaskclustError(f"daskclust is not installed on {where}. {mend}")
        raise DaskclustError(f"daskclust is {__version__} here but {version} on {where}. {mend}")


def _failing(client: "Client", check: Callable[..., bool], *args: Any) -> str:
    """Name the workers on which ``check`` fails. What it raised is dropped: it can quote credentials."""
    answers = client.run(check, *args, on_error="return")
    return _name([worker for worker, answer in answers.items() if answer is not True])


def _name(places: list[str]) -> str:
    named = [f"worker {place}" if "://" in place else place for place in places[:_MOST_NAMED]]
    return ", ".join(named) + (f" and {len(places) - len(named)} more" if len(places) > len(named) else "")


def _sees(url: str, options: dict[str, Any] | None) -> bool:
    if "://" not in url:
        return os.access(url, os.R_OK)
    fs, path = url_to_fs(url, **(options or {}))
    return fs.exists(path)


def _shares(marker: Place) -> bool:
    """Whether this machine sees the marker, and can write where it is."""
    if not marker.is_file():
        return False
    marker.write(b"")
    return True


@contextmanager
def _marker(output: Place) -> Iterator[Place]:
    """A new empty file in or above the output. A folder of the same name on a worker's own disk lacks it."""
    missing = output.missing_folders()
    folder = Place.of(os.path.dirname(missing[-1].url)) if missing else output
    marker = folder.child(f".daskclust-check-{uuid.uuid4().hex}")
    try:
        folder.make()
        marker.write(b"")
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise InputError(f"Cannot write to {output} ({reason}). Choose another output.") from None
    try:
        yield marker
    finally:
        marker.remove()
        if isinstance(folder, RemotePlace):
            folder.prune()
