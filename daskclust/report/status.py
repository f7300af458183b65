"""The state of a run, folded from its events. The bar and the dashboard page both draw it."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from daskclust.passes.events import (
    BlockDone,
    Event,
    Improved,
    PassFinished,
    PassStarted,
    Sink,
    StepFinished,
    StepPlanned,
    StepStarted,
)

_MOST_VALUES = 256

Snapshot = dict[str, Any]
"""Plain JSON, so that it can travel to the scheduler."""


def broadcast(*sinks: Sink | None) -> Sink:
    """One sink that feeds all of these."""

    def sink(event: Event) -> None:
        for each in sinks:
            if each:
                each(event)

    return sink


@dataclass
class _Phase:
    """The passes of one name within one step. The counts are those of the latest pass."""

    step: str
    name: str
    began: float
    passes: int = 0
    n_blocks: int = 0
    n_resumed: int = 0
    done: set[int] = field(default_factory=set)
    n_rows: int = 0
    last_block: float = 0.0
    seconds: float = 0.0
    running: bool = False
    n_values: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)

    def improve(self, value: float) -> None:
        self.n_values += 1
        if len(self.curve) >= _MOST_VALUES:
            del self.curve[1::2]
        self.curve.append((self.n_values, value))

    def snapshot(self, now: float) -> Snapshot:
        done = min(self.n_blocks, self.n_resumed + len(self.done)) if self.running else self.n_blocks
        reading = self.running and done < self.n_blocks
        spent = (now if reading else self.last_block) - self.began
        return {
            "step": self.step,
            "name": self.name,
            "passes": self.passes,
            "running": self.running,
            "done": done,
            "blocks": self.n_blocks,
            "rows": self.n_rows,
            "rate": self.n_rows / spent if self.n_rows and spent > 0 else None,
            "left": spent / len(self.done) * (self.n_blocks - done) if reading and self.done else None,
            "seconds": self.seconds + (now - self.began if self.running else 0.0),
            "measure": "radius" if self.name.startswith(("kcenter", "farthest", "select")) else "cost",
            "curve": [list(point) for point in self.curve],
        }


class Status:
    """A sink that keeps the steps and the phases seen so far. It may be fed and read from any thread."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._began = clock()
        self._state, self._step = "running", ""
        self._steps: dict[str, str] = {}
        self._phases: dict[tuple[str, str], _Phase] = {}

    def __call__(self, event: Event) -> None:
        with self._lock:
            match event:
                case StepPlanned(step):
                    self._steps[step] = "waiting"
                case StepStarted(step):
                    self._steps[step], self._step = "running", step
                case StepFinished(step):
                    self._steps[step] = "finished"
                case _:
                    self._advance(event, self._clock())

    def _advance(self, event: PassStarted | BlockDone | PassFinished | Improved, now: float) -> None:
        key = (self._step, event.phase)
        if key not in self._phases:
            self._phases[key] = _Phase(*key, now)
        phase = self._phases[key]
        match event:
            case PassStarted(_, n_blocks, n_resumed):
                phase.began, phase.running, phase.passes = now, True, phase.passes + 1
                phase.n_blocks, phase.n_resumed, phase.done, phase.n_rows = n_blocks, n_resumed, set(), 0
            # A block is done twice when its worker dies before the result is merged.
            case BlockDone(_, index, n_rows) if index not in phase.done:
                phase.done.add(index)
                phase.n_rows, phase.last_block = phase.n_rows + int(n_rows), now
            case PassFinished(_, seconds):
                phase.running, phase.seconds = False, phase.seconds + float(seconds)
            case Improved(_, value) if math.isfinite(value):
                phase.improve(float(value))

    def snapshot(self) -> Snapshot:
        with self._lock:
            now = self._clock()
            steps = {name: self._state if is_ == "running" else is_ for name, is_ in self._steps.items()}
            return {
                "state": self._state,
                "seconds": now - self._began,
                "steps": [{"name": name, "state": state} for name, state in steps.items()],
                "phases": [phase.snapshot(now) for phase in self._phases.values()],
            }

    @contextmanager
    def shown(self, show: Callable[[Snapshot], object], every: float) -> Iterator[Sink]:
        """Call ``show`` from a thread of its own, so that it delays no task, and once at the end."""
        over = threading.Event()

        def repeat() -> None:
            show(self.snapshot())
            while not over.wait(every):
                show(self.snapshot())
            show(self.snapshot())

        thread = threading.Thread(target=repeat, name="daskclust-status", daemon=True)
        thread.start()
        try:
            yield self
            self._state = "finished"
        except BaseException as error:
            self._state = "failed" if isinstance(error, Exception) else "interrupted"
            raise
        finally:
            over.set()
            thread.join(timeout=5)
