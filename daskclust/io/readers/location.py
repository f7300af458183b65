"""Where an input lies: a path or an fsspec URL, shown without credentials."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

from daskclust.errors import DaskclustError, InputError
from daskclust.io.readers.extras import require

_SECRET_OPTION = re.compile("key|secret|token|pass|credential|auth|sas|connection", re.IGNORECASE)
_REMOTE_BLOCK = 1 << 20
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified", "created")


def redact(text: str) -> str:
    """``text`` without the user, the password and the query of any URL in it."""
    text = re.sub(r"(?<=://)[^\s/@:]*:[^\s@]*@|(?<=://)[^\s/@]+@", "", text)
    return re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)


@dataclass(frozen=True, eq=False)
class Location:
    """An absolute path on a file system. It pickles, so workers open the same thing."""

    fs: Any = field(repr=False)
    path: str = field(repr=False)

    @classmethod
    def of(cls, url: "str | os.PathLike[str]", storage_options: dict[str, Any] | None = None) -> "Location":
        import fsspec

        url = os.fspath(url)
        if url.startswith(("s3://", "s3a://")):
            require("s3fs", "s3")
        try:
            # A cached listing would hide files that have changed since.
            fs, path = fsspec.url_to_fs(url, **{"use_listings_cache": False, **(storage_options or {})})
        except (ImportError, ValueError, TypeError, OSError) as error:
            raise InputError(redact(f"Cannot open {url} ({error})")) from None
        return cls(fs, path)

    def __str__(self) -> str:
        return self.path if self.local else redact(self.fs.unstrip_protocol(self.path))

    @property
    def local(self) -> bool:
        return "file" in self.fs.protocol

    @property
    def listable(self) -> bool:
        """A web server need not say what a folder holds."""
        return "http" not in self.fs.protocol

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return self.at(self.path.rpartition("/")[0])

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    def __truediv__(self, name: str) -> "Location":
        return self.at(f"{self.path.rstrip('/')}/{name}") if name else self

    def open(self, cache: str = "blockcache") -> IO[bytes]:
        """``cache`` is how fsspec reads ahead in a remote file; ``"none"`` suits long reads."""
        options = {} if self.local else {"cache_type": cache, "block_size": _REMOTE_BLOCK}
        return self.fs.open(self.path, "rb", **options)

    def read(self, start: int, stop: int) -> bytes:
        with self.reading():
            data = self.fs.cat_file(self.path, start=start, end=stop)
        # A web server may ignore the range, and send the whole file.
        return data[start:stop] if len(data) > stop - start else data

    def kind(self) -> str | None:
        """``"file"``, ``"directory"``, or None where there is nothing."""
        with self.reading():
            try:
                info = self.fs.info(os.path.realpath(self.path) if self.local else self.path)
            except (FileNotFoundError, NotADirectoryError):
                return None
            return "directory" if info["type"] == "directory" else "file"

    def matches(self) -> list["Location"]:
        """The files under this folder or matching this glob, in natural order, less hidden ones and marks."""
        with self.reading():
            if self.kind() == "directory":
                found = [p for p in self.fs.find(self.path) if not re.search("/[._]", p[len(self.path) :])]
            else:
                found = self.fs.glob(self.path) if glob.has_magic(self.path) else []
        return [self.at(path) for path in sorted(found, key=_natural)]

    def listing(self) -> dict[str, tuple[Any, ...]]:
        """The size and the version of every file here, by relative path."""
        with self.reading():
            if not self.local:
                self.fs.invalidate_cache()
                own = self.fs.info(self.path)
                is_folder = own["type"] == "directory"
                found = self.fs.find(self.path, detail=True) if is_folder else {self.path: own}
                return {
                    path.removeprefix(self.path).lstrip("/"): (
                        info.get("size"),
                        *(info.get(f) for f in _VERSION_FIELDS),
                    )
                    for path, info in found.items()
                }
            # fsspec's own listing of a local folder is several times slower.
            stats = _stats(self.path) if os.path.isdir(self.path) else [(self.path, os.stat(self.path))]
            return {path[len(self.path) + 1 :]: (stat.st_size, stat.st_mtime_ns) for path, stat in stats}

    @contextmanager
    def reading(self, position: str = "") -> Iterator[None]:
        """Report any library's failure to read, with this file and the position in it."""
        try:
            yield
        except (DaskclustError, MemoryError, Warning):
            raise
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}").strip()
            for secret in _secrets(self.fs.storage_options):
                cause = cause.replace(secret, "***")
            raise unreadable(f"{self}{position and ', '}{position}", cause, error) from None


def unreadable(what: str, cause: str, error: BaseException) -> DaskclustError:
    """An `InputError` for damage, and a plain `DaskclustError` for a fault that may pass."""
    if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
        return InputError(
            f"Cannot read {what} ({cause}). Check your permissions, or for object storage the credentials "
            "in storage_options= (--storage-option)."
        )
    if isinstance(error, ConnectionError | TimeoutError) or "Connect" in type(error).__name__:
        return DaskclustError(f"Cannot reach {what} ({cause}). Check the connection and try again.")
    return InputError(f"Cannot read {what} ({cause}). If it is damaged or cut short, restore it.")


def fingerprint(locations: Iterable[Location], *choices: object) -> str:
    """A digest of the files at ``locations`` as they are now, and of what is chosen from them."""
    digest = hashlib.sha256(repr(choices).encode())
    for location in locations:
        digest.update(repr((str(location), sorted(location.listing().items()))).encode())
    return digest.hexdigest()


def _stats(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        if entry.is_dir():
            yield from _stats(entry.path)
        elif entry.is_file():
            yield entry.path, entry.stat()


def _natural(path: str) -> list[Any]:
    """Sorts part.2 before part.10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path))]


def _secrets(options: dict[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_OPTION.search(key):
            yield value
