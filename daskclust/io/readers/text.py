"""CSV files, parsed in parallel by ranges of bytes."""

import codecs
import io
import itertools
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
from fsspec.utils import infer_compression

from daskclust.errors import InputError, counted
from daskclust.io.readers.columns import choose
from daskclust.io.readers.dialect import (
    CURRENCY,
    MISSING,
    PADDING,
    Dialect,
    decimal_mark,
    grouping,
    number,
    sniff,
)
from daskclust.io.readers.extras import require
from daskclust.io.readers.grids import check_size
from daskclust.io.readers.location import Location, fingerprint
from daskclust.io.readers.options import Options, listed
from daskclust.io.readers.scratch import Scratch
from daskclust.io.readers.tables import Converter, Loaded, load_tasks, table_points
from daskclust.points import Points, Tiling, block_rows
from daskclust.points.tiling import BLOCK_BYTES

_HEAD_BYTES = 1 << 18
_TAIL_BYTES = 1 << 14
_BATCH_BYTES = 1 << 21
_RECORDS_CHECKED = 8


@dataclass(frozen=True, eq=False)
class TextFile:
    location: Location
    """Of plain UTF-8: the file itself, or a copy."""
    name: str
    size: int
    dialect: Dialect

    def boundary(self, offset: int) -> int:
        """Where the first row at or after ``offset`` starts. The blocks on both sides get the same answer.

        A line break may lie inside a quoted value. It ends a row if well-formed rows follow it.
        """
        if not len(self.dialect.preamble) < offset < self.size:
            return min(offset, self.size)
        quote, delimiter = (re.escape(each) for each in (self.dialect.quote, self.dialect.delimiter))
        escaped = r"\\.|" if self.dialect.escape else ""
        field = f"(?>{quote}(?:{escaped}[^{quote}]|{quote}{quote})*+{quote}|[^{quote}{delimiter}\r\n]*+)"
        record = rf"(?:[\r\n]*+{field}(?:{delimiter}{field}){{{len(self.dialect.names) - 1}}}\r?(?:\n|\Z))"
        start = re.compile(rf"\n(?={record}{{{_RECORDS_CHECKED}}}|{record}*+[\r\n]*\Z)".encode(), re.DOTALL)
        for reach in itertools.count(16, 3):
            window = self.location.read(offset - 1, min(self.size, offset + (1 << reach)))
            last = offset + (1 << reach) >= self.size
            if found := start.search(window if last else window + b"\0" + self.dialect.quote.encode()):
                return offset - 1 + found.end()
            if last or (len(window) > BLOCK_BYTES // 8 and b"\n" in window):
                return offset + window.index(b"\n") if b"\n" in window else self.size
        raise AssertionError

    def line(self, offset: int) -> int:
        """The number of the line that starts at ``offset``."""
        pieces = (self.location.read(at, min(at + BLOCK_BYTES, offset)) for at in range(0, offset, BLOCK_BYTES))
        return 1 + sum(piece.count(b"\n") for piece in pieces)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each of ``blocks`` is a file and two offsets in it, and holds the rows that start between them."""

    files: Sequence[TextFile]
    blocks: np.ndarray
    converter: Converter
    folder: Scratch

    def __call__(self, index: int) -> Loaded:
        number, start, stop = self.blocks[index].tolist()
        file = self.files[number]
        start, stop = file.boundary(start), file.boundary(stop)
        data = file.location.read(start, stop) if start < stop else b""
        try:
            try:
                table = self._parse(data, file.dialect, pa.float64())
                blank = self._has_blank_rows(table)
            except pa.ArrowInvalid:
                blank = True
            if blank:
                table = self._parse_slowly(data, file)
            table = self._typed_ids(table)
        except pa.ArrowInvalid as error:
            raise self._fault(file, start, data) or InputError(f"Cannot read {file.name}: {error}") from None
        return self.converter.join(self.converter(batch, file.name, 0) for batch in table.to_batches() if len(batch))

    def _parse(self, data: bytes, dialect: Dialect, numbers: pa.DataType) -> pa.Table:
        columns = self.converter.columns
        types = dict.fromkeys(columns.ids, pa.string()) | dict.fromkeys(columns.numbers, numbers)
        if not data:
            return pa.schema(types).empty_table()
        return pacsv.read_csv(
            pa.BufferReader(data),
            pacsv.ReadOptions(
                use_threads=False,
                block_size=max(_BATCH_BYTES, 1024 * len(dialect.names)),
                column_names=dialect.names,
            ),
            pacsv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
                newlines_in_values=dialect.quote.encode() in data,
            ),
            pacsv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                decimal_point=dialect.decimal or ".",
            ),
        )

    def _parse_slowly(self, data: bytes, file: TextFile) -> pa.Table:
        """Drop empty rows, and read numbers that are padded, grouped or carry a sign of their unit."""
        dialect, names = file.dialect, self.converter.columns.numbers
        empty = rf'(?m)^(?:[ \t\r{re.escape(dialect.delimiter)}]|"")*+(?:\n|\Z)'
        table = self._parse(re.sub(empty.encode(), b"", data), dialect, pa.string())
        decimal = dialect.decimal or decimal_mark(file.name, dialect.delimiter, {n: _marked(table[n]) for n in names})
        for name in names:
            table = table.set_column(table.column_names.index(name), name, _numbers(table[name], decimal or "."))
        return table

    def _has_blank_rows(self, table: pa.Table) -> bool:
        blank = np.ones(len(table), bool)
        for name in self.converter.columns.numbers:
            blank &= table[name].is_null().to_numpy()
        return bool(blank.any())

    def _typed_ids(self, table: pa.Table) -> pa.Table:
        for field in self.converter.id_schema:
            if field.type == pa.int64():
                text = _present(table[field.name])
                ids = text.cast(field.type)
                if not ids.cast(pa.string()).equals(text):
                    raise pa.ArrowInvalid(f"column {field.name!r} changes its form")
                table = table.set_column(table.column_names.index(field.name), field.name, ids)
        return table

    def _fault(self, file: TextFile, start: int, data: bytes) -> InputError | None:
        """Find the first bad line of a block that Arrow refused."""
        dialect, rows = file.dialect, file.dialect.rows(data.decode(errors="replace"))
        integers = [field.name for field in self.converter.id_schema if field.type == pa.int64()]
        for row in rows:
            cells = dict(zip(dialect.names, (cell.strip(PADDING) for cell in row), strict=False))
            cells = {name: cell for name, cell in cells.items() if cell not in MISSING}
            words = [n for n in self.converter.columns.numbers if n in cells and not dialect.is_number(cells[n])]
            words += [n for n in integers if n in cells and not re.fullmatch("0|-?[1-9][0-9]{0,17}", cells[n])]
            if cells and len(row) != len(dialect.names):
                fault = f"it has {len(row)} values, where the table has {len(dialect.names)}. Mend or remove it."
            elif words:
                fault = (
                    f"{cells[words[0]]!r} in column {words[0]!r} is not a number like those above. Mend it, "
                    "leave the cell empty, or leave the column out with exclude= (--exclude)."
                )
            else:
                continue
            return InputError(f"{file.name}, line {file.line(start) + rows.line_num - 1}: {fault}")
        return None


def _present(text: Any) -> Any:
    text = pc.utf8_trim(text, PADDING)
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _marked(text: Any) -> list[str]:
    """Some of the values that hold a point or a comma."""
    text = _present(text)
    return text.filter(pc.match_substring_regex(text, "[.,]"))[:1000].to_pylist()


def _numbers(text: Any, decimal: str) -> Any:
    text = _present(text)
    if pc.any(pc.invert(pc.match_substring_regex(text, number(decimal)))).as_py():
        raise pa.ArrowInvalid("a value is not a number")
    digits = pc.replace_substring_regex(text, f"{CURRENCY}|{grouping(decimal)}|[%)]", "")
    digits = pc.replace_substring_regex(digits, "[(\N{MINUS SIGN}]", "-")
    digits = pc.replace_substring_regex(digits, "^(.+)-$", r"-\1")
    values = pc.replace_substring(digits, decimal, ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(text, "%"), pc.divide(values, 100.0), values)


def _head(file: Any) -> tuple[bytes, bool]:
    """Whole lines from the start, a few at least, and whether they are all there is."""
    head = file.read(_HEAD_BYTES)
    while head.count(b"\n") < 20 and len(head) < BLOCK_BYTES and (more := file.read(len(head))):
        head += more
    if not file.read(1):
        return head, True
    return head[: head.rfind(b"\n") + 1] or head, False


def _plain(location: Location, folder: Scratch, number: int) -> Location:
    """The file itself if it can be cut at any line, or else a copy in plain UTF-8."""
    compression = infer_compression(location.path)
    with location.reading(), location.fs.open(location.path, "rb", compression=compression) as file:
        head, whole = _head(file)
        found = (
            require("charset_normalizer", "tables")
            .from_bytes(
                head if whole else head[:-1],
                threshold=1.0,
                cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"],
            )
            .best()
        )
        if found is None or 100 * str(found).count("\0") > len(head):
            raise InputError(
                f"{location} is not Zarr, NetCDF, HDF5, GeoTIFF, NumPy, Parquet or CSV, or its start is damaged."
            )
        if not compression and found.encoding in ("ascii", "utf_8") and not re.search(b"\r[^\r\n]", head):
            return location
        folder.make()
        file.seek(0)
        with folder.writing(str(number)) as copy:
            text = io.TextIOWrapper(file, "utf_8" if found.encoding == "ascii" else found.encoding)
            shutil.copyfileobj(text, codecs.getwriter("utf-8")(copy))
    return Location.of(folder / str(number))


def open_csv(name: str, locations: Sequence[Location], options: Options) -> Points:
    folder, files, notes, sample = Scratch(), list[TextFile](), list[str](), b""
    for i, location in enumerate(locations):
        plain = _plain(location, folder, i)
        with location.reading(), plain.open() as file:
            (head, whole), size = _head(file), file.seek(0, 2)
            if files and files[0].dialect.preamble and head.startswith(files[0].dialect.preamble):
                dialect = files[0].dialect
            elif len(locations) > 1 and len(head.strip().splitlines()) < 2 and not re.search(rb"(?<!\w)\d", head):
                continue  # A header alone says nothing of what the columns hold.
            else:
                dialect = sniff(str(location), head, whole and len(locations) == 1, options.decimal)
        sample = sample or head[len(dialect.preamble) :]
        tail = plain.read(max(len(dialect.preamble), size - _TAIL_BYTES), size) if size > len(dialect.preamble) else b""
        n_bytes, footer = dialect.footer(head, tail)
        if footer and whole and len(locations) == 1:  # The footer has no say in what the columns hold.
            dialect = sniff(str(location), head[: size - n_bytes], True, options.decimal)
        notes += [f"Skipped the end of {location}, as totals or remarks: {listed(footer)}."] if footer else []
        files.append(TextFile(plain, str(location), size - n_bytes, dialect))
    check_size(name, len(sample.strip()), 1)
    dialect = files[0].dialect
    columns = choose(name, dialect.columns, options)
    for each in files:
        if lacking := [column for column in columns.needed if column not in each.dialect.names]:
            raise InputError(f"{each.name} lacks the column {listed(lacking)}, which {files[0].name} has.")
    ids = [
        (
            c,
            pa.float64() if c in columns.numbers else pa.int64() if c in dialect.whole_numbers else pa.string(),
        )
        for c in columns.ids
    ]
    converter = Converter(columns, {}, np.dtype(np.float64), pa.schema(ids), options.nodata)
    step = _block_bytes(sample, sum(each.size for each in files), len(columns.clustered))
    blocks = np.array(
        [
            (i, at, at + step)
            for i, each in enumerate(files)
            for at in range(len(each.dialect.preamble), each.size, step)
        ]
    )
    graph, keys = load_tasks(Ranges(files, blocks, converter, folder), range(len(blocks)))
    copied = any(each.location.path.startswith(folder.path) for each in files)
    notes += ["Compressed or re-encoded text is read from a plain copy in a scratch folder."] if copied else []
    return replace(
        table_points(name, converter, Tiling.unknown(len(blocks)), graph, keys),
        paths=tuple(map(str, locations)),
        fingerprint=partial(fingerprint, locations, columns, options.nodata, options.decimal),
        notes=(*dialect.notes, *columns.notes, *notes),
        learned={"storage": f"CSV, {counted(len(files), 'file')}, delimiter {dialect.delimiter!r}"},
    )


def _block_bytes(sample: bytes, size: int, width: int) -> int:
    lengths = [len(line) for line in sample.splitlines(keepends=True) if line.strip()]
    line = min(lengths) if dask.config.get("daskclust.block-rows", None) else sum(lengths) // len(lengths)
    return min(BLOCK_BYTES, line * block_rows(size // line, width, 8))
