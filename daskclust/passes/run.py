"""``Run``: makes passes over `Points`, and counts, times and reports them."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from dask.task_spec import List, Task, TaskRef

from daskclust.core.crew import Crew
from daskclust.errors import InputError
from daskclust.passes import tree
from daskclust.passes.events import Event, Improved, PassFinished, PassStarted, Sink
from daskclust.passes.tasks import block_tasks, feeds, map_block, mapper_for
from daskclust.passes.tree import Node
from daskclust.points import Block, Census, Features, MissingValue, Points, Tiling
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


@contextmanager
def crew_for(phase: str, sink: Sink | None) -> Iterator[Crew]:
    """The threads that this process allows."""
    size = dask.config.get("num_workers", None) or CPU_COUNT
    with ThreadPoolExecutor(max(1, size - 1)) as pool:
        yield Crew(pool, size, lambda value: sink(Improved(phase, float(value))) if sink else None)


@dataclass
class Run:
    """The passes of one piece of work."""

    sink: Sink | None = field(default_factory=_SINK.get)
    n_passes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    census: Census | None = None
    """From the latest pass over every block."""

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
    ) -> Any:
        """Make one pass: ``leaf`` on each block, ``merge`` up the tree, and ``finish`` at the root.

        Parameters
        ----------
        phase
            Names the tasks: lower-case words joined by hyphens, such as ``"kmeans-summarise"``.
        leaf, merge
            Picklable and pure. Children reach ``merge`` in block order. A value is an array, a scalar,
            None, or a tuple, named tuple or list of values, so that a checkpoint can hold it.
        finish
            One task, the solve, which gets every thread of its machine.
        blocks
            Read only these. That is not counted as a pass.
        carry
            Read the id columns too.
        """
        if points.stage and "rows" not in points.learned:
            points.learned["rows"] = points.stage(self)
        indices = range(points.tiling.n_blocks) if blocks is None else blocks
        began = time.perf_counter()
        self.emit(PassStarted(phase, len(indices)))
        mapper, sources = mapper_for(points, phase, leaf, self.sink, carry), feeds(points, carry)
        policy = points.nan_policy if blocks is None else "omit"
        root = partial(_finish, finish, points.features, policy, phase, self.sink)
        try:
            if points.in_memory and len(indices) == 1 and not any(feed and feed.keys for feed in sources):
                with crew_for(phase, self.sink) as crew:
                    value, census = root(map_block(mapper, indices[0], crew=crew))
            else:
                token = uuid.uuid4().hex
                keys: dict[int, Any] = {i: (f"{phase}-{token}", i) for i in indices}
                graph = block_tasks(map_block, mapper, sources, keys, token)
                family = phase.partition("-")[0]
                top = _merge_tasks(graph, list(keys.values()), merge, fan_in or tree.fan_in(), family, token)
                key = f"{family}-{'solve' if finish else 'finish'}-{token}"
                graph[key] = Task(key, root, TaskRef(top))
                options = {"scheduler": "threads"} if points.in_memory else {}
                value, census = Delayed(key, graph).compute(optimize_graph=False, **options)
        except MissingValue as error:
            raise self._first_gap(points, error.args[0]) from None
        if blocks is None:
            self.n_passes += 1
            self.census = census
            if points.tiling.edges is None:
                points.learned["tiling"] = Tiling.of({points.tiling.dims[0]: census.lengths})
        seconds = time.perf_counter() - began
        self.seconds[phase] = self.seconds.get(phase, 0.0) + seconds
        self.emit(PassFinished(phase, seconds))
        return value

    def call(self, points: Points, phase: str, function: Callable[[Crew], T]) -> T:
        """Run ``function`` as one named task, where the passes over ``points`` run, with every thread there."""
        began = time.perf_counter()
        with crew_for(phase, self.sink) as crew:
            value = function(crew)
        self.seconds[phase] = self.seconds.get(phase, 0.0) + time.perf_counter() - began
        return value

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
            raise InputError(
                f"There is no row {outside[0]}: the data have {layout.n_rows:,} rows, numbered from 0."
            )
        blocks, positions = layout.locate(numbers)
        leaf = partial(_take, blocks, positions)
        parts = self.reduce(points, "take-rows", leaf, concatenate, blocks=np.unique(blocks).tolist())
        rows = np.concatenate(parts)[np.argsort(np.argsort(blocks, kind="stable"))]
        if len(gaps := numbers[np.isnan(rows[:, 0])]):
            raise InputError(
                f"Row {gaps[0]} has a missing value, so it cannot be a center. Choose another row."
            )
        return rows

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
        fault = (
            "is all zeros, so it has no direction for the cosine metric"
            if column < 0
            else f"has a missing value (NaN or infinity) in column {points.features.name(column)}"
        )
        return InputError(f'Row {row} {fault}. Mend it, or leave such rows out with nan_policy="omit".')


def nothing(*_: object) -> None:
    """The leaf or the merge of a pass that needs no value."""


def concatenate(parts: list[list[T]], _: Node) -> list[T]:
    """The merge that joins lists."""
    return [item for part in parts for item in part]


def _take(blocks: np.ndarray, positions: np.ndarray, block: Block) -> list[np.ndarray]:
    return [block.spread(block.rows, np.nan)[positions[blocks == block.index]]]


def _census(_: None, census: Census, crew: Crew) -> Census:
    return census


def _merge_tasks(
    graph: dict[Any, Any], keys: list[Any], merge: Callable[..., Any], fan_in: int, family: str, token: str
) -> Any:
    """Add the tree over ``keys`` to ``graph``, and return the key of its root."""
    level = 0
    while len(keys) > 1:
        level += 1
        groups = [keys[i : i + fan_in] for i in range(0, len(keys), fan_in)]
        keys = [(f"{family}-merge-{token}", level, i) for i in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            graph[key] = Task(key, _merge, merge, level, key[2], List(*map(TaskRef, group)))
    return keys[0]


def _merge(
    merge: Callable[..., T], level: int, position: int, parts: list[tuple[T, Census]]
) -> tuple[T, Census]:
    return merge([value for value, _ in parts], Node(level, position)), Census.merge([c for _, c in parts])


def _finish(
    finish: Callable[..., Any] | None,
    features: Features,
    nan_policy: str,
    phase: str,
    sink: Sink | None,
    root: tuple[Any, Census],
) -> tuple[Any, Census]:
    value, census = root
    check_census(census, features, nan_policy)
    if finish:
        with crew_for(phase, sink) as crew:
            value = finish(value, census, crew)
    return value, census
