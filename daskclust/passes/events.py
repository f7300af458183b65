"""What a run tells whoever is watching. Each display is a small consumer of these."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class StepPlanned:
    """A workflow will run this step; one such event comes for each step before any starts."""

    step: str


@dataclass(frozen=True)
class StepStarted:
    step: str


@dataclass(frozen=True)
class StepFinished:
    step: str


@dataclass(frozen=True)
class PassStarted:
    phase: str
    n_blocks: int
    n_resumed: int = 0
    """Blocks that an interrupted run had finished."""


@dataclass(frozen=True)
class BlockDone:
    phase: str
    index: int
    n_rows: int


@dataclass(frozen=True)
class PassFinished:
    phase: str
    seconds: float


@dataclass(frozen=True)
class Improved:
    """The cost or the radius, as far as this phase knows it."""

    phase: str
    value: float


Event = StepPlanned | StepStarted | StepFinished | PassStarted | BlockDone | PassFinished | Improved
Sink = Callable[[Event], None]
"""Called from any thread."""
