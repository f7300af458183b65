"""The graph of one pass, and the functions that its tasks run."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dask.task_spec import List, Task, TaskRef

from daskclust.core.crew import ALONE, Crew
from daskclust.passes import checkpoints
from daskclust.passes.channel import Channel
from daskclust.passes.checkpoints import Store
from daskclust.passes.schedulers import Graph
from daskclust.passes.tasks import NO_UPSTREAM, Reader, Source, Upstream
from daskclust.passes.tree import Node, Tree
from daskclust.points import Block, Census

# With more blocks than this, a task takes a whole subtree of them in turn, and the graph stays small.
MOST_READ_TASKS = 1 << 14
# The smallest subtree that is checkpointed holds at most this share of the blocks, and this many.
_SHARE_AT_RISK = 1 / 32
_BLOCKS_AT_RISK = 64
_ALWAYS_SMALL = 1 << 20

Part = tuple[Any, Census]
"""The value of a node."""


class Outcome(NamedTuple):
    """What the last task of a pass returns."""

    value: Any
    census: Census | None = None
    reported: Sequence[float] = ()
    """Each cost or radius that the solve reported, in order."""
    seconds: float = 0.0
    """Spent in the solve."""


@contextmanager
def crew_of(threads: int | None, report: Callable[[float], None] = ALONE.report) -> Iterator[Crew]:
    """``threads`` of None are those of the worker that this runs on."""
    if threads is None:
        from distributed import get_worker

        threads = int(get_worker().state.nthreads)
    with ThreadPoolExecutor(max(1, threads - 1)) as pool:
        yield Crew(pool, threads, report)


def solve(function: Callable[[Crew], Any], threads: int | None, channel: Channel) -> Outcome:
    """Run ``function`` with a crew whose reports reach the client."""
    reported: list[float] = []

    def report(value: float) -> None:
        reported.append(float(value))
        channel.send("value", len(reported) - 1, float(value))

    began = time.perf_counter()
    with crew_of(threads, report) as crew:
        value = function(crew)
    return Outcome(value, None, reported, time.perf_counter() - began)


def node_name(node: Node) -> str:
    return f"{node.level}-{node.position}"


@dataclass(frozen=True, eq=False)
class Pass:
    """All that the tasks of a pass share. One copy travels to each worker."""

    phase: str
    reader: Reader
    indices: Sequence[int]
    """The block at each leaf."""
    tree: Tree
    leaf: Callable[[Block], Any]
    merge: Callable[[list[Any], Node], Any]
    check: Callable[[Census], None]
    finish: Callable[[Any, Census, Crew], Any] | None
    threads: int | None
    channel: Channel
    store: Store | None
    only_small: bool

    @property
    def kept_level(self) -> int:
        """Nodes at this level and above are checkpointed."""
        level, most = 0, min(_BLOCKS_AT_RISK, _SHARE_AT_RISK * self.tree.n_leaves)
        while self.tree.fan_in ** (level + 1) <= most:
            level += 1
        return level

    def keep(self, node: Node, part: Part) -> Part:
        if self.store is not None and node.level >= self.kept_level:
            census = part[1]
            # A byte for every other number that was read is an eighth of float32 input.
            small = max(_ALWAYS_SMALL, census.n_rows * len(census.gaps) / 2)
            checkpoints.save(self.store.child(node_name(node)), part, small if self.only_small else math.inf)
        return part


def read_subtree(work: Pass, level: int, position: int, upstream: Upstream = NO_UPSTREAM) -> Part:
    """Read the blocks under a node, one at a time, and merge them as the tree says."""
    node = Node(level, position)
    if level:
        return merge_parts(work, level, position, [read_subtree(work, *c) for c in work.tree.children(node)])
    with work.channel.admit():
        block = work.reader.block(work.indices[position], upstream)
        if work.tree.n_leaves == 1:
            with crew_of(work.threads) as crew:
                value = work.leaf(replace(block, crew=crew))
        else:
            value = work.leaf(block)
        part = work.keep(node, (value, block.census))
        work.channel.send("block", block.index, block.length)
    return part


def merge_parts(work: Pass, level: int, position: int, parts: list[Part]) -> Part:
    node = Node(level, position)
    with work.channel.admit():
        value = work.merge([value for value, _ in parts], node)
        return work.keep(node, (value, Census.merge([census for _, census in parts])))


def load_part(work: Pass, level: int, position: int) -> Part:
    assert work.store is not None
    return checkpoints.load(work.store.child(node_name(Node(level, position))))


def finish_pass(work: Pass, root: Part) -> Outcome:
    value, census = root
    work.check(census)
    if (finish := work.finish) is None:
        return Outcome(value, census)
    outcome = solve(lambda crew: finish(value, census, crew), work.threads, work.channel)
    return outcome._replace(census=census)


def kept_nodes(tree: Tree, names: Collection[str]) -> set[Node]:
    """The highest nodes whose checkpoints are among ``names``."""
    kept, pending = set(), [tree.root] if names else []
    while pending:
        node = pending.pop()
        if node_name(node) in names:
            kept.add(node)
        elif node.level:
            pending += tree.children(node)
    return kept


def build(work: Pass, source: Source, kept: Collection[Node], shared: TaskRef) -> tuple[Graph, Hashable]:
    """The graph of a pass and its last key. ``shared`` refers to ``work``; ``kept`` nodes are only loaded."""
    graph, tree, token = source.graph(), work.tree, work.channel.token
    family = work.phase.partition("-")[0]
    read_level = 0 if source.has_upstream else tree.lowest(MOST_READ_TASKS)

    def add(node: Node) -> TaskRef:
        if node in kept:
            task = Task((f"{family}-resume-{token}", *node), load_part, shared, *node)
        elif node.level == read_level:
            upstream = source.arguments(work.indices[node.position])
            task = Task((f"{work.phase}-{token}", node.position), read_subtree, shared, *node, *upstream)
        else:
            parts = List(*map(add, tree.children(node)))
            task = Task((f"{family}-merge-{token}", *node), merge_parts, shared, *node, parts)
        graph[task.key] = task
        return TaskRef(task.key)

    key = f"{family}-{'solve' if work.finish else 'finish'}-{token}"
    graph[key] = Task(key, finish_pass, shared, add(tree.root))
    return graph, key
