"""What a step starts from: centers, row numbers or ids, in a file or an earlier run's folder."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from daskclust.errors import InputError
from daskclust.estimators.storage import read_run
from daskclust.io import sources
from daskclust.io.layout import SUMMARY, UNFINISHED
from daskclust.io.places import Place
from daskclust.io.readers.extras import require
from daskclust.passes.run import Run, concatenate
from daskclust.points import Block, Features, Points

Options = dict[str, Any] | None


def centers(path: str, options: Options, features: Features, k: int) -> np.ndarray:
    """The ``k`` centers of a run folder, or the rows of a file, with columns in the order of ``features``."""
    place = Place.of(path, options)
    if _is_run(place):
        models = read_run(path, options).models
        if k not in models:
            held = f"its models have k = {', '.join(map(str, models))}" if models else "it holds no model"
            raise InputError(f"The run in {place} has no {k} centers to start from: {held}.")
        theirs, names = models[k].features, features.names
        by_name = names and theirs.names
        if theirs.size != features.size or (by_name and set(names or ()) != set(theirs.names or ())):
            raise InputError(f"The centers in {place} have other columns than the input. Choose the same ones.")
        order = [theirs.names.index(name) for name in names] if names and theirs.names else slice(None)
        return models[k].centers[:, order]
    if place.url.endswith("centers.csv"):
        columns = features.names or [f"feature_{i}" for i in range(features.size)]
        points = sources.open(path, columns=columns, storage_options=options)
    else:
        points = sources.open_like(path, features, storage_options=options)
    run = Run(None)
    if (n := run.measure(points).n_rows) != k:
        raise InputError(f"{place} holds {n:,} centers to start from, but k is {k:,}. Make the two agree.")
    return run.take(points.view(nan_policy="omit", scaling=points.scaling), np.arange(k))


def rows(path: str, options: Options) -> list[int]:
    """Row numbers from a file; or from a selection's folder, its picks and those that it started from."""
    place = Place.of(path, options)
    if _is_run(place):
        saved = read_run(path, options)
        if "n_selected" not in saved.summary:
            raise InputError(f"The run in {place} is not a selection. Give the folder that select wrote.")
        return [*saved.summary.get("start", ()), *np.asarray(saved.group["indices"]).tolist()]
    numbers = []
    for where, text in _column(place, ["row"]):
        # "1.000" is a thousand in some countries, so only the ".0" that floats are written with is taken.
        if not (found := re.fullmatch(r"([0-9]{1,18})(\.0)?", text)):
            raise InputError(
                f"{place}, {where}: {text[:40]!r} is not a row number. Give whole numbers from 0 in plain "
                "digits, one to a line or in a column named row."
            )
        numbers.append(int(found[1]))
    return numbers


def ids(path: str, options: Options, points: Points) -> list[str]:
    """Ids from a file that has one to a line, or a column named as the first id column of ``points`` is."""
    names = []
    if points.carried is not None:
        lenient = points.view(nan_policy="omit", scaling=points.scaling)
        names = Run(None).reduce(lenient, "name-ids", _id_name, concatenate, blocks=[0], carry=True)
    return [text for _, text in _column(Place.of(path, options), [*names, "id"])]


def digest(values: Sequence[int | str]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _id_name(block: Block) -> list[str]:
    return block.carried.column_names[:1]


def _is_run(place: Place) -> bool:
    return not place.is_file() and bool({SUMMARY, UNFINISHED} & set(place.names()))


def _column(place: Place, names: Sequence[str]) -> list[tuple[str, str]]:
    """The values of a list, or of a table's column, as text, each after its position in the file."""
    if not place.is_file():
        raise InputError(f"{place} is not a file. Give a text, CSV, Parquet or .npy file.")
    data = place.read()
    try:
        if data.startswith((b"\x93NUMPY", b"PAR1")):
            values = [(f"value {i}", str(value)) for i, value in enumerate(_binary(data, names), 1)]
        else:
            values = list(_typed(data.decode("utf-8-sig"), names))
    except UnicodeDecodeError:
        raise InputError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, EOFError, OSError, csv.Error) as error:
        raise InputError(f"Cannot read {place}: {error}.") from None
    if not values:
        raise InputError(f"{place} lists nothing to start from. Leave it out to start from row 0.")
    return values


def _binary(data: bytes, names: Sequence[str]) -> list[Any]:
    if not data.startswith(b"PAR1"):
        array = np.load(io.BytesIO(data))
        if array.ndim != 1:
            raise ValueError(f"it has shape {array.shape}, and a list of one dimension is needed")
        return array.tolist()
    require("pyarrow", "tables")
    from pyarrow import parquet

    table = parquet.ParquetFile(io.BytesIO(data)).read(use_threads=False)
    column = 0 if table.num_columns == 1 else _place_of(names, table.column_names)
    if column is None:
        raise ValueError(f"it has no column named {' or '.join(names)}")
    return table.column(column).to_pylist()


def _typed(text: str, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A header with one of ``names`` settles the separator, and what lies above it is a title."""
    for separator in ",;\t|":
        records = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        for header in records:
            if (column := _place_of(names, header)) is None:
                continue
            for record in records:
                if not any(cell.strip() for cell in record):
                    continue
                if any(cell.strip() for cell in record[len(header) :]) or not "".join(record[column:][:1]).strip():
                    raise ValueError(f"line {records.line_num} does not have one value under {header[column]!r}")
                yield f"line {records.line_num}", record[column].strip()
            return
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            yield f"line {number}", line.strip().removeprefix('"').removesuffix('"')


def _place_of(names: Sequence[str], header: Sequence[str]) -> int | None:
    cells = [cell.strip().casefold() for cell in header]
    return next((cells.index(name.casefold()) for name in names if name.casefold() in cells), None)
