"""Between the ids of a table's rows and their row numbers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.io.readers.extras import require
from daskclust.io.readers.options import listed
from daskclust.passes.run import Run, concatenate
from daskclust.points import Block, Points, Scaling


def rows_of_ids(points: Points, ids: Sequence[Any], run: Run) -> np.ndarray:
    """The row number of each of ``ids``, in the first id column. Ids compare as text. One pass."""
    wanted = [str(each) for each in ids]
    if points.carried is None:
        raise InputError(f"Only a table has ids, and {points.name} is an array. Give row numbers instead.")
    found = run.reduce(_lenient(points), "find-ids", partial(_find, wanted), concatenate, carry=True)
    rows: dict[str, list[int]] = {}
    for texts, own in found:
        for text, row in zip(texts, points.row_numbers(own).tolist(), strict=True):
            rows.setdefault(text, []).append(row)
    if unknown := [text for text in wanted if text not in rows]:
        raise InputError(f"No row of {points.name} has the id {listed(unknown)} in its first id column.")
    for text, numbers in rows.items():
        if len(numbers) > 1:
            raise InputError(f"The id {text!r} belongs to rows {listed(numbers)}. Give row numbers instead.")
    return np.array([rows[text][0] for text in wanted], np.int64)


def ids_of_rows(points: Points, numbers: Sequence[int] | np.ndarray, run: Run) -> Any:
    """An Arrow table of the id columns of these rows, in this order. Only their blocks are read."""
    pa = require("pyarrow", "tables")
    if points.carried is None:
        return pa.table({})
    layout, numbers = run.measure(points), np.asarray(numbers, np.int64)
    if len(outside := numbers[(numbers < 0) | (numbers >= layout.n_rows)]):
        raise InputError(f"There is no row {outside[0]} in {points.name}, which has {layout.n_rows:,}.")
    blocks, positions = layout.locate(numbers)
    leaf, read = partial(_pick, blocks, positions), np.unique(blocks).tolist() or [0]
    table = pa.concat_tables(run.reduce(_lenient(points), "take-ids", leaf, concatenate, blocks=read, carry=True))
    return table.take(np.argsort(np.argsort(blocks, kind="stable"))) if table.num_columns else pa.table({})


def _lenient(points: Points) -> Points:
    return replace(points.view(nan_policy="omit", scaling=Scaling()), weights=None)


def _find(wanted: list[str], block: Block) -> list[tuple[list[str], np.ndarray]]:
    pa, pc = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if not block.carried.num_columns:
        raise InputError("The table has no id column. Name one with ids= (--ids), or give row numbers instead.")
    texts = block.carried.column(0).cast(pa.string())
    positions = np.flatnonzero(pc.is_in(texts, pa.array(wanted, pa.string())).to_numpy())
    return [(texts.take(positions).to_pylist(), block.tiling.ids(block.index, positions))]


def _pick(blocks: np.ndarray, positions: np.ndarray, block: Block) -> list[Any]:
    table = block.carried
    return [table.take(positions[blocks == block.index]) if table.num_columns else table]
