import numpy as np
import pandas as pd
import pytest

import daskclust
from daskclust.errors import InputError
from daskclust.workflow import starts


@pytest.mark.parametrize(
    "text",
    [
        "3\n17\n",
        "\ufeff3\r\n\r\n 17 ",
        "3\r17\r",
        "Row\n3.0\n17.0\n",
        "rank,row,radius\n0,3,1.5\n1,17,0.5\n",
        "Chosen so far;;\n;;\nrank;row;radius\n0;3;1,5\n;;\n1;17;0,5\n",
        '"rank"\t"row"\n"0"\t"3"\n"1"\t"17"\n',
    ],
)
def test_row_numbers_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "rows").write_bytes(text.encode())
    assert starts.rows(str(tmp_path / "rows"), None) == [3, 17]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\n1.000\n", "line 2: '1.000' is not a row number"),
        ("3\n-1\n", "line 2"),
        ("1,234\n", "line 1"),
        ("row\n1,234\n", "line 2"),
        ("rank,row\n0,3\n1\n", "line 3"),
        ("rank,id\n0,3\n", "column named row"),
        ("\n", "lists nothing"),
    ],
)
def test_what_is_not_plainly_a_row_number_is_refused(tmp_path, text, message):
    (tmp_path / "rows").write_text(text)
    with pytest.raises(InputError, match=message):
        starts.rows(str(tmp_path / "rows"), None)


def test_row_numbers_come_from_npy_and_parquet(tmp_path):
    np.save(tmp_path / "rows.npy", [3, 17])
    pd.DataFrame({"rank": [0, 1], "row": [3, 17]}).to_parquet(tmp_path / "rows.parquet")
    assert [starts.rows(str(tmp_path / name), None) for name in ("rows.npy", "rows.parquet")] == [[3, 17]] * 2


@pytest.mark.parametrize("text", ["007\nLee, A.\n", 'row,item_id\n1,007\n2,"Lee, A."\n'])
def test_ids_stay_text_and_are_found_under_the_inputs_name(tmp_path, text):
    points = daskclust.open(pd.DataFrame({"item_id": ["a"], "x": [1.0]}))
    (tmp_path / "ids").write_text(text)
    assert starts.ids(str(tmp_path / "ids"), None, points) == ["007", "Lee, A."]


@pytest.mark.parametrize("path", ["fit", "fit/centers.csv"])
def test_centers_of_a_run_follow_the_inputs_column_order(tmp_path, path):
    frame = pd.DataFrame({"a": [1.0], "b": [2.0], "c": [3.0]})
    daskclust.KMeans(1).fit(frame).save(tmp_path / "fit")
    features = daskclust.open(frame[["c", "a", "b"]]).features
    assert starts.centers(str(tmp_path / path), None, features, 1).tolist() == [[3, 1, 2]]
    with pytest.raises(InputError, match="other columns"):
        starts.centers(str(tmp_path / "fit"), None, daskclust.open(frame.rename(columns={"a": "z"})).features, 1)
