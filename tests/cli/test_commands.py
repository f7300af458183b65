"""Each command, and each option, reaches the result."""

import csv
from pathlib import Path

import numba
import numpy as np
import pytest
import zarr

import daskclust
from daskclust.algorithms.fit import fit


def records(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("line", "cost"),
    [
        ("kmeans", 16),
        ("kmeans --centers rows", 32),
        ("kmeans --init 'k-means||' --max-iter 5 --tol 0", 16),
        ("kmeans --effort fast --coreset uniform --coreset-size 8 --n-init 2 --threads 1", 16),
        ("kmedian", 8 * 2**0.5),
        ("kmedian --centers rows", 8 + 4 * 2**0.5),
        ("kmedian --metric manhattan", 16),
        ("kcenter", 2 * 2**0.5),
        ("kcenter --metric chebyshev", 2),
        ("kcenter --metric minkowski:3", 16 ** (1 / 3)),
    ],
)
def test_a_fit_writes_the_known_answer_and_a_report(cli, q, summary, result, line, cost):
    shown = cli(f"{line} q.zarr -k 2 -o out --seed 1").stdout
    assert summary()["cost"] == pytest.approx(cost, rel=1e-4)
    labels = result("labels")
    assert labels.tolist() == [labels[0]] * 4 + [1 - labels[0]] * 4
    assert Path("out/report.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")
    assert str(Path("out").resolve()) in shown and "50.0%" in shown


def test_options_are_stored_as_the_estimators_arguments(cli, q, summary):
    cli("kmeans q.zarr -k 2 -o out --effort best --n-init 3 --max-iter auto --tol 0.5 --coreset-size 64 --seed 7")
    found = daskclust.load("out").get_params()
    wanted = {"effort": "best", "n_init": 3, "max_iter": "auto", "tol": 0.5, "coreset_size": 64, "random_state": 7}
    assert {key: found[key] for key in wanted} == wanted


def test_a_command_gives_the_bits_of_the_estimator_from_two_reads(cli, blobs, force_blocks, chunk_reads, result):
    force_blocks(500)
    chunk_reads.clear()
    cli("kmeans blobs.zarr -k 7 -o out --seed 3 --distances")
    assert [n for path, n in chunk_reads.items() if "blobs.zarr" in str(path)] == [2] * 30
    centers = result("centers")
    assert np.array_equal(centers, daskclust.KMeans(7, random_state=3).fit("blobs.zarr").cluster_centers_)
    distances = np.linalg.norm(blobs[:, None] - centers, axis=2)
    assert np.array_equal(result("labels"), distances.argmin(axis=1))
    np.testing.assert_allclose(result("distances"), distances.min(axis=1), rtol=1e-6)


def test_the_drawn_seed_is_shown_and_repeats_the_run(cli, blobs, summary, result):
    shown = cli("kmeans blobs.zarr -k 9 -o out").stdout
    assert str(summary()["seed"]) in shown
    cli(f"kmeans blobs.zarr -k 9 -o again --seed {summary()['seed']}")
    assert np.array_equal(result("centers"), result("centers", "again"))


def test_outliers_are_labelled_minus_one(cli, make_store, summary, result):
    make_store([[0.0], [0.0], [1000.0]], (3, 1))
    assert "1 outlier" in cli("kcenter data.zarr -k 1 --outliers 1 -o out").stdout
    assert (summary()["cost"], result("labels").tolist()) == (0, [0, 0, -1])


def test_a_table_is_weighted_and_what_is_left_out_is_said_and_stored(cli, table, summary):
    said = cli("kmeans q.csv -k 2 -o out --weights w").stderr
    assert sorted(float(line["x"]) for line in records("out/centers.csv")) == pytest.approx([2 / 3, 100 + 2 / 3])
    for words in ("'kind'", "1 of 9 rows"):
        assert said.count(words) == 1
        assert words in " ".join(summary()["notes"])


