import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import zarr
from typer.testing import CliRunner

from daskclust.cli import app


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def cli():
    """``cli("kmeans ...", status=0)`` runs a command in this process, and checks how it ends."""

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.output
        return result

    return run


@pytest.fixture
def refused(cli, tree):
    """``refused("kmeans ...")`` gives the one message of a command that changes nothing on disk."""

    def run(line):
        before = tree()
        result = cli(line, status=2)
        assert tree() == before
        assert result.stdout == ""
        assert result.stderr.count("Error") == 1
        return result.stderr

    return run


@pytest.fixture
def tree(tmp_path):
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.fixture
def summary():
    return lambda folder="out": json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture
def result():
    return lambda name, folder="out": zarr.open_array(Path(folder, "result.zarr", name), mode="r")[...]


@pytest.fixture
def q(Q, make_store):
    make_store(Q, (3, 2), "q.zarr")
    return Q


@pytest.fixture
def blobs(make_store):
    """3,000 rows in 5 far-apart clusters, in 30 chunks."""
    rng = np.random.default_rng(0)
    rows = 50 * np.eye(5)[np.arange(3000) % 5] + rng.normal(size=(3000, 5))
    make_store(rows, (100, 5), "blobs.zarr")
    return rows


@pytest.fixture
def table(Q):
    lines = [f"r{i},{'ab'[i % 2]},{x},{y},{1 + 2 * (i % 4 == 0)}" for i, (x, y) in enumerate(Q)]
    Path("q.csv").write_text("\n".join(["id,kind,x,y,w", *lines, "r8,a,,5,1", ""]))
