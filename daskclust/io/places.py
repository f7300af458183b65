"""A file or folder that is written to, on this file system or behind an fsspec URL."""

import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self

from daskclust.errors import DaskclustError, InputError
from daskclust.io.readers.location import Location, redact

_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Place(ABC):
    """Picklable, and the same place on every worker. Names are never read as patterns."""

    url: str = field(repr=False)
    """An absolute path, or a URL."""
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(path: "str | os.PathLike[str]", storage_options: dict[str, Any] | None = None) -> "Place":
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"A folder's path or URL is needed, and {path!r} is neither.")
        text = os.fspath(path).removeprefix("file://")
        if "://" in text:
            # Other processes write here too, so a remembered listing may be wrong.
            return RemotePlace(text.rstrip("/"), {**(storage_options or {}), "use_listings_cache": False})
        return LocalPlace(str(Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        """Fit to show: without a URL's user, password and query."""
        return redact(self.url)

    def child(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, data: bytes) -> None:
        with self.create() as file:
            file.write(data)

    @abstractmethod
    def open(self) -> Any:
        """A context manager that yields the file, to read."""

    @abstractmethod
    def create(self) -> Any:
        """A context manager that yields a file, which is left only if it is whole. Its folder must exist."""

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What this folder holds; nothing if it does not exist."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The bytes in each file below this folder, by relative path."""

    @abstractmethod
    def make(self) -> None:
        """Make this folder and those above it."""

    @abstractmethod
    def remove(self) -> None:
        """Remove this file, or this folder and all below it, if it exists."""

    @abstractmethod
    def publish(self, target: Self) -> None:
        """Make this file or folder appear at ``target``. It may or may not stay here too."""

    @abstractmethod
    def holds(self, other: "Place") -> bool:
        """Whether ``other`` is this place or lies below it."""

    @abstractmethod
    def store(self, read_only: bool = False) -> Any:
        """This folder as a Zarr store."""

    def missing_folders(self) -> list[Self]:
        """The folders that `make` would add, deepest first."""
        return []

    def prune(self) -> None:  # noqa: B027 (an object store has no empty folders)
        """Remove this folder if it is empty."""


class LocalPlace(Place):
    def open(self) -> IO[bytes]:
        return Path(self.url).open("rb")

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        partial = Path(f"{self.url}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(self.url)
        finally:
            partial.unlink(missing_ok=True)

    def is_file(self) -> bool:
        return Path(self.url).is_file()

    def names(self) -> list[str]:
        try:
            return sorted(os.listdir(self.url))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self) -> dict[str, int]:
        files = (path for path in Path(self.url).rglob("*") if path.is_file())
        return {path.relative_to(self.url).as_posix(): path.stat().st_size for path in files}

    def make(self) -> None:
        Path(self.url).mkdir(parents=True, exist_ok=True)

    def remove(self) -> None:
        path = Path(self.url)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def publish(self, target: Self) -> None:
        Path(self.url).replace(target.url)

    def holds(self, other: Place) -> bool:
        if not isinstance(other, LocalPlace):
            return False
        mine, path = Path(self.url), Path(other.url)
        # The same folder has other names under a bind mount, and where case is ignored.
        return any(
            above == mine or (above.exists() and mine.exists() and above.samefile(mine))
            for above in (path, *path.parents)
        )

    def store(self, read_only: bool = False) -> Any:
        from zarr.storage import LocalStore

        return LocalStore(self.url, read_only=read_only)

    def missing_folders(self) -> list[Self]:
        path = Path(self.url)
        return [replace(self, url=str(above)) for above in (path, *path.parents) if not above.exists()]

    def prune(self) -> None:
        with suppress(OSError):
            Path(self.url).rmdir()


class RemotePlace(Place):
    @contextmanager
    def _reach(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Each has errors of its own kinds, which become ours."""
        location = Location.of(self.url, self.options)
        try:
            yield location.fs, location.path
        except (OSError, DaskclustError):
            raise
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}")
            raise DaskclustError(
                f"Cannot reach {self} ({cause}). Check the URL and storage_options= (--storage-option)."
            ) from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._reach() as (fs, path), fs.open(path, "rb") as file:
            yield file

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        with self._reach() as (fs, path):
            try:
                with fs.open(path, "wb") as file:
                    yield file
            except BaseException:
                # Closing the file has stored what there was of it.
                self.remove()
                raise

    def read(self) -> bytes:
        with self._reach() as (fs, path):
            return fs.cat_file(path)

    def write(self, data: bytes) -> None:
        with self._reach() as (fs, path):
            fs.pipe_file(path, data)

    def is_file(self) -> bool:
        with self._reach() as (fs, path):
            return fs.isfile(path)

    def names(self) -> list[str]:
        with self._reach() as (fs, path), suppress(FileNotFoundError):
            found = {entry.removeprefix(path).strip("/") for entry in fs.ls(path, detail=False)}
            return sorted(found - {""})
        return []

    def sizes(self) -> dict[str, int]:
        with self._reach() as (fs, path):
            files = fs.find(path, detail=True)
            return {name.removeprefix(path).lstrip("/"): info["size"] for name, info in files.items()}

    def make(self) -> None:
        with self._reach() as (fs, path):
            # Object stores need no folders, and would make a bucket of a mistyped name.
            if not fs.async_impl:
                fs.makedirs(path, exist_ok=True)

    def remove(self) -> None:
        with self._reach() as (fs, path), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(fs.rm_file, fs.find(path)))
            if not fs.async_impl:
                for folder in sorted({path, *fs.find(path, withdirs=True)}, reverse=True):
                    with suppress(FileNotFoundError):
                        fs.rmdir(folder)

    def publish(self, target: Self) -> None:
        with self._reach() as (fs, path), target._reach() as (_, goal):
            files = fs.find(path)
            copies = [goal + name.removeprefix(path) for name in files]
            if not fs.async_impl:
                for folder in {copy.rpartition("/")[0] for copy in copies}:
                    fs.makedirs(folder, exist_ok=True)
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                list(pool.map(fs.cp_file, files, copies))

    def holds(self, other: Place) -> bool:
        def bare(place: Place) -> str:
            return str(place).rpartition("://")[2] + "/"

        return isinstance(other, RemotePlace) and bare(other).startswith(bare(self))

    def store(self, read_only: bool = False) -> Any:
        from zarr.storage import FsspecStore

        return FsspecStore.from_url(self.url, self.options, read_only=read_only)

    def prune(self) -> None:
        with self._reach() as (fs, path), suppress(OSError):
            if not fs.async_impl:
                fs.rmdir(path)
