"""The fixed tree that block results merge up."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import dask

from daskclust.errors import InputError


class Node(NamedTuple):
    """A place in the tree. Level 0 holds the blocks."""

    level: int
    position: int


def fan_in() -> int:
    """The most children that a node has: ``daskclust.fan-in``."""
    value = dask.config.get("daskclust.fan-in", 8)
    if not isinstance(value, int) or value < 2:
        raise InputError(f"daskclust.fan-in is {value!r}; set it to a whole number of 2 or more.")
    return value


@dataclass(frozen=True)
class Tree:
    """Each node holds the next ``fan_in`` nodes of the level below; the last of a level may hold fewer."""

    n_leaves: int
    fan_in: int

    def width(self, level: int) -> int:
        return -(-self.n_leaves // self.fan_in**level)

    def lowest(self, most_nodes: int) -> int:
        """The lowest level that has no more than ``most_nodes`` nodes."""
        level = 0
        while self.width(level) > most_nodes:
            level += 1
        return level

    @cached_property
    def root(self) -> Node:
        return Node(self.lowest(1), 0)

    def children(self, node: Node) -> list[Node]:
        first, below = node.position * self.fan_in, node.level - 1
        return [Node(below, i) for i in range(first, min(first + self.fan_in, self.width(below)))]

    def leaves(self, node: Node) -> range:
        span = self.fan_in**node.level
        return range(node.position * span, min((node.position + 1) * span, self.n_leaves))
