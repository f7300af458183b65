"""How a text file lays out its table, judged from its start: separators, the header, and number formats."""

import csv
import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskclust.errors import InputError
from daskclust.io.readers.columns import Kind
from daskclust.io.readers.extras import require

MISSING = (
    *("", "NA", "N/A", "n/a", "na", "n.a.", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>", "\\N"),
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
PADDING = " \t\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
CURRENCY = f"[{PADDING}]*[$€£¥][{PADDING}]*"
_SAMPLE_ROWS = 2000
_TOTAL = re.compile(r"(?i)((grand )?totals?|totale|totaal|sum|summe|somme|gesamt|average|mean)\s*:?")


def grouping(decimal: str) -> str:
    """The pattern of what may stand between thousands."""
    return f"[{',' if decimal == '.' else '.'}'\N{RIGHT SINGLE QUOTATION MARK}{PADDING[:1]}{PADDING[2:]}]"


def number(decimal: str) -> str:
    """The pattern of a number as spreadsheets show it, in a syntax that Python and Arrow share."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping(decimal)}[0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount, sign = f"(?:{CURRENCY})?{digits}(?:{CURRENCY}|[{PADDING}]?%)?", "[-+\N{MINUS SIGN}]"
    return rf"^(?:(?:{CURRENCY})?{sign}?{amount}|\({amount}\)|{amount}-|{sign}?(?i:inf|infinity))$"


_NUMBER = {decimal: re.compile(number(decimal)) for decimal in ".,"}


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str | None
    decimal: str | None
    """None where the start of the file holds only whole numbers."""
    names: tuple[str, ...]
    """One for each field of a row."""
    columns: tuple[tuple[str, Kind], ...]
    """Without the unnamed, empty ones that pad a sheet."""
    whole_numbers: frozenset[str]
    """Columns that start with integers that lose nothing as such: no zero in front."""
    preamble: bytes
    """Everything above the first row of data."""
    notes: tuple[str, ...]

    def rows(self, text: str) -> Any:
        return _reader(text, self.delimiter, self.quote, self.escape)

    def is_number(self, value: str) -> bool:
        return bool(_NUMBER[self.decimal].match(value)) if self.decimal else _is_number(value)

    def footer(self, head: bytes, tail: bytes) -> tuple[int, list[str]]:
        """The number of bytes that end a file with totals or remarks, and those lines."""
        numeric = [self.names.index(name) for name, kind in self.columns if kind == "number"]
        lines, skipped = tail.splitlines(keepends=True), []
        body = head[len(self.preamble) :].decode(errors="replace")
        while len(lines) > 1 and lines[-1].count(self.quote.encode()) % 2 == 0:
            line = lines[-1].decode(errors="replace").strip()
            row = [cell.strip(PADDING) for cell in next(self.rows(line), [])]
            filled = [cell for cell in row if cell]
            remark = len(filled) == 1 and row[0] and not re.match(r"[-+.\d]", row[0]) and 0 in numeric
            remark = remark or (len(row) == 1 and len(self.names) > 1 and re.search(r"\w \w|^[#`]", line))
            # A word that labels other rows too is a category.
            total = filled and _TOTAL.fullmatch(filled[0]) and body.count(filled[0]) <= (tail[-200:] in head)
            if filled and (filled[0] in MISSING or not (remark or total)):
                break
            skipped += [line] if filled else []
            lines.pop()
        return len(tail) - sum(map(len, lines)), skipped[::-1]


def _reader(text: str, delimiter: str, quote: str, escape: str | None) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return csv.reader(io.StringIO(text, newline="\n"), delimiter=delimiter, quotechar=quote, escapechar=escape)


def sniff(name: str, head: bytes, whole: bool, decimal: str | None) -> Dialect:
    """From ``head``, whole lines of UTF-8 that start the file ``name`` or are the ``whole`` of it."""
    text = head.decode("utf-8-sig")
    delimiter, quote, escape = _separators(text)
    reader = _reader(text, delimiter, quote, escape)
    lines = [([cell.strip(PADDING) for cell in row], reader.line_num) for row in itertools.islice(reader, _SAMPLE_ROWS)]
    whole = whole and len(lines) < _SAMPLE_ROWS
    filled = [i for i, (row, _) in enumerate(lines) if any(row) and not row[0].startswith("sep=")]
    if not filled:
        raise InputError(f"{name} has no rows.")
    top, has_header = _top([lines[i][0] for i in filled])
    first = filled[top]
    header, units = lines[first][0], has_header and _holds_units([lines[i][0] for i in filled[top + 1 :]])
    body = [lines[i][0] for i in filled[top + has_header + units :]]
    width = Counter(map(len, body or [header])).most_common(1)[0][0]
    if has_header and len(header) == width - 1 and any(row[-1] for row in body):
        header = ["", *header]  # R writes no name above its row names.
    width = max(width, len(header)) if any(header[width:]) else width
    cells = [[row[i] for row in body if len(row) == width and row[i] not in MISSING] for i in range(width)]
    given = (header + [""] * width)[:width] if has_header else [f"column{i}" for i in range(width)]
    if has_header and given[0].startswith("# "):
        given[0] = given[0][2:]
    names = tuple(
        each or ("index" if i == 0 and "index" not in given else f"column{i}") for i, each in enumerate(given)
    )
    decimal = decimal or decimal_mark(name, delimiter, dict(zip(names, cells, strict=True)))
    columns: list[tuple[str, Kind]] = [
        (column, "number" if _mostly_numbers(values) or not (values or whole) else "other")
        for column, named, values in zip(names, given, cells, strict=True)
        if values or (named and has_header)
    ]
    integers = (n for n, v in zip(names, cells, strict=True) if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", x) for x in v))
    n_lines = lines[filled[top + units]][1] if has_header else (lines[first - 1][1] if first else 0)
    preamble = b"".join(itertools.islice(io.BytesIO(head), n_lines)) or head[: 3 * head.startswith(b"\xef\xbb\xbf")]
    notes = [f"Skipped the text above line {lines[first][1]} of {name} as a title."] if top else []
    if units:
        notes.append(f"Skipped line {n_lines} of {name}, below the header, which holds no number.")
    if not has_header:
        notes.append(f"{name} starts with numbers, so it is read as having no header.")
    return Dialect(
        delimiter, quote, escape, decimal, names, tuple(columns), frozenset(integers), preamble, tuple(notes)
    )


def _separators(text: str) -> tuple[str, str, str | None]:
    with tempfile.TemporaryDirectory() as folder, require("duckdb", "tables").connect() as database:
        sample = Path(folder, "sample.csv")
        sample.write_text(text.replace("\r\n", "\n"), encoding="utf-8")
        # Unless errors are ignored, a title or a header counts against the right delimiter.
        query = "SELECT Delimiter, Escape FROM sniff_csv(?, all_varchar=true, ignore_errors=true, comment='')"
        delimiter, escape = database.execute(query, [str(sample)]).fetchone()
    last = text.rstrip().rpartition("\n")[2]
    if delimiter not in last and len(words := last.split(" ")) > 1 and all(map(_NUMBER["."].match, words)):
        delimiter = " "  # As numpy.savetxt writes, and DuckDB does not try.
    return delimiter, '"', escape if escape == "\\" else None


def _is_number(value: str) -> bool:
    return any(pattern.match(value) for pattern in _NUMBER.values())


def _mostly_numbers(values: list[str]) -> bool:
    """A stray word among numbers is an error to report, not a reason to leave the column out."""
    return 2 * sum(map(_is_number, values)) > len(values)


def _top(rows: list[list[str]]) -> tuple[int, bool]:
    """The row at which the table starts, and whether that is a header."""
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    full = [row for row in rows[len(rows) // 2 :][:200] if len(row) == width]
    numeric = [i for i in range(width) if _mostly_numbers([r[i] for r in full if r[i] not in MISSING])]

    def holds_data(row: list[str]) -> bool:
        values = [row[i] for i in numeric] if len(row) >= width else []
        return any(map(_is_number, values)) and all(_is_number(v) or v in MISSING for v in values)

    def names_columns(row: list[str]) -> bool:
        named = [row[i] for i in numeric if i < len(row) and row[i] not in MISSING and not _is_number(row[i])]
        return len(row) >= width - 1 and 2 * len(named) >= len(numeric) and sum(map(bool, row)) >= min(2, width)

    # A title such as "Year;2024" holds a number too, so data must fill the row.
    data = next(
        (i for i, row in enumerate(rows) if holds_data(row) and not _is_title(rows, i, names_columns)),
        len(rows),
    )
    headers = [i for i in range(min(data, 50)) if names_columns(rows[i])]
    if headers and numeric:
        return max(headers, key=lambda i: sum(map(bool, rows[i]))), True
    if not numeric or data == len(rows):
        return 0, True
    if data and len(rows[data - 1]) == width and sum(map(bool, rows[data - 1])) >= max(width - 1, min(2, width)):
        return data - 1, True
    first, counted = rows[data], [str(i) for i in range(width)]
    # pandas numbers unnamed columns, and a sheet may have years for names beside a word.
    numbered = width > 1 and (first == counted or first == ["", *counted[:-1]]) and len(rows) > data + 1
    worded = any(first[i] and _ID_WORD.fullmatch(first[i]) for i in range(width) if i not in numeric)
    return data, numbered or worded


_ID_WORD = re.compile(r"(?i)(.*[\W_])?(id|name|label|date|country|region|sample|gene)")


def _holds_units(body: list[list[str]]) -> bool:
    """Whether the first row has words, and no number, where the others have numbers."""
    first, *rest = body[:200] or [[]]
    columns = zip(first, *(row for row in rest if len(row) == len(first)), strict=True)
    above = [top for top, *below in columns if _mostly_numbers([v for v in below if v not in MISSING])]
    return len(above) > 1 and not any(map(_is_number, above)) and any(top not in MISSING for top in above)


def _is_title(rows: list[list[str]], i: int, names_columns: Callable[[list[str]], bool]) -> bool:
    filled = sum(map(bool, rows[i]))
    return filled <= 2 and any(names_columns(row) and sum(map(bool, row)) > filled for row in rows[i + 1 : i + 10])


def decimal_mark(name: str, delimiter: str, columns: dict[str, list[str]]) -> str | None:
    """The mark that more values need; values such as 1,234 can be read either way."""
    votes, points = Counter[str](), 0
    doubt: dict[str, str] = {}
    for column, values in columns.items():
        if _mostly_numbers(values):
            for value in (value for value in values if "," in value or "." in value):
                marks = [mark for mark, pattern in _NUMBER.items() if pattern.match(value)]
                if len(marks) == 1:
                    votes[marks[0]] += 1
                elif marks and ("," in value or delimiter == ";"):
                    doubt.setdefault(column, value)
                elif marks:
                    points += 1
    if doubt and not votes:
        column, value = next(iter(doubt.items()))
        raise InputError(
            f"{name}: {value!r} in column {column!r} could hold a decimal mark or a thousands separator. "
            'Give the decimal mark, "." or ",", with decimal= (--decimal).'
        )
    return max(".,", key=votes.__getitem__) if votes or points else None
