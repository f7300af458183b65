"""The fixed tree that block results merge up."""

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
