import numpy as np
import pytest

from daskclust.points import Features, Feed, Points, Tiling


@pytest.fixture
def make_points():
    """``make_points(rows, lengths, on_read=None, known=True, **fields)`` cuts rows into these very blocks."""

    def make(rows, lengths, on_read=None, known=True, **fields):
        rows, edges = np.asarray(rows, np.float64), np.cumsum([0, *lengths])
        rows = rows.reshape(len(rows), -1)

        def read(index):
            if on_read:
                on_read(index)
            return rows[edges[index] : edges[index + 1]]

        tiling = Tiling.of({"row": lengths}) if known else Tiling.unknown(len(lengths))
        return Points(Feed(read), tiling, Features.plain(rows.shape[1]), rows.dtype, **fields)

    return make


@pytest.fixture
def spell():
    """A leaf and a merge whose result spells out the tree."""
    return (
        lambda block: str(block.index),
        lambda parts, node: f"{node.level}.{node.position}({' '.join(parts)})",
    )
