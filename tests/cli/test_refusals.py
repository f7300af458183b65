"""Bad input gets one clear message, and nothing is written or deleted."""

from pathlib import Path

import numpy as np
import pytest
import zarr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("kmeans q.zarr -k 9", ["9", "8 rows"]),
        ("kmeans q.csv -k 9", ["9", "8"]),
        ("kmeans q.zarr -k 0", ["-k", "not 0"]),
        ("kmeans empty.npy -k 1", ["no rows"]),
        ("kmeans text.npy -k 1", ["text"]),
        ("kmeans q.csv -k 2 --nan-policy raise", ["Row 8", "'x'"]),
        ("kmeans negative.csv -k 1 --weights w", ["negative"]),
        ("kmeans gappy.csv -k 1", ["'gust'", "--exclude"]),
        ("kmeans q.csv -k 2 --columns x,z", ["'z'"]),
        ("kmeans q.csv -k 2 --columns ''", ["--columns", "empty"]),
        ("kmeans nowhere.zarr -k 2", ["nowhere.zarr"]),
        ("kmeans cube.zarr -k 2", ["--features"]),
        ("kmeans group.zarr -k 2", ["first", "second"]),
        ("kmeans q.zarr -k 2 --metric hamming", ["--metric", "hamming", "cosine"]),
        ("kmeans q.zarr -k 2 --metric minkowski:0.5", ["--metric", "1 or more"]),
        ("kmeans q.zarr -k 2 --metric chebyshev --centers free", ["free", "chebyshev"]),
        ("kmeans q.zarr -k 2 --max-iter many", ["--max-iter", "many", "auto"]),
        ("kmeans q.zarr -k 2 --tol nan", ["--tol"]),
        ("kmeans q.zarr -k 2 --init random --init-from q.zarr", ["not both"]),
        ("kmeans q.zarr -k 2 --init-from q.zarr", ["8 centers", "k is 2"]),
        ("kmeans q.zarr -k 2 --memory lots", ["lots", "2GB"]),
        ("kmedian q.zarr -k 2 --coreset cells", ["k-means"]),
        ("sweep q.zarr -k 8:2", ["-k", "FIRST:LAST"]),
        ("sweep q.zarr -k 2:99", ["99", "8 rows"]),
        ("select q.zarr", ["-n", "--radius"]),
        ("select q.zarr -n 2 --start 8", ["row 8"]),
        ("select q.zarr -n 2 --start x", ["--start"]),
        ("select q.csv -n 2 --start-ids r99", ["r99"]),
        ("select q.zarr -n 2 --start-from nowhere.txt", ["nowhere.txt"]),
        ("predict nowhere q.zarr", ["nowhere"]),
        ("predict q.zarr q.zarr", ["not a finished run"]),
        ("ingest text.npy", ["text"]),
    ],
)
def test_bad_input_is_named(refused, q, table, make_store, line, words):
    np.save("empty.npy", np.empty((0, 2)))
    np.save("text.npy", [["a", "b"]])
    Path("negative.csv").write_text("x,w\n1,1\n2,-1\n")
    Path("gappy.csv").write_text("x,gust\n1,\n2,\n3,\n4,5\n")
    make_store(np.ones((3, 4, 5)), (3, 4, 5), "cube.zarr")
    for name, shape in (("first", (4, 2)), ("second", (5, 3))):
        zarr.open_group("group.zarr").create_array(name, data=np.ones(shape))
    message = refused(f"{line} -o new/out")
    assert all(word in message for word in words), message


def test_predict_refuses_the_wrong_columns_or_k(cli, refused, q):
    cli("kmeans q.zarr -k 2 -o fit")
    np.save("wide.npy", np.ones((4, 3)))
    assert "3 features" in refused("predict fit wide.npy -o out")
    assert "k=3" in refused("predict fit q.zarr -o out -k 3")
    assert "overlaps" in refused("predict fit q.zarr -o fit --overwrite")


@pytest.mark.parametrize("command", ["kmeans -k 2", "ingest"])
@pytest.mark.parametrize("out", ["a.zarr/X", "a.zarr", "a.zarr/X/out", "link"])
def test_the_output_may_not_overlap_the_input(refused, Q, command, out):
    zarr.open_group("a.zarr").create_array("X", data=Q)
    Path("link").symlink_to("a.zarr")
    assert "overlap" in refused(f"{command} a.zarr/X -o {out} --overwrite")


def test_overwrite_replaces_a_finished_run_and_nothing_else(cli, refused, q, summary):
    cli("kmeans q.zarr -k 2 -o out")
    assert "--overwrite" in refused("kmeans q.zarr -k 3 -o out")
    refused("kmeans q.zarr -k 9 -o out --overwrite")
    cli("kmeans q.zarr -k 3 -o out --overwrite")
    assert summary()["n_clusters"] == 3
    Path("out/thesis.txt").write_text("mine")
    assert "thesis.txt" in refused("kmeans q.zarr -k 2 -o out --overwrite")


def test_users_text_is_not_markup_and_does_not_drive_the_terminal(cli, refused):
    Path("[bold]t.csv").write_text("[/red],:smile:,\x1b[2Jx,[link=a]t\n1,2,3,a\n4,5,7,b\n")
    shown = cli("kmeans [bold]t.csv -k 1 -o [/b]out").output + cli("info [bold]t.csv").output
    assert all(text in shown for text in ("[/red]", ":smile:", "[link=a]t", "[/b]out", "[bold]t.csv"))
    assert "\x1b" not in shown
    assert "[/i]" in refused("kmeans [bold]t.csv -k 1 -o other --columns [/i]")
