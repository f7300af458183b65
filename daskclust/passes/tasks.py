"""The functions that run inside a pass's tasks, and the graph that holds them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dask.task_spec import DataNode, List, Task, TaskRef

from daskclust.core.crew import ALONE, Crew
from daskclust.passes.events import BlockDone, Sink
from daskclust.points import Block, Census, Feed, MissingValue, Points, Scaling, Tiling


@dataclass(frozen=True, eq=False)
class Mapper:
    """Read one block and apply a function to it. One copy travels to each worker."""

    phase: str
    function: Callable[[Block], Any]
    reads: tuple[Callable[..., Any] | None, ...]
    tiling: Tiling
    scaling: Scaling
    omit: bool
    sink: Sink | None

    def block(self, index: int, upstream: Sequence[Sequence[Any]]) -> Block:
        rows, weights, carried = (
            read and read(index, *values) for read, values in zip(self.reads, upstream, strict=True)
        )
        block = Block.of(index, self.tiling, rows, weights, self.scaling)
        if block.kept is not None and not self.omit:
            raise MissingValue(index)
        return block if carried is None else replace(block, carried=carried)


def map_block(
    mapper: Mapper, index: int, upstream: Sequence[Sequence[Any]] = ((), (), ()), crew: Crew = ALONE
) -> tuple[Any, Census]:
    block = mapper.block(index, upstream)
    value = mapper.function(block if crew is ALONE else replace(block, crew=crew))
    if mapper.sink:
        mapper.sink(BlockDone(mapper.phase, index, block.length))
    return value, block.census


def feeds(points: Points, carry: bool) -> tuple[Feed | None, ...]:
    return points.learned.get("rows", points.rows), points.weights, points.carried if carry else None


def mapper_for(
    points: Points, phase: str, function: Callable[[Block], Any], sink: Sink | None, carry: bool = False
) -> Mapper:
    reads = tuple(feed and feed.read for feed in feeds(points, carry))
    return Mapper(phase, function, reads, points.tiling, points.scaling, points.nan_policy != "raise", sink)


def block_tasks(
    run: Callable[..., Any],
    mapper: Mapper,
    sources: tuple[Feed | None, ...],
    keys: dict[int, Hashable],
    token: str,
) -> dict[Any, Any]:
    """The graph in which ``keys[index]`` is ``run(mapper, index, upstream values)``."""
    shared = TaskRef(f"{mapper.phase}-plan-{token}")
    graph: dict[Any, Any] = {shared.key: DataNode(shared.key, mapper)}
    upstream = [feed.keys if feed else None for feed in sources]
    for feed in sources:
        graph.update(feed.graph if feed else {})
    for index, key in keys.items():
        if any(upstream):
            values = List(*(List(*map(TaskRef, each[index] if each else ())) for each in upstream))
            graph[key] = Task(key, run, shared, index, values)
        else:
            graph[key] = Task(key, run, shared, index)
    return graph
