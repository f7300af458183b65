import errno
import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pytest
import zarr

import daskclust
from daskclust.errors import DaskclustError, InputError
from daskclust.io import folder as folder_module
from daskclust.io import layout, locks
from daskclust.io.folder import open_run
from daskclust.io.places import LocalPlace, Place

ROWS = np.arange(1.0, 17).reshape(8, 2)


class Crash(BaseException):
    pass


@pytest.fixture
def data(make_store, force_blocks):
    force_blocks(2)
    return make_store(ROWS, (2, 2))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs" / "out [1]"


def add_up(folder, points, text="new"):
    total = folder.run.reduce(points, "test-sum", lambda b: b.rows.sum(), lambda parts, _: sum(parts))
    folder.staging.child("parts").make()
    folder.staging.child("parts").child("a").write(text.encode())
    folder.staging.child(f"{text}.txt").write(text.encode())
    return {"total": total}


def attempt(out, source, text="new", crash=None, **options):
    points = daskclust.open(source)
    with open_run(out, {"text": text}, [points], **options) as folder:
        if folder.summary is None:
            facts = add_up(folder, points, text)
            if crash:
                raise crash
            folder.finish(facts, report=lambda url: f"<p>{layout.read_summary(Place.of(url))['total']}")
    return folder


def crashed(out, source, **options):
    with pytest.raises(Crash):
        attempt(out, source, crash=Crash, **options)


def contents(path):
    return {p.relative_to(path): p.is_file() and p.read_bytes() for p in Path(path).rglob("*")}


def test_a_finished_folder_holds_the_result_and_nothing_else(out, data):
    folder = attempt(out, data, seed=7)
    assert sorted(os.listdir(out)) == ["new.txt", "parts", "report.html", "summary.json"]
    assert (out / "report.html").read_text() == "<p>136.0"
    assert json.loads((out / "summary.json").read_text()) == folder.summary
    assert [folder.summary[key] for key in ("total", "seed", "passes", "resumed")] == [136, 7, 1, False]


def test_a_resumed_run_keeps_its_drawn_seed_and_reads_nothing_again(out, data, chunk_reads):
    crashed(out, data)
    [plan] = layout.plans(Place.of(out)).values()
    assert (plan["version"], plan["config"]["block-rows"]) == (daskclust.__version__, 2)
    with pytest.raises(InputError, match="unfinished"):
        layout.read_summary(Place.of(out))
    chunk_reads.clear()
    folder = attempt(out, data)
    assert (folder.seed, folder.summary["total"], folder.resumed) == (plan["seed"], 136, True)
    assert not chunk_reads


@pytest.mark.parametrize("change", ["recipe", "seed", "config", "version", "input"])
def test_work_under_another_plan_is_never_used(out, data, monkeypatch, change):
    crashed(out, data)
    if change == "input":
        zarr.open_array(data, mode="r+")[:] = 2 * ROWS
    if change == "version":
        monkeypatch.setattr(folder_module, "__version__", "99")
    options = {"recipe": {"text": "other"}, "seed": {"seed": 1}}.get(change, {})
    with dask.config.set({"daskclust.fan-in": 2} if change == "config" else {}):
        folder = attempt(out, data, **options)
    assert folder.summary["total"] == (272 if change == "input" else 136)
    assert "Starting again" in folder.notes[0]
    assert not (out / "unfinished").exists()


def test_an_input_with_no_fingerprint_starts_again(out):
    crashed(out, ROWS)
    assert attempt(out, 2 * ROWS).summary["total"] == 272


def test_an_input_that_changes_under_a_run_gives_no_result(out, data):
    points = daskclust.open(data)
    with pytest.raises(DaskclustError, match="input changed"), open_run(out, {}, [points]) as folder:
        facts = add_up(folder, points)
        zarr.open_array(data, mode="r+")[:2] = 1e9
        folder.finish(facts)
    assert not out.exists()


def test_bad_input_leaves_nothing_behind(out, make_store, force_blocks):
    force_blocks(1)
    with pytest.raises(InputError, match="Row 8"):
        attempt(out, make_store([*ROWS, [np.nan, 0]], (1, 2)))
    assert not out.parent.exists()