def test_nodata_and_features_give_a_label_map(cli, make_store, result):
    scene = np.broadcast_to(np.array([-9999, 7, 10, 10, 50, 50], np.int16), (3, 4, 6))
    make_store(scene, (3, 2, 2), dimension_names=("band", "y", "x"))
    said = cli("kmeans data.zarr -k 2 -o out --features band --nodata -9999 --nodata 7").stderr
    assert "8 of 24 rows" in said
    assert np.array_equal(result("labels") == -1, scene[0] < 10)


def test_absent_chunks_are_counted_for_the_user(cli, make_store, summary):
    store = make_store(np.random.default_rng(0).normal(100, 1, (400, 2)), (100, 2))
    (store / "c/1/0").unlink()
    assert "absent" in cli("kmeans data.zarr -k 2 -o out").stderr
    assert any("absent" in note for note in summary()["notes"])
    assert "Absent chunks  1," in cli("info data.zarr").stdout


def test_a_column_that_dwarfs_the_rest_is_named_until_it_is_scaled(cli):
    rows = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1e4, 1]
    np.savetxt("t.csv", rows, delimiter=",", header="age,income,height", comments="")
    assert "income" in cli("kmeans t.csv -k 2 -o out").stderr
    assert "income" not in cli("kmeans t.csv -k 2 -o scaled --standardize").stderr


@pytest.mark.parametrize("start", ["first", "first/centers.csv", "start.npy"])
def test_a_fit_starts_from_given_centers(cli, blobs, result, start):
    cli("kmeans blobs.zarr -k 7 -o first")
    np.save("start.npy", result("centers", "first"))
    cli(f"kmeans blobs.zarr -k 7 -o out --init-from {start} --max-iter 0")
    assert np.array_equal(result("centers"), result("centers", "first"))


def test_predict_matches_columns_by_name_and_keeps_the_scale(cli, table, result):
    cli("kmeans q.csv -k 2 -o fit --columns x,y --standardize")
    Path("new.csv").write_text("y,x\n100,99\n3,-1\n,4\n")
    cli("predict fit new.csv -o out")
    near, far = result("labels", "fit")[[0, 4]]
    assert result("labels").tolist() == [far, near, -1]


def test_predict_omits_gaps_even_if_the_model_was_fitted_to_raise(cli, Q, result):
    daskclust.KMeans(2, random_state=0).fit(Q).save("model")
    np.save("new.npy", [[0, 0], [1, 1], [np.nan, 1]])
    cli("predict model new.npy -o out")
    assert result("labels")[2] == -1


def test_predict_takes_the_suggested_model_of_a_sweep_unless_given_k(cli, blobs, summary):
    assert "* 5" in cli("sweep blobs.zarr -k 2:8 -o sweep --seed 0").stdout
    assert [line["k"] for line in summary("sweep")["table"]] == list(range(2, 9))
    cli("predict sweep blobs.zarr -o out")
    cli("predict sweep blobs.zarr -o three -k 3")
    assert (summary()["n_clusters"], summary("three")["n_clusters"]) == (5, 3)


def test_sweep_takes_the_objective(cli, q, summary):
    cli("sweep q.zarr -k 1,2,3 -o out --objective kmedian")
    assert (summary()["objective"], summary()["suggested_k"]) == ("kmedian", 2)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("-n 3", [0, 5, 3]),
        ("-n 2 --start 0", [5, 3]),
        ("-n 1 --start-ids a,f", [3]),
        ("-n 1 --start-ids-from ids.txt", [3]),
        ("-n 1 --start-from rows.txt --start 5", [3]),
        ("--radius 10", [0, 5, 3]),
        ("--radius 200 --start 2", []),
        ("--radius 50 -n 5", [0, 5]),
    ],
)
def test_select_starts_and_stops_where_it_is_told(cli, options, rows):
    Path("t.csv").write_text("id,x\na,0\nb,1\nc,40\nd,43\ne,100\nf,101\n")
    Path("ids.txt").write_text("a\nf\n")
    Path("rows.txt").write_text("0\n")
    cli(f"select t.csv -o out {options}")
    assert [(int(line["row"]), line["id"]) for line in records("out/selected.csv")] == [(r, "abcdef"[r]) for r in rows]


