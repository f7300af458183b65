"""``Run``: makes passes over `Points`, and counts, times, reports and checkpoints them."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import Task, TaskRef

from daskclust.core.crew import Crew
from daskclust.errors import InputError
from daskclust.passes import checkpoints, tree
from daskclust.passes.channel import Receiver, open_channel
from daskclust.passes.checkpoints import DamagedCheckpoint, Store
from daskclust.passes.events import Event, PassFinished, PassStarted, Sink
from daskclust.passes.graph import Outcome, Pass, build, finish_pass, kept_nodes, read_subtree, solve
from daskclust.passes.schedulers import Graph, Scheduler
from daskclust.passes.tasks import Source, gap_error, warn_of_absent_chunks
from daskclust.passes.tree import Node, Tree
from daskclust.points import Block, Census, Features, Feed, MissingValue, Points, Tiling
from daskclust.points.block import working_dtype
from daskclust.points.table import check_census

T = TypeVar("T")

_SINK: ContextVar[Sink | None] = ContextVar("sink", default=None)


@contextmanager
def watching(sink: Sink) -> Iterator[None]:
    """Send to ``sink`` the events of every `Run` made inside this block."""
    token = _SINK.set(sink)
    try:
        yield
    finally:
        _SINK.reset(token)


class _Record(NamedTuple):
    """The checkpoints of one pass or call: its outcome, and until there is one, its finished subtrees."""

    outcome: Store | None
    nodes: Store | None

    def load(self) -> Outcome | None:
        with suppress(DamagedCheckpoint):
            return None if self.outcome is None else checkpoints.load(self.outcome)
        return None

    def save(self, outcome: Outcome) -> None:
        if self.outcome is not None and self.nodes is not None:
            checkpoints.save(self.outcome, outcome)
            self.nodes.remove()

    def kept(self, shape: Tree) -> set[Node]:
        if self.nodes is None:
            return set()
        self.nodes.make()
        return kept_nodes(shape, set(self.nodes.names()))


@dataclass
class Run:
    """The passes of one piece of work.

    With ``checkpoints``, work is resumed by making the same calls again: a pass or a subtree that was
    finished gives its stored value, and reads nothing.
    """

    sink: Sink | None = field(default_factory=_SINK.get)
    n_passes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    census: Census | None = None
    """From the latest pass over every block."""
    checkpoints: Store | None = None
    _counts: Counter[str] = field(default_factory=Counter, init=False, repr=False)

    def emit(self, event: Event) -> None:
        if self.sink:
            self.sink(event)

    def reduce(
        self,
        points: Points,
        phase: str,
        leaf: Callable[[Block], T],
        merge: Callable[[list[T], Node], T],
        *,
        finish: Callable[[T, Census, Crew], Any] | None = None,
        fan_in: int | None = None,
        blocks: Sequence[int] | None = None,
        carry: bool = False,
        keep: bool | Literal["small"] = True,
    ) -> Any:
        """Make one pass: ``leaf`` on each block, ``merge`` up the tree, and ``finish`` at the root.

        Parameters
        ----------
        phase
            Names the tasks: lower-case words joined by hyphens, such as ``"kmeans-summarise"``.
        leaf, merge
            Picklable and pure. Children reach ``merge`` in block order. A value is an array, a scalar,
            None, an Arrow table, or a tuple, list, dict or daskclust record of values, so that a
            checkpoint can hold it.
        finish
            One task, the solve, which gets every thread of its machine.
        blocks
            Read only these. That is not counted as a pass.
        carry
            Read the id columns too.
        keep
            False for a pass that writes to scratch: it always runs, since what it wrote may be gone.
            ``"small"`` for one with bulky values: a subtree is stored only if far smaller than its rows.
        """
        indices = range(points.tiling.n_blocks) if blocks is None else blocks
        warn_of_absent_chunks(points)
        record = self._record(phase, bool(keep))
        if (outcome := record.load()) is None:
            self.stage(points)
        began = time.perf_counter()
        if outcome is not None:
            self.emit(PassStarted(phase, len(indices), len(indices)))
            outcome = outcome._replace(seconds=0.0)
        else:
            scheduler = Scheduler.choose(points.in_memory)
            source = Source.of(points, carry, local=scheduler.client is None)
            shape = Tree(len(indices), fan_in or tree.fan_in())
            policy = points.nan_policy if blocks is None else "omit"
            check = partial(check_census, features=points.features, nan_policy=policy)
            kept = record.kept(shape)
            resumed = {int(indices[i]) for node in kept for i in shape.leaves(node)}
            self.emit(PassStarted(phase, len(indices), len(resumed)))
            with open_channel(phase, self.sink, scheduler.client) as (channel, receiver):
                if receiver:
                    receiver.seen["block"] |= resumed
                work = Pass(
                    phase, source.reader, indices, shape, leaf, merge, check, finish, scheduler.threads,
                    channel, record.nodes, keep == "small",
                )  # fmt: skip
                while outcome is None:
                    try:
                        outcome = self._compute(work, source, scheduler, kept)
                    except DamagedCheckpoint:
                        if kept == (kept := record.kept(shape)):
                            raise
                    except MissingValue as error:
                        raise self._first_gap(points, error.args[0]) from None
                _catch_up(receiver, outcome, indices)
            record.save(outcome)
        if blocks is None:
            assert outcome.census is not None
            self.n_passes += 1
            self.census = outcome.census
            if points.tiling.edges is None:
                points.learned["tiling"] = Tiling.of({points.tiling.dims[0]: outcome.census.lengths})
        seconds = time.perf_counter() - began
        self._clock(phase, seconds - outcome.seconds)
        if finish:
            self._clock(f"{phase.partition('-')[0]}-solve", outcome.seconds)
        self.emit(PassFinished(phase, seconds))
        return outcome.value

    def call(self, points: Points, phase: str, function: Callable[[Crew], T], *, keep: bool = True) -> T:
        """Run ``function`` as one named task, where passes over ``points`` run, with every thread there."""
        began = time.perf_counter()
        record = self._record(phase, keep)
        if (outcome := record.load()) is None:
            scheduler = Scheduler.choose(points.in_memory)
            with open_channel(phase, self.sink, scheduler.client) as (channel, receiver):
                if scheduler.client is None:
                    outcome = solve(function, scheduler.threads, channel)
                else:
                    key = f"{phase}-{channel.token}"

                    def alone(shared: TaskRef) -> tuple[Graph, Hashable]:
                        return {key: Task(key, _apply, shared)}, key

                    job = partial(solve, function, None, channel)
                    outcome = scheduler.compute(job, f"{phase}-plan-{channel.token}", alone)
                _catch_up(receiver, outcome, ())
            record.save(outcome)
        self._clock(phase, time.perf_counter() - began)
        return outcome.value

    def each(self, points: Points, phase: str, function: Callable[[int], None], n: int) -> None:
        """Call ``function`` on ``range(n)``, in tasks, where passes over ``points`` run. No row is read."""
        jobs = Points(Feed(_no_rows), Tiling.unknown(n), Features.plain(1), points.dtype)
        jobs = replace(jobs, in_memory=points.in_memory)
        self.reduce(jobs, phase, partial(_on_index, function), nothing, blocks=range(n))

    def measure(self, points: Points) -> Tiling:
        """The layout with its block lengths, at the cost of a pass if they are not known yet."""
        if points.layout.edges is None:
            self.reduce(replace(points, nan_policy="omit"), "count-rows", nothing, nothing)
        return points.layout

    def take(self, points: Points, numbers: np.ndarray) -> np.ndarray:
        """The rows with these row numbers, scaled as passes see them. Only their blocks are read."""
        layout = self.measure(points)
        numbers = np.asarray(numbers, np.int64)
        if len(outside := numbers[(numbers < 0) | (numbers >= layout.n_rows)]):
            raise InputError(f"There is no row {outside[0]}: the data have {layout.n_rows:,} rows, numbered from 0.")
        if not len(numbers):
            return np.empty((0, points.n_features), working_dtype(points.dtype))
        blocks, positions = layout.locate(numbers)
        leaf = partial(_take, blocks, positions)
        parts = self.reduce(points, "take-rows", leaf, concatenate, blocks=np.unique(blocks).tolist())
        rows = np.concatenate(parts)[np.argsort(np.argsort(blocks, kind="stable"))]
        if len(gaps := numbers[np.isnan(rows[:, 0])]):
            raise InputError(f"Row {gaps[0]} has a missing value, so it cannot be a center. Choose another row.")
        return rows

    def stage(self, points: Points) -> None:
        """Copy rows that cannot be read a block at a time to scratch, which dies with the process."""
        if points.stage and "rows" not in points.learned:
            kept, self.checkpoints = self.checkpoints, None
            try:
                points.learned["rows"] = points.stage(self)
            finally:
                self.checkpoints = kept

    def _compute(self, work: Pass, source: Source, scheduler: Scheduler, kept: set[Node]) -> Outcome:
        if work.tree.n_leaves == 1 and scheduler.client is None and not (kept or source.has_upstream):
            return finish_pass(work, read_subtree(work, 0, 0))
        try:
            name = f"{work.phase}-plan-{work.channel.token}"
            return scheduler.compute(work, name, partial(build, work, source, kept))
        except DamagedCheckpoint:
            raise
        except BaseException:
            scheduler.halt(work.channel)
            raise

    def _record(self, phase: str, keep: bool) -> "_Record":
        """The place of the next pass or call. Counting by phase keeps it when another phase is skipped."""
        if self.checkpoints is None or not keep:
            return _Record(None, None)
        self._counts[phase] += 1
        name = f"{phase}-{self._counts[phase]}"
        return _Record(self.checkpoints.child(f"{name}.done"), self.checkpoints.child(name))

    def _clock(self, phase: str, seconds: float) -> None:
        self.seconds[phase] = self.seconds.get(phase, 0.0) + seconds

    def _first_gap(self, points: Points, failed: int) -> InputError:
        """Name the first missing value. Blocks run in any order, so the earlier ones are looked at again."""
        stripe = points.tiling.n_blocks // points.tiling.grid[0]
        earlier = range((failed // stripe + 1) * stripe)
        lenient = replace(points, nan_policy="omit")
        census = Run(None).reduce(lenient, "find-gap", nothing, nothing, finish=_census, blocks=earlier)
        row, column = census.first_gap
        if points.tiling.edges is None:
            block, position = points.tiling.locate(row)
            row = int(census.lengths[:block].sum() + position)
        return gap_error(f"Row {row}", column, points.features)


def nothing(*_: object) -> None:
    """The leaf or the merge of a pass that needs no value."""


def concatenate(parts: list[list[T]], _: Node) -> list[T]:
    """The merge that joins lists."""
    return [item for part in parts for item in part]


def _take(blocks: np.ndarray, positions: np.ndarray, block: Block) -> list[np.ndarray]:
    return [block.spread(block.rows, np.nan)[positions[blocks == block.index]]]


def _census(_: None, census: Census, crew: Crew) -> Census:
    return census


def _apply(job: Callable[[], T]) -> T:
    return job()


def _no_rows(index: int) -> np.ndarray:
    return np.empty((0, 1))


def _on_index(function: Callable[[int], None], block: Block) -> None:
    function(block.index)


def _catch_up(receiver: Receiver | None, outcome: Outcome, indices: Sequence[int]) -> None:
    """Deliver the events that are still on their way from workers, so that none follows its pass."""
    if receiver is None:
        return
    if outcome.census is not None:
        for index, length in zip(indices, outcome.census.lengths.tolist(), strict=True):
            receiver.receive("block", int(index), length)
    for number, value in enumerate(outcome.reported):
        receiver.receive("value", number, value)
