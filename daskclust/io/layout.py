"""What a run folder holds, and whether a place may become one."""

import json
import re
from collections.abc import Iterable
from typing import Any

from daskclust.errors import InputError
from daskclust.io import locks
from daskclust.io.places import Place
from daskclust.io.readers.features import plain

FORMAT = "daskclust-run"
FORMAT_VERSION = 1
SUMMARY = "summary.json"
REPORT = "report.html"
RESULT = "result.zarr"
UNFINISHED = "unfinished"
PLAN = "plan.json"
DIGEST_LENGTH = 24

_IN_UNFINISHED = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}|{locks.PREFIX}[0-9a-f]{{16}}(\..*)?")
# File managers drop these into any folder that is looked at. They are left alone.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def write_json(file: Place, value: Any) -> None:
    file.write(json.dumps(plain(value), indent=2).encode() + b"\n")


def read_json(file: Place) -> dict[str, Any] | None:
    """A JSON file of ours; None if it is absent, damaged or someone else's."""
    try:
        value = json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) and value.get("format") == FORMAT else None


def plans(folder: Place) -> dict[str, dict[str, Any]]:
    """The plan of each unfinished run in ``folder``, by its digest."""
    work = folder.child(UNFINISHED)
    names = (name for name in work.names() if not name.startswith(locks.PREFIX))
    return {name: plan for name in names if (plan := read_json(work.child(name).child(PLAN)))}


def read_summary(folder: Place) -> dict[str, Any]:
    """The summary of a finished run."""
    try:
        summary = read_json(folder.child(SUMMARY))
    except OSError as error:
        raise InputError(f"{folder} cannot be read ({error}). Check the path and your access to it.") from error
    if summary is not None:
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} was written by daskclust {summary['version']}, in a newer format than this "
                "version reads. Upgrade daskclust."
            )
        return summary
    if UNFINISHED in folder.names():
        raise InputError(
            f"The run in {folder} is unfinished. If it is not still running, run the same command again to resume it."
        )
    fault = f"has no {SUMMARY} of daskclust's" if folder.names() or folder.is_file() else "is missing or empty"
    raise InputError(f"{folder} is not a finished run: it {fault}. Give the output folder of a run.")


def check_apart(folder: Place, paths: Iterable[str]) -> None:
    """Refuse an output that is, holds or lies in something that the run reads."""
    for path in paths:
        source = Place.of(path.rpartition("::")[2] if "://" in path else path)
        if folder.holds(source) or source.holds(folder):
            raise InputError(f"The output {folder} overlaps the input {source}. Choose an output outside the input.")


def check_free(folder: Place, overwrite: bool) -> list[str]:
    """Refuse a place that holds what is not ours to replace, and return the names that are."""
    if folder.is_file():
        raise InputError(f"The output {folder} is a file. Choose a new or empty folder.")
    summary = read_json(folder.child(SUMMARY))
    if foreign := _foreign(folder, summary):
        more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
        raise InputError(
            f"The output {folder} holds files that daskclust did not write ({', '.join(foreign[:3])}{more}). "
            "Choose a new or empty folder, or move them away."
        )
    if summary is not None and not overwrite:
        raise InputError(
            f"The output {folder} already holds a finished run. Choose another folder, or replace it with "
            "overwrite=True (--overwrite)."
        )
    return [name for name in folder.names() if name in _owned(summary)]


def _owned(summary: dict[str, Any] | None) -> set[str]:
    return set() if summary is None else {SUMMARY, REPORT, *summary["files"]}


def _foreign(folder: Place, summary: dict[str, Any] | None) -> list[str]:
    foreign, steps = [], summary.get("steps", ()) if summary else ()
    for name in folder.names():
        entry = folder.child(name)
        if name == UNFINISHED and not entry.is_file():
            inside = [n for n in entry.names() if n not in _LITTER and not _IN_UNFINISHED.fullmatch(n)]
        elif name in steps:
            inside = _foreign(entry, read_json(entry.child(SUMMARY)))
        else:
            inside = []
            if name not in _owned(summary) | _LITTER:
                foreign.append(name)
        foreign += [f"{name}/{inner}" for inner in inside]
    return foreign