def test_bad_input_spares_an_old_result_and_other_unfinished_work(out, data):
    attempt(out, data, "old")
    crashed(out, data, overwrite=True)
    before = contents(out)
    with pytest.raises(InputError):
        attempt(out, data, "typo", crash=InputError("k is above the number of rows"), overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize(
    "name", ["notes.txt", "summary.json", "result.zarr/zarr.json", "unfinished/thesis.tex", "unfinished"]
)
def test_other_files_are_refused_even_with_overwrite(out, data, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    before = contents(out)
    with pytest.raises(InputError, match="did not write"):
        attempt(out, data, overwrite=True)
    assert contents(out) == before


def test_a_finished_run_needs_overwrite_which_spares_what_was_added(out, data):
    attempt(out, data, "old")
    with pytest.raises(InputError, match="--overwrite"):
        attempt(out, data, "old")
    (out / "mine.txt").touch()
    with pytest.raises(InputError, match=r"mine\.txt"):
        attempt(out, data, overwrite=True)
    (out / "mine.txt").rename(out / ".DS_Store")
    attempt(out, data, overwrite=True)
    assert sorted(os.listdir(out)) == [".DS_Store", "new.txt", "parts", "report.html", "summary.json"]


@pytest.mark.parametrize("target", ["a.zarr/X", "a.zarr", "a.zarr/X/c/out", "a.zarr/X/zarr.json", "."])
@pytest.mark.parametrize("link", [None, "output", "input"])
def test_an_output_over_the_input_is_refused(tmp_path, target, link):
    home = tmp_path / "home"
    zarr.open_group(home / "a.zarr", mode="w").create_array("X", data=ROWS)
    paths = {"output": home / target, "input": home / "a.zarr/X"}
    if link:
        (tmp_path / "link").symlink_to(paths[link])
        paths[link] = tmp_path / "link"
    before = contents(home)
    with pytest.raises(InputError, match="overlaps the input"):
        attempt(paths["output"], paths["input"], overwrite=True)
    assert contents(home) == before


def test_a_cut_at_any_step_of_a_replacement_loses_neither_result(tmp_path, data, monkeypatch):
    left = [-1]

    def dying(method):
        def wrapped(*args):
            if left[0] == 0:
                raise Crash
            left[0] -= 1
            return method(*args)

        return wrapped

    for name in ("write", "remove", "publish"):
        monkeypatch.setattr(LocalPlace, name, dying(getattr(LocalPlace, name)))
    # A dead process leaves its lock, which then names a process that is gone.
    monkeypatch.setattr(locks, "_living_holder", lambda file: None)
    states = set()
    for steps in range(100):
        out = tmp_path / str(steps)
        attempt(out, data, "old")
        left[0] = steps
        try:
            attempt(out, data, overwrite=True)
            break
        except Crash:
            left[0] = -1
        if (out / "summary.json").exists():
            text = (out / "parts/a").read_text()
            assert [path.name for path in out.glob("*.txt")] == [f"{text}.txt"]
            assert f"{text}.txt" in layout.read_summary(Place.of(out))["files"]
            states.add(text)
        else:
            with pytest.raises(InputError, match="unfinished"):
                layout.read_summary(Place.of(out))
            states.add("between")
        assert attempt(out, data, overwrite=True).summary["total"] == 136
        assert sorted(os.listdir(out)) == ["new.txt", "parts", "report.html", "summary.json"]
    assert states == {"old", "between", "new"}


def test_a_full_disk_is_named_and_the_run_resumes(out, data):
    with pytest.raises(DaskclustError, match="disk is full"):
        attempt(out, data, crash=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    assert attempt(out, data).resumed


def test_a_second_run_on_a_folder_is_refused_and_does_no_harm(out, data):
    points = daskclust.open(data)
    with open_run(out, {}, [points]) as first:
        facts = add_up(first, points)
        with pytest.raises(InputError, match=f"Another run .process {os.getpid()}"):
            attempt(out, data, overwrite=True)
        first.finish(facts)
    assert first.summary["total"] == 136


@pytest.mark.parametrize(("host", "age", "free"), [("far", 0, False), ("far", 999, True), (None, 0, True)])
def test_the_lock_of_a_dead_run_is_taken_over(out, data, host, age, free):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        holder = {"host": host or socket.gethostname(), "pid": gone.pid, "started": 0}
    (out / "unfinished").mkdir(parents=True)
    (out / "unfinished" / f"lock-{'0' * 16}").write_text(json.dumps({**holder, "time": time.time() - age}))
    if free:
        assert attempt(out, data).summary
    else:
        with pytest.raises(InputError, match="on far"):
            attempt(out, data)


def test_a_run_that_lost_its_lock_does_not_finish(out, data):
    with pytest.raises(DaskclustError, match="taken over"), open_run(out, {}, []) as folder:
        next(out.glob("unfinished/lock-*")).unlink()
        folder.finish({})
    assert not (out / "summary.json").exists()


def workflow(out, points, steps, crash=None, **options):
    ran = []
    with open_run(out, {"kind": "workflow"}, [], **options) as top:
        for name, text in steps.items():
            with top.step(name, {"text": text}, [points]) as folder:
                if text == "fail":
                    raise crash
                if folder.summary is None:
                    ran.append(name)
                    folder.finish(add_up(folder, points, text))
                assert folder.seed == top.seed
        top.finish({})
    return ran


@pytest.mark.parametrize("crash", [Crash, InputError])
def test_a_workflow_carries_on_from_the_steps_that_have_not_changed(out, data, crash):
    points = daskclust.open(data)
    with pytest.raises(crash):
        workflow(out, points, {"a": "x", "b": "x", "dropped": "x", "c": "fail"}, crash)
    assert os.listdir(out) == ["unfinished"]
    assert workflow(out, points, {"a": "x", "b": "y", "c": "x"}) == ["b", "c"]
    assert sorted(os.listdir(out)) == ["a", "b", "c", "summary.json"]
    assert sorted(os.listdir(out / "b")) == ["parts", "summary.json", "y.txt"]


def test_overwriting_a_workflow_spares_what_its_steps_read_or_were_given(out, data):
    points = daskclust.open(data)
    workflow(out, points, {"a": "x"})
    with pytest.raises(InputError, match="overlaps"):
        workflow(out, replace(points, paths=(str(out / "a/parts"),)), {"a": "y"}, overwrite=True)
    (out / "a/mine.txt").touch()
    with pytest.raises(InputError, match=r"a/mine\.txt"):
        workflow(out, points, {"a": "y"}, overwrite=True)
