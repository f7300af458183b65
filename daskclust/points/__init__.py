"""``Points``: a lazy table of rows in blocks."""

from daskclust.points.block import Block, Census, MissingValue, Scaling
from daskclust.points.table import Features, Feed, Points
from daskclust.points.tiling import Tiling, block_rows

__all__ = [
    "Block",
    "Census",
    "Features",
    "Feed",
    "MissingValue",
    "Points",
    "Scaling",
    "Tiling",
    "block_rows",
]
