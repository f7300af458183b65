"""The one graph builder: map over blocks, merge up a fixed tree."""

from daskclust.passes.lazy import lazy_array
from daskclust.passes.run import Run, watching
from daskclust.passes.tree import Node, fan_in

__all__ = ["Node", "Run", "fan_in", "lazy_array", "watching"]