def test_batches_of_select_add_up_to_one_traversal(cli, blobs, result):
    cli("select blobs.zarr -n 9 -o all")
    cli("select blobs.zarr -n 3 -o a")
    cli("select blobs.zarr -n 3 -o b --start-from a")
    cli("select blobs.zarr -n 3 -o c --start-from b")
    assert np.array_equal(np.concatenate([result("indices", name) for name in "abc"]), result("indices", "all"))


def test_diameter_writes_only_if_it_is_given_an_output(cli, blobs, tree, summary):
    exact = max(np.linalg.norm(blobs - row, axis=1).max() for row in blobs)
    before = tree()
    assert "between" in cli("diameter blobs.zarr --coreset-size 5").stdout
    assert tree() == before
    assert f"{exact:.6g}" in cli("diameter blobs.zarr --coreset-size 5 --exact -o out").stdout
    assert (summary()["lower"], summary()["upper"]) == pytest.approx((exact, exact))


def test_diameter_names_the_ids_of_its_ends(cli, table):
    shown = cli("diameter q.csv --columns x,y").stdout
    assert all(words in shown for words in ("144.25", "rows 0 and 7, id r0 and r7", "9, 1 omitted"))


def test_info_reads_no_chunk_and_foretells_the_passes(cli, blobs, chunk_reads, summary):
    chunk_reads.clear()
    shown = cli("info blobs.zarr -k 5 --standardize").stdout
    assert not chunk_reads
    assert "3,000" in shown and "(100, 5)" in shown and "for each thread" in shown
    cli("kmeans blobs.zarr -k 5 --standardize -o out")
    assert f"{summary()['passes'] - 1} to fit, and 1 to label" in shown


def test_an_ingested_table_keeps_its_rows_and_names(cli, table, Q):
    cli("ingest q.csv -o t.zarr --columns x,y")
    cli("kmeans t.zarr -k 2 -o out")
    assert sorted((float(line["x"]), float(line["y"])) for line in records("out/centers.csv")) == [(1, 1), (101, 101)]
    assert "--overwrite" in cli("ingest q.csv -o t.zarr", status=2).stderr
    cli("ingest q.csv -o t.zarr --overwrite")


def test_demo_runs_twice_and_finds_the_rare_cluster(cli, result, refused):
    assert "data/demo.zarr" in cli("demo").stderr
    assert "out/demo/report.html" in cli("demo").stdout
    assert 800 < result("sizes", "out/demo").min() < 1200
    np.save("mine.npy", np.eye(3))
    cli("kmeans mine.npy -k 2 -o mine")
    assert "finished run" in refused("demo -o mine")


def test_demo_leaves_a_store_of_the_users_alone(refused):
    zarr.create_array("data/demo.zarr", data=np.eye(3))
    assert "not daskclust's sample" in refused("demo")


def test_compiling_is_announced_once(cli, q, monkeypatch):
    def kernel(x):
        return x + 1

    def compiling(*arguments):
        kernel.__module__ = "daskclust.kernels.new"
        compiled = numba.njit(kernel)
        assert (compiled(1), compiled(1.5)) == (2, 2.5)
        return fit(*arguments)

    cli("kmeans q.zarr -k 2 -o first --seed 0")
    assert "Compiling" not in cli("kmeans q.zarr -k 2 -o second --seed 0").stderr
    monkeypatch.setattr("daskclust.workflow.steps.fit", compiling)
    assert cli("kmeans q.zarr -k 2 -o third --seed 0").stderr.count("Compiling") == 1
