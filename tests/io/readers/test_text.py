"""CSV files, as programs and spreadsheets save them."""

import gzip

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskclust.errors import InputError
from daskclust.io.sources import open

CLEAN = "id,town,°C,sales\n1,Köln,1.5,1200\n2,Bath,-2.25,30.5\n3,Lyon,0.5,7\n"
ROWS = [[1.5, 1200], [-2.25, 30.5], [0.5, 7]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join(f'"{line.replace(",", chr(34) + "," + chr(34))}"\n' for line in CLEAN.split()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decimal commas": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "thousands": GERMAN.replace("1200", "1.200,00 €"),
    "accounting": CLEAN.replace("-2.25", "(2.25)").replace("1200", '"$1,200.00"').replace(",0.5", ",50%"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "\ufeffSales;;;\r\nYear;2024;;\r\n;;;\r\n" + GERMAN.replace("\n", "\r\n;;;\r\n\r\n"),
    "units": CLEAN.replace("sales\n", "sales\n,,deg,EUR\n"),
    "totals": CLEAN + "Total,,-0.25,1237.5\n\nSource: the ledger\n",
    "windows": GERMAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
}


@pytest.fixture
def save(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_spreadsheets_save_it_reads_as_a_clean_one(save, read, form, force_blocks):
    force_blocks(1)
    points = open(save(SAVED[form]))
    whole = read(points)
    assert (points.features.names, whole.rows.tolist(), whole.ids) == (
        ("°C", "sales"),
        ROWS,
        {"id": [1, 2, 3]},
    )


@pytest.mark.parametrize(("form", "note"), [("title", "title"), ("units", "line 2"), ("totals", "Total,")])
def test_skipped_lines_are_told(save, form, note):
    assert note in " ".join(open(save(SAVED[form])).notes)


def test_a_category_called_total_is_data(save, read):
    assert len(read(open(save("sex,a,b\nF,1,2\nTotal,3,4\nF,5,6\nTotal,7,8\n"))).rows) == 4


def test_a_folder_of_compressed_and_plain_files(save, read):
    save(gzip.compress(CLEAN.encode()), "1.csv.gz")
    save(CLEAN.split()[0] + "\n", "2.csv")
    path = save("sales;°C;id\n9,5;8;4\n", "3.csv")
    assert read(open(path.parent)).rows.tolist() == [*ROWS, [8, 9.5]]


@pytest.mark.parametrize("writer", ["savetxt", "savetxt-header", "pandas", "pandas-index", "one column"])
def test_files_that_python_writes(X, tmp_path, read, writer):
    path, X = tmp_path / "a.csv", X[:, :1] if writer == "one column" else X
    if "pandas" in writer:
        pd.DataFrame(X).to_csv(path, index="index" in writer)
    else:
        np.savetxt(path, X, **({"delimiter": ",", "header": "a,b,c,d"} if "header" in writer else {}))
    assert_array_equal(read(open(path)).rows, X)


@pytest.mark.parametrize(("delimiter", "half"), [(",", "0.5"), (";", "0,5"), (";", "0.5")])
def test_whole_numbers_then_a_fraction_are_floats_throughout(save, read, delimiter, half):
    text = "a,b\n".replace(",", delimiter) + f"1{delimiter}2\n" * 100_000 + f"{half}{delimiter}2\n"
    rows = read(open(save(text))).rows
    assert rows.dtype == np.float64 and rows[:, 0].sum() == 100_000.5


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(save, read):
    path = save("a;b\n1,234;5\n2,500;6\n")
    with pytest.raises(InputError, match=r"'1,234' in column 'a'.*--decimal"):
        open(path)
    assert [read(open(path, decimal=mark)).rows[0, 0] for mark in ",."] == [1.234, 1234]


def test_ids_with_leading_zeros_stay_text_and_rows_without_numbers_stay(save, read):
    whole = read(open(save("id,a,b\n007,1,2\n010,NA,\n011,3,4\n")))
    assert whole.ids == {"id": ["007", "010", "011"]} and np.isnan(whole.rows[1]).all()


@pytest.mark.parametrize(
    ("line", "fault"),
    [("7,oops,2", "'oops' in column 'a'"), ("7,1", "it has 2 values"), ("07,1,2", "'07' in column 'id'")],
)
def test_a_bad_line_is_reported_with_its_file_and_number(save, read, line, fault, force_blocks):
    force_blocks(1000)
    path = save("id,a,b\n" + "1,2.5,3\n" * 2500 + line + "\n1,2,3\n")
    with pytest.raises(InputError, match=f"a.csv, line 2502: {fault}"):
        read(open(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,a\n1,2\n", "more than one column"),
        (bytes(range(256)) + bytes(99), "is not Zarr"),
    ],
)
def test_a_file_with_nothing_to_cluster_is_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        open(save(text))


@given(st.lists(st.text('ab ,"\n1', max_size=8), min_size=12, max_size=40), st.integers(1, 6), st.booleans())
def test_quoted_line_breaks_never_split_a_row(read, tmp_path_factory, texts, most, text_first):
    frame = pd.DataFrame({"a": np.arange(len(texts)) + 0.5, "b": 2.0, "note": ["x" + text for text in texts]})
    path = tmp_path_factory.mktemp("text") / "a.csv"
    frame[frame.columns[:: -1 if text_first else 1]].to_csv(path, index=False)
    with dask.config.set({"daskclust.block-rows": most}):
        whole = read(open(path, columns=["a", "b"], ids="note"))
    assert_array_equal(whole.rows, frame[["a", "b"]])
    assert whole.ids["note"] == frame.note.tolist()
