"""The life of a run folder: open or resume it, work in it, and finish it.

All work happens in ``OUT/unfinished/<digest>/``. The digest covers the parameters, the inputs, the Dask
settings that shape the plan, and the version, so work done under any others is never seen. A whole result
moves up into ``OUT``, and ``summary.json`` moves last.
"""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dask

from daskclust import __version__
from daskclust.errors import DaskclustError, InputError
from daskclust.io import layout, locks
from daskclust.io.layout import PLAN, REPORT, SUMMARY, UNFINISHED
from daskclust.io.places import Place
from daskclust.io.readers.features import plain
from daskclust.passes import Run
from daskclust.passes.tasks import Unreadable
from daskclust.points import Points

PathLike = str | os.PathLike[str]
_PLAN_KEYS = ("block-rows", "fan-in", "summary-bytes")


class RunFolder:
    """An open run folder. `open_run` makes one.

    Attributes
    ----------
    summary : dict or None
        What ``summary.json`` holds, once the run is finished. A workflow's step may be finished on opening.
    seed : int
        The one that was given, or the one drawn when the run first started.
    run : Run
        Makes passes that are checkpointed here.
    staging : Place
        The folder that becomes the result.
    scratch : Place
        A folder that lasts until the run is finished.
    notes : list of str
        What a command tells the user.
    """

    def __init__(
        self,
        place: Place,
        recipe: Mapping[str, Any],
        inputs: Sequence[Points],
        seed: int | None,
        lock: locks.Lock,
    ) -> None:
        self.place, self._inputs, self._lock = place, inputs, lock
        self._prints = _fingerprints(inputs)
        self._resumable = None not in self._prints
        self._plan: dict[str, Any] = plain(
            {
                "format": layout.FORMAT,
                "format_version": layout.FORMAT_VERSION,
                "version": __version__,
                "recipe": recipe,
                "seed": seed,
                "config": {key: dask.config.get(f"daskclust.{key}", None) for key in _PLAN_KEYS},
                "inputs": [_describe(*pair) for pair in zip(inputs, self._prints, strict=True)],
            }
        )
        self._digest = _hash(self._plan)
        self._work = place.child(UNFINISHED).child(self._digest)
        self.staging, self.scratch = self._work.child("result"), self._work.child("scratch")
        self.run = Run(checkpoints=self._work.child("checkpoints") if self._resumable else None)
        self.summary: dict[str, Any] | None = None
        self.notes: list[str] = []
        self.resumed = False
        self._steps: list[str] = []

    @property
    def url(self) -> str:
        return self.place.url

    @property
    def seed(self) -> int:
        return (self.summary or self._plan)["seed"]

    def path(self, name: str) -> str:
        """Where to write what the finished folder is to hold as ``name``."""
        return self.staging.child(name).url

    @contextmanager
    def step(
        self, name: str, recipe: Mapping[str, Any], inputs: Sequence[Points], *, seed: int | None = None
    ) -> Iterator["RunFolder"]:
        """Open the run folder of one step of a workflow. It is finished already if nothing has changed."""
        if name in ("", ".", "..", SUMMARY, REPORT, UNFINISHED, *self._steps) or {"/", "\\"} & set(name):
            raise InputError(f"{name!r} cannot name a step's folder. Give the step another name.")
        paths = [path for points in inputs for path in points.paths]
        earlier = [self.staging.child(step) for step in self._steps]
        outside = [p for p in paths if not any(step.holds(Place.of(p)) for step in earlier)]
        layout.check_apart(self.place, outside)
        folder = RunFolder(self.staging.child(name), recipe, inputs, self.seed if seed is None else seed, self._lock)
        with folder._working(overwrite=True, reuse=True):
            yield folder
        if folder.summary is not None:
            self._steps.append(name)

    def finish(self, facts: Mapping[str, Any], report: Callable[[str], str] | None = None) -> None:
        """Write ``summary.json`` from ``facts``, and put the result in its place.

        ``report`` is given the URL of the whole result before it moves, and returns ``report.html``.
        """
        if self._resumable and _fingerprints(self._inputs) != self._prints:
            self._discard()
            raise DaskclustError(
                "The input changed while it was being read, so the result would mix old rows with new. "
                "Run again when nothing else writes to it."
            )
        for name in self.staging.names():
            entry = self.staging.child(name)
            # An earlier attempt leaves half-written files, and the steps that a workflow no longer has.
            dropped = bool(self._steps) and name not in self._steps and not entry.is_file()
            if dropped or name in (SUMMARY, REPORT) or name.endswith(".partial"):
                entry.remove()
        summary = {
            **{key: self._plan[key] for key in ("format", "format_version", "version", "id", "seed")},
            "plan": self._digest,
            "input": ", ".join(points.name for points in self._inputs),
            "passes": self.run.n_passes,
            "seconds": self.run.seconds,
            "resumed": self.resumed,
            **({"steps": self._steps} if self._steps else {}),
            **facts,
            "files": sorted([*self.staging.names(), *([REPORT] if report else [])]),
        }
        layout.write_json(self.staging.child(SUMMARY), summary)
        if report:
            self.staging.child(REPORT).write(report(self.staging.url).encode())
        self._lock.check()
        plan = {**self._plan, "replaces": layout.check_free(self.place, self._overwrite)}
        layout.write_json(self._work.child(PLAN), plan)
        _publish(self.place, self._digest, plan)
        self.summary = layout.read_summary(self.place)

    def restart(self, fault: str) -> DaskclustError:
        """Drop work that has proved unsound, and return the error to raise."""
        self._discard()
        return DaskclustError(f"{fault} The unfinished work has been dropped; run the same command again.")

    @contextmanager
    def _working(self, overwrite: bool, reuse: bool = False) -> Iterator[None]:
        self._overwrite = overwrite
        for digest, plan in layout.plans(self.place).items():
            if "replaces" in plan:
                _publish(self.place, digest, plan)
                reuse |= digest == self._digest
        summary = layout.read_json(self.place.child(SUMMARY))
        if reuse and summary is not None and summary["plan"] == self._digest:
            self.summary = summary
        try:
            if self.summary is None:
                layout.check_free(self.place, overwrite)
                self._start()
            yield
        except BaseException as error:
            # What looks like damage may be a fault of the disk or the network, which passes.
            refused = isinstance(error, InputError) and not isinstance(error, Unreadable)
            fresh = not (self.resumed or self._steps)
            if fresh and (refused or not self._resumable) and not self._is_sealed():
                self._discard()
            raise
        finally:
            self.place.child(UNFINISHED).prune()

    def _start(self) -> None:
        plans = layout.plans(self.place)
        self.resumed = self._digest in plans
        if self.resumed:
            self._plan = plans[self._digest]
            self.notes.append("Resuming the unfinished run.")
        else:
            if plans:
                why = "had other parameters or input" if self._resumable else "read an input with no fingerprint"
                self.notes.append(f"Starting again: the unfinished run {why}.")
            self._plan["id"] = secrets.token_hex(12)
            if self._plan["seed"] is None:
                self._plan["seed"] = secrets.randbits(32)
            self._work.remove()
            self._work.make()
            layout.write_json(self._work.child(PLAN), self._plan)
        for name in ("result", "scratch", "checkpoints"):
            self._work.child(name).make()

    def _is_sealed(self) -> bool:
        return "replaces" in (layout.read_json(self._work.child(PLAN)) or {})

    def _discard(self) -> None:
        _remove_work(self._work)


