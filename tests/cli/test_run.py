"""Workflow files from end to end, and what happens when a run is cut off."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from daskclust.passes.events import PassStarted
from daskclust.report import bar

ROOT = Path(__file__).parents[2]
FLOW = """
output = "out"
seed = 4
input = "../blobs.zarr"

[[steps]]
name = "store"
do = "ingest"

[[steps]]
name = "choose"
do = "sweep"
input = { step = "store" }
k = "2:7"

[[steps]]
name = "fit"
do = "kmedian"
k = { step = "choose" }

[[steps]]
do = "predict"
model = { step = "fit" }
input = "../new.npy"
"""


@pytest.fixture
def flow(blobs):
    np.save("new.npy", blobs[:10])
    Path("job").mkdir()
    Path("job/flow.toml").write_text(FLOW)
    return Path("job/flow.toml")


@pytest.fixture
def ctrl_c(monkeypatch):
    """Inside ``with ctrl_c(n):``, Ctrl-C comes as the n-th pass starts."""

    @contextmanager
    def at(n):
        passes = []

        def sink(event):
            if isinstance(event, PassStarted):
                passes.append(event)
                if len(passes) == n:
                    raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(bar, "progress_bar", contextmanager(lambda console: (yield sink)))
            yield

    return at


def test_later_steps_use_the_store_the_k_and_the_model_of_earlier_ones(cli, flow, summary, result):
    cli("run job/flow.toml --no-cluster")
    assert summary("job/out")["steps"] == ["store", "choose", "fit", "predict"]
    assert Path(summary("job/out/choose")["input"]).is_dir()
    assert np.array_equal(result("labels", "job/out/predict"), result("labels", "job/out/fit")[:10])
    assert Path("job/out/report.html").is_file()
    cli("kmedian blobs.zarr -k 5 -o out --seed 4")
    assert np.array_equal(result("centers"), result("centers", "job/out/fit"))


def test_run_starts_a_cluster_and_gives_the_bits_of_threads(cli, flow, result):
    assert "Dashboard: http://127.0.0.1:" in cli("run job/flow.toml --dashboard-port 0 --threads 1 --workers 1").stderr
    cli("run job/flow.toml --no-cluster -o threads")
    assert np.array_equal(result("centers", "job/out/fit"), result("centers", "threads/fit"))


def test_a_command_joins_a_scheduler(cli, q, summary):
    from distributed import LocalCluster

    options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster:
        cli(f"kmeans q.zarr -k 2 -o out --scheduler {cluster.scheduler_address}")
        assert any(name.startswith("kmeans") for name in cluster.scheduler.task_prefixes)
    assert summary()["cost"] == pytest.approx(16)


def test_check_writes_nothing(cli, flow, tree):
    before = tree()
    assert "store, choose, fit, predict" in cli("run job/flow.toml --check").stdout
    assert tree() == before


@pytest.mark.parametrize(("rows", "words"), [(None, "new.npy"), (np.ones((4, 2)), "2 features")])
def test_a_fault_in_the_last_steps_input_is_found_before_any_work(refused, flow, rows, words):
    Path("new.npy").unlink()
    if rows is not None:
        np.save("new.npy", rows)
    message = refused("run job/flow.toml")
    assert words in message and "step 4 (predict)" in message


def test_the_output_may_not_hold_the_file_or_an_input(refused, flow):
    assert "overlap" in refused("run job/flow.toml -o job --overwrite")
    assert "overlap" in refused("run job/flow.toml -o blobs.zarr/out")


def test_ctrl_c_says_how_to_carry_on_and_the_fit_is_not_repeated(cli, blobs, ctrl_c, chunk_reads, summary, result):
    with ctrl_c(2):
        assert "same command again" in cli("kmeans blobs.zarr -k 9 -o out", status=130).stderr
    assert "unfinished" in cli("predict out blobs.zarr -o other", status=2).stderr
    chunk_reads.clear()
    assert "Resuming" in cli("kmeans blobs.zarr -k 9 -o out").stderr
    assert {n for path, n in chunk_reads.items() if "blobs.zarr" in str(path)} == {1}
    cli(f"kmeans blobs.zarr -k 9 -o whole --seed {summary()['seed']}")
    assert np.array_equal(result("centers"), result("centers", "whole"))


def test_other_options_never_resume_old_work(cli, blobs, ctrl_c, summary):
    with ctrl_c(2):
        cli("kmeans blobs.zarr -k 5 -o out --seed 0", status=130)
    assert "Starting again" in cli("kmeans blobs.zarr -k 5 -o out --seed 0 --columns 0,1").stderr
    assert not summary()["resumed"]


@pytest.mark.parametrize("n", [1, 3, 5])
def test_a_workflow_resumes_to_the_same_bits(cli, flow, ctrl_c, result, n):
    with ctrl_c(n):
        cli("run job/flow.toml --no-cluster", status=130)
    assert not Path("job/out/summary.json").exists()
    assert ("store: Finished already" in cli("run job/flow.toml --no-cluster").stderr) == (n > 1)
    cli("run job/flow.toml --no-cluster -o whole")
    for step in ("choose", "fit"):
        assert np.array_equal(result("centers", f"job/out/{step}"), result("centers", f"whole/{step}"))


def test_an_edited_step_is_done_again_with_those_that_use_it(cli, flow, ctrl_c, summary):
    with ctrl_c(6):
        cli("run job/flow.toml --no-cluster", status=130)
    flow.write_text(FLOW.replace("2:7", "2:3"))
    said = cli("run job/flow.toml --no-cluster").stderr
    assert said.count("Finished already") == 1
    assert summary("job/out/predict")["n_clusters"] == summary("job/out/choose")["suggested_k"] <= 3


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "workflows", folder / "workflows")
    (folder / "data").mkdir()
    subprocess.run([sys.executable, shutil.copy(ROOT / "data/make_samples.py", folder / "data")], check=True)
    return folder


EXAMPLES = {
    "choose-k": ("fit", "n_clusters", 8),
    "customers": ("labels", "n_omitted", 15),
    "extremes": ("second-batch", "n_selected", 8),
    "land-cover": ("after", "n_clusters", 4),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "workflows").glob("*.toml")))
def test_the_example_runs_offline(cli, checkout, summary, name):
    cli(f"run {checkout}/workflows/{name}.toml --no-cluster")
    step, key, value = EXAMPLES[name]
    assert summary(checkout / "out" / name / step)[key] == value