def check_output(
    out: PathLike,
    inputs: Sequence[Points] = (),
    *,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
    protect: Sequence[PathLike] = (),
) -> None:
    """Raise `InputError` if ``out`` cannot take a run over ``inputs``. Nothing is written."""
    place = Place.of(out, storage_options)
    with _explained(place):
        layout.check_apart(place, [*map(str, protect), *(p for points in inputs for p in points.paths)])
        if (new := place.missing_folders()) and (above := Place.of(Path(new[-1].url).parent)).is_file():
            raise InputError(f"{above} is a file, so {place} cannot be made in it. Choose another output folder.")
        # A result that was cut off as it moved into place looks like neither a run nor an empty folder.
        if not any("replaces" in plan for plan in layout.plans(place).values()):
            layout.check_free(place, overwrite)


@contextmanager
def open_run(
    out: PathLike,
    recipe: Mapping[str, Any],
    inputs: Sequence[Points],
    *,
    seed: int | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
    protect: Sequence[PathLike] = (),
) -> Iterator[RunFolder]:
    """Lock ``out``, and start a run there or resume the one that has the same plan.

    Bad input leaves nothing behind. After any other failure, the work stays for the next attempt.

    Parameters
    ----------
    recipe
        Everything else that decides the result, as JSON. It is stored, so it holds no credentials.
    seed
        None draws one.
    protect
        Paths that ``out`` must not overlap, besides those of ``inputs``.
    """
    check_output(out, inputs, overwrite=overwrite, storage_options=storage_options, protect=protect)
    place = Place.of(out, storage_options)
    made = place.missing_folders()
    try:
        with _explained(place), locks.locked(place.child(UNFINISHED), str(place)) as lock:
            folder = RunFolder(place, recipe, inputs, seed, lock)
            with folder._working(overwrite):
                yield folder
    finally:
        for empty in (place.child(UNFINISHED), *made):
            empty.prune()


@contextmanager
def _explained(place: Place) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        fault = "the disk is full" if full else f"{type(error).__name__}: {error}"
        raise DaskclustError(
            f"The run in {place} stopped ({fault}). {'Free some space' if full else 'Mend that'} and run the "
            "same command again; finished work is kept."
        ) from error


def _publish(place: Place, digest: str, plan: dict[str, Any]) -> None:
    """Replace the old result with a whole new one. If this is cut off anywhere, it can be run again."""
    unfinished = place.child(UNFINISHED)
    work = unfinished.child(digest)
    if plan["replaces"]:
        for name in sorted(set(place.names()) & set(plan["replaces"]), key=lambda name: name != SUMMARY):
            place.child(name).remove()
        layout.write_json(work.child(PLAN), {**plan, "replaces": []})
    staging = work.child("result")
    for name in sorted(staging.names(), key=lambda name: name == SUMMARY):
        staging.child(name).publish(place.child(name))
    for name in sorted(unfinished.names(), key=lambda name: name == digest):
        if not name.startswith(locks.PREFIX) or name.endswith(".partial"):
            _remove_work(unfinished.child(name))


def _remove_work(work: Place) -> None:
    """The plan goes first: without it, what a cut-off removal leaves is never resumed."""
    if PLAN in work.names():
        work.child(PLAN).remove()
    work.remove()


def _fingerprints(inputs: Sequence[Points]) -> list[str | None]:
    return [points.fingerprint() if points.fingerprint else None for points in inputs]


def _describe(points: Points, fingerprint: str | None) -> dict[str, Any]:
    """An input with no fingerprint matches no other, itself included."""
    tiling = points.tiling
    return {
        "name": points.name,
        "fingerprint": fingerprint or secrets.token_hex(12),
        "rows": _hash([tiling.dims, tiling.grid, tiling.edges, asdict(points.features), str(points.dtype)]),
        "weighted": points.weights is not None,
    }


def _hash(value: Any) -> str:
    text = json.dumps(plain(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[: layout.DIGEST_LENGTH]
